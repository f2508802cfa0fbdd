use osimage_api::names::orc_manager;
use serde_json::{Value, json};

use super::pinned;
use crate::harness::{Fixture, Kind, condition, is_true};

fn points_at(image: &Value, id: &str) -> bool {
    image["status"]["id"] == id && image["spec"]["import"]["id"] == id
}

#[tokio::test]
async fn a_served_image_follows_a_rollover() {
    let test = Fixture::new().await;
    let _controller = test.run(&["--orc-images", "serve"]).await;
    let published = test.object(Kind::Orc, "disk");
    let old = test.apply(pinned(&test, "disk", 1)).await.ready().await;
    let before = published.wait("name the image", |image| points_at(image, &old)).await;

    let new = test.apply(pinned(&test, "disk", 2)).await.ready().await;
    let after = published.wait("follow", |image| points_at(image, &new)).await;
    assert_eq!(published.ready().await, new);
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    let since = |image| &condition(image, "Available")["lastTransitionTime"];
    assert_eq!(since(&after), since(&before));
}

#[tokio::test]
async fn beside_orc_the_image_is_moved_in_place() {
    let test = Fixture::new().await;
    let _controller = test.run(&["--orc-images", "publish"]).await;
    let version = |number| pinned(&test, "disk", number).spec(json!({"revisionHistoryLimit": 0}));
    let old = test.apply(version(1)).await.ready().await;

    // What ORC does with an import, and what one of its servers adds.
    let published = test.object(Kind::Orc, "disk");
    published.wait("import the image", |image| image["spec"]["import"]["id"] == old).await;
    let finalizers = json!([Kind::Orc.finalizer(), "openstack.k-orc.cloud/server"]);
    let held = published.with_identity(json!({"metadata": {"finalizers": finalizers}})).await;
    published.apply_as(orc_manager::FINALIZER, &held).await;
    let available = json!({
        "type": "Available", "status": "True", "reason": "Success", "message": "by ORC",
        "lastTransitionTime": "2024-01-01T00:00:00Z",
    });
    let before = published.patch_status(json!({"id": old, "conditions": [available]})).await;

    let object = test.apply(version(2)).await;
    let new = object.ready().await;
    let after = published.wait("follow", |image| points_at(image, &new)).await;
    assert_eq!(after["status"]["conditions"], before["status"]["conditions"]);
    for field in ["uid", "finalizers", "deletionTimestamp"] {
        assert_eq!(after["metadata"][field], before["metadata"][field]);
    }
    assert_eq!(after["metadata"]["finalizers"], finalizers);
    assert!(is_true(&object.get().await, "Published"));
    assert_eq!(test.glance.get(&old).await, None);
}
