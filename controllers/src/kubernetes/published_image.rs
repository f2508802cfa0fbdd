//! What a published `Image` holds, given its owner.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::DynamicObject;
use osimage_api::conditions::{AVAILABLE, Condition, PROGRESSING};
use osimage_api::latest::{OpenStackImageSpec, OpenStackImageStatus};
use osimage_api::names::{APP, label};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::object::{Object, Pairs};
use crate::plan::Kind;

const NO_IMAGE_YET: &str = "00000000-0000-0000-0000-000000000000";
/// Lists the keys that came from the spec, so that they go when it drops them. Field managers cannot tell us,
/// because a move or a restore rewrites them.
const EXPORTED: &str = "osimage.dev/exported";

#[derive(Default, Serialize, Deserialize)]
struct Exported {
    labels: Vec<String>,
    annotations: Vec<String>,
}

pub fn new_image(owner: &Object, spec: &OpenStackImageSpec, id: Option<&str>) -> DynamicObject {
    let mut image =
        DynamicObject::new(&owner.key.1, &Kind::Image.api_resource()).data(json!({"spec": import_spec(spec, id)}));
    (image.metadata.labels, image.metadata.annotations) = (Some(labels(owner, spec)), Some(annotations(spec)));
    image.metadata.owner_references = Some(vec![reference_to(owner)]);
    image
}

/// The merge patch that brings `image` up to date, if it is not.
pub fn changes(image: &Object, owner: &Object, spec: &OpenStackImageSpec, id: Option<&str>) -> Option<Value> {
    let before: Exported =
        image.annotations.get(EXPORTED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let labels = pair_changes(&image.labels, labels(owner, spec), before.labels);
    let annotations =
        pair_changes(&image.annotations, annotations(spec), [before.annotations, vec![EXPORTED.into()]].concat());
    let others =
        image.owners.iter().filter(|other| other.kind != owner.kind.as_str() && other.controller != Some(true));
    let owners: Vec<_> = others.cloned().chain([reference_to(owner)]).collect();
    let wanted = import_spec(spec, id);
    let same_spec = image.spec().ok() == Kind::Image.read_spec(wanted.clone()).ok();
    let same = same_spec && labels.is_empty() && annotations.is_empty() && image.owners.contains(&reference_to(owner));
    let metadata = json!({"labels": labels, "annotations": annotations, "ownerReferences": owners});
    let mut patch = json!({"metadata": metadata, "spec": wanted});
    (patch["spec"]["import"]["filter"], patch["spec"]["resyncPeriod"]) = (Value::Null, Value::Null);
    (!same).then_some(patch)
}

fn pair_changes(present: &Pairs, wanted: BTreeMap<String, String>, ours: Vec<String>) -> Map<String, Value> {
    let keys = ours.iter().chain(wanted.keys());
    let differing = keys.filter(|key| present.get(key) != wanted.get(*key).map(String::as_str));
    differing.map(|key| (key.clone(), json!(wanted.get(key)))).collect()
}

fn import_spec(spec: &OpenStackImageSpec, id: Option<&str>) -> Value {
    json!({
        "cloudCredentialsRef": osimage_api::CloudCredentialsRef::from(spec.cloud_credentials_ref.clone()),
        "managementPolicy": "unmanaged",
        "import": {"id": id.unwrap_or(NO_IMAGE_YET)},
    })
}

fn labels(owner: &Object, spec: &OpenStackImageSpec) -> BTreeMap<String, String> {
    let own = [(label::MANAGED_BY, APP), (label::OWNER_UID, &owner.uid)];
    spec.exported_labels.clone().into_iter().chain(own.map(|(key, value)| (key.into(), value.into()))).collect()
}

fn annotations(spec: &OpenStackImageSpec) -> BTreeMap<String, String> {
    let keys = |pairs: &BTreeMap<String, String>| pairs.keys().cloned().collect();
    let exported = Exported { labels: keys(&spec.exported_labels), annotations: keys(&spec.exported_annotations) };
    let any = !exported.labels.is_empty() || !exported.annotations.is_empty();
    let list = any.then(|| (EXPORTED.to_owned(), json!(exported).to_string()));
    spec.exported_annotations.clone().into_iter().chain(list).collect()
}

fn reference_to(owner: &Object) -> OwnerReference {
    let resource = owner.kind.api_resource();
    OwnerReference {
        api_version: resource.api_version,
        kind: resource.kind,
        name: owner.key.1.clone(),
        uid: owner.uid.clone(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}

/// The owner's id and conditions. CAPO heeds a terminal reason only at the Image's own generation.
pub fn mirror(owner: &OpenStackImageStatus, generation: i64) -> OpenStackImageStatus {
    let conditions = [AVAILABLE, PROGRESSING].into_iter().filter_map(|name| owner.condition(name));
    let mut status = OpenStackImageStatus::default();
    status.conditions =
        conditions.map(|it| Condition { observed_generation: Some(generation), ..it.clone() }).collect();
    status.id = owner.id.clone();
    status.resource = owner.resource.clone();
    status
}
