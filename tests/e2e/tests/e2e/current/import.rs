use jiff::Timestamp;
use serde_json::json;

use super::{disk, pinned};
use crate::harness::{Fixture, Kind, text, until};

#[tokio::test]
async fn a_filter_matches_properties_and_follows_the_most_recent() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let fields = |channel| json!({"name": "nightly", "os_distro": "talos", "channel": channel});
    // Glance keeps whole seconds.
    let outlive = async |id: &str| {
        let created: Timestamp = text(&test.image(id).await["created_at"]).parse().unwrap();
        until("the next second", async || Timestamp::now().as_second() > created.as_second() + 1).await;
    };
    let stable = test.glance.create_active(fields("a & b"), disk(1)).await;
    outlive(&stable).await;
    let beta = test.glance.create_active(fields("beta"), disk(2)).await;

    let import = async |name, filter| test.apply(Kind::Ours.import(name, json!({"filter": filter})).resync("1s")).await;
    let distro = json!({"os_distro": "talos"});
    let exact = import("exact", json!({"properties": {"os_distro": "talos", "channel": "a & b"}})).await;
    let ambiguous = import("ambiguous", json!({"name": "nightly", "properties": distro})).await;
    let newest = import("newest", json!({"name": "nightly", "properties": distro, "mostRecent": true})).await;
    assert_eq!((exact.ready().await, &newest.ready().await), (stable, &beta));
    ambiguous.reports("InvalidConfiguration", "found more than one matching OpenStack resource").await;

    outlive(&beta).await;
    let next = test.glance.create(fields("beta")).await;
    newest.resynced().await;
    assert_eq!(newest.ready().await, beta, "an image without data is no match");
    test.glance.upload(&next, disk(3)).await;
    assert_eq!(newest.replaced(&beta).await, next);
    assert_eq!(test.image(&beta).await["os_hidden"], false);
}

#[tokio::test]
async fn the_most_recent_follows_another_objects_rollover_and_its_way_back() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let filter = json!({"filter": {"name": "rolling", "mostRecent": true}});
    let follower = test.apply(Kind::Ours.import("follower", filter).resync("1s")).await;
    for version in [1, 2, 1] {
        let id = test.apply(pinned(&test, "rolling", version)).await.ready().await;
        follower.wait("follow", |object| object["status"]["id"] == id).await;
    }
}
