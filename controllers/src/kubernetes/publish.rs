//! The `Image` that stands for an OpenStackImage, so that CAPO's `imageRef` finds it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, DynamicObject, PostParams, Preconditions};
use osimage_api::conditions::{AVAILABLE, Condition, PROGRESSING, PUBLISHED, reason};
use osimage_api::names::{APP, label};
use osimage_api::{OpenStackImageSpec, OpenStackImageStatus};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::object::{Latest, Object, Pairs};
use super::reconcile::Next;
use super::watch::Change;
use super::{Context, Key, OrcMode, finalizers, status};
use crate::image::lock;
use crate::plan::{Kind, Report};

const NO_IMAGE_YET: &str = "00000000-0000-0000-0000-000000000000";
/// Lists the keys that came from the spec, so that they go when it drops them. Field managers cannot tell us,
/// because a move or a restore rewrites them.
const EXPORTED: &str = "osimage.dev/exported";

/// The published Images, as watched.
#[derive(Default)]
pub struct Published(Mutex<HashMap<Key, Arc<Latest>>>);

#[derive(Default, Serialize, Deserialize)]
struct Exported {
    labels: Vec<String>,
    annotations: Vec<String>,
}

impl Published {
    /// Returns whether the change was news.
    pub fn update(&self, change: Change<DynamicObject>) -> bool {
        let mut images = lock(&self.0);
        match change {
            Change::Present { key, object, listed } => {
                let object = Object::new(Kind::Image, object);
                match images.get(&key) {
                    Some(latest) => return latest.offer(object, listed),
                    None => images.insert(key, Arc::new(Latest::new(object))),
                }
            }
            Change::Gone(key) => images.remove(&key),
        };
        true
    }

    pub fn id_for(&self, owner: &Object) -> Option<String> {
        lock(&self.0).get(&owner.key).filter(|_| owner.kind == Kind::OpenStackImage)?.get().status.id.clone()
    }
}

/// Brings the published Image in line with `report`, and adds the `Published` condition to it.
pub async fn publish(context: &Context, owner: &Object, report: &mut Report) -> kube::Result<Next> {
    let Ok(spec) = &owner.spec else { return Ok(Next::WhenWoken) };
    if context.mode == OrcMode::Off {
        report.remove(PUBLISHED);
        return Ok(Next::WhenWoken);
    }
    let name = &owner.key.1;
    match put_in_place(context, owner, spec, &report.status).await {
        Ok(Placed::Yes) => report.set(PUBLISHED, true, reason::SUCCESS, &format!("Published as Image/{name}")),
        Ok(Placed::NotYet) => report.remove(PUBLISHED),
        Ok(Placed::NameTaken) => {
            let words = format!("Image/{name} exists and is not this object's; delete it, or rename this object");
            report.set(PUBLISHED, false, reason::PROGRESSING, &words);
            return Ok(Next::Eventually);
        }
        Err(error) => {
            if ![404, 409].iter().any(|code| super::cluster::has_code(&error, *code)) {
                report.set(PUBLISHED, false, reason::TRANSIENT_ERROR, &format!("Cannot write Image/{name}: {error}"));
            }
            return Err(error);
        }
    }
    Ok(Next::WhenWoken)
}

/// The garbage collector would do this too, but later, and not at all where it does not run.
pub async fn withdraw(context: &Context, owner: &Object) -> kube::Result<()> {
    if owner.kind != Kind::OpenStackImage || context.mode == OrcMode::Off {
        return Ok(());
    }
    let Some(latest) = find(context, owner).await? else { return Ok(()) };
    if latest.get().owners.iter().any(|reference| reference.uid == owner.uid) {
        release_from_orc(context, &latest).await?;
        let image = latest.get();
        let only_this = Preconditions { uid: Some(image.uid.clone()), resource_version: None };
        let params = DeleteParams::default().preconditions(only_this);
        context.cluster().call(context.cluster().api_of(&image).delete_opt(&image.key.1, &params)).await?;
    }
    Ok(())
}

enum Placed {
    Yes,
    NotYet,
    NameTaken,
}

