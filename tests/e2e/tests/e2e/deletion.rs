//! Deleting objects: what happens to the image, and the finalizers on the way.

use futures::future::join_all;
use serde_json::json;

use crate::harness::{Fixture, Kind, Object, SECRET, finalizers};

/// A loaded object with a Secret of the same name.
async fn loaded(test: &Fixture, kind: Kind, stem: &str, spec: serde_json::Value) -> (Object, String) {
    let name = kind.name(stem);
    test.put_clouds(&name, &test.project.clouds()).await;
    let (url, disk) = test.serve(&name);
    let manifest = kind.load(&name, url).hash("md5", &disk).secret(&name).spec(spec);
    let image = test.apply(if kind == Kind::Ours { manifest.method("file") } else { manifest }).await;
    let id = image.ready().await;
    (image, id)
}

#[tokio::test]
async fn the_image_goes_with_its_object_unless_that_detaches() {
    let test = &Fixture::new().await;
    let _controller = test.run(&[]).await;
    let cases = Kind::BOTH.into_iter().flat_map(|kind| [(kind, "delete"), (kind, "detach")]);
    join_all(cases.map(async |(kind, on_delete)| {
        let (image, id) = loaded(test, kind, on_delete, json!({"managedOptions": {"onDelete": on_delete}})).await;
        let secret = test.secret(&image.name);
        assert_eq!(finalizers(&image.get().await), [kind.finalizer()]);
        assert_eq!(finalizers(&secret.get().await), [kind.finalizer()]);

        image.remove().await;
        let left = test.glance.get(&id).await.map(|left| json!([left["status"], left["osimage_detached"]]));
        assert_eq!(left, (on_delete == "detach").then(|| json!(["active", "true"])));
        secret.wait("be released", |secret| finalizers(secret).is_empty()).await;
    }))
    .await;
}

#[tokio::test]
async fn the_image_outlasts_other_finalizers() {
    let test = &Fixture::new().await;
    let _controller = test.run(&[]).await;
    join_all(Kind::BOTH.map(async |kind| {
        let (image, id) = loaded(test, kind, "used", json!({})).await;
        image.patch(json!({"metadata": {"finalizers": [kind.finalizer(), "example.com/server"]}})).await;
        image.delete().await;
        let message = image.reports("Progressing", "finalizer").await;
        assert_eq!(message, "Waiting for finalizer example.com/server to be removed");
        assert_eq!(test.image(&id).await["status"], "active");

        image.patch(json!({"metadata": {"finalizers": [kind.finalizer()]}})).await;
        image.gone().await;
        assert_eq!(test.glance.get(&id).await, None);
    }))
    .await;
}

#[tokio::test]
async fn a_deleted_secret_stays_until_its_last_user_has_cleaned_up() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let (url, _) = test.serve("disk.raw");
    let first = test.apply(Kind::Ours.load("first", &url).method("file")).await;
    let second = test.apply(Kind::Ours.load("second", &url).method("file")).await;
    tokio::join!(first.ready(), second.ready());

    let secret = test.secret(SECRET);
    secret.delete().await;
    first.remove().await;
    assert_eq!(finalizers(&secret.get().await), [Kind::Ours.finalizer()]);
    second.remove().await;
    secret.gone().await;
    assert_eq!(test.glance.list().await.first(), None);
}

#[tokio::test]
async fn objects_with_nothing_to_delete_go_without_working_credentials() {
    let test = &Fixture::new().await;
    let _controller = test.run(&[]).await;
    join_all(Kind::BOTH.map(async |kind| {
        let (detached, id) = loaded(test, kind, "detached", json!({"managedOptions": {"onDelete": "detach"}})).await;
        let secret = &detached.name;
        let unmanaged = test.apply(kind.import(&kind.name("unmanaged"), json!({"id": id})).secret(secret)).await;
        unmanaged.ready().await;
        test.put_clouds(secret, &test.project.clouds().auth("password", "wrong")).await;
        let never = test.apply(kind.load(&kind.name("never"), test.serve("never").0).secret(secret)).await;
        never.reports("TransientError", "401").await;

        tokio::join!(detached.remove(), unmanaged.remove(), never.remove());
        test.secret(secret).wait("be released", |secret| finalizers(secret).is_empty()).await;
        assert_eq!(test.image(&id).await["status"], "active");
    }))
    .await;
}
