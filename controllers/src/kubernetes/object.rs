//! An object of either kind, cut down to what the controller reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::DynamicObject;
use osimage_api::latest::{OpenStackImageSpec, OpenStackImageStatus};
use osimage_api::names::{APP, annotation, label};
use parking_lot::Mutex;

use super::Key;
use super::watch::key_of;
use crate::plan::{Kind, Record};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
    pub version: String,
    pub generation: i64,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    pub owners: Vec<OwnerReference>,
    pub labels: Pairs,
    pub annotations: Pairs,
    /// Read apart from the spec, so that a malformed object still holds its Secret.
    pub secret_name: Option<String>,
    /// As JSON, which takes a fifth of the room of the parsed form. See [`Self::spec`].
    spec: Box<str>,
    pub status: OpenStackImageStatus,
}

/// A short map. A `BTreeMap` takes over 500 bytes for its first entry, and every object has two.
#[derive(Clone, Debug)]
pub struct Pairs(Box<[(String, String)]>);

/// The newest known version of an object, from a watch or from our own write, which a watch may not have shown yet.
pub struct Latest(Mutex<Arc<Object>>);

impl Pairs {
    fn new(map: Option<BTreeMap<String, String>>) -> Self {
        Self(map.into_iter().flatten().filter(|(key, _)| key != LAST_APPLIED).collect())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

impl Object {
    pub fn new(kind: Kind, mut object: DynamicObject) -> Self {
        let key = key_of(&object);
        let mut take = |field: &str| object.data.get_mut(field).map(serde_json::Value::take).unwrap_or_default();
        let (spec, status) = (take("spec"), take("status"));
        let metadata = object.metadata;
        Self {
            kind,
            key,
            uid: metadata.uid.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            owners: metadata.owner_references.unwrap_or_default(),
            labels: Pairs::new(metadata.labels),
            annotations: Pairs::new(metadata.annotations),
            secret_name: spec["cloudCredentialsRef"]["secretName"].as_str().map(str::to_owned),
            spec: spec.to_string().as_str().into(),
            // An unreadable status is rebuilt, but its id must not be lost.
            status: serde::Deserialize::deserialize(&status).unwrap_or_else(|_| {
                let mut rebuilt = OpenStackImageStatus::default();
                rebuilt.id = status["id"].as_str().map(str::to_owned);
                rebuilt
            }),
        }
    }

    /// Parses the spec anew at each call.
    pub fn spec(&self) -> serde_json::Result<OpenStackImageSpec> {
        self.kind.read_spec(serde_json::from_str(&self.spec)?)
    }

    pub fn record(&self) -> Record {
        Record {
            scope: self.annotations.get(annotation::SCOPE).map(str::to_owned),
            marked_to_keep: self.annotations.is_true(annotation::MARKED_TO_KEEP),
            ..Record::new(&self.status, self.generation)
        }
    }

    /// Whether `clusterctl move` has made a twin of this object in another cluster.
    pub fn is_moved(&self) -> bool {
        self.annotations.get(annotation::DELETE_FOR_MOVE).is_some()
    }

    pub fn has_our_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == self.kind.finalizer())
    }

    /// Whether this is an `Image` that stands for the OpenStackImage of its name. A move or a restore gives the
    /// owner a new UID and may drop the reference, so either mark counts, whatever UID it names.
    pub fn is_published(&self) -> bool {
        let is_ours = |owner: &OwnerReference| {
            owner.kind == Kind::OpenStackImage.as_str() && owner.name == self.key.1 && owner.controller == Some(true)
        };
        let labelled = self.labels.get(label::MANAGED_BY) == Some(APP) && self.labels.get(label::OWNER_UID).is_some();
        self.kind == Kind::Image && (labelled || self.owners.iter().any(is_ours))
    }

    /// Whether this is a managed `Image` that would lose its image if the owner deleted `id`.
    pub fn relies_on(&self, id: &str) -> bool {
        self.status.id.as_deref() == Some(id) && !self.deleting && self.spec().is_ok_and(|spec| spec.resource.is_some())
    }
}

impl Latest {
    pub fn new(object: Object) -> Self {
        Self(Mutex::new(Arc::new(object)))
    }

    pub fn get(&self) -> Arc<Object> {
        self.0.lock().clone()
    }

    /// Keeps the object unless a later version is known, and returns whether it was news.
    pub fn offer(&self, object: Object, is_authoritative: bool) -> bool {
        let mut held = self.0.lock();
        let is_older = match (object.version.parse::<u128>(), held.version.parse::<u128>()) {
            (Ok(offered), Ok(held)) => offered < held && !is_authoritative,
            _ => false,
        };
        let is_news = !is_older && object.version != held.version;
        if is_news {
            *held = Arc::new(object);
        }
        is_news
    }

    /// Makes an object that has gone at once look like one that is being deleted.
    pub fn mark_deleted(&self) {
        Arc::make_mut(&mut self.0.lock()).deleting = true;
    }

    /// Takes in the result of our own write.
    pub fn wrote(&self, object: Object) {
        self.offer(object, false);
    }
}
