//! The servers that `tests/lab/lab` runs, reached without the product's own client.
//!
//! ```no_run
//! # async fn example() {
//! use osimage_testkit::{lab::Lab, proxy::Proxy};
//!
//! let lab = Lab::find();
//! let project = lab.project().await;
//! let proxy = Proxy::start(lab.glance_url()).await;
//! let clouds_yaml = project.clouds().glance_at(proxy.url()).yaml();
//! assert!(project.glance().await.list().await.is_empty());
//! # }
//! ```

mod clouds;
mod glance;
mod keystone;
mod servers;

use std::path::{Path, PathBuf};

pub use clouds::{CLOUD_NAME, Clouds};
pub use glance::Glance;
pub use keystone::{ApplicationCredential, Project};
use serde_json::Value;
pub use servers::{ControlPlane, ExtraGlance};

/// The region that every project sees.
pub const REGION: &str = "RegionOne";

#[derive(Clone)]
pub struct Lab {
    dir: PathBuf,
    keystone_url: String,
    glance_url: String,
    http: reqwest::Client,
}

impl Lab {
    /// Panics unless `OSIMAGE_LAB` names a lab.
    pub fn find() -> Self {
        let dir = std::env::var_os("OSIMAGE_LAB").map(PathBuf::from);
        let dir = dir.expect("OSIMAGE_LAB is not set: use `make test`, or `tests/lab/lab run cargo test ...`");
        let clouds: Value = serde_json::from_str(&read(&dir.join("clouds.yaml"))).unwrap();
        let auth_url = text(&clouds["clouds"][CLOUD_NAME]["auth"]["auth_url"]);
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // No idle connections: servers are killed and restarted under this client.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build().unwrap();
        Self { keystone_url: auth_url.trim_end_matches("/v3").into(), glance_url: read(&dir.join("url")), dir, http }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    pub fn kubectl(&self) -> PathBuf {
        self.dir.join("bin/kubectl")
    }

    /// Without `/v3`.
    pub fn keystone_url(&self) -> &str {
        &self.keystone_url
    }

    /// Without `/v2`.
    pub fn glance_url(&self) -> &str {
        &self.glance_url
    }
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display())).trim().into()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}")).into()
}

/// Sends a request that has to succeed.
async fn succeed(request: reqwest::RequestBuilder) -> reqwest::Response {
    successful(request.send().await.unwrap()).await
}

async fn successful(reply: reqwest::Response) -> reqwest::Response {
    let (status, url) = (reply.status(), reply.url().clone());
    assert!(status.is_success(), "{url}: {status}: {}", reply.text().await.unwrap_or_default());
    reply
}

/// The reply of a request that has to succeed; null when it has no body.
async fn json_of(request: reqwest::RequestBuilder) -> Value {
    let body = succeed(request).await.bytes().await.unwrap();
    if body.is_empty() { Value::Null } else { serde_json::from_slice(&body).unwrap() }
}
