use std::process::Stdio;

use futures::future::join_all;
use osimage_testkit::{
    lab::{CLOUD_NAME, Clouds, REGION},
    origin::{Auth, Origin},
    proxy::{Proxy, Settings},
    tls::Ca,
};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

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
    let with_verify = project.clouds().glance_at(tls.url()).set("verify", "./ca.pem").yaml();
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

    let working: [Setup<'_>; 8] = [
        (&[(".config/openstack/clouds.yaml", &clouds)], &[], &[]),
        (&[("clouds.yaml", &renamed)], &[("OS_CLOUD", "other")], &[]),
        (&[("clouds.yaml", &renamed)], &[("OS_CLOUD", "overridden")], &["--os-cloud", "other"]),
        (&[("clouds.yaml", &renamed), ("named.yaml", &clouds)], &[("OS_CLIENT_CONFIG_FILE", "named.yaml")], &[]),
        (&[("clouds.yaml", &no_password), ("secure.yaml", &secure)], &[], &[]),
        (&[("clouds.yaml", &with_ca), ("ca.pem", &ca.pem())], &[], &[]),
        (&[("clouds.yaml", &with_verify), ("ca.pem", &ca.pem())], &[], &[]),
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
async fn says_once_where_images_go_and_which_names_were_overruled() {
    let test = Fixture::new().await;
    let (project, home) = (&test.project, Home::with(&test.project.clouds()));
    let id = test.glance.create_active(json!({}), test.serve("disk").1).await;
    let manifests = [("one", "b"), ("two", "b"), ("three", "c")].map(|(name, cloud)| {
        Kind::Ours.import(name, json!({"id": id})).spec(json!({"cloudCredentialsRef": {"cloudName": cloud}}))
    });
    let variables = [("OS_CLOUD", CLOUD_NAME), ("OS_PROJECT_NAME", "other")];
    let loaded = Output::of(home.load_command(&manifests).envs(variables)).await;
    assert_eq!(loaded.id("three"), id);
    let using = format!(r#"Using cloud "openstack", project "{}" ({}), region "{REGION}""#, project.name, project.id);
    for words in [
        &using,
        r#"OS_CLOUD "openstack" overrules cloudName "b""#,
        r#"OS_CLOUD "openstack" overrules cloudName "c""#,
        "OS_PROJECT_NAME is ignored",
    ] {
        assert_eq!(loaded.stderr.matches(words).count(), 1, "{words}: {loaded:#?}");
    }

    // Nothing names the cloud here, and it is the only one.
    let kubeconfig = test.lab.kubeconfig();
    let orphans = home.run(&["orphans", "-o", "id", "--kubeconfig", kubeconfig.to_str().unwrap()]).await;
    assert_eq!((orphans.success(), orphans.stderr.trim_end()), ("", &*using));
}

#[tokio::test]
async fn variables_complete_a_cloud_but_never_move_one_that_works() {
    let test = Fixture::new().await;
    let (project, other) = (&test.project, test.lab.project().await);
    let id = test.glance.create_active(json!({}), test.serve("disk").1).await;
    let manifests = [Kind::Ours.import("disk", json!({"id": id}))];
    let no_project = project.clouds().auth("project_name", Value::Null);
    let by_token = no_project.clone().auth("password", Value::Null).auth("token", project.token().await);
    let cases: [(Clouds, &str, &str, bool); 6] = [
        (no_project.clone(), "OS_PROJECT_NAME", &project.name, false),
        (project.clouds().auth("username", Value::Null), "OS_USERNAME", &project.name, false),
        (no_project.auth("project_id", &*project.id), "OS_PROJECT_NAME", &project.name, false),
        (project.clouds(), "OS_PROJECT_ID", &other.id, true),
        (by_token, "OS_PROJECT_NAME", &other.name, true),
        (project.application_credential().await.clouds, "OS_PROJECT_NAME", &other.name, true),
    ];
    for (clouds, variable, value, is_ignored) in cases {
        let home = Home::with(&clouds);
        let output = Output::of(home.load_command(&manifests).env(variable, value)).await;
        assert_eq!(output.id("disk"), id);
        assert!(output.stderr.contains(&project.id), "{output:#?}");
        assert_eq!(output.stderr.contains(&format!("{variable} is ignored")), is_ignored, "{output:#?}");
    }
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

#[tokio::test]
async fn piped_certificates_count_for_the_cloud_and_the_source() {
    let (test, ca) = (Fixture::new().await, Ca::new());
    let glance = Proxy::start_with(test.lab.glance_url(), Settings { tls: Some(ca.acceptor()), prefix: "" }).await;
    let (origin, disk) = (Origin::start_tls(&ca).await, test.serve("disk").1);
    let home = Home::with(&test.project.clouds().glance_at(glance.url()));
    let mut command = home.load_command(&[Kind::Ours.load("disk", origin.put("disk", &disk)).method("file")]);
    let mut child = command.args(["--default-ca-certs", "/dev/stdin"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(ca.pem().as_bytes()).await.unwrap();
    test.assert_holds(&Output::at_exit(child).await.id("disk"), &disk).await;
}
