//! An API server that goes away.

use osimage_testkit::proxy::{Fault, Rule};
use serde_json::json;

use super::{MIDWAY, assert_loads};
use crate::harness::{ApiProxy, Fixture, Kind::*};

#[tokio::test]
async fn a_restart_and_an_expired_watch_lose_nothing() {
    let (test, plane) = Fixture::with_control_plane().await;
    let api = ApiProxy::start(&test.cluster).await;
    let mut controller = api.route(test.cluster.controller()).start().await;
    let load = |name| Ours.load(name, test.serve(name).0).method("file");
    let (edited, deleted) = (test.apply(load("edited")).await, test.apply(load("deleted")).await);
    let waiting = test.apply(load("waiting").secret("late")).await;
    waiting.reports("Progressing", "Waiting for Secret/late").await;
    let (edited_id, deleted_id) = (edited.ready().await, deleted.ready().await);
    let gate = test.origin.hold("uploading", MIDWAY);
    let uploading = test.apply(load("uploading")).await;
    test.image_in("uploading", "saving").await;

    // The watches end with the server, and the controller cannot renew them until it has missed everything below.
    api.proxy.add(Rule::new("GET", "/**", Fault::HoldRequest));
    api.proxy.clear_log();
    plane.kill_apiserver().await;
    gate.release();
    test.image_in("uploading", "active").await;
    // A server that is starting refuses callers until it has read their roles.
    api.proxy.add(Rule::new("*", "/**", Fault::HoldRequest));
    plane.restart_apiserver().await;
    edited.patch_resource(json!({"tags": ["missed"]})).await;
    deleted.delete().await;
    test.put_clouds("late", &test.project.clouds()).await;
    let created = test.apply(load("created")).await;
    // A new server has no history from before it started.
    plane.restart_apiserver().await;
    api.proxy.heal();

    for object in [&uploading, &waiting, &created] {
        let disk = test.serve(&object.name).1;
        assert_loads(&test, object, &disk).await;
    }
    assert_eq!(edited.ready().await, edited_id);
    assert_eq!(test.image(&edited_id).await["tags"], json!(["missed"]));
    deleted.gone().await;
    assert_eq!(test.glance.get(&deleted_id).await, None);
    assert_eq!(test.origin.requests("uploading").len(), 1);
    assert_eq!(controller.exit_status(), None);
    let reads = api.proxy.matching("GET", "/apis/osimage.dev/*/openstackimages");
    let starts_afresh = |query: &str| !query.contains("watch=true") || query.contains("sendInitialEvents=true");
    assert!(reads.iter().any(|read| starts_afresh(&read.query)), "the watch did not expire: {reads:#?}");
}
