//! Compares what kustomize and Helm build with what `osimage manifests` prints.

use std::{collections::BTreeMap, process::Command};

use anyhow::{Context, Result, ensure};
use osimage_api::{
    install::{Options, Variant, render},
    names::{APP, label},
};
use serde_json::Value;

/// Objects by kind and name.
type Objects = BTreeMap<String, Value>;

pub fn check(variant: Variant) -> Result<()> {
    let options = Options { variant, ..Options::default() };
    let mut expected = parse(&render(&options)?)?;
    let folder = format!("config/{variant}");
    compare(&folder, &expected, &output_of("kubectl", &["kustomize", &folder])?)?;

    expected.extend(output_of("kubectl", &["kustomize", "config/monitoring"])?);
    check_chart(&options, "monitoring=true", expected)?;

    let elsewhere = Options { namespace: "images".into(), image: "example.com/osimage:1".into(), ..options };
    check_chart(&elsewhere, &format!("image={}", elsewhere.image), parse(&render(&elsewhere)?)?)
}

fn check_chart(options: &Options, value: &str, mut expected: Objects) -> Result<()> {
    let values = format!("variant={},{value}", options.variant);
    let mut charted =
        output_of("helm", &["template", APP, "config/chart", "--namespace", &options.namespace, "--set", &values])?;
    charted.values_mut().for_each(remove_helms_marks);
    // Helm keeps its release in the namespace, so a chart cannot own it.
    expected.retain(|_, object| object["kind"] != "Namespace");
    compare(&format!("the chart with {values}"), &expected, &charted)
}

fn remove_helms_marks(object: &mut Value) {
    for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
        let manager = object.pointer_mut(labels).and_then(|labels| labels.get_mut(label::MANAGED_BY));
        if let Some(manager) = manager.filter(|manager| *manager == "Helm") {
            *manager = APP.into();
        }
    }
    if object["metadata"]["annotations"] == serde_json::json!({"helm.sh/resource-policy": "keep"}) {
        object["metadata"].as_object_mut().map(|metadata| metadata.remove("annotations"));
    }
}

fn compare(source: &str, expected: &Objects, actual: &Objects) -> Result<()> {
    for name in expected.keys().chain(actual.keys()) {
        let [expected, actual] = [expected, actual].map(|objects| objects.get(name).unwrap_or(&Value::Null));
        ensure!(expected == actual, "{name} differs\nexpected: {expected}\n{source}: {actual}");
    }
    Ok(())
}

fn output_of(program: &str, arguments: &[&str]) -> Result<Objects> {
    let output = Command::new(program).args(arguments).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    parse(&String::from_utf8(output.stdout)?)
}

fn parse(yaml: &str) -> Result<Objects> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    Ok(objects
        .into_iter()
        .map(|object| (format!("{} {}", object["kind"], object["metadata"]["name"]), object))
        .collect())
}
