use osimage_openstack::ErrorKind::*;
use osimage_testkit::tls::Ca;

use crate::*;

#[tokio::test]
async fn servers_are_verified_unless_the_cloud_says_otherwise() {
    let f = Fixture::new().await;
    let (ca, stranger) = (Ca::new(), Ca::new().pem());
    let keystone = Proxy::start_with(f.lab.keystone_url(), Settings { tls: Some(ca.acceptor()), prefix: "" }).await;
    let clouds = f.clouds.clone().keystone_at(keystone.url());
    let log_in = async |clouds: &Clouds, keys: &[(&str, &str)], roots: Option<&str>| {
        connect_with(clouds, keys, &Options { root_ca_pem: roots.map(Into::into), ..Options::default() })?.scope().await
    };

    assert_fails(log_in(&clouds, &[], None).await, Transient, "give its CA as cacert");
    assert_fails(log_in(&clouds, &[("cacert", &stranger)], Some(&stranger)).await, Transient, "unknown authority");
    assert_fails(log_in(&clouds, &[("cacert", "/etc/ca.pem")], None).await, Config, "cacert holds no certificate");
    assert!(keystone.requests().is_empty());

    let from_windows = format!("\u{feff}{}{stranger}", ca.pem()).replace('\n', "\r\n");
    log_in(&clouds, &[("cacert", &from_windows)], None).await.unwrap();
    log_in(&clouds, &[("cacert", &ca.pem())], Some(&stranger)).await.unwrap();
    log_in(&clouds, &[], Some(&ca.pem())).await.unwrap();
    log_in(&clouds.clone().set("cacert", ca.pem()), &[], None).await.unwrap();
    log_in(&clouds.set("verify", false), &[], None).await.unwrap();
}

#[tokio::test]
async fn a_client_certificate_is_presented() {
    let f = Fixture::new().await;
    let ca = Ca::new();
    let glance = Proxy::start_with(f.lab.glance_url(), Settings { tls: Some(ca.mutual_acceptor()), prefix: "" }).await;
    let (clouds, client, pem) = (f.clouds.clone().glance_at(glance.url()), ca.client(), ca.pem());
    let keys = [("cacert", &*pem), ("tls.crt", &client.cert_pem), ("tls.key", &client.key_pem)];
    let with = |keys| connect_with(&clouds, keys, &Options::default());

    assert_fails(with(&keys[..1]).unwrap().import_methods().await, Transient, "Glance at https://");
    assert_fails(with(&keys[..2]), Config, "both a certificate and an unencrypted key");
    with(&keys).unwrap().upload(&f.queued().await, FILE, CHUNKED, pieces(3, 100_000)).await.unwrap();
}

/// The roots are found through the environment, which only a new process can be given safely.
#[test]
fn a_machine_needs_no_system_roots() {
    let empty = tempfile::tempdir().unwrap();
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("servers_are_verified_unless")
        .env("SSL_CERT_DIR", empty.path())
        .env_remove("SSL_CERT_FILE")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}
