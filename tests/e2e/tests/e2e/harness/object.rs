use kube::api::{Api, DeleteParams, DynamicObject, Patch, PatchParams};
use serde_json::{Value, json};

use crate::harness::eventually;

/// The condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let conditions = object["status"]["conditions"].as_array();
    conditions.and_then(|all| all.iter().find(|each| each["type"] == kind)).unwrap_or(&Value::Null)
}

pub fn is_true(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

/// The status, reason and message of a condition.
#[track_caller]
pub fn verdict(object: &Value, kind: &str) -> [String; 3] {
    assert!(!condition(object, kind).is_null(), "no condition {kind} in {:#}", object["status"]);
    ["status", "reason", "message"].map(|field| text(&condition(object, kind)[field]))
}

pub fn finalizers(object: &Value) -> Vec<String> {
    object["metadata"]["finalizers"].as_array().into_iter().flatten().map(text).collect()
}

#[track_caller]
pub fn text(value: &Value) -> String {
    let Some(text) = value.as_str() else { panic!("not a string: {value}") };
    text.into()
}

/// A Kubernetes object of any kind, which need not exist yet. Every call panics on failure.
#[derive(Clone)]
pub struct Object {
    pub api: Api<DynamicObject>,
    pub name: String,
}

impl Object {
    pub async fn find(&self) -> Option<Value> {
        self.api.get_opt(&self.name).await.unwrap().map(|object| json!(object))
    }

    pub async fn get(&self) -> Value {
        self.find().await.unwrap_or_else(|| panic!("{} does not exist", self.name))
    }

    /// A forced server-side apply of `fields`, which hold `apiVersion` and `kind`.
    pub async fn apply_as(&self, manager: &str, fields: &Value) -> Value {
        let params = PatchParams::apply(manager).force().validation_strict();
        json!(self.api.patch(&self.name, &params, &Patch::Apply(fields)).await.unwrap())
    }

    pub async fn apply_status_as(&self, manager: &str, fields: &Value) -> Value {
        let params = PatchParams::apply(manager).force().validation_strict();
        json!(self.api.patch_status(&self.name, &params, &Patch::Apply(fields)).await.unwrap())
    }

    /// `fields` and the object's identity, which an apply must state.
    pub async fn with_identity(&self, mut fields: Value) -> Value {
        let current = self.get().await;
        (fields["apiVersion"], fields["kind"]) = (current["apiVersion"].clone(), current["kind"].clone());
        fields["metadata"]["name"] = self.name.as_str().into();
        fields
    }

    /// A merge patch.
    pub async fn patch(&self, changes: Value) -> Value {
        let params = PatchParams::default().validation_strict();
        json!(self.api.patch(&self.name, &params, &Patch::Merge(changes)).await.unwrap())
    }

    /// A merge patch of `spec.resource`.
    pub async fn patch_resource(&self, changes: Value) -> Value {
        self.patch(json!({"spec": {"resource": changes}})).await
    }

    /// A merge patch of `status`.
    pub async fn patch_status(&self, changes: Value) -> Value {
        let patch = Patch::Merge(json!({"status": changes}));
        json!(self.api.patch_status(&self.name, &PatchParams::default(), &patch).await.unwrap())
    }

    pub async fn annotate(&self, key: &str, value: &str) -> Value {
        self.patch(json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Does not wait for finalizers.
    pub async fn delete(&self) {
        self.api.delete(&self.name, &DeleteParams::default()).await.unwrap();
    }

    /// Deletes it and waits until it is gone.
    pub async fn remove(&self) {
        self.delete().await;
        self.gone().await;
    }

    /// Removes it without a controller's leave, as the loss of a cluster does.
    pub async fn lose(&self) {
        self.patch(json!({"metadata": {"finalizers": null}})).await;
        self.remove().await;
    }

    pub async fn gone(&self) {
        self.poll("be gone", |object| object.is_none()).await;
    }

    /// Waits until it exists and satisfies `test`, and returns it.
    pub async fn wait(&self, to: &str, test: impl Fn(&Value) -> bool) -> Value {
        self.poll(to, |object| object.is_some_and(&test)).await
    }

    /// Waits for `Available`, of any generation, and returns `status.id`.
    pub async fn available(&self) -> String {
        text(&self.wait("be available", |object| is_true(object, "Available")).await["status"]["id"])
    }

    /// Waits until the current generation is available and fully applied, and returns `status.id`. For both kinds.
    pub async fn ready(&self) -> String {
        let ready = |object: &Value| is_true(object, "Available") && progress(object)["reason"] == "Success";
        text(&self.wait("be ready", ready).await["status"]["id"])
    }

    /// Waits until it is ready with another image than `old`, and returns the new id.
    pub async fn replaced(&self, old: &str) -> String {
        self.wait("get another image", |object| object["status"]["id"].as_str().is_some_and(|id| id != old)).await;
        self.ready().await
    }

    /// Waits until `Progressing` has this reason for the current generation and a message that contains `part`.
    /// Returns the message.
    pub async fn reports(&self, reason: &str, part: &str) -> String {
        let reports = |object: &Value| {
            let progress = progress(object);
            progress["reason"] == reason && mentions(&text(&progress["message"]), part)
        };
        text(&progress(&self.wait(&format!("report {reason} with {part:?}"), reports).await)["message"])
    }

    /// Waits for a resync that begins after this call. The object needs a short `resyncPeriod`.
    pub async fn resynced(&self) -> Value {
        let mut object = self.get().await;
        // The first to end may have begun earlier.
        for _ in 0..2 {
            let last = object["status"]["lastSyncTime"].clone();
            object = self.wait("resync", |object| object["status"]["lastSyncTime"] != last).await;
        }
        object
    }

    /// Errors are retried, as a test may be restarting the API server.
    async fn poll(&self, to: &str, test: impl Fn(Option<&Value>) -> bool) -> Value {
        eventually(&format!("{}/{} to {to}", self.api.resource_url(), self.name), async || {
            let found = self.api.get_opt(&self.name).await.map_err(|error| error.to_string())?;
            let mut object = json!(found);
            if test(found.and(Some(&object))) {
                return Ok(object);
            }
            object.pointer_mut("/metadata/managedFields").map(Value::take);
            Err(format!("{object:#}"))
        })
        .await
    }
}

/// `Progressing`, or null while it speaks of an earlier generation.
fn progress(object: &Value) -> &Value {
    let progress = condition(object, "Progressing");
    if progress["observedGeneration"] == object["metadata"]["generation"] { progress } else { &Value::Null }
}

/// A status code counts only as a word of its own, since a port or an id can hold its digits.
fn mentions(message: &str, part: &str) -> bool {
    match part.parse::<u16>() {
        Ok(_) => message.split(|character: char| !character.is_alphanumeric()).any(|word| word == part),
        Err(_) => message.contains(part),
    }
}
