//! Reads the manifests that `osimage load` is given.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, ensure};
use osimage_api::{Manifest, OpenStackImageSpec, validate};
use serde_json::{Value, json};

use crate::plan::Kind;

const LARGEST_FILE: usize = 16 << 20;

pub struct Document {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub spec: OpenStackImageSpec,
    pub cloud_name: Option<String>,
}

/// Every image in the files. Nothing is returned unless all of them are valid.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        let label = if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
        for (number, value) in (1..).zip(parse(path).context(label.clone())?) {
            let name = value["metadata"]["name"]
                .as_str()
                .map(|name| format!(" ({})", name.escape_debug()))
                .unwrap_or_default();
            let place = format!("{label}, document {number}{name}");
            match foreign_kind(&value) {
                Some(kind) => {
                    eprintln!("{}: skipped, since a {} is not an image", place, kind.escape_debug())
                }
                None => documents.push(Document::new(value).context(place)?),
            }
        }
    }
    ensure!(!documents.is_empty(), "found no OpenStackImage or Image to load");
    let mut seen = BTreeSet::new();
    for Document { kind, namespace, name, .. } in &documents {
        ensure!(seen.insert((kind, namespace, name)), "{} {namespace}/{name} is given twice", kind.as_str());
    }
    Ok(documents)
}

fn parse(path: &Path) -> anyhow::Result<Vec<Value>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= LARGEST_FILE, "larger than the limit of 16 MiB");
    // Snippets are off because they would quote a Secret that shares the file. The reader handles UTF-16.
    let options = serde_saphyr::options! { with_snippet: false };
    let values: Vec<Value> =
        serde_saphyr::read_with_options(&mut bytes.as_slice(), options).collect::<Result<_, _>>()?;
    let unlisted = values.into_iter().flat_map(|mut value| match value.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => vec![value],
    });
    Ok(unlisted.filter(|value| !value.is_null()).collect())
}

/// The kind of a well-formed object that is plainly something else, such as the Secret that goes with an image.
fn foreign_kind(value: &Value) -> Option<&str> {
    let (api_version, kind) = (value["apiVersion"].as_str()?, value["kind"].as_str()?);
    let meant_for_us = api_version.starts_with("osimage") || kind.to_lowercase().ends_with("image");
    (!meant_for_us && value.pointer("/spec/resource/content").is_none()).then_some(kind)
}

impl Document {
    fn new(mut value: Value) -> anyhow::Result<Self> {
        let cloud_name = value["spec"]["cloudCredentialsRef"]["cloudName"].as_str().map(str::to_owned);
        // The local clouds.yaml stands in for the Secret, so a manifest need not name one.
        if let Some(spec) = value.get_mut("spec").and_then(Value::as_object_mut) {
            spec.entry("cloudCredentialsRef").or_insert(json!({"secretName": "unused", "cloudName": "unused"}));
        }
        let (kind, metadata, spec) = match validate(value)? {
            Manifest::OpenStackImage(image) => (Kind::OpenStackImage, image.metadata, image.spec),
            Manifest::Image(image) => (Kind::Image, image.metadata, image.spec.into()),
        };
        let namespace = metadata.namespace.filter(|name| !name.is_empty()).unwrap_or_else(|| "default".to_owned());
        Ok(Self { kind, namespace, name: metadata.name.unwrap_or_default(), spec, cloud_name })
    }
}
