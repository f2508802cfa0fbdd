//! The commands that need neither a cluster nor a cloud.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Home, Output};

const COMMANDS: [&str; 5] = ["run", "load", "orphans", "manifests", "completions"];

fn objects(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

#[tokio::test]
async fn manifests_are_those_of_the_repository_with_the_flags_applied() {
    let home = Home::new();
    let printed = async |flags: &[&str]| objects(home.run(&[&["manifests"], flags].concat()).await.success());
    let crds = objects(concat!(
        include_str!("../../../../../config/crd/osimage.dev_openstackimages.yaml"),
        "\n---\n",
        include_str!("../../../../../config/crd/openstack.k-orc.cloud_images.yaml"),
    ));
    let controller = objects(include_str!("../../../../../config/default/controller.yaml"));
    assert!(printed(&[]).await == [crds.clone(), controller].concat());
    assert!(printed(&["--crds-only"]).await == crds);
    assert!(printed(&["--crds-only", "--variant", "beside-orc"]).await == crds[..1]);

    let custom = printed(&["--variant=single-namespace", "--namespace=images", "--image=example.com/mine:1"]).await;
    let deployment = custom.iter().find(|object| object["kind"] == "Deployment").unwrap();
    assert_eq!(deployment["metadata"]["namespace"], "images");
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "example.com/mine:1");

    home.run(&["manifests", "--namespace", "Not Valid"]).await.assert_fails_with("Not Valid");
    home.run(&["manifests", "--variant", "tiny"]).await.assert_fails_with("beside-orc");
}

#[tokio::test]
async fn the_version_is_the_packages() {
    assert_eq!(Home::new().run(&["--version"]).await.success(), concat!("osimage ", env!("CARGO_PKG_VERSION"), "\n"));
}

#[tokio::test]
async fn completions_work_in_bash_and_exist_for_other_shells() {
    let home = Home::new();
    home.write("osimage.bash", home.run(&["completions", "bash"]).await.success());
    let script = r#". ./osimage.bash; COMP_WORDS=(osimage load --dry) COMP_CWORD=2
        _osimage osimage --dry load; echo "${COMPREPLY[@]}""#;
    assert_eq!(Output::of(home.command("bash").args(["--norc", "-c", script])).await.success(), "--dry-run\n");
    for shell in ["zsh", "fish"] {
        assert!(home.run(&["completions", shell]).await.success().contains("dry-run"), "{shell}");
    }
    home.run(&["completions", "cmd"]).await.assert_fails_with("bash");
}

fn flags(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let names = words.filter_map(|word| word.strip_prefix("--").filter(|name| name.starts_with(char::is_alphabetic)));
    names.map(str::to_owned).collect()
}

#[tokio::test]
async fn the_manual_lists_exactly_the_flags_that_exist() {
    let home = Home::new();
    let mut offered = BTreeSet::new();
    for command in COMMANDS {
        offered.extend(flags(home.run(&[command, "--help"]).await.success()));
    }
    offered.remove("help");
    let rows = include_str!("../../../../../docs/cli.md").lines().filter(|line| line.starts_with("| `-"));
    let documented: BTreeSet<_> = rows.flat_map(|row| flags(row.split(" | ").next().unwrap())).collect();
    assert_eq!(documented, offered);
}
