//! Which servers are reached, by which route, and whose certificates count.

use std::{io::ErrorKind, net::TcpListener};

use osimage_testkit::{
    origin::{Fault, ForwardProxy, Origin},
    proxy::{Proxy, Settings},
    samples::raw,
    tls::{Ca, TlsAcceptor},
};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{TRANSIENT, assert_loads};
use crate::harness::{DISK_SIZE, Fixture, Kind::*, SECRET};

const DENIED: &str = "the address policy denies";

fn pem_file(ca: &Ca) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, ca.pem()).unwrap();
    file
}

async fn behind_tls(upstream: &str, tls: TlsAcceptor) -> Proxy {
    Proxy::start_with(upstream, Settings { tls: Some(tls), ..Settings::default() }).await
}

#[tokio::test]
async fn loopback_is_denied_by_default() {
    let test = Fixture::new().await;
    let strict = test.controller().without("--allow-source-cidr").start().await;
    let (url, disk) = test.serve("disk");
    // Glance itself would fetch the first two, so they must not be left to web-download.
    for manifest in [
        Orc.load("literal", &url),
        Ours.load("auto", &url),
        Ours.load("streamed", &url).method("file"),
        Ours.load("named", url.replace("127.0.0.1", "localhost")).method("file"),
        Ours.load("checksums", &url).download(json!({"checksumURL": test.origin.put("sums", "").as_str()})),
    ] {
        let message = test.apply(manifest).await.reports(TRANSIENT, DENIED).await;
        assert!(message.contains("--allow-source-cidr"), "{message}");
    }
    assert!(test.origin.requests("disk").is_empty() && test.origin.requests("sums").is_empty());

    drop(strict);
    let _controller = test.run(&[]).await;
    assert_loads(&test, &test.object(Orc, "literal"), &disk).await;
    assert_loads(&test, &test.object(Ours, "streamed"), &disk).await;
}

#[tokio::test]
async fn a_redirect_to_a_denied_address_is_not_followed() {
    let test = Fixture::new().await;
    let _controller = test.run(&["--deny-source-cidr", "127.0.0.2/32"]).await;
    let denied = TcpListener::bind("127.0.0.2:0").unwrap();
    denied.set_nonblocking(true).unwrap();
    let url = test.origin.fail("disk", Fault::redirect(format!("http://{}/disk", denied.local_addr().unwrap())));
    test.apply(Ours.load("disk", url)).await.reports(TRANSIENT, &format!("{DENIED} 127.0.0.2")).await;
    assert_eq!(denied.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn https_proxy_and_no_proxy_are_obeyed() {
    let (test, ca) = (Fixture::new().await, Ca::new());
    let (origin, glance) = (Origin::start_tls(&ca).await, behind_tls(test.lab.glance_url(), ca.acceptor()).await);
    let (roots, disk) = (pem_file(&ca), raw(1, DISK_SIZE));
    let url = origin.put("disk", &disk);
    let by_name = |url: &str| url.replace("127.0.0.1", "localhost");
    let behind = |proxy: &ForwardProxy| {
        let flags = ["--default-ca-certs", roots.path().to_str().unwrap(), "--deny-source-cidr", "127.0.0.2/32"];
        let launch = test.controller().flags(&flags).env("NO_PROXY", "127.0.0.1");
        launch.env("HTTPS_PROXY", format!("http://{}", proxy.address())).start()
    };
    let load = async |name, url: &str| test.apply(Ours.load(name, url).method("file")).await;

    let proxy = ForwardProxy::start(origin.address()).await;
    let controller = behind(&proxy).await;
    assert_loads(&test, &load("exempt", url.as_str()).await, &disk).await;
    let unused = TcpListener::bind("127.0.0.2:0").unwrap();
    let denied = load("denied", &format!("https://{}/disk", unused.local_addr().unwrap())).await;
    denied.reports(TRANSIENT, DENIED).await;
    denied.remove().await;
    assert_eq!(proxy.targets(), [""; 0]);
    assert_loads(&test, &load("proxied", &by_name(url.as_str())).await, &disk).await;
    assert_eq!(proxy.targets(), [by_name(&origin.address().to_string())]);
    drop(controller);

    let proxy = ForwardProxy::start(glance.url().trim_start_matches("https://").parse().unwrap()).await;
    test.put_clouds(SECRET, &test.project.clouds().glance_at(by_name(glance.url()))).await;
    let _controller = behind(&proxy).await;
    assert_loads(&test, &load("proxied-cloud", url.as_str()).await, &disk).await;
    assert_eq!(proxy.targets().len() as u64, glance.connections());
    assert!(glance.count("PUT", "/**") > 0);
}

#[tokio::test]
async fn a_sources_certificate_is_verified() {
    let (test, ca) = (Fixture::new().await, Ca::new());
    let _controller = test.run(&[]).await;
    let (origin, disk) = (Origin::start_tls(&ca).await, raw(1, DISK_SIZE));
    let manifest = Ours.load("disk", origin.put("disk", &disk)).download(json!({"secretRef": {"name": "source"}}));
    test.put_secret("source", json!({"ca.crt": Ca::new().pem()})).await;
    let object = test.apply(manifest).await;
    object.reports(TRANSIENT, "put the server's CA under ca.crt").await;
    assert!(origin.requests("disk").is_empty());

    test.put_secret("source", json!({"ca.crt": ca.pem()})).await;
    assert_loads(&test, &object, &disk).await;
}

#[tokio::test]
async fn a_clouds_certificate_is_verified_and_a_clients_is_presented() {
    let (test, ca) = (Fixture::new().await, Ca::new());
    let _controller = test.run(&[]).await;
    let keystone = behind_tls(test.lab.keystone_url(), ca.acceptor()).await;
    let glance = behind_tls(test.lab.glance_url(), ca.mutual_acceptor()).await;
    // A tenant's paths are never opened, so this one must not help.
    let path = pem_file(&ca);
    let clouds = test.project.clouds().keystone_at(keystone.url()).glance_at(glance.url());
    let mut secret = json!({"clouds.yaml": clouds.set("cacert", path.path().to_str()).yaml()});
    test.put_secret(SECRET, secret.clone()).await;
    let (url, disk) = test.serve("disk");
    let object = test.apply(Ours.load("disk", url).method("file")).await;
    object.reports(TRANSIENT, "from an unknown authority; give its CA as cacert").await;
    assert!(keystone.requests().is_empty());

    secret["cacert"] = ca.pem().into();
    test.put_secret(SECRET, secret.clone()).await;
    object.reports(TRANSIENT, "to Glance at").await;
    assert!(glance.requests().is_empty());

    let client = ca.client();
    (secret["tls.crt"], secret["tls.key"]) = (client.cert_pem.into(), client.key_pem.into());
    test.put_secret(SECRET, secret).await;
    assert_loads(&test, &object, &disk).await;
}
