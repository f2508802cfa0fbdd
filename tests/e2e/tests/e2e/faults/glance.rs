//! The states that Glance gets into.

use osimage_testkit::{
    origin,
    proxy::{Fault, Proxy, Rule},
    samples::{qcow2, raw},
};
use serde_json::json;

use super::{INVALID, MIDWAY, TRANSIENT, assert_loads, attempts, ids};
use crate::harness::{DISK_SIZE, Fixture, Kind::*, SECRET};

const STREAMED: [(&str, &str); 2] = [("file", "saving"), ("glance-direct", "uploading")];

#[tokio::test]
async fn an_image_that_glance_rejected_is_replaced() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let (good, mut backed) = (qcow2(1), qcow2(1));
    // The offset and length of a backing file's name.
    (backed[14], backed[19]) = (2, 4);
    backed[512..516].copy_from_slice(b"base");
    let url = test.origin.put("disk", backed);
    let load = |method| Ours.load(method, &url).content(json!({"diskFormat": "qcow2"})).method(method);

    let auto = test.apply(load("auto")).await;
    let message = auto.reports(INVALID, "safety checks").await;
    assert!(!message.contains(['<', '\n']) && !message.contains("media type"), "{message}");
    assert_eq!(ids(&test.glance.list().await), [""; 0]);

    let named = [test.apply(load("glance-direct")).await, test.apply(load("web-download")).await];
    for object in &named {
        object.reports(TRANSIENT, "Glance failed to import").await;
    }
    test.origin.put("disk", &good);
    auto.annotate("osimage.dev/retry", "1").await;
    for object in named.iter().chain([&auto]) {
        assert_loads(&test, object, &good).await;
    }
}

#[tokio::test]
async fn auto_moves_past_methods_that_the_cloud_refuses_or_fails() {
    let test = Fixture::new().await;
    let glance = test.proxy(SECRET).await;
    glance.add(Rule::new("PUT", "/v2/images/*/stage", Fault::glance(500, "The staging store is broken")));
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk");
    // The lab's Glance fetches only from 127.0.0.1, spelled so.
    let object = test.apply(Ours.load("disk", url.replace("127.0.0.1", "localhost"))).await;

    assert_loads(&test, &object, &disk).await;
    let answers = |method, path| glance.matching(method, path).iter().map(|it| it.status).collect::<Vec<_>>();
    assert_eq!(answers("POST", "/v2/images/*/import"), [Some(400)]);
    assert_eq!(answers("PUT", "/v2/images/*/file"), [Some(204)]);
    assert!(glance.count("PUT", "/v2/images/*/stage") > 0);
}

#[tokio::test]
async fn an_edit_during_an_upload_is_not_undone_by_it() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    for (method, status) in STREAMED {
        let (url, disk) = test.serve(method);
        let gate = test.origin.hold(method, MIDWAY);
        let object = test.apply(Ours.load(method, url).method(method)).await;
        let id = test.image_in(method, status).await;
        object.patch_resource(json!({"name": "edited", "tags": ["edited"]})).await;
        object.wait("see the edit", |object| object["status"]["observedGeneration"] == 2).await;
        object.reports("Progressing", "Loading").await;
        gate.release();

        let image = assert_loads(&test, &object, &disk).await;
        assert_eq!(image["id"], id);
        assert_eq!((&image["name"], &image["tags"]), (&json!("edited"), &json!(["edited"])));
        assert_eq!(test.origin.requests(method).len(), 1);
    }
}

#[tokio::test]
async fn images_stranded_by_a_killed_glance_are_replaced() {
    let test = Fixture::new().await;
    let server = test.extra_glance(SECRET, &[]).await;
    let _controller = test.run(&["--import-timeout", "10s"]).await;
    let mut loads = Vec::new();
    for (method, status) in STREAMED.into_iter().chain([("web-download", "importing")]) {
        let (url, disk) = test.serve(method);
        let gate = test.origin.hold(method, MIDWAY);
        let object = test.apply(Ours.load(method, url).method(method)).await;
        loads.push((object, disk, gate, test.image_in(method, status).await));
    }
    server.kill().await;
    loads.iter().for_each(|(_, _, gate, _)| gate.release());
    server.restart().await;

    for (object, disk, _, stranded) in loads {
        assert_ne!(assert_loads(&test, &object, &disk).await["id"], stranded);
    }
}

#[tokio::test]
async fn an_upload_that_broke_off_is_not_repeated_into_the_same_image() {
    let test = Fixture::new().await;
    let glance = test.proxy(SECRET).await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("good");
    let stale = test.serve("stale").0;
    for (method, _) in STREAMED {
        glance.clear_log();
        let manifest = Ours.load(method, &stale).hash("sha256", &disk).download(json!({"mirrors": [url]}));
        let object = test.apply(manifest.method(method)).await;
        object.ready().await;
        // The abort may come before Glance has heard of the upload, so the creates are what is counted.
        assert_eq!(glance.count("POST", "/v2/images"), 2, "{method}");
        assert_loads(&test, &object, &disk).await;
    }
}

