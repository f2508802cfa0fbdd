//! The manifests that the manual shows.

use std::{fs, path::Path};

use kube::api::{Patch, PatchParams};
use osimage_testkit::lab::Lab;
use serde_json::Value;

use crate::harness::{Cluster, Kind, text};

/// The text of each manifest of this API version, whether it fills a code block or is a here-document in one.
fn manifests(page: &str, api_version: &str) -> Vec<String> {
    let (mut lines, mut found) = (page.lines(), Vec::new());
    while let Some(first) = lines.find(|line| line.trim_start().starts_with(&format!("apiVersion: {api_version}"))) {
        let rest = lines.by_ref().take_while(|line| !["```", "---", "EOF", "END"].contains(&line.trim()));
        found.push([first].into_iter().chain(rest).collect::<Vec<_>>().join("\n"));
    }
    found
}

#[tokio::test]
async fn every_manifest_in_the_manual_is_accepted() {
    let namespace = Cluster::connect(&Lab::find().kubeconfig()).await.namespace().await;
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let files = [checkout.clone(), checkout.join("docs")].map(|folder| fs::read_dir(folder).unwrap());
    let pages = files.into_iter().flatten().map(|file| file.unwrap().path());
    let dry_run = PatchParams::apply("manual").dry_run().validation_strict();
    let mut accepted = 0;
    for path in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let page = fs::read_to_string(&path).unwrap();
        for kind in Kind::BOTH {
            for yaml in manifests(&page, &kind.resource().group) {
                let mut manifest: Value =
                    serde_saphyr::from_str(&yaml).unwrap_or_else(|error| panic!("{path:?}: {error}\n{yaml}"));
                manifest["metadata"]["namespace"] = namespace.name.as_str().into();
                let object = namespace.object(kind, &text(&manifest["metadata"]["name"]));
                let result = object.api.patch(&object.name, &dry_run, &Patch::Apply(&manifest)).await;
                assert!(result.is_ok(), "{path:?}: {result:?}\n{yaml}");
                accepted += 1;
            }
        }
    }
    assert!(accepted >= 5, "found only {accepted} manifests");
}
