//! What clouds.yaml, or the environment, says about one cloud.

mod credentials;
mod environment;
mod settings;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::BTreeMap;

pub(crate) use credentials::{Credentials, Method};
use environment::Environment;
use secrecy::{ExposeSecret, SecretString};
use settings::{Files, Settings};
use sha2::{Digest, Sha256};
use url::Url;

use crate::Error;
use crate::message::{choices, quoted};

const INTERFACES: [&str; 3] = ["public", "internal", "admin"];

/// The effective settings of one cloud. `Debug` hides the secrets.
#[derive(Clone, Debug)]
pub struct CloudConfig {
    /// Without `/v3`.
    pub(crate) keystone: Url,
    pub(crate) credentials: Credentials,
    pub(crate) region: Option<String>,
    pub(crate) interface: &'static str,
    /// Without `/v2`.
    pub(crate) glance_override: Option<Url>,
    pub(crate) verify: bool,
    /// Hidden, because a bundle may hold a key as well.
    pub(crate) ca_pem: Option<SecretString>,
    /// A client certificate and its key.
    pub(crate) identity_pem: Option<SecretString>,
}

impl CloudConfig {
    /// From a Secret's keys: `clouds.yaml`, and optionally `secure.yaml`, `clouds-public.yaml`, `cacert`, `tls.crt`
    /// and `tls.key`. File paths in the YAML are never opened.
    pub fn from_secret(data: &BTreeMap<String, Vec<u8>>, cloud_name: &str) -> Result<Self, Error> {
        if !data.contains_key("clouds.yaml") {
            let keys = choices(data.keys().map(String::as_str));
            return Err(Error::config(format!("the Secret has no key \"clouds.yaml\"; its keys: {keys}")));
        }
        let settings =
            Files::load(|stem| Ok(data.get(&format!("{stem}.yaml")).cloned()))?.settings(cloud_name, None)?;
        Self::new(&settings, |setting| {
            let key = match setting {
                "cert" => "tls.crt",
                "key" => "tls.key",
                other => other,
            };
            Ok(data.get(key).cloned())
        })
    }

    /// As the OpenStack CLI does: the cloud named by `cloud`, else by `OS_CLOUD`, else described by `OS_*` variables
    /// alone, else named by `fallback`. File paths are read.
    pub fn from_environment(cloud: Option<&str>, fallback: Option<&str>) -> Result<Self, Error> {
        Environment::of_process().config(cloud, fallback)
    }

    /// Equal for equal effective settings, however they are spelled.
    pub fn key(&self) -> [u8; 32] {
        let Self { keystone, credentials, region, interface, glance_override, verify, ca_pem, identity_pem } = self;
        let pem = [ca_pem, identity_pem].map(|pem| pem.as_ref().map(ExposeSecret::expose_secret));
        let urls = (keystone.as_str(), glance_override.as_ref().map(Url::as_str));
        Sha256::digest(serde_json::json!([urls, credentials.login(), region, interface, verify, pem]).to_string())
            .into()
    }

    /// `file` gives the content for the setting `cacert`, `cert` or `key`.
    fn new(settings: &Settings, file: impl Fn(&str) -> Result<Option<Vec<u8>>, Error>) -> Result<Self, Error> {
        let pem = |key| match settings.get(key) {
            Some(inline) if inline.contains("-----BEGIN ") => Ok(Some(inline.to_owned())),
            _ => file(key)?
                .map(|bytes| yaml::text(key, &bytes))
                .transpose()
                .map(|pem| pem.filter(|p| !p.trim().is_empty())),
        };
        let identity_pem = match (pem("cert")?, pem("key")?) {
            (None, None) => None,
            (cert, key) => Some(format!("{}\n{}", cert.unwrap_or_default(), key.unwrap_or_default()).into()),
        };
        Ok(Self {
            keystone: keystone(settings)?,
            credentials: Credentials::new(settings)?,
            region: settings.get("region_name").map(Into::into),
            interface: interface(settings)?,
            glance_override: url_setting(settings, "image_endpoint_override")?,
            verify: settings.flag("verify")?.unwrap_or(true) && !settings.flag("insecure")?.unwrap_or(false),
            ca_pem: pem("cacert")?.map(Into::into),
            identity_pem,
        })
    }
}

/// A service's URL up to its version segment, with any path prefix kept.
pub(crate) fn service_root(text: &str) -> Option<Url> {
    let mut url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let path = url.path().trim_end_matches('/').trim_end_matches("/auth/tokens").to_owned();
    let is_version = |number: &str| number.split('.').all(|part| part.parse::<u8>().is_ok());
    url.set_path(path.rsplit_once("/v").filter(|(_, number)| is_version(number)).map_or(&path, |(prefix, _)| prefix));
    url.set_query(None);
    url.set_fragment(None);
    url.set_username("").and(url.set_password(None)).ok()?;
    Some(url)
}

fn url_setting(settings: &Settings, key: &str) -> Result<Option<Url>, Error> {
    let Some(template) = settings.get(key) else { return Ok(None) };
    let text = match settings.get("region_name") {
        Some(region) if template.len() + region.len() < 4096 => template.replace("{region_name}", region),
        _ => template.into(),
    };
    if text.contains("{region_name}") {
        return Err(Error::config(format!("the cloud's {key} has {{region_name}} in it, so it needs a region_name")));
    }
    let invalid = || Error::config(format!("the cloud's {key} is not an http:// or https:// URL"));
    service_root(&text).map(Some).ok_or_else(invalid)
}

fn keystone(settings: &Settings) -> Result<Url, Error> {
    url_setting(settings, "auth_url")?.ok_or_else(|| match settings.get("profile") {
        Some(name) => Error::config(format!(
            "the cloud has no auth_url, and no clouds-public.yaml gives one for its profile {}",
            quoted(name)
        )),
        None => Error::config("the cloud's auth section has no auth_url"),
    })
}

fn interface(settings: &Settings) -> Result<&'static str, Error> {
    let given = ["image_interface", "endpoint_type", "interface"].into_iter().find_map(|key| settings.get(key));
    let given = given.unwrap_or("public");
    let plain = given.to_ascii_lowercase();
    INTERFACES.into_iter().find(|known| *known == plain.trim_end_matches("url")).ok_or_else(|| {
        Error::config(format!("the cloud's interface {} is unknown; available: {}", quoted(given), choices(INTERFACES)))
    })
}
