//! Servers that one test has to itself. They stop when dropped.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Lab, read};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../lab/lab");

/// Inside the lab's own directory, so that `lab down` finds what a killed test leaves.
struct Servers(TempDir);

impl Servers {
    fn new(lab: &Lab) -> Self {
        Self(TempDir::with_prefix_in("extra-", &lab.dir).unwrap())
    }

    fn dir(&self) -> &Path {
        self.0.path()
    }

    /// Runs `lab BEFORE... DIR AFTER...`.
    async fn script(&self, before: &[&str], after: &[&str]) {
        let output = tokio::process::Command::new(SCRIPT).args(before).arg(self.dir()).args(after).output().await;
        let output = output.unwrap();
        assert!(output.status.success(), "lab {before:?}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        let _ = std::process::Command::new(SCRIPT).arg("down").arg(self.dir()).status();
    }
}

/// Another Glance on the lab's Keystone and database, so both show the same images. It is in no catalog:
/// reach it with [`Clouds::glance_at`](super::Clouds::glance_at).
pub struct ExtraGlance {
    servers: Servers,
    url: String,
}

impl ExtraGlance {
    pub fn url(&self) -> &str {
        &self.url
    }

    /// SIGKILL, which strands any transfer.
    pub async fn kill(&self) {
        self.servers.script(&["kill"], &["glance"]).await;
    }

    /// Starts it again on the same port, killing it first if it runs.
    pub async fn restart(&self) {
        self.servers.script(&["restart"], &["glance"]).await;
    }
}

/// Another etcd, kube-apiserver and kube-controller-manager, with the CRDs of `config/crd`.
pub struct ControlPlane(Servers);

impl ControlPlane {
    pub fn kubeconfig(&self) -> PathBuf {
        self.0.dir().join("kubeconfig")
    }

    pub async fn kill_apiserver(&self) {
        self.0.script(&["kill"], &["apiserver"]).await;
    }

    /// Starts it again on the same port, killing it first if it runs.
    pub async fn restart_apiserver(&self) {
        self.0.script(&["restart"], &["apiserver"]).await;
    }
}

impl Lab {
    /// `tests/lab/lab` lists the settings, such as `import-methods=`, `single-store` and `size-cap=1000`.
    pub async fn extra_glance(&self, settings: &[&str]) -> ExtraGlance {
        let servers = Servers::new(self);
        servers.script(&["glance", self.dir.to_str().unwrap()], settings).await;
        ExtraGlance { url: read(&servers.dir().join("url")), servers }
    }

    pub async fn control_plane(&self) -> ControlPlane {
        let servers = Servers::new(self);
        servers.script(&["kubernetes"], &[]).await;
        ControlPlane(servers)
    }
}
