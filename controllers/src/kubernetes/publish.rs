//! The `Image` that stands for an OpenStackImage, so that CAPO's `imageRef` finds it.

use std::collections::HashMap;
use std::sync::Arc;

use kube::api::{DeleteParams, DynamicObject, PostParams, Preconditions};
use osimage_api::conditions::{AVAILABLE, PUBLISHED, reason};
use osimage_api::latest::{OpenStackImageSpec, OpenStackImageStatus};
use osimage_api::names::APP;
use parking_lot::Mutex;

use super::cluster::lost_race;
use super::object::{Latest, Object};
use super::published_image::{changes, mirror, new_image};
use super::reconcile::Requeue;
use super::watch::Change;
use super::{Context, Key, OrcMode, finalizers, status};
use crate::plan::{Kind, Report};

/// The published Images, as watched.
#[derive(Default)]
pub struct Published(Mutex<HashMap<Key, Arc<Latest>>>);

impl Published {
    /// Returns whether the change was news.
    pub fn update(&self, change: Change<DynamicObject>) -> bool {
        let mut images = self.0.lock();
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
        self.0.lock().get(&owner.key).filter(|_| owner.kind == Kind::OpenStackImage)?.get().status.id.clone()
    }
}

/// Brings the published Image in line with `report`, and adds the `Published` condition to it.
pub async fn publish(context: &Context, owner: &Object, report: &mut Report) -> kube::Result<Requeue> {
    let Ok(spec) = &owner.spec() else { return Ok(Requeue::No) };
    if context.mode == OrcMode::Off {
        report.remove(PUBLISHED);
        return Ok(Requeue::No);
    }
    let name = &owner.key.1;
    match put_in_place(context, owner, spec, &report.status).await {
        Ok(Placed::Yes) => report.set(PUBLISHED, true, reason::SUCCESS, &format!("Published as Image/{name}")),
        Ok(Placed::NotYet) => report.remove(PUBLISHED),
        Ok(Placed::NameTaken) => {
            let words = format!("Image/{name} exists and is not this object's; delete it, or rename this object");
            report.set(PUBLISHED, false, reason::PROGRESSING, &words);
            return Ok(Requeue::Eventually);
        }
        Err(error) => {
            if !lost_race(&error) {
                report.set(PUBLISHED, false, reason::TRANSIENT_ERROR, &format!("Cannot write Image/{name}: {error}"));
            }
            return Err(error);
        }
    }
    Ok(Requeue::No)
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
    let imported = image.spec().ok().and_then(|spec| spec.import?.id);
    let id = id.or(imported.as_deref().filter(|_| !serving));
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
    if let Some(latest) = context.published.0.lock().get(&owner.key) {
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
    let image = new_image(owner, spec, id);
    let api = context.cluster().objects(Kind::Image, Some(&owner.key.0));
    let params = PostParams { field_manager: Some(APP.to_owned()), ..PostParams::default() };
    let created = context.cluster().call(api.create(&params, &image)).await?;
    Ok(Arc::new(Latest::new(Object::new(Kind::Image, created))))
}

/// An Image that was published beside ORC keeps ORC's finalizer after ORC has gone.
async fn release_from_orc(context: &Context, latest: &Latest) -> kube::Result<()> {
    if context.mode == OrcMode::Serve { finalizers::remove(context.cluster(), latest).await } else { Ok(()) }
}
