//! `osimage run` as a process: probes, signals, logs and flags.

use osimage_api::names::annotation;
use osimage_testkit::proxy::{Fault, Rule};
use serde_json::Value;

use crate::harness::{ApiProxy, Fixture, Kind, until};

#[tokio::test]
async fn it_answers_probes_logs_json_and_exits_cleanly_during_a_transfer() {
    let test = Fixture::new().await;
    let mut controller = test.run(&[]).await;
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/metrics", 404)] {
        assert_eq!(controller.probe(path).await, Some(status), "{path}");
    }
    let (url, disk, gate) = test.serve_held("disk.raw");
    let image = test.apply(Kind::Ours.load("disk", url).method("file")).await;
    test.image_in("disk", "saving").await;
    assert!(controller.metrics().await.contains("osimage_"));

    assert_eq!(controller.terminate().await.code(), Some(0));
    assert!(test.glance.list().await.iter().all(|image| image["status"] != "active"));
    for line in controller.output().lines() {
        let record: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(["timestamp", "level", "message"].iter().all(|field| record[field].is_string()), "{line}");
    }
    let first = &controller.logs("Reconciling")[0];
    let fields = ["kind", "namespace", "name", "trigger"].map(|field| &first[field]);
    assert_eq!(fields, ["OpenStackImage", &test.name, "disk", "object"]);

    gate.release();
    controller.restart().await;
    test.assert_holds(&image.ready().await, &disk).await;
    assert_eq!(test.glance.list().await.len(), 1);
}

#[tokio::test]
async fn it_is_alive_but_not_ready_while_the_api_server_is_silent() {
    let test = Fixture::new().await;
    let api = ApiProxy::start(&test.cluster).await;
    let silence = api.proxy.add(Rule::new("*", "/**", Fault::HoldRequest));
    let [mut stopped, mut patient] = [(); 2].map(|()| api.route(test.controller()).spawn());
    for controller in [&stopped, &patient] {
        until("the liveness probe to pass", async || controller.probe("/healthz").await == Some(200)).await;
        assert_eq!(controller.probe("/readyz").await, Some(503));
    }
    assert_eq!(stopped.terminate().await.code(), Some(0));

    silence.release();
    patient.ready().await;
}

#[tokio::test]
async fn flags_choose_the_namespaces_the_cluster_id_and_no_metrics() {
    let test = Fixture::new().await;
    let (second, unwatched) = (test.another_namespace().await, test.another_namespace().await);
    let manifest = Kind::Ours.load("disk", test.serve("disk.raw").0).method("file");
    let ignored = unwatched.apply(manifest.clone()).await;
    let before = ignored.get().await;
    let launch = test.controller().watch(&second).flags(&["--cluster-id", "blue", "--metrics-bind-address", "0"]);
    let kubeconfig = test.cluster.account_kubeconfig().to_str().unwrap();
    let controller = launch.without("--kubeconfig").env("KUBECONFIG", kubeconfig).start().await;

    for image in [test.apply(manifest.clone()).await, second.apply(manifest).await] {
        assert_eq!(test.image(&image.ready().await).await["osimage_cluster"], "blue");
        assert_eq!(image.get().await["metadata"]["annotations"][annotation::CLUSTER], "blue");
    }
    assert_eq!(ignored.get().await, before);
    assert_eq!(controller.address("metrics"), None);
}

#[tokio::test]
async fn transfers_beyond_the_limit_wait_their_turn() {
    let test = Fixture::new().await;
    let _controller = test.run(&["--max-transfers", "1"]).await;
    let (url, first_disk, gate) = test.serve_held("first.raw");
    let first = test.apply(Kind::Ours.load("first", url).method("file")).await;
    gate.reached().await;
    let (url, second_disk) = test.serve("second.raw");
    let second = test.apply(Kind::Ours.load("second", url).method("file")).await;

    second.reports("Progressing", "transfer slot").await;
    assert_eq!(test.origin.requests("second.raw").len(), 0);
    gate.release();
    test.assert_holds(&first.ready().await, &first_disk).await;
    test.assert_holds(&second.ready().await, &second_disk).await;
}

#[tokio::test]
async fn a_bad_flag_is_refused_by_name() {
    let test = Fixture::new().await;
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    for (flag, named) in [
        ("--max-transfers=0", "--max-transfers"),
        ("--default-resync-period=soon", "--default-resync-period"),
        ("--allow-source-cidr=127.0.0.0/33", "--allow-source-cidr"),
        ("--orc-images=both", "--orc-images"),
        ("--metrics-secure=true", "--metrics-secure"),
        ("--kubeconfig=/missing/kubeconfig", "/missing/kubeconfig"),
        (&format!("--health-probe-bind-address={taken}"), &taken),
    ] {
        let mut controller = test.controller().flags(&[flag]).spawn();
        assert!(!controller.exited().await.success(), "{flag}");
        assert!(controller.output().contains(named), "{flag}: {}", controller.output());
    }
}
