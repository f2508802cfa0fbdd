//! Two replicas and one Lease.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::Api;
use osimage_testkit::proxy::{Fault, Rule};

use super::{MIDWAY, assert_loads};
use crate::harness::{ApiProxy, Fixture, INSTALL_NAMESPACE, Kind::*, Launch};

fn replica(test: &Fixture, lease_duration: &str, renew_deadline: &str) -> Launch {
    test.controller().flags(&[
        "--leader-elect",
        &format!("--leader-election-id={}", test.name),
        &format!("--leader-election-namespace={INSTALL_NAMESPACE}"),
        &format!("--leader-election-lease-duration={lease_duration}"),
        &format!("--leader-election-renew-deadline={renew_deadline}"),
        "--leader-election-retry-period=1s",
    ])
}

async fn lease(test: &Fixture) -> LeaseSpec {
    let leases = Api::<Lease>::namespaced(test.cluster.client.clone(), INSTALL_NAMESPACE);
    leases.get(&test.name).await.unwrap().spec.unwrap()
}

#[tokio::test]
async fn sigterm_hands_over_at_once() {
    let test = Fixture::new().await;
    // Far longer than the test waits.
    let replica = replica(&test, "10m", "5m");
    let mut leader = replica.clone().start().await;
    let (url, disk) = test.serve("disk");
    let gate = test.origin.hold("disk", MIDWAY);
    let object = test.apply(Ours.load("disk", url).method("file")).await;
    test.image_in("disk", "saving").await;
    let standby = replica.start().await;
    test.apply(Ours.load("other", test.serve("other").0)).await.ready().await;
    assert_eq!((standby.logs("Reconciling").len(), gate.arrivals()), (0, 1));

    assert!(leader.terminate().await.success());
    gate.release();
    assert_loads(&test, &object, &disk).await;
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_before_its_lease_runs_out() {
    let test = Fixture::new().await;
    let api = ApiProxy::start(&test.cluster).await;
    let replica = replica(&test, "12s", "6s");
    let mut leader = api.route(replica.clone()).start().await;
    let (url, disk) = test.serve("disk");
    let gate = test.origin.hold("disk", MIDWAY);
    let object = test.apply(Ours.load("disk", url).method("file")).await;
    test.image_in("disk", "saving").await;
    let _standby = replica.start().await;
    let holder = lease(&test).await.holder_identity;

    api.proxy.add(Rule::new("*", "/**", Fault::HoldRequest));
    assert!(!leader.exited().await.success());
    let (exited, left) = (Timestamp::now(), lease(&test).await);
    assert_eq!(left.holder_identity, holder);
    assert!(exited < left.renew_time.unwrap().0 + SignedDuration::from_secs(12));
    test.origin.wait_for("disk", |requests| requests[0].closed).await;

    gate.release();
    assert_loads(&test, &object, &disk).await;
    assert_ne!(lease(&test).await.holder_identity, holder);
}
