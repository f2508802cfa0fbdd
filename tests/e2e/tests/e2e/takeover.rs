//! Moving from ORC and back. Its writes are replayed with its own field managers.

use futures::future::join_all;
use osimage_api::names::{ORC_FINALIZER, orc_manager};
use serde_json::{Value, json};

use crate::harness::{Fixture, Kind, Manifest, Object, SECRET, condition, finalizers, until, verdict};

async fn orc_sets_finalizer(object: &Object, manager: &str, present: bool) -> Value {
    let fields = if present { json!({"metadata": {"finalizers": [ORC_FINALIZER]}}) } else { json!({}) };
    object.apply_as(manager, &object.with_identity(fields).await).await
}

async fn orc_applies_status(image: &Object, manager: &str, status: Value) -> Value {
    image.apply_status_as(manager, &image.with_identity(json!({"status": status})).await).await
}

fn orc_condition(kind: &str, holds: bool, reason: &str) -> Value {
    json!({
        "type": kind, "status": if holds { "True" } else { "False" }, "reason": reason, "message": "from ORC",
        "observedGeneration": 1, "lastTransitionTime": "2025-01-01T00:00:00Z",
    })
}

/// Leaves an object as ORC does once it has created the image `id`, and if `done`, filled it.
async fn left_by_orc(test: &Fixture, manifest: Manifest, id: &str, done: bool) -> Object {
    let image = test.apply(manifest).await;
    orc_sets_finalizer(&image, orc_manager::FINALIZER, true).await;
    orc_sets_finalizer(&test.secret(SECRET), orc_manager::SECRET_FINALIZER, true).await;
    image.patch_status(json!({"id": id})).await;
    let reason = if done { "Success" } else { "Progressing" };
    let downloading = json!({"downloadAttempts": 1, "conditions": [orc_condition("Downloading", !done, reason)]});
    orc_applies_status(&image, orc_manager::DOWNLOADING_STATUS, downloading).await;
    let status = json!({
        "conditions": [orc_condition("Available", done, reason), orc_condition("Progressing", !done, reason)],
        "resource": {"name": image.name, "status": if done { "active" } else { "saving" }, "tags": ["stale"]},
    });
    orc_applies_status(&image, orc_manager::STATUS, status).await;
    image
}

async fn taken_over(test: &Fixture, image: &Object, id: &str, disk: &[u8]) {
    let ours = |object: &Value| verdict(object, "Progressing")[2] == "OpenStack resource is up to date";
    let object = image.wait("be taken over", ours).await;
    assert_eq!(object["status"]["id"], id, "{}", image.name);
    assert_eq!(object["status"]["resource"].get("tags"), None);
    assert_eq!(verdict(&object, "Downloading")[..2], ["False", "Success"]);
    let stored = test.assert_holds(id, disk).await;
    let stamp = ["osimage_id", "osimage_kind", "osimage_namespace", "osimage_name"].map(|key| &stored[key]);
    assert_eq!(stamp, [id, "Image", &test.name, &image.name]);
}

#[tokio::test]
async fn what_orc_left_keeps_its_id_and_can_be_deleted() {
    let test = &Fixture::new().await;
    let left = join_all([("available", true), ("created", false), ("unreported", false)].map(async |(name, done)| {
        let (url, disk) = test.serve(name);
        let id = test.glance.create(json!({"name": name})).await;
        if name != "created" {
            test.glance.upload(&id, disk.clone()).await;
        }
        (left_by_orc(test, Kind::Orc.load(name, url).hash("sha256", &disk), &id, done).await, id, disk)
    }))
    .await;

    let _controller = test.run(&[]).await;
    join_all(left.iter().map(|(image, id, disk)| taken_over(test, image, id, disk))).await;
    assert_eq!(["available", "created", "unreported"].map(|name| test.origin.requests(name).len()), [0, 1, 0]);
    let since = condition(&left[0].0.get().await, "Available")["lastTransitionTime"].clone();
    assert_eq!(since, "2025-01-01T00:00:00Z", "an available image stays so throughout");

    join_all(left.iter().map(|(image, ..)| image.remove())).await;
    assert_eq!(test.glance.list().await.first(), None);
    test.secret(SECRET).wait("be released", |secret| finalizers(secret).is_empty()).await;
}

#[tokio::test]
async fn an_upload_that_orc_broke_off_is_redone_under_the_same_id() {
    let test = Fixture::new().await;
    let (url, disk) = test.serve("disk.raw");
    let id = test.glance.create(json!({"name": "disk"})).await;
    let endless = futures::StreamExt::chain(
        futures::stream::iter([Ok::<_, std::io::Error>(disk[..disk.len() / 2].to_vec())]),
        futures::stream::pending(),
    );
    let image = left_by_orc(&test, Kind::Orc.load("disk", url).hash("sha256", &disk), &id, false).await;

    let _controller = tokio::select! {
        () = test.glance.upload(&id, reqwest::Body::wrap_stream(endless)) => unreachable!(),
        controller = async {
            until("ORC's upload to begin", async || test.image(&id).await["status"] == "saving").await;
            let controller = test.run(&[]).await;
            image.reports("Progressing", "saving").await;
            controller
        } => controller,
    };
    taken_over(&test, &image, &id, &disk).await;
    assert_eq!(test.glance.list().await.len(), 1);
}

#[tokio::test]
async fn a_web_download_that_orc_started_is_left_to_finish() {
    let test = Fixture::new().await;
    let (url, disk, gate) = test.serve_held("disk.raw");
    let id = test.glance.create(json!({"name": "disk"})).await;
    let method = json!({"method": {"name": "web-download", "uri": url}});
    test.glance.call("POST", &format!("/v2/images/{id}/import"), method).await;
    gate.reached().await;
    let image = left_by_orc(&test, Kind::Orc.load("disk", url), &id, false).await;

    let _controller = test.run(&[]).await;
    image.reports("Progressing", "importing").await;
    gate.release();
    taken_over(&test, &image, &id, &disk).await;
    assert_eq!(test.origin.requests("disk.raw").len(), 1);
}

#[tokio::test]
async fn orc_can_remove_all_that_we_left_and_keeps_the_id() {
    let test = Fixture::new().await;
    let controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk.raw");
    let image = test.apply(Kind::Orc.load("disk", url).hash("sha256", &disk)).await;
    let id = image.ready().await;
    drop(controller);
    assert_eq!(test.image(&id).await["os_hidden"], false);

    orc_applies_status(&image, orc_manager::DOWNLOADING_STATUS, json!({})).await;
    let object = orc_applies_status(&image, orc_manager::STATUS, json!({})).await;
    assert_eq!(object["status"], json!({"id": id}));

    image.delete().await;
    orc_sets_finalizer(&image, orc_manager::FINALIZER, false).await;
    image.gone().await;
    let secret = orc_sets_finalizer(&test.secret(SECRET), orc_manager::SECRET_FINALIZER, false).await;
    assert!(finalizers(&secret).is_empty(), "{secret:#}");
}
