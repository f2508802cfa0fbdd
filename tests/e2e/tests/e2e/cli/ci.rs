//! What a CI job needs: files that it has just built, and runs that overlap.

use futures::future::join_all;
use osimage_testkit::proxy::{Fault, Proxy, Rule};
use osimage_testkit::samples;
use osimage_testkit::signing::Gpg;
use serde_json::json;

use super::{Home, Output, documents};
use crate::harness::{Fixture, Kind};

#[tokio::test]
async fn a_local_file_is_found_beside_its_manifest_and_changed_bytes_roll_over() {
    let (test, publisher) = (Fixture::new().await, Gpg::new());
    let home = Home::with(&test.project.clouds());
    let listed = json!({"checksumURL": "file:out/SUMS", "signature": {"secretRef": {"name": "keys"}}});
    let plain = |name| Kind::Ours.load(name, "file:out/my disk.raw").method("file");
    home.write("secrets/keys/key.asc", publisher.public_key());
    let run = async |folder: &str, disk: &[u8]| {
        home.write(
            &format!("{folder}/images.yaml"),
            documents(&[plain("plain"), plain("listed").download(listed.clone())]),
        );
        home.write(&format!("{folder}/out/my disk.raw"), disk);
        let sums = format!("{}  my disk.raw\n", samples::digest("sha256", disk));
        home.write(&format!("{folder}/out/SUMS"), publisher.clearsign(sums.as_bytes()));
        let output =
            home.run(&["load", "-f", &format!("{folder}/images.yaml"), "--source-secret-dir", "secrets"]).await;
        let ids = ["plain", "listed"].map(|name| output.id(name));
        for id in &ids {
            test.assert_holds(id, disk).await;
        }
        ids
    };
    let first = run("build-1", &samples::raw(1, 4096)).await;
    assert_eq!(run("build-2", &samples::raw(1, 4096)).await, first);
    run("build-2", &samples::raw(2, 4096)).await;
    assert_eq!(test.image(&first[0]).await["os_hidden"], true);
}

#[tokio::test]
async fn runs_that_start_together_upload_once() {
    let test = Fixture::new().await;
    let proxy = Proxy::start(test.lab.glance_url()).await;
    let home = Home::with(&test.project.clouds().glance_at(proxy.url()));
    for (version, method) in [("1", "file"), ("2", "glance-direct"), ("3", "web-download")] {
        let (url, disk) = test.serve(version);
        home.write("images.yaml", documents(&[Kind::Ours.load("disk", url).method(method)]));
        proxy.clear_log();
        // Every run has found nothing, and is about to create the image.
        let creates = proxy.add(Rule::new("POST", "/v2/images", Fault::HoldRequest).times(3));
        let runs = [(); 3].map(|()| home.osimage(&["load", "-f", "images.yaml"]).spawn().unwrap());
        creates.reached_times(3).await;
        creates.release();
        let outputs = join_all(runs.map(Output::at_exit)).await;

        let id = outputs[0].id("disk");
        assert!(outputs.iter().all(|output| output.success() == outputs[0].stdout), "{outputs:#?}");
        test.assert_holds(&id, &disk).await;
        let calls = [("PUT", "/v2/images/*/*"), ("POST", "/v2/images/*/import"), ("DELETE", "/**")];
        let expected = [usize::from(method != "web-download"), usize::from(method != "file"), 0];
        assert_eq!(calls.map(|(verb, path)| proxy.count(verb, path)), expected, "{method}: {outputs:#?}");
    }
}

#[tokio::test]
async fn a_large_run_lists_its_images_together_and_still_sees_what_has_changed() {
    let test = Fixture::new().await;
    let proxy = Proxy::start(test.lab.glance_url()).await;
    let home = Home::with(&test.project.clouds().glance_at(proxy.url()));
    let polled = |name: String| Kind::Ours.load(&name, test.serve(&name).0).download(json!({"pollInterval": "1h"}));
    let manifests: Vec<_> = (0..8).map(|number| polled(format!("disk-{number}")).method("file")).collect();
    let first = home.load(&manifests, &[]).await;
    assert_eq!(proxy.count("GET", "/v2/images"), 3, "{:#?}", proxy.requests());

    proxy.clear_log();
    assert_eq!(home.load(&manifests, &[]).await.success(), first.success());
    assert_eq!(proxy.requests().len(), 3, "{:#?}", proxy.requests());

    test.glance.delete(&first.id("disk-0")).await;
    let released = samples::raw(1, 4096);
    test.origin.put("disk-1", &released);
    let third = home.load(&manifests, &[]).await;
    test.assert_holds(&third.id("disk-0"), &test.serve("disk-0").1).await;
    test.assert_holds(&third.id("disk-1"), &released).await;
    assert_eq!(third.id("disk-2"), first.id("disk-2"));
}
