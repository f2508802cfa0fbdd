//! `--orc-images`: whether we serve ORC's kind, only publish to it, or leave it alone.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, ApiResource};
use osimage_api::names::{ORC_IMAGE_CRD, label};
use osimage_testkit::samples;
use serde_json::json;

use crate::harness::{Fixture, Kind, Object, condition, finalizers, is_true, until};

/// Tells from what happens to new objects which mode a running controller is in.
async fn observed_mode(test: &Fixture) -> &'static str {
    let name = format!("probe-{}", uuid::Uuid::new_v4().simple());
    let import = json!({"id": test.glance.create_active(json!({}), samples::raw(1, 4096)).await});
    let users = test.apply(Kind::Orc.import(&format!("{name}-user"), import.clone())).await;
    let ours = test.apply(Kind::Ours.import(&name, import)).await;
    ours.ready().await;
    if condition(&ours.get().await, "Published").is_null() {
        assert_eq!(test.object(Kind::Orc, &name).find().await, None);
        assert_eq!(users.get().await.get("status"), None);
        return "off";
    }
    if is_true(&test.object(Kind::Orc, &name).get().await, "Available") {
        users.ready().await;
        return "serve";
    }
    let untouched = users.get().await;
    assert!(untouched.get("status").is_none() && finalizers(&untouched).is_empty(), "{untouched:#}");
    "publish"
}

#[tokio::test]
async fn a_named_mode_is_obeyed() {
    let test = Fixture::new().await;
    for mode in ["serve", "publish", "off"] {
        let _controller = test.run(&["--orc-images", mode]).await;
        assert_eq!(observed_mode(&test).await, mode);
    }
}

#[tokio::test]
async fn auto_serves_only_our_own_crd_and_steps_back_when_orc_arrives() {
    let (test, _plane) = Fixture::with_control_plane().await;
    let crds = Api::all_with(test.cluster.client.clone(), &ApiResource::erase::<CustomResourceDefinition>(&()));
    let image_crd = Object { api: crds, name: ORC_IMAGE_CRD.into() };
    let mut controller = test.cluster.controller().start().await;
    assert_eq!(observed_mode(&test).await, "serve");

    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let servers = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "servers.openstack.k-orc.cloud"},
        "spec": {
            "group": "openstack.k-orc.cloud", "scope": "Namespaced", "names": {"kind": "Server", "plural": "servers"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let servers = test.cluster.apply(servers).await;
    until("the mode to change", async || controller.logs("Starting watches").len() == 2).await;
    assert_eq!(observed_mode(&test).await, "publish");

    controller.kill();
    servers.remove().await;
    image_crd.patch(json!({"metadata": {"labels": {label::PART_OF: null}}})).await;
    controller.restart().await;
    assert_eq!(observed_mode(&test).await, "publish");

    controller.kill();
    for image in test.object(Kind::Orc, "").api.list(&Default::default()).await.unwrap() {
        test.object(Kind::Orc, &image.metadata.name.unwrap()).lose().await;
    }
    image_crd.remove().await;
    controller.restart().await;
    let alone = test.apply(Kind::Ours.load("alone", test.serve("disk.raw").0).method("file")).await;
    alone.ready().await;
    assert!(condition(&alone.get().await, "Published").is_null());
    alone.remove().await;
}

#[tokio::test]
async fn beside_orc_only_available_images_are_published() {
    let test = Fixture::new().await;
    let _controller = test.run(&["--orc-images", "publish"]).await;
    let (url, _, gate) = test.serve_held("disk.raw");
    let owner = test.apply(Kind::Ours.load("disk", url).method("file")).await;
    let failed = test.apply(Kind::Ours.load("failed", test.serve("failed.raw").0).hash("md5", b"other")).await;
    let published = test.object(Kind::Orc, "disk");
    tokio::join!(owner.reports("Progressing", "Loading"), failed.reports("InvalidConfiguration", ""));
    assert_eq!([published.find().await, test.object(Kind::Orc, "failed").find().await], [None, None]);

    gate.release();
    let id = owner.ready().await;
    let object = published.wait("import the image", |object| object["spec"]["import"]["id"] == id).await;
    assert_eq!(object["status"].get("conditions"), None, "the status is ORC's to write");
}
