use futures::future::join_all;
use osimage_testkit::{
    lab::CLOUD_NAME,
    origin::{Auth, Origin},
    proxy::{Proxy, Settings},
    tls::Ca,
};
use serde_json::{Value, json};

use super::{Home, Output};
use crate::harness::{Fixture, Kind};

/// Files to write, variables to set and flags to pass.
type Setup<'a> = (&'a [(&'a str, &'a str)], &'a [(&'a str, &'a str)], &'a [&'a str]);

#[tokio::test]
async fn finds_the_cloud_as_the_openstack_client_does() {
    let test = Fixture::new().await;
    let (project, ca) = (&test.project, Ca::new());
    let id = test.glance.create_active(json!({}), test.serve("disk").1).await;
    let manifests = [Kind::Ours.import("disk", json!({"id": id}))];

    let tls = Proxy::start_with(test.lab.glance_url(), Settings { tls: Some(ca.acceptor()), prefix: "" }).await;
    let clouds = project.clouds().yaml();
    let renamed = clouds.replace(&format!("\"{CLOUD_NAME}\""), "\"other\"");
    let no_password = project.clouds().auth("password", Value::Null).yaml();
    let secure = json!({"clouds": {CLOUD_NAME: {"auth": {"password": project.password}}}}).to_string();
    let with_ca = project.clouds().glance_at(tls.url()).set("cacert", "ca.pem").yaml();
    let auth_url = format!("{}/v3", test.lab.keystone_url());
    let variables = [
        ("OS_AUTH_URL", &*auth_url),
        ("OS_USERNAME", &project.name),
        ("OS_PASSWORD", &project.password),
        ("OS_PROJECT_NAME", &project.name),
        ("OS_USER_DOMAIN_NAME", "Default"),
        ("OS_PROJECT_DOMAIN_NAME", "Default"),
    ];
    let run = async |(files, variables, flags): Setup<'_>| {
        let home = Home::new();
        files.iter().for_each(|(name, content)| home.write(name, content));
        Output::of(home.load_command(&manifests).envs(variables.iter().copied()).args(flags)).await
    };

    let working: [Setup<'_>; 7] = [
        (&[(".config/openstack/clouds.yaml", &clouds)], &[], &[]),
        (&[("clouds.yaml", &renamed)], &[("OS_CLOUD", "other")], &[]),
        (&[("clouds.yaml", &renamed)], &[("OS_CLOUD", "overridden")], &["--os-cloud", "other"]),
        (&[("clouds.yaml", &renamed), ("named.yaml", &clouds)], &[("OS_CLIENT_CONFIG_FILE", "named.yaml")], &[]),
        (&[("clouds.yaml", &no_password), ("secure.yaml", &secure)], &[], &[]),
        (&[("clouds.yaml", &with_ca), ("ca.pem", &ca.pem())], &[], &[]),
        (&[], &variables, &[]),
    ];
    for output in join_all(working.map(&run)).await {
        assert_eq!(output.id("disk"), id);
    }
    assert!(!tls.requests().is_empty());

    run((&[("clouds.yaml", &renamed)], &[], &[])).await.assert_fails_with("other");
    run((&[], &[("OS_CLIENT_CONFIG_FILE", "absent.yaml")], &[])).await.assert_fails_with("absent.yaml");
    let wrong = project.clouds().auth("password", "not-this-one").yaml();
    let refused = run((&[("clouds.yaml", &wrong)], &[], &["--attempts", "1"])).await;
    refused.assert_fails_with("401");
    assert!(!refused.stderr.contains("not-this-one"));
}

#[tokio::test]
async fn source_secrets_come_from_a_folder() {
    let test = Fixture::new().await;
    let (home, ca, disk) = (Home::with(&test.project.clouds()), Ca::new(), test.serve("disk").1);
    let origin = Origin::start_tls(&ca).await;
    origin.configure("disk", |behaviour| behaviour.auth = Some(Auth::bearer("token")));
    let manifests = [Kind::Ours.load("disk", origin.put("disk", &disk)).download(json!({"secretRef": {"name": "ci"}}))];
    home.load(&manifests, &[]).await.assert_fails_with("--source-secret-dir");

    home.write("secrets/ci/bearerToken", "token\n");
    home.write("secrets/ci/ca.crt", ca.pem());
    test.assert_holds(&home.load(&manifests, &["--source-secret-dir", "secrets"]).await.id("disk"), &disk).await;
}
