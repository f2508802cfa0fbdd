//! The `Image` that stands in for each OpenStackImage while we serve that kind.

use osimage_api::names::label;
use serde_json::json;

use crate::harness::{Fixture, Kind, is_true, verdict};

#[tokio::test]
async fn the_published_image_follows_its_owner_from_loading_to_deletion() {
    let test = Fixture::new().await;
    let _controller = test.run(&["--orc-images", "serve"]).await;
    let (url, disk, gate) = test.serve_held("disk.raw");
    let owner = test.apply(Kind::Ours.load("disk", url).method("file")).await;
    let published = test.object(Kind::Orc, "disk");

    published.reports("Progressing", "Loading").await;
    let loading = published.get().await;
    assert!(!is_true(&loading, "Available"));
    assert_eq!(loading["spec"]["import"], json!({"id": uuid::Uuid::nil().to_string()}));

    gate.release();
    let id = published.ready().await;
    test.assert_holds(&id, &disk).await;
    let owner_object = owner.wait("be published", |object| is_true(object, "Published")).await;
    let (object, uid) = (published.get().await, &owner_object["metadata"]["uid"]);
    assert_eq!(json!([object["spec"]["managementPolicy"], object["spec"]["import"]]), json!(["unmanaged", {"id": id}]));
    assert_eq!(object["metadata"]["labels"], json!({label::MANAGED_BY: "osimage", label::OWNER_UID: uid}));
    let reference = &object["metadata"]["ownerReferences"][0];
    assert_eq!(json!([reference["uid"], reference["controller"]]), json!([uid, true]));

    published.delete().await;
    published.wait("be restored", |restored| restored["metadata"]["uid"] != object["metadata"]["uid"]).await;
    assert_eq!(published.ready().await, id);
    assert_eq!(test.origin.requests("disk.raw").len(), 1);

    owner.remove().await;
    published.gone().await;
}

#[tokio::test]
async fn a_terminal_error_reaches_the_published_image_and_so_does_the_cure() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk.raw");
    let manifest = Kind::Ours.load("disk", url).method("file");
    // The owner's generation runs ahead of the published Image's, which is the one that CAPO compares.
    let owner = test.apply(manifest.clone().secret("absent")).await;
    owner.reports("Progressing", "Secret").await;
    test.apply(manifest.clone().secret("absent").resync("1h")).await;
    test.apply(manifest.clone().hash("sha256", b"other")).await;
    let published = test.object(Kind::Orc, "disk");

    let message = owner.reports("InvalidConfiguration", "").await;
    published.reports("InvalidConfiguration", &message).await;
    assert_eq!(verdict(&published.get().await, "Progressing")[0], "False");

    test.apply(manifest.hash("sha256", &disk)).await;
    test.assert_holds(&published.ready().await, &disk).await;
}

#[tokio::test]
async fn only_exported_labels_and_annotations_reach_the_published_image() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let own = json!({"labels": {"private": "x"}, "annotations": {"private": "x"}});
    let exported = json!({
        "exportedLabels": {"example.com/team": "a", "dropped": "x"},
        "exportedAnnotations": {"example.com/note": "a ~/ b", "dropped": "x"},
    });
    let manifest = Kind::Ours.load("disk", test.serve("disk.raw").0).method("file");
    let owner = test.apply(manifest.metadata(own).spec(exported)).await;
    let published = test.object(Kind::Orc, "disk");
    published.ready().await;
    let metadata = published.get().await["metadata"].take();
    assert_eq!(
        [&metadata["labels"]["example.com/team"], &metadata["annotations"]["example.com/note"]],
        ["a", "a ~/ b"]
    );
    assert_eq!([metadata["labels"].get("private"), metadata["annotations"].get("private")], [None, None]);

    let tampering = json!({label::OWNER_UID: null, label::MANAGED_BY: null, "example.com/team": "z", "theirs": "x"});
    published.patch(json!({"metadata": {"labels": tampering}})).await;
    let mut labels = metadata["labels"].clone();
    labels["theirs"] = "x".into();
    published.wait("get its labels back", |object| object["metadata"]["labels"] == labels).await;

    let changes = json!({"exportedLabels": {"example.com/team": "b", "dropped": null}, "exportedAnnotations": null});
    owner.patch(json!({"spec": changes})).await;
    let changed = published.wait("follow", |object| object["metadata"]["labels"]["example.com/team"] == "b").await;
    let (labels, annotations) = (&changed["metadata"]["labels"], &changed["metadata"]["annotations"]);
    assert_eq!([labels.get("dropped"), annotations.get("dropped"), annotations.get("example.com/note")], [None; 3]);
    assert_eq!(labels["theirs"], "x");
}

#[tokio::test]
async fn someone_elses_image_of_the_same_name_is_never_touched() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let theirs = test.apply(Kind::Orc.import("disk", json!({"filter": {"name": "absent"}}))).await;
    theirs.reports("Progressing", "externally").await;
    let before = theirs.get().await;
    let manifest = Kind::Ours.load("disk", test.serve("disk.raw").0).method("file");

    let owner = test.apply(manifest.clone()).await;
    owner.ready().await;
    let [status, _, message] = verdict(&owner.get().await, "Published");
    assert!(status == "False" && message.contains("disk"), "{status}: {message}");
    owner.remove().await;
    assert_eq!(theirs.get().await, before);

    let id = test.apply(manifest).await.ready().await;
    theirs.delete().await;
    owner.wait("be published", |object| is_true(object, "Published")).await;
    assert_eq!(theirs.ready().await, id);
}