#[tokio::test]
async fn a_queued_image_with_data_left_on_staging_is_replaced() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk");
    let gate = test.origin.hold("disk", 0);
    let object = test.apply(Ours.load("disk", url).method("glance-direct")).await;
    let stuck = test.image_in("disk", "queued").await;
    std::fs::write(test.lab.dir().join("glance/staging").join(&stuck), "left over").unwrap();
    gate.release();
    assert_ne!(assert_loads(&test, &object, &disk).await["id"], stuck);
}

#[tokio::test]
async fn a_cloud_with_revoked_tokens_a_size_cap_and_a_quota() {
    let test = Fixture::new().await;
    let limits = [format!("size-cap={}", 2 * DISK_SIZE), format!("quota={}", 7 * DISK_SIZE / 2)];
    let server = test.lab.extra_glance(&["no-token-cache", &limits[0], &limits[1]]).await;
    let glance = Proxy::start(server.url()).await;
    test.put_clouds(SECRET, &test.project.clouds().glance_at(glance.url())).await;
    let controller = test.run(&[]).await;
    let load = |name, url: &str| Ours.load(name, url).method("file");

    let huge = test.origin.put("huge", raw(1, 3 * DISK_SIZE));
    test.apply(load("huge", huge.as_str())).await.reports(INVALID, "too large").await;

    let mut objects = Vec::new();
    for (name, offset) in [("before", 0), ("during", MIDWAY)] {
        let (url, disk) = test.serve(name);
        let gate = test.origin.hold(name, offset);
        let object = test.apply(load(name, &url)).await;
        gate.reached().await;
        test.image_in(name, if offset == 0 { "queued" } else { "saving" }).await;
        test.lab.revoke(glance.requests().last().unwrap().header("x-auth-token").unwrap()).await;
        glance.clear_log();
        gate.release();
        assert_loads(&test, &object, &disk).await;
        assert_eq!(attempts(&object).await, 1, "{name}");
        assert!(glance.requests().iter().any(|request| request.status == Some(401)), "{name}");
        objects.push(object);
    }

    let disk = raw(2, 2 * DISK_SIZE);
    let excess = test.apply(load("excess", test.origin.put("excess", &disk).as_str())).await;
    let message = excess.reports(TRANSIENT, "quota").await;
    assert!(!message.contains('<') && !message.contains("req-"), "{message}");
    let refusals = controller.logs("OpenStack refused");
    assert!(refusals.iter().any(|it| it["status"] == 413 && it["request_id"].to_string().contains("req-")));
    objects[0].remove().await;
    assert_loads(&test, &excess, &disk).await;
}

#[tokio::test]
async fn an_image_deleted_during_its_upload_is_loaded_again() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk");
    let gate = origin::Gate::default();
    test.origin.fail_first("disk", 1, origin::Fault::Hold(MIDWAY, gate.clone()));
    let object = test.apply(Ours.load("disk", url).method("file")).await;
    test.glance.delete(&test.image_in("disk", "saving").await).await;
    gate.release();
    assert_loads(&test, &object, &disk).await;
}

#[tokio::test]
async fn names_are_matched_as_text() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    test.glance.create(json!({"name": "a"})).await;
    for (object, name) in [("colon", "ubuntu:22.04"), ("operator", "in:a"), ("marks", "a,\"b\" é&c=d")] {
        let id = test.glance.create_active(json!({"name": name}), raw(1, 1024)).await;
        assert_eq!(test.apply(Ours.import(object, json!({"filter": {"name": name}}))).await.ready().await, id);
    }
}

#[tokio::test]
async fn hidden_and_community_images_are_found() {
    let test = Fixture::new().await;
    let mut controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk");
    let object = test.apply(Ours.load("disk", url).resource(json!({"hidden": true, "visibility": "community"}))).await;
    let id = object.ready().await;
    controller.kill();
    object.patch_status(json!({"id": null, "conditions": null})).await;
    controller.restart().await;
    assert_eq!(assert_loads(&test, &object, &disk).await["id"], id);

    let other = test.lab.project().await;
    let fields = json!({"name": other.name, "visibility": "community"});
    let theirs = other.glance().await.create_active(fields.clone(), raw(1, 1024)).await;
    assert_eq!(test.apply(Ours.import("theirs", json!({"filter": fields}))).await.ready().await, theirs);

    object.remove().await;
    assert_eq!(test.glance.get(&id).await, None);
}
