//! The Secret: the ways to log in, and whom a change to it wakes.

use futures::future::join_all;
use osimage_testkit::{
    proxy::{Fault, Proxy, Rule, Settings},
    samples,
    tls::Ca,
};
use serde_json::{Value, json};

use crate::harness::{Fixture, Kind, SECRET, finalizers, verdict};

#[tokio::test]
async fn each_way_to_log_in_reaches_glance() {
    let test = &Fixture::new().await;
    let _controller = test.run(&[]).await;
    let id = &test.glance.create_active(json!({"name": "disk"}), samples::raw(1, 4096)).await;
    let clouds = || test.project.clouds();
    let token = ["username", "password", "user_domain_name"].iter().fold(clouds(), |c, key| c.auth(key, Value::Null));
    let token = token.set("auth_type", "v3token").auth("token", test.project.token().await);
    let ca = Ca::new();
    let settings = Settings { tls: Some(ca.acceptor()), ..Default::default() };
    let tls = Proxy::start_with(test.lab.glance_url(), settings).await;
    let secrets = [
        ("credential", json!({"clouds.yaml": test.project.application_credential().await.clouds.yaml()})),
        ("token", json!({"clouds.yaml": token.yaml()})),
        ("cacert", json!({"clouds.yaml": clouds().glance_at(tls.url()).yaml(), "cacert": ca.pem()})),
    ];
    join_all(secrets.map(async |(name, data)| {
        test.put_secret(name, data).await;
        assert_eq!(&test.apply(Kind::Ours.import(name, json!({"id": id})).secret(name)).await.ready().await, id);
    }))
    .await;

    test.put_clouds("untrusted", &clouds().glance_at(tls.url())).await;
    let untrusted = test.apply(Kind::Ours.import("untrusted", json!({"id": id})).secret("untrusted")).await;
    untrusted.reports("TransientError", "certificate").await;
}

#[tokio::test]
async fn a_login_outlasts_its_last_object_but_misleads_no_later_one() {
    let mut test = Fixture::new().await;
    let (keystone, glance) = (Proxy::start(test.lab.keystone_url()).await, Proxy::start(test.lab.glance_url()).await);
    let secret =
        test.put_clouds(SECRET, &test.project.clouds().keystone_at(keystone.url()).glance_at(glance.url())).await;
    let _controller = test.run(&[]).await;
    for name in ["first", "second"] {
        let image = test.apply(Kind::Ours.load(name, test.serve(name).0).method("file")).await;
        image.ready().await;
        image.remove().await;
        secret.wait("be released", |secret| finalizers(secret).is_empty()).await;
    }
    assert_eq!(keystone.count("POST", "/v3/auth/tokens"), 1);

    // The next pass begins with the old project's token, and logs in to the new project midway.
    test.project.replace().await;
    glance.add(Rule::new("GET", "/v2/images", Fault::glance(401, "The token was revoked")).times(1));
    let id = test.apply(Kind::Ours.load("third", test.serve("third").0).method("file")).await.ready().await;
    let images = test.project.glance().await.list().await;
    assert_eq!(images.iter().map(|image| &image["id"]).collect::<Vec<_>>(), [&id]);
}

#[tokio::test]
async fn a_secret_wakes_exactly_the_objects_that_name_it() {
    let test = &Fixture::new().await;
    let elsewhere = test.another_namespace().await;
    let controller = test.controller().watch(&elsewhere).flags(&["--log-level", "debug"]).start().await;
    let id = test.glance.create_active(json!({"name": "disk"}), samples::raw(1, 4096)).await;
    let import = |kind: Kind, name: &str| kind.import(name, json!({"id": id})).resync("0s");
    test.apply(import(Kind::Orc, "other-secret")).await.ready().await;
    elsewhere.apply(import(Kind::Orc, "other-namespace").secret("late")).await.reports("Progressing", "Secret").await;

    let named = join_all(Kind::BOTH.map(async |kind| {
        let image = test.apply(import(kind, &kind.name("named")).secret("late")).await;
        image.reports("Progressing", "Secret").await;
        let waiting = "Waiting for Secret/late to be created";
        assert_eq!(verdict(&image.get().await, "Progressing"), ["True", "Progressing", waiting]);
        assert_eq!(verdict(&image.get().await, "Available"), ["False", "Progressing", waiting]);
        image
    }))
    .await;
    // The others' own status writes may still echo, which is no wake-up.
    let others = || {
        ["other-secret", "other-namespace"]
            .map(|name| controller.reconciles(name).into_iter().filter(|trigger| trigger != "echo").collect::<Vec<_>>())
    };
    let before = others();

    test.put_secret("late", json!({"clouds.yaml": "clouds: {production: {}}"})).await;
    join_all(named.iter().map(|image| image.reports("InvalidConfiguration", "production"))).await;
    test.put_clouds("late", &test.project.clouds()).await;
    for image in &named {
        assert_eq!(image.ready().await, id);
        let triggers = controller.reconciles(&image.name);
        assert!(triggers.iter().filter(|trigger| trigger.contains("secret")).count() >= 2, "{triggers:?}");
    }
    assert_eq!(others(), before);
}

#[tokio::test]
async fn naming_another_secret_releases_the_first() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let image = test.apply(Kind::Ours.load("disk", test.serve("disk.raw").0).method("file")).await;
    let id = image.ready().await;

    let next = test.put_clouds("next", &test.project.clouds()).await;
    image.patch(json!({"spec": {"cloudCredentialsRef": {"secretName": "next"}}})).await;
    assert_eq!(image.ready().await, id);
    assert_eq!(finalizers(&next.get().await), [Kind::Ours.finalizer()]);
    test.secret("cloud").wait("be released", |secret| finalizers(secret).is_empty()).await;
}

#[tokio::test]
async fn settings_that_capo_would_read_differently_give_a_warning() {
    let test = Fixture::new().await;
    let clouds =
        test.project.clouds().set("region_name", serde_json::Value::Null).set("regions", vec!["RegionOne", "Two"]);
    test.put_clouds("regions", &clouds).await;
    let _controller = test.run(&[]).await;
    test.apply(Kind::Ours.load("disk", test.serve("disk").0).method("file").secret("regions")).await.ready().await;
    let warning = test.event("disk", "CloudSettings").await;
    assert!(warning["note"].as_str().unwrap().contains("CAPO reads only region_name"), "{warning:#}");
}
