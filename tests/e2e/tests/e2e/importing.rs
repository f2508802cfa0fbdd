//! Unmanaged objects, which find an image and only read it.

use futures::future::join_all;
use osimage_testkit::samples;
use serde_json::json;

use crate::harness::{Fixture, Kind, verdict};

#[tokio::test]
async fn an_import_by_id_or_filter_never_writes_to_glance() {
    let test = &Fixture::new().await;
    let proxy = test.proxy("cloud").await;
    let _controller = test.run(&[]).await;
    let disk = samples::raw(1, 4096);
    let wanted = json!({"name": "ubuntu:24.04", "tags": ["lts", "x86"], "visibility": "private"});
    let id = &test.glance.create_active(wanted.clone(), disk.clone()).await;
    for (field, other) in [("name", json!("ubuntu")), ("tags", json!(["x86"])), ("visibility", json!("shared"))] {
        let mut near_miss = wanted.clone();
        near_miss[field] = other;
        test.glance.create(near_miss).await;
    }

    let imports = [("id", json!({"id": id})), ("filter", json!({"filter": wanted}))];
    let cases = Kind::BOTH.into_iter().flat_map(|kind| imports.clone().map(|import| (kind, import)));
    join_all(cases.map(async |(kind, (name, import))| {
        let image = test.apply(kind.import(&kind.name(name), import)).await;
        assert_eq!(&image.ready().await, id);
        assert_eq!(image.get().await["status"]["resource"]["sizeB"], 4096);
        image.remove().await;
    }))
    .await;
    test.assert_holds(id, &disk).await;
    assert_eq!(proxy.count("POST|PUT|PATCH|DELETE", "/**"), 0);
}

#[tokio::test]
async fn a_filter_waits_for_its_match_and_a_deleted_import_is_terminal() {
    let test = &Fixture::new().await;
    let _controller = test.run(&[]).await;
    join_all(Kind::BOTH.map(async |kind| {
        let name = kind.name("late");
        let image = test.apply(kind.import(&name, json!({"filter": {"name": name}})).resync("1s")).await;
        image.reports("Progressing", "externally").await;
        let waiting = "Waiting for OpenStack resource to be created externally";
        assert_eq!(verdict(&image.get().await, "Progressing"), ["True", "Progressing", waiting]);
        assert_eq!(verdict(&image.get().await, "Available"), ["False", "Progressing", waiting]);

        let id = test.glance.create_active(json!({"name": name}), samples::raw(1, 4096)).await;
        assert_eq!(image.ready().await, id);

        test.glance.delete(&id).await;
        let message = image.reports("UnrecoverableError", "deleted").await;
        for kind in ["Available", "Progressing"] {
            assert_eq!(verdict(&image.get().await, kind), ["False", "UnrecoverableError", &message]);
        }
        image.remove().await;
    }))
    .await;
}

#[tokio::test]
async fn an_ambiguous_filter_is_terminal_until_it_is_narrowed() {
    let test = &Fixture::new().await;
    let _controller = test.run(&[]).await;
    test.glance.create_active(json!({"name": "twin"}), samples::raw(1, 4096)).await;
    let id = &test.glance.create_active(json!({"name": "twin", "tags": ["b"]}), samples::raw(2, 4096)).await;
    join_all(Kind::BOTH.map(async |kind| {
        let image = test.apply(kind.import(&kind.name("twin"), json!({"filter": {"name": "twin"}}))).await;
        let message = image.reports("InvalidConfiguration", "").await;
        assert_eq!(message, "found more than one matching OpenStack resource during import");

        image.patch(json!({"spec": {"import": {"filter": {"tags": ["b"]}}}})).await;
        assert_eq!(&image.ready().await, id);
    }))
    .await;
}
