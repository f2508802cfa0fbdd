//! What people and networks do to an object and its image.

use osimage_testkit::proxy::{Fault, Rule};
use serde_json::json;

use super::{IMAGES, INVALID, MIDWAY, TRANSIENT, assert_loads, ids};
use crate::harness::{Fixture, Kind, Kind::*, SECRET, condition, is_true, text, until};

#[tokio::test]
async fn one_name_with_different_content_is_two_images() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    for kind in Kind::BOTH {
        let [(first, first_disk), (second, second_disk)] = ["a", "b"].map(|stem| {
            let (url, disk) = test.serve(&kind.name(stem));
            (kind.load(&kind.name(stem), url).resource(json!({"name": kind.name("same")})), disk)
        });
        let (first, second) = tokio::join!(test.apply(first), test.apply(second));
        let gone = text(&assert_loads(&test, &first, &first_disk).await["id"]);
        let kept = assert_loads(&test, &second, &second_disk).await;
        first.remove().await;
        assert_eq!(test.glance.get(&gone).await, None);
        test.assert_holds(&text(&kept["id"]), &second_disk).await;
    }
}

#[tokio::test]
async fn a_create_that_breaks_or_loses_its_reply_makes_one_image() {
    let test = Fixture::new().await;
    let glance = test.proxy(SECRET).await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk");

    let broken = glance.add(Rule::new("POST", IMAGES, Fault::Reset));
    let object = test.apply(Orc.load("disk", url)).await;
    object.reports(TRANSIENT, "cannot create the image: the connection to Glance").await;

    let created = glance.add(Rule::new("POST", IMAGES, Fault::HoldReply).times(1));
    broken.release();
    created.reached().await;
    let failing = glance.add(Rule::new("GET", IMAGES, Fault::html(503)));
    created.abandon();
    object.reports(TRANSIENT, "cannot list images").await;

    // Even a list that leaves the image out must not lead to a second one.
    glance.add(Rule::new("GET", IMAGES, Fault::answer(200, "application/json", r#"{"images": []}"#)).times(4));
    failing.release();
    let id = object.ready().await;
    test.assert_holds(&id, &disk).await;
    assert_eq!(ids(&test.glance.list().await), [id]);
}

#[tokio::test]
async fn edits_during_a_web_download_start_no_second_import() {
    let test = Fixture::new().await;
    let glance = test.proxy(SECRET).await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk");
    let gate = test.origin.hold("disk", MIDWAY);
    let object = test.apply(Ours.load("disk", url)).await;
    object.wait("download", |object| is_true(object, "Downloading")).await;
    test.image_in("disk", "importing").await;

    for edit in 1..=5 {
        object.patch_resource(json!({"tags": [format!("edit-{edit}")]})).await;
    }
    object.wait("see the last edit", |object| object["status"]["observedGeneration"] == 6).await;
    object.reports("Progressing", "web-download").await;
    gate.release();
    assert_eq!(assert_loads(&test, &object, &disk).await["tags"], json!(["edit-5"]));
    assert_eq!((glance.count("POST", "/v2/images/*/import"), glance.count("PUT", "/v2/images/*/*")), (1, 0));
    let events = test.events("disk").await;
    assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:#?}");
}

#[tokio::test]
async fn deleting_the_namespace_deletes_its_images_first() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    for kind in Kind::BOTH {
        test.apply(kind.load(&kind.name("disk"), test.serve("disk").0)).await.ready().await;
    }
    // A namespace deletes its kinds in any order, and this is the hard one.
    test.secret(SECRET).delete().await;
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": test.name}});
    let namespace = test.cluster.apply(namespace).await;
    namespace.delete().await;
    test.secret(SECRET).gone().await;
    assert_eq!(ids(&test.glance.list().await), [""; 0]);
    namespace.gone().await;
}

#[tokio::test]
async fn a_protected_image_stays_until_either_remedy_is_applied() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let remedies = [
        (Ours, "unprotected", json!({"resource": {"protected": false}}), false),
        (Orc, "detached", json!({"managedOptions": {"onDelete": "detach"}}), true),
    ];
    for (kind, name, remedy, stays) in remedies {
        let object = test.apply(kind.load(name, test.serve(name).0).resource(json!({"protected": true}))).await;
        let id = object.ready().await;
        object.delete().await;
        let message = object.reports(INVALID, "`protected: false`").await;
        assert!(message.contains("`onDelete: detach`"), "{message}");
        assert_eq!(test.image(&id).await["protected"], true);
        object.patch(json!({"spec": remedy})).await;
        object.gone().await;
        assert_eq!(test.glance.get(&id).await.is_some(), stays, "{name}");
    }
}

#[tokio::test]
async fn credentials_that_point_elsewhere_make_no_second_image() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk");
    let object = test.apply(Ours.load("disk", url)).await;
    let id = object.ready().await;
    let other = test.lab.project().await;
    let region = test.project.add_region(test.lab.glance_url(), test.lab.glance_url()).await;

    let elsewhere = [(other.clouds(), &other.id), (test.project.clouds().set("region_name", &*region), &region)];
    for (clouds, named) in elsewhere {
        test.put_clouds(SECRET, &clouds).await;
        let message = object.reports("Progressing", named).await;
        assert!(message.contains(&format!("the image is in {}/RegionOne", test.project.id)), "{message}");
        let waiting = object.get().await;
        assert_eq!(waiting["status"]["id"], id);
        assert_eq!(condition(&waiting, "Available")["status"], "True");
    }
    assert_eq!(ids(&other.glance().await.list().await), [""; 0]);
    test.put_clouds(SECRET, &test.project.clouds()).await;
    assert_eq!(assert_loads(&test, &object, &disk).await["id"], id);
}

#[tokio::test]
async fn a_renamed_or_deleted_image_is_restored_at_the_next_resync() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk");
    let object = test.apply(Ours.load("disk", url).resync("1s")).await;
    let id = object.ready().await;

    test.glance.patch(&id, json!({"name": "renamed", "billing": "team-a"})).await;
    assert_eq!(test.glance.wait_for(&id, |image| image["name"] == "disk").await["billing"], "team-a");
    test.glance.delete(&id).await;
    until("another image", async || object.get().await["status"]["id"] != id).await;
    assert_loads(&test, &object, &disk).await;
}
