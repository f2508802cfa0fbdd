use serde_json::{Value, json};

/// The name of the one cloud in [`Clouds::yaml`].
pub const CLOUD_NAME: &str = "openstack";

/// A clouds.yaml in the making.
#[derive(Clone)]
pub struct Clouds(Value);

impl Clouds {
    pub(super) fn new(keystone_url: &str, auth: Value) -> Self {
        Self(json!({"auth": auth, "region_name": super::REGION})).keystone_at(keystone_url)
    }

    /// Sets a key of the cloud; null removes it.
    pub fn set(mut self, key: &str, value: impl Into<Value>) -> Self {
        put(&mut self.0, key, value.into());
        self
    }

    /// Sets a key under `auth`; null removes it.
    pub fn auth(mut self, key: &str, value: impl Into<Value>) -> Self {
        put(&mut self.0["auth"], key, value.into());
        self
    }

    pub fn glance_at(self, url: impl AsRef<str>) -> Self {
        self.set("image_endpoint_override", url.as_ref())
    }

    pub fn keystone_at(self, url: impl AsRef<str>) -> Self {
        self.auth("auth_url", format!("{}/v3", url.as_ref()))
    }

    pub fn yaml(&self) -> String {
        format!("{:#}\n", json!({"clouds": {CLOUD_NAME: self.0}}))
    }
}

fn put(map: &mut Value, key: &str, value: Value) {
    if value.is_null() {
        map.as_object_mut().unwrap().remove(key);
    } else {
        map[key] = value;
    }
}
