use std::process::Stdio;

use osimage_testkit::{lab::Lab, proxy::Proxy};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::harness::{Cluster, INSTALL_NAMESPACE, Launch};

/// A proxy in front of the API server. `kubectl proxy` behind it adds TLS and the service account's token.
pub struct ApiProxy {
    pub proxy: Proxy,
    kubeconfig: NamedTempFile,
    _kubectl: Child,
}

impl ApiProxy {
    pub async fn start(cluster: &Cluster) -> Self {
        let mut command = Command::new(Lab::find().kubectl());
        command.args(["proxy", "--port=0", "--kubeconfig"]).arg(cluster.account_kubeconfig());
        let mut kubectl = command.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        let greeting = BufReader::new(kubectl.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap();
        let proxy = Proxy::start(&format!("http://{}", greeting.rsplit(' ').next().unwrap())).await;
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "proxy",
            "clusters": [{"name": "proxy", "cluster": {"server": proxy.url()}}],
            "users": [{"name": "proxy", "user": {}}],
            "contexts": [{
                "name": "proxy", "context": {"cluster": "proxy", "user": "proxy", "namespace": INSTALL_NAMESPACE},
            }],
        });
        let kubeconfig = NamedTempFile::new().unwrap();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { proxy, kubeconfig, _kubectl: kubectl }
    }

    /// Sends a controller through it.
    pub fn route(&self, launch: Launch) -> Launch {
        launch.flags(&["--kubeconfig", self.kubeconfig.path().to_str().unwrap()])
    }
}
