use k8s_openapi::{api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::*};
use kube::{
    Api, Client, Config,
    api::PostParams,
    config::{KubeConfigOptions, Kubeconfig},
};
use osimage_api::crds;
use osimage_testkit::lab::Lab;
use serde_json::{Value, json};

pub const URL: &str = "https://example.com/disk.img";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Ours,
    Orc,
}

impl Kind {
    pub const BOTH: [Self; 2] = [Self::Ours, Self::Orc];

    pub fn crd(self) -> CustomResourceDefinition {
        crds()[self as usize].clone()
    }

    /// The smallest valid object, with `changes` merged into its spec.
    pub fn object(self, changes: &Value) -> Value {
        let (api_version, kind) = match self {
            Self::Ours => ("osimage.dev/v1alpha1", "OpenStackImage"),
            Self::Orc => ("openstack.k-orc.cloud/v1alpha1", "Image"),
        };
        let mut spec = json!({
            "cloudCredentialsRef": {"secretName": "cloud", "cloudName": "openstack"},
            "resource": {"content": {"diskFormat": "raw", "download": {"url": URL}}},
        });
        merge(&mut spec, changes);
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"generateName": "image-"}, "spec": spec})
    }
}

/// Keeps a `null`, which the API server must then treat as absent.
pub fn merge(target: &mut Value, changes: &Value) {
    match changes.as_object().filter(|_| target.is_object()) {
        Some(fields) => fields.iter().for_each(|(name, change)| merge(&mut target[name], change)),
        None => *target = changes.clone(),
    }
}

pub async fn config() -> Config {
    let kubeconfig = Kubeconfig::read_from(Lab::find().kubeconfig()).unwrap();
    Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap()
}

/// A new namespace in the lab, whose CRDs are those of `config/crd`.
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
}

impl Cluster {
    pub async fn new() -> Self {
        let client = Client::try_from(config().await).unwrap();
        let namespace = serde_json::from_value(json!({"metadata": {"generateName": "api-"}})).unwrap();
        let namespace = Api::<Namespace>::all(client.clone()).create(&PostParams::default(), &namespace).await.unwrap();
        Self { client, namespace: namespace.metadata.name.unwrap() }
    }

    pub async fn dry_run(&self, object: &Value) -> Result<Value, String> {
        self.send("POST", object, "?dryRun=All&fieldValidation=Strict").await
    }

    pub async fn create(&self, object: &Value) -> Value {
        self.send("POST", object, "?fieldValidation=Strict").await.unwrap()
    }

    pub async fn replace(&self, object: &Value, subresource: &str) -> Result<Value, String> {
        let name = object["metadata"]["name"].as_str().unwrap();
        self.send("PUT", object, &format!("/{name}{subresource}?fieldValidation=Strict")).await
    }

    async fn send(&self, method: &str, object: &Value, suffix: &str) -> Result<Value, String> {
        let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap().to_lowercase());
        let request = http::Request::builder()
            .method(method)
            .uri(format!("/apis/{version}/namespaces/{}/{kind}s{suffix}", self.namespace))
            .header("Content-Type", "application/json");
        match self.client.request(request.body(object.to_string().into_bytes()).unwrap()).await {
            Ok(stored) => Ok(stored),
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => Err(status.message),
            Err(error) => panic!("{error}"),
        }
    }
}
