//! Installs each variant into a control plane of its own.

use std::{collections::BTreeSet, path::PathBuf, process::Stdio, time::Duration};

use osimage_api::install::{Error, Options, Variant, render};
use osimage_testkit::lab::Lab;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

const KINDS: &str = "crd,ns,sa,role,rolebinding,clusterrole,clusterrolebinding,svc,deploy";
const SELECTOR: &str = "app.kubernetes.io/name=osimage,app.kubernetes.io/part-of=osimage,\
    app.kubernetes.io/managed-by,app.kubernetes.io/instance,app.kubernetes.io/version";

struct Kubectl(PathBuf);

impl Kubectl {
    /// Standard output, or both outputs on a failure or a warning.
    async fn try_run(&self, arguments: &str, input: &str) -> Result<String, String> {
        let mut command = Command::new(Lab::find().kubectl());
        command.env("KUBECONFIG", &self.0).env("KUBECACHEDIR", self.0.with_file_name("cache"));
        command.arg("--warnings-as-errors").args(arguments.split(' '));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = child.wait_with_output().await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
    }

    async fn run(&self, arguments: &str, input: &str) -> String {
        self.try_run(arguments, input).await.unwrap()
    }

    /// Waits for the answer, because roles reach the authorizer through a cache.
    async fn assert_can(&self, user: &str, action: &str, expected: &str) {
        let question = format!("auth can-i --warnings-as-errors=false --as {user} {action}");
        for _ in 0..100 {
            if self.try_run(&question, "").await.unwrap_or_else(|refusal| refusal).starts_with(expected) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        panic!("can {user} {action}? Expected {expected}");
    }
}

#[tokio::test]
async fn every_variant_installs_labelled_restricted_and_confined() {
    let control_plane = Lab::find().control_plane().await;
    let kubectl = Kubectl(control_plane.kubeconfig());
    kubectl.run("delete crd --all", "").await;
    kubectl.run("create namespace tenant", "").await;

    let everywhere = |variant| Options { variant, ..Options::default() };
    let confined = Options { namespace: "tenant".into(), ..everywhere(Variant::SingleNamespace) };
    // In this order each install stands alone or covers the one before.
    for options in [everywhere(Variant::BesideOrc), everywhere(Variant::Default), confined] {
        if options.variant == Variant::SingleNamespace {
            check_pod_security(&kubectl).await;
            check_user_roles(&kubectl).await;
            kubectl.run("delete --wait=false -f -", &without_crds(&everywhere(Variant::Default))).await;
            kubectl.run("wait --for=delete namespace/osimage-system --timeout=60s", "").await;
        }
        let applied = kubectl.run("apply -o name -f -", &render(&options).unwrap()).await;
        let listed = kubectl.run(&format!("get {KINDS} -A -o name -l {SELECTOR}"), "").await;
        assert_eq!(listed.lines().collect::<BTreeSet<_>>(), applied.lines().collect(), "{options:?}");
        assert_eq!(applied.contains("k-orc"), options.variant != Variant::BesideOrc);
        check_permissions(&kubectl, &options).await;
    }
}

fn without_crds(options: &Options) -> String {
    let crds = render(&Options { crds_only: true, ..options.clone() }).unwrap();
    render(options).unwrap().replace(&crds, "")
}

async fn check_pod_security(kubectl: &Kubectl) {
    let deployment = kubectl.run("get deploy/osimage -n osimage-system -o json", "").await;
    let spec = &serde_json::from_str::<Value>(&deployment).unwrap()["spec"]["template"]["spec"];
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "osimage"}, "spec": spec});
    let create = "create --dry-run=server -n osimage-system -f -";
    kubectl.run(create, &pod.to_string()).await;

    pod["spec"]["securityContext"].take();
    let refusal = kubectl.try_run(create, &pod.to_string()).await.unwrap_err();
    assert!(refusal.contains("violates PodSecurity \"restricted"), "{refusal}");
}

async fn check_user_roles(kubectl: &Kubectl) {
    for role in ["view", "edit"] {
        kubectl.run(&format!("create rolebinding {role} -n tenant --clusterrole {role} --user {role}"), "").await;
    }
    for kind in ["openstackimages.osimage.dev", "images.openstack.k-orc.cloud"] {
        for (user, verb, expected) in
            [("view", "list", "yes"), ("edit", "list", "yes"), ("edit", "delete", "yes"), ("view", "create", "no")]
        {
            kubectl.assert_can(user, &format!("{verb} {kind} -n tenant"), expected).await;
        }
        kubectl.assert_can("edit", &format!("patch {kind} --subresource status -n tenant"), "no").await;
    }
}

async fn check_permissions(kubectl: &Kubectl, Options { variant, namespace, .. }: &Options) {
    let elsewhere = if *variant == Variant::SingleNamespace { "no" } else { "yes" };
    for (action, expected) in [
        (format!("patch secrets -n {namespace}").as_str(), "yes"),
        (&format!("update leases -n {namespace}"), "yes"),
        ("get namespace/kube-system", "yes"),
        ("get crd/images.openstack.k-orc.cloud", "yes"),
        ("get secrets -n default", elsewhere),
        ("watch openstackimages -A", elsewhere),
        ("update leases -n kube-system", "no"),
        (&format!("delete secrets -n {namespace}"), "no"),
        ("list namespaces", "no"),
    ] {
        kubectl.assert_can(&format!("system:serviceaccount:{namespace}:osimage"), action, expected).await;
    }
}

#[test]
fn options_stay_text() {
    let options = Options { namespace: "123".into(), image: "*a:#b".into(), ..Options::default() };
    let objects: Vec<Value> = serde_saphyr::from_multiple(&render(&options).unwrap()).unwrap();
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    assert_eq!(deployment["metadata"]["namespace"], "123");
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "*a:#b");
    assert!(!json!(objects).to_string().contains("pod-security"), "someone else's namespace is restricted");

    for bad in ["", "Images", "a\n---"] {
        assert!(matches!(render(&Options { namespace: bad.into(), ..options.clone() }), Err(Error::Namespace(_))));
    }
    assert!(matches!(render(&Options { image: "a b".into(), ..options }), Err(Error::Image(_))));
}
