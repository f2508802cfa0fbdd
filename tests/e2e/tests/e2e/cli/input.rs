use std::process::Stdio;

use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::{Home, Output, documents};
use crate::harness::{Fixture, Kind};

#[tokio::test]
async fn reads_standard_input_and_files_as_people_save_them() {
    let test = Fixture::new().await;
    let home = Home::with(&test.project.clouds());
    let load = |name| Kind::Ours.load(name, test.serve(name).0).method("file");
    let notepad = format!("\u{feff}# images\n{}---\n# nothing here\n---\n", documents(&[load("windows")]));
    home.write("windows.yaml", notepad.replace('\n', "\r\n"));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"password": "hush"}});
    let bare = load("json").spec(json!({"cloudCredentialsRef": null}));
    home.write("image.json", json!({"apiVersion": "v1", "kind": "List", "items": [secret, bare.0]}).to_string());

    let mut command = home.osimage(&["load", "-f", "windows.yaml", "-f", "-", "-f", "image.json"]);
    let mut child = command.env("OS_CLOUD", "openstack").stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(documents(&[load("piped")]).as_bytes()).await.unwrap();
    let output = Output::at_exit(child).await;
    output.success();
    assert!(output.stderr.contains("Secret") && !output.stderr.contains("hush"), "{output:#?}");
    for name in ["windows", "piped", "json"] {
        test.assert_holds(&output.id(name), &test.serve(name).1).await;
    }
}

#[tokio::test]
async fn bad_input_is_refused_by_name_before_anything_is_loaded() {
    let test = Fixture::new().await;
    let home = Home::with(&test.project.clouds());
    let url = test.serve("disk").0;
    let (good, bad) = (Kind::Ours.load("good", &url), Kind::Ours.load("bad", &url));
    let cases = [
        (bad.clone().download(json!({"hash": {"algorithm": "sha256", "value": "abcd"}})), "64 hexadecimal digits"),
        (bad.clone().download(json!({"mirrors": [url]})), "mirrors needs hash or checksumURL"),
        (bad.clone().download(json!({"checksumUrl": url})), "checksumUrl"),
        (bad.content(json!({"diskFormat": "floppy"})), "diskFormat"),
        (Kind::Orc.load("bad", &url).download(json!({"pollInterval": "1h"})), "pollInterval"),
    ];
    for (manifest, cause) in cases {
        let output = home.load(&[good.clone(), manifest], &[]).await;
        output.assert_fails_with(cause);
        output.assert_fails_with("images.yaml");
    }
    home.load(&[good.clone(), good], &[]).await.assert_fails_with("default/good is given twice");
    for (content, cause) in [("spec: [1", "odd.yaml"), ("just words", "odd.yaml"), ("# nothing", "found no")] {
        home.write("odd.yaml", content);
        home.run(&["load", "-f", "odd.yaml"]).await.assert_fails_with(cause);
    }
    home.run(&["load", "-f", "absent.yaml"]).await.assert_fails_with("absent.yaml");
    assert!(test.glance.list().await.is_empty() && test.origin.requests("disk").is_empty());
}
