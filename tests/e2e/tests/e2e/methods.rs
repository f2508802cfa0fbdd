//! The three upload methods, and the choice between them.

use futures::future::join_all;
use osimage_testkit::{origin::Fault, proxy::Proxy, samples};
use serde_json::{Value, json};

use crate::harness::{Fixture, Kind, Manifest};

/// The calls that Glance accepted to bring bytes in, in order.
fn uploads(proxy: &Proxy) -> Vec<String> {
    let accepted = proxy.requests().into_iter().filter(|request| request.status.is_some_and(|status| status < 300));
    let named = accepted.filter_map(|request| match (request.method.as_str(), request.path.rsplit('/').next()?) {
        ("PUT", route) => Some(route.to_owned()),
        ("POST", "import") => {
            Some(serde_json::from_slice::<Value>(&request.json).ok()?["method"]["name"].as_str()?.to_owned())
        }
        _ => None,
    });
    named.collect()
}

/// Loads through a proxy of the object's own, and returns its [`uploads`].
async fn load(test: &Fixture, manifest: Manifest, disk: &[u8]) -> Vec<String> {
    let name = manifest.0["metadata"]["name"].as_str().unwrap().to_owned();
    let proxy = test.proxy(&name).await;
    let id = test.apply(manifest.secret(&name)).await.ready().await;
    assert_eq!(test.assert_holds(&id, disk).await["os_hidden"], false, "{name}");
    assert_eq!(test.images_of(&name).await.len(), 1, "{name}");
    uploads(&proxy)
}

#[tokio::test]
async fn a_named_method_is_used_and_auto_takes_the_first_that_fits() {
    let test = &Fixture::new().await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk.raw");
    let packed = test.origin.put("disk.raw.gz", samples::gz(&disk));
    let staged = &["stage", "glance-direct"][..];
    let cases = [
        (Kind::Ours.load("web-download", &url).method("web-download"), &["web-download"][..]),
        (Kind::Ours.load("glance-direct", &url).method("glance-direct"), staged),
        (Kind::Ours.load("file", &url).method("file"), &["file"]),
        (Kind::Ours.load("auto", &url), &["web-download"]),
        (Kind::Ours.load("auto-hashed", &url).hash("sha256", &disk), staged),
        (Kind::Ours.load("auto-packed", &packed).download(json!({"decompress": "gz"})), staged),
        (Kind::Orc.load("orc", &url), &["web-download"]),
        (Kind::Orc.load("orc-hashed", &url).hash("md5", &disk), &["file"]),
    ];
    let check = async |(manifest, expected): (Manifest, &[&str])| {
        assert_eq!(load(test, manifest.clone(), &disk).await, expected, "{manifest:?}");
    };
    join_all(cases.map(check)).await;
}

#[tokio::test]
async fn auto_moves_on_when_glance_refuses_or_fails_a_web_download_and_a_named_method_does_not() {
    let test = &Fixture::new().await;
    let _controller = test.run(&[]).await;
    let (url, disk) = test.serve("disk.raw");
    // The lab's Glance fetches from 127.0.0.1 by that name only.
    let filtered = url.replace("127.0.0.1", "localhost");

    let refused = async {
        assert_eq!(load(test, Kind::Ours.load("refused", &filtered), &disk).await, ["stage", "glance-direct"]);
    };
    let failed = async {
        let (url, disk) = test.serve("flaky.raw");
        // The controller's look at the opening bytes passes; Glance's request does not.
        test.origin.fail_first("flaky.raw", 1, Fault::CutAt(u64::MAX));
        test.origin.fail_first("flaky.raw", 1, Fault::status(404, ""));
        let uploads = load(test, Kind::Ours.load("failed", url), &disk).await;
        assert_eq!(uploads, ["web-download", "stage", "glance-direct"]);
    };
    let named = async {
        let proxy = test.proxy("named").await;
        let image = test.apply(Kind::Ours.load("named", &filtered).method("web-download").secret("named")).await;
        image.reports("InvalidConfiguration", "does not pass filtering").await;
        assert_eq!(proxy.count("PUT", "/v2/images/**"), 0);
    };
    tokio::join!(refused, failed, named);
}
