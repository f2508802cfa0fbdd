//! Reads what an object asks for from its spec, its annotations and its deletion.

use osimage_api::OnDelete;
use osimage_api::latest::OpenStackImageSpec;
use osimage_api::names::annotation;

use super::object::Object;
use crate::plan::{Desired, Failure, Leaving, ObjectState, Owner, Wait, may_leave_unfinished};

/// What the object asks for, or the state that it is in without a look at the cloud.
pub fn read(object: &Object, cluster: &str) -> Result<(OpenStackImageSpec, Desired), ObjectState> {
    let leaving = leaving(object)?;
    match (parse(object, cluster), leaving) {
        (Ok((spec, desired)), _) => Ok((spec, Desired { leaving, ..desired })),
        (Err(_), Some(leaving)) if may_leave_unfinished(leaving, &object.record()) => Err(ObjectState::Released),
        (Err(failure), _) => Err(ObjectState::Failed(failure)),
    }
}

fn parse(object: &Object, cluster: &str) -> Result<(OpenStackImageSpec, Desired), Failure> {
    let spec = object.spec().map_err(|error| Failure::invalid(format!("The spec cannot be read: {error}")))?;
    let (namespace, name) = object.key.clone();
    let owner = Owner { cluster: cluster.to_owned(), kind: object.kind, namespace, name };
    let desired = Desired {
        came_from: object.annotations.get(annotation::CLUSTER).filter(|id| *id != cluster).map(str::to_owned),
        is_sole_owner: object.annotations.is_true(annotation::SOLE_OWNER),
        ..Desired::new(owner, object.uid.clone(), &spec)?
    };
    Ok((spec, desired))
}

/// What is to become of the images, if the object is being deleted.
fn leaving(object: &Object) -> Result<Option<Leaving>, ObjectState> {
    if !object.deleting {
        return Ok(None);
    }
    let spec = object.spec().ok();
    // A move harms no image, so it need not wait for whoever else holds the object.
    if !object.is_moved()
        && let Some(other) = object.finalizers.iter().find(|name| *name != object.kind.finalizer())
    {
        return Err(ObjectState::Waiting(Wait::Finalizer(other.clone())));
    }
    if spec.as_ref().is_some_and(|spec| spec.resource.is_none()) || !object.record().may_have_images() {
        return Err(ObjectState::Released);
    }
    if object.is_moved() {
        return Ok(Some(Leaving::Move));
    }
    match spec.as_ref().map(OpenStackImageSpec::on_delete) {
        Some(OnDelete::Detach) => Ok(Some(Leaving::Detach)),
        Some(OnDelete::Delete) | None => Ok(Some(Leaving::Delete)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::plan::Kind;

    /// How a deleted object with these annotations and finalizers goes on.
    fn deleted(url: &str, on_delete: &str, annotations: Value, finalizers: &[&str]) -> String {
        let object = json!({
            "metadata": {
                "name": "disk", "deletionTimestamp": "2026-01-02T03:04:05Z",
                "annotations": annotations, "finalizers": finalizers,
            },
            "spec": {
                "cloudCredentialsRef": {"secretName": "cloud", "cloudName": "openstack"},
                "managedOptions": {"onDelete": on_delete},
                "resource": {"content": {"diskFormat": "raw", "download": {"url": url}}},
            },
        });
        match read(&Object::new(Kind::OpenStackImage, serde_json::from_value(object).unwrap()), "here") {
            Ok((_, desired)) => format!("{:?}", desired.leaving.unwrap()),
            Err(ObjectState::Failed(_)) => "Failed".into(),
            Err(state) => format!("{state:?}"),
        }
    }

    #[test]
    fn a_deleted_object_goes_to_the_cloud_only_if_it_has_to() {
        let (url, bad_url) = ("https://example.com/1", "https://example.com:99999/1");
        let bound = || json!({annotation::SCOPE: "project/region"});
        let with = |name: &str| json!({annotation::SCOPE: "project/region", name: "true"});
        let table = [
            ("it has images", deleted(url, "delete", bound(), &[]), "Delete"),
            ("which it keeps", deleted(url, "detach", bound(), &[]), "Detach"),
            ("it has none", deleted(url, "delete", json!({}), &[]), "Released"),
            ("they are in use", deleted(url, "delete", bound(), &["other"]), r#"Waiting(Finalizer("other"))"#),
            ("it was moved", deleted(url, "delete", with(annotation::DELETE_FOR_MOVE), &["other"]), "Move"),
            ("its spec is broken", deleted(bad_url, "detach", bound(), &[]), "Failed"),
            ("but they are marked", deleted(bad_url, "detach", with(annotation::MARKED_TO_KEEP), &[]), "Released"),
        ];
        for (case, actual, expected) in table {
            assert_eq!(actual, expected, "{case}");
        }
    }
}
