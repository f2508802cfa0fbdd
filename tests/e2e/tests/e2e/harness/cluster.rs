use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use k8s_openapi::api::{core::v1 as core, events::v1::Event};
use kube::{
    Api, Client, Config,
    api::{ApiResource, GroupVersionKind, ListParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use osimage_api::{install, names::APP};
use osimage_testkit::lab::Clouds;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

use crate::harness::{Controller, Kind, Launch, Object, eventually, text, until};

/// Holds the controller's service account, and is the only place where it may keep a Lease.
pub const INSTALL_NAMESPACE: &str = "osimage-e2e";

/// The kubeconfigs of the control planes that have the roles already.
static INSTALLED: Mutex<BTreeSet<PathBuf>> = Mutex::const_new(BTreeSet::new());

/// A control plane, as its administrator.
#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    account: Arc<NamedTempFile>,
}

impl Cluster {
    /// Connects, and installs the controller's service account and roles.
    pub async fn connect(kubeconfig: &Path) -> Self {
        let admin = Kubeconfig::read_from(kubeconfig).unwrap();
        let config = Config::from_custom_kubeconfig(admin.clone(), &KubeConfigOptions::default()).await.unwrap();
        let cluster = Self { client: config.try_into().unwrap(), account: NamedTempFile::new().unwrap().into() };
        let mut installed = INSTALLED.lock().await;
        if !installed.contains(kubeconfig) {
            cluster.install_roles().await;
            installed.insert(kubeconfig.into());
        }
        drop(installed);
        let account = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": APP, "clusters": admin.clusters,
            "users": [{"name": APP, "user": {"token": cluster.token().await}}],
            "contexts": [{
                "name": APP,
                "context": {"cluster": admin.clusters[0].name, "user": APP, "namespace": INSTALL_NAMESPACE},
            }],
        });
        std::fs::write(cluster.account_kubeconfig(), account.to_string()).unwrap();
        cluster
    }

    /// Logs in as the controller's service account.
    pub fn account_kubeconfig(&self) -> &Path {
        self.account.path()
    }

    /// The default `--cluster-id`.
    pub async fn id(&self) -> String {
        let system = Api::<core::Namespace>::all(self.client.clone()).get("kube-system").await;
        system.unwrap().metadata.uid.unwrap()
    }

    /// A new, empty namespace.
    pub async fn namespace(&self) -> Namespace {
        self.namespace_named(&format!("e2e-{}", &uuid::Uuid::new_v4().simple().to_string()[..12])).await
    }

    pub async fn namespace_named(&self, name: &str) -> Namespace {
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).await;
        Namespace { cluster: self.clone(), name: name.into() }
    }

    /// A server-side apply of any object, in the namespace that it names, if any.
    pub async fn apply(&self, manifest: Value) -> Object {
        let version = text(&manifest["apiVersion"]);
        let (group, version) = version.split_once('/').unwrap_or(("", &version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &text(&manifest["kind"])));
        let api = match manifest["metadata"]["namespace"].as_str() {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        let object = Object { api, name: text(&manifest["metadata"]["name"]) };
        object.apply_as("e2e", &manifest).await;
        object
    }

    /// A controller for every namespace, which suits only a control plane that the test has to itself.
    pub fn controller(&self) -> Launch {
        Launch::new(self)
    }

    async fn install_roles(&self) {
        let options = install::Options { namespace: INSTALL_NAMESPACE.into(), ..Default::default() };
        for document in install::render(&options).unwrap().split("---\n").skip(1) {
            if document.contains("kind: CustomResourceDefinition") {
                continue;
            }
            let mut object: Value = serde_saphyr::from_str(document).unwrap();
            let kind = text(&object["kind"]);
            if kind.contains("Role") {
                // Other tests install the same roles for another account.
                for pointer in ["/metadata/name", "/roleRef/name"] {
                    if let Some(Value::String(name)) = object.pointer_mut(pointer) {
                        name.insert_str(0, "e2e-");
                    }
                }
            } else if kind != "Namespace" && kind != "ServiceAccount" {
                continue;
            }
            self.apply(object).await;
        }
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{INSTALL_NAMESPACE}:{APP}"),
            "resourceAttributes": {"verb": "list", "resource": "secrets"},
        }});
        until("the roles to take effect", async || {
            self.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await["status"]["allowed"] == true
        })
        .await;
    }

    async fn token(&self) -> String {
        let accounts = format!("/api/v1/namespaces/{INSTALL_NAMESPACE}/serviceaccounts/{APP}/token");
        text(&self.post(&accounts, &json!({"spec": {}})).await["status"]["token"])
    }

    async fn post(&self, path: &str, body: &Value) -> Value {
        let request = kube::core::Request::new(path).create(&PostParams::default(), body.to_string().into());
        self.client.request(request.unwrap()).await.unwrap()
    }
}

#[derive(Clone)]
pub struct Namespace {
    pub cluster: Cluster,
    pub name: String,
}

impl Namespace {
    /// A server-side apply of a [`Manifest`](crate::harness::Manifest) or of any other object's JSON.
    pub async fn apply(&self, manifest: impl Into<Value>) -> Object {
        let mut manifest = manifest.into();
        manifest["metadata"]["namespace"] = self.name.as_str().into();
        self.cluster.apply(manifest).await
    }

    pub fn object(&self, kind: Kind, name: &str) -> Object {
        self.object_of(&kind.resource(), name)
    }

    pub fn secret(&self, name: &str) -> Object {
        self.object_of(&ApiResource::erase::<core::Secret>(&()), name)
    }

    /// Creates or updates a Secret from a map of strings.
    pub async fn put_secret(&self, name: &str, data: Value) -> Object {
        self.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})).await
    }

    /// Creates or updates a Secret that holds a clouds.yaml.
    pub async fn put_clouds(&self, name: &str, clouds: &Clouds) -> Object {
        self.put_secret(name, json!({"clouds.yaml": clouds.yaml()})).await
    }

    /// The events about objects of this name, oldest first.
    pub async fn events(&self, name: &str) -> Vec<Value> {
        let api = Api::<Event>::namespaced(self.cluster.client.clone(), &self.name);
        let mut events =
            api.list(&ListParams::default().fields(&format!("regarding.name={name}"))).await.unwrap().items;
        events.sort_by_key(|event| event.event_time.clone());
        events.iter().map(|event| json!(event)).collect()
    }

    /// Waits for an event with this reason about objects of this name. Events are sent after the status.
    pub async fn event(&self, name: &str, reason: &str) -> Value {
        eventually(&format!("the event {reason} about {name}"), async || {
            let events = self.events(name).await;
            events.iter().find(|event| event["reason"] == reason).cloned().ok_or_else(|| format!("{events:#?}"))
        })
        .await
    }

    /// A controller for this namespace alone.
    pub fn controller(&self) -> Launch {
        self.cluster.controller().watch(self)
    }

    /// Starts [`Namespace::controller`] with extra flags.
    pub async fn run(&self, flags: &[&str]) -> Controller {
        self.controller().flags(flags).start().await
    }

    fn object_of(&self, resource: &ApiResource, name: &str) -> Object {
        Object { api: Api::namespaced_with(self.cluster.client.clone(), &self.name, resource), name: name.into() }
    }
}
