use osimage_testkit::{origin::Fault, samples};
use serde_json::json;

use super::{assert_serves, checksum_line, disk, history_of, named, pinned, roll_through};
use crate::harness::{DISK_SIZE, Fixture, Kind, SECRET, condition, is_true};

#[tokio::test]
async fn the_old_image_serves_until_the_new_one_is_checked() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let version = |number| pinned(&test, "disk", number).method("auto").resource(json!({"tags": ["lts"]}));
    let object = test.apply(version(1)).await;
    let old = object.ready().await;
    let available_since = condition(&object.get().await, "Available")["lastTransitionTime"].clone();

    let gate = test.origin.hold("disk-2.raw", DISK_SIZE as u64 - 1);
    test.apply(version(2)).await;
    gate.reached().await;
    object.wait("report the load", |object| is_true(object, "Progressing")).await;
    assert_serves(&object, &old, false).await;
    let candidates: Vec<_> = test.images_of("disk").await.into_iter().filter(|image| image["id"] != old).collect();
    assert!(matches!(&candidates[..], [image] if image["os_hidden"] == true), "{candidates:#?}");
    assert_eq!(named(&test, "disk").await, [&*old]);

    gate.release();
    let new = object.replaced(&old).await;
    assert_eq!(candidates[0]["id"], new);
    assert_eq!(test.assert_holds(&new, &disk(2)).await["tags"], json!(["lts"]));
    assert_eq!(test.assert_holds(&old, &disk(1)).await["os_hidden"], true);
    assert_eq!(named(&test, "disk").await, [&*new]);
    assert_serves(&object, &new, true).await;
    let after = object.get().await;
    assert_eq!(history_of(&after), [old]);
    assert!(after["status"]["history"][0]["replacedAt"].is_string());
    assert_eq!(after["status"]["source"]["url"], test.origin.url("disk-2.raw").as_str());
    assert_eq!(condition(&after, "Available")["lastTransitionTime"], available_since);
}

#[tokio::test]
async fn a_bad_version_leaves_the_old_one_serving() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let object = test.apply(pinned(&test, "disk", 1)).await;
    let old = object.ready().await;

    test.origin.fail("disk-3.raw", Fault::status(404, "not yet"));
    let cases = [
        (
            pinned(&test, "disk", 2).hash("sha256", &disk(9)),
            "InvalidConfiguration",
            samples::digest("sha256", &disk(9)),
        ),
        (pinned(&test, "disk", 3), "TransientError", "404 ".to_owned()),
    ];
    for (manifest, reason, cause) in cases {
        test.apply(manifest).await;
        let message = object.reports(reason, &cause).await;
        assert_serves(&object, &old, false).await;
        let ready = condition(&object.get().await, "Ready").clone();
        assert_eq!((&ready["reason"], &ready["message"]), (&json!(reason), &json!(message)));
        assert_eq!(named(&test, "disk").await, [&*old]);
        // CAPO reads this one, and must go on making machines.
        let published = test.object(Kind::Orc, "disk").get().await;
        assert!(is_true(&published, "Available") && published["status"]["id"] == old, "{published:#}");
    }

    assert_eq!(test.apply(pinned(&test, "disk", 1)).await.ready().await, old);
    assert_eq!((test.images_of("disk").await.len(), test.origin.downloads("disk-1.raw")), (1, 1));
}

#[tokio::test]
async fn an_edit_during_a_rollover_abandons_it() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let first = test.apply(pinned(&test, "disk", 1)).await.ready().await;
    let gate = test.origin.hold("disk-2.raw", DISK_SIZE as u64 - 1);
    let object = test.apply(pinned(&test, "disk", 2)).await;
    gate.reached().await;

    test.assert_holds(&test.apply(pinned(&test, "disk", 3)).await.ready().await, &disk(3)).await;
    test.origin.wait_for("disk-2.raw", |requests| requests.iter().all(|request| request.closed)).await;
    assert_eq!(history_of(&object.get().await), [first]);
    assert_eq!(test.images_of("disk").await.len(), 2);
}

#[tokio::test]
async fn an_edit_that_keeps_the_bytes_loads_nothing() {
    let test = Fixture::new().await;
    let proxy = test.proxy(SECRET).await;
    let _controller = test.run(&[]).await;
    let manifest = pinned(&test, "disk", 1);
    let id = test.apply(manifest.clone()).await.ready().await;

    let moved = test.origin.put("moved.raw", disk(1));
    let sums = test.origin.put("SUMS", checksum_line("moved.raw", &disk(1)));
    let edits = [
        manifest.clone().download(json!({"url": moved.as_str()})),
        manifest.clone().download(json!({"mirrors": [moved.as_str()]})),
        manifest.clone().method("glance-direct"),
        manifest.download(json!({"url": moved.as_str(), "hash": null, "checksumURL": sums.as_str()})),
    ];
    assert_eq!(roll_through(&test, edits).await, [&*id; 4]);
    assert!(test.origin.requests("moved.raw").is_empty());
    assert_eq!((proxy.count("POST", "/v2/images"), proxy.count("PUT", "/v2/images/**")), (1, 1));
}

#[tokio::test]
async fn without_a_digest_a_new_url_is_a_new_version_unless_its_bytes_are_not() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let at = |path, version| Kind::Ours.load("disk", test.origin.put(path, disk(version)));
    let ids = roll_through(&test, [at("a", 1), at("b", 2), at("c", 2)]).await;
    test.assert_holds(&ids[1], &disk(2)).await;
    assert_eq!(ids[2], ids[1]);
    assert_eq!(history_of(&test.object(Kind::Ours, "disk").get().await), ids[..1]);
    assert_eq!((named(&test, "disk").await.len(), test.images_of("disk").await.len()), (1, 2));
}