async fn put_in_place(
    context: &Context,
    owner: &Object,
    spec: &OpenStackImageSpec,
    status: &OpenStackImageStatus,
) -> kube::Result<Placed> {
    let (cluster, serving) = (context.cluster(), context.mode == OrcMode::Serve);
    // Beside ORC, an id that is not usable would make ORC fail the Image for good.
    let id = status.id.as_deref().filter(|_| serving || status.is_true(AVAILABLE));
    let latest = match find(context, owner).await? {
        Some(latest) => latest,
        None if owner.deleting || id.is_none() && !serving => return Ok(Placed::NotYet),
        None => create(context, owner, spec, id).await?,
    };
    let image = latest.get();
    if !image.is_published() {
        return Ok(Placed::NameTaken);
    }
    if !serving && id.is_some() && image.status.id.is_some() {
        // ORC never reads `import.id` twice.
        status::set_id(cluster, &latest, id).await?;
    }
    let imported = image.spec.as_ref().ok().and_then(|spec| spec.import.as_ref()?.id.as_deref());
    let id = id.or(imported.filter(|_| !serving));
    if !owner.deleting
        && let Some(patch) = changes(&image, owner, spec, id)
    {
        latest.wrote(cluster.patch_unchanged(&latest.get(), patch).await?);
    }
    if serving {
        release_from_orc(context, &latest).await?;
        status::write(cluster, &latest, mirror(status, latest.get().generation)).await?;
    }
    Ok(Placed::Yes)
}

/// The watch shows only Images with our label, and may be behind.
async fn find(context: &Context, owner: &Object) -> kube::Result<Option<Arc<Latest>>> {
    if let Some(latest) = lock(&context.published.0).get(&owner.key) {
        return Ok(Some(latest.clone()));
    }
    let api = context.cluster().objects(Kind::Image, Some(&owner.key.0));
    let found = context.cluster().call(api.get_opt(&owner.key.1)).await?;
    Ok(found.map(|image| Arc::new(Latest::new(Object::new(Kind::Image, image)))))
}

async fn create(
    context: &Context,
    owner: &Object,
    spec: &OpenStackImageSpec,
    id: Option<&str>,
) -> kube::Result<Arc<Latest>> {
    let mut image =
        DynamicObject::new(&owner.key.1, &Kind::Image.api_resource()).data(json!({"spec": import_spec(spec, id)}));
    (image.metadata.labels, image.metadata.annotations) = (Some(labels(owner, spec)), Some(annotations(spec)));
    image.metadata.owner_references = Some(vec![reference_to(owner)]);
    let api = context.cluster().objects(Kind::Image, Some(&owner.key.0));
    let params = PostParams { field_manager: Some(APP.to_owned()), ..PostParams::default() };
    let created = context.cluster().call(api.create(&params, &image)).await?;
    Ok(Arc::new(Latest::new(Object::new(Kind::Image, created))))
}

/// An Image that was published beside ORC keeps ORC's finalizer after ORC has gone.
async fn release_from_orc(context: &Context, latest: &Latest) -> kube::Result<()> {
    if context.mode == OrcMode::Serve { finalizers::remove(context.cluster(), latest).await } else { Ok(()) }
}

/// The merge patch that brings `image` up to date, if it is not.
fn changes(image: &Object, owner: &Object, spec: &OpenStackImageSpec, id: Option<&str>) -> Option<Value> {
    let before: Exported =
        image.annotations.get(EXPORTED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let labels = pair_changes(&image.labels, labels(owner, spec), before.labels);
    let annotations =
        pair_changes(&image.annotations, annotations(spec), [before.annotations, vec![EXPORTED.into()]].concat());
    let others =
        image.owners.iter().filter(|other| other.kind != owner.kind.as_str() && other.controller != Some(true));
    let owners: Vec<_> = others.cloned().chain([reference_to(owner)]).collect();
    let wanted = import_spec(spec, id);
    let same_spec = image.spec.as_ref().ok() == Kind::Image.read_spec(wanted.clone()).ok().as_ref();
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
        "cloudCredentialsRef": spec.cloud_credentials_ref,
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
fn mirror(owner: &OpenStackImageStatus, generation: i64) -> OpenStackImageStatus {
    let conditions = [AVAILABLE, PROGRESSING].into_iter().filter_map(|name| owner.condition(name));
    OpenStackImageStatus {
        conditions: conditions.map(|it| Condition { observed_generation: Some(generation), ..it.clone() }).collect(),
        id: owner.id.clone(),
        resource: owner.resource.clone(),
        ..Default::default()
    }
}
