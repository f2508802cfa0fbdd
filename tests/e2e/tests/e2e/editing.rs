//! Edits of the spec, and repair of what others change in Glance.

use futures::future::join_all;
use serde_json::json;

use crate::harness::{Fixture, Kind, condition, is_true};

#[tokio::test]
async fn metadata_is_edited_in_place() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk.raw");
    let properties = json!({"minDiskGB": 8, "architecture": "x86_64", "additional": {"kept": "1", "dropped": "1"}});
    let manifest = Kind::Ours.load("disk", url).method("file");
    let image = test.apply(manifest.resource(json!({"tags": ["old"], "properties": properties}))).await;
    let id = image.ready().await;
    let since = condition(&image.get().await, "Available")["lastTransitionTime"].clone();
    assert_eq!(test.glance.patch(&id, json!({"theirs": "1"})).await["name"], "disk");

    let properties = json!({"minDiskGB": null, "architecture": null, "additional": {"kept": "2", "dropped": null}});
    let edit =
        json!({"name": "new", "tags": ["new"], "visibility": "private", "protected": true, "properties": properties});
    image.patch_resource(edit).await;

    assert_eq!(image.ready().await, id);
    let stored = test.assert_holds(&id, &disk).await;
    let object = image.get().await;
    for field in ["name", "tags", "visibility", "protected"] {
        assert_eq!([&stored[field], &object["status"]["resource"][field]], [&object["spec"]["resource"][field]; 2]);
    }
    assert_eq!(json!([stored["kept"], stored["theirs"], stored["min_disk"]]), json!(["2", "1", 0]));
    assert_eq!([stored.get("dropped"), stored.get("architecture")], [None, None]);
    assert_eq!([&object["status"]["observedGeneration"], &condition(&object, "Ready")["observedGeneration"]], [2, 2]);
    assert_eq!(condition(&object, "Available")["lastTransitionTime"], since);
    assert_eq!(test.origin.requests("disk.raw").len(), 1);

    image.patch_resource(json!({"visibility": "public"})).await;
    image.reports("InvalidConfiguration", "403").await;
    let refused = image.get().await;
    assert!(is_true(&refused, "Available") && !is_true(&refused, "Ready"), "{refused:#}");
    image.patch_resource(json!({"visibility": "shared"})).await;
    assert_eq!(image.ready().await, id);
}

#[tokio::test]
async fn a_resync_undoes_drift_and_replaces_a_deleted_image() {
    let test = &Fixture::new().await;
    let _controller = test.run(&["--default-resync-period", "1s"]).await;
    let (url, disk) = test.serve("disk.raw");
    let resource = json!({"tags": ["lts"], "visibility": "private", "properties": {"architecture": "x86_64"}});
    let manifest = |kind: Kind, name| kind.load(&kind.name(name), &url).hash("md5", &disk).resource(resource.clone());
    let unwatched = test.apply(manifest(Kind::Ours, "unwatched").resync("0s")).await;
    let unwatched_id = unwatched.ready().await;
    test.glance.patch(&unwatched_id, json!({"name": "renamed"})).await;

    join_all(Kind::BOTH.map(async |kind| {
        let image = test.apply(manifest(kind, "disk")).await;
        let id = image.ready().await;
        let drift = json!({"name": "x", "tags": ["x"], "visibility": "shared", "architecture": null, "theirs": "1"});
        test.glance.patch(&id, drift).await;
        // Glance saves the tags after the rest of a PATCH, so the name cannot vouch for them.
        let repaired = json!([image.name, ["lts"], "private", "x86_64", "1"]);
        let fields = ["name", "tags", "visibility", "architecture", "theirs"];
        test.glance.wait_for(&id, |stored| json!(fields.map(|field| &stored[field])) == repaired).await;

        test.glance.delete(&id).await;
        test.assert_holds(&image.replaced(&id).await, &disk).await;
    }))
    .await;
    assert_eq!(test.image(&unwatched_id).await["name"], "renamed");
}
