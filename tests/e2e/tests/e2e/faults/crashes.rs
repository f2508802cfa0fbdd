//! SIGKILL between any two outside effects.

use std::collections::BTreeSet;

use osimage_testkit::{
    proxy::{Fault, Proxy, Request, Rule, RuleHandle},
    samples::digest,
};
use serde_json::{Value, json};

use super::{MIDWAY, assert_loads, ids, moved_to};
use crate::harness::{
    ApiProxy, Controller, Fixture, Kind::*, Manifest, Object, SECRET, condition, is_true, text, until,
};

const WRITES: &str = "POST|PUT|PATCH|DELETE";

/// Kills the controller after each write that a server has carried out, before the reply reaches it.
struct Gauntlet {
    controller: Controller,
    test: Fixture,
    glance: Proxy,
    api: ApiProxy,
    holds: Vec<RuleHandle>,
    /// The SHA-512 of every version served so far.
    versions: Vec<String>,
    /// Set from the first load until the object is deleted.
    must_serve: bool,
}

impl Gauntlet {
    async fn new() -> Self {
        let test = Fixture::new().await;
        let (glance, api) = (test.proxy(SECRET).await, ApiProxy::start(&test.cluster).await);
        let controller = api.route(test.controller()).start().await;
        let (holds, versions) = Default::default();
        let mut gauntlet = Self { controller, test, glance, api, holds, versions, must_serve: false };
        gauntlet.hold_next_writes();
        gauntlet
    }

    fn serve(&mut self, path: &str) -> (String, Vec<u8>) {
        let (url, disk) = self.test.serve(path);
        self.versions.push(digest("sha512", &disk));
        (url, disk)
    }

    /// Returns the earlier holds.
    fn hold_next_writes(&mut self) -> Vec<RuleHandle> {
        let hold = |proxy: &Proxy, path| proxy.add(Rule::new(WRITES, path, Fault::HoldReply));
        let api = ["/api/**", "/apis/osimage.dev/**", "/apis/openstack.k-orc.cloud/**"];
        let holds = api.map(|path| hold(&self.api.proxy, path)).into_iter().chain([hold(&self.glance, "/**")]);
        std::mem::replace(&mut self.holds, holds.collect())
    }

    /// Runs until `done`, with a kill after each write unlike those before. A restarted controller may have to repeat
    /// a write, so a kill after every one could go on for ever. Returns the writes.
    async fn run(&mut self, object: &Object, done: impl Fn(Option<&Value>) -> bool) -> BTreeSet<String> {
        let mut seen = BTreeSet::new();
        loop {
            let mut finished = false;
            until(&format!("a write after {seen:#?}"), async || {
                finished = done(object.find().await.as_ref());
                finished || self.holds.iter().any(|hold| hold.hits() > 0)
            })
            .await;
            // An upload runs beside status writes, and may be under way.
            let is_busy = |proxy: &Proxy| proxy.is_forwarding(WRITES, "/**");
            until("the servers to answer", async || !is_busy(&self.glance) && !is_busy(&self.api.proxy)).await;
            if self.writes().iter().any(|write| !seen.contains(&outline(write))) {
                self.controller.kill();
                self.hold_next_writes().iter().for_each(RuleHandle::abandon);
                self.assert_safe(object).await;
                seen.extend(self.writes().iter().map(outline));
                [&self.glance, &self.api.proxy].into_iter().for_each(Proxy::clear_log);
                self.controller.restart().await;
                continue;
            }
            self.hold_next_writes().iter().for_each(RuleHandle::release);
            if finished {
                [&self.glance, &self.api.proxy].into_iter().for_each(Proxy::clear_log);
                return seen;
            }
        }
    }

    fn writes(&self) -> Vec<Request> {
        let requests = [&self.glance, &self.api.proxy].map(|proxy| proxy.matching(WRITES, "/**")).concat();
        requests.into_iter().filter(|write| !write.path.ends_with("/events")).collect()
    }

    /// What must hold at the moment of any crash.
    async fn assert_safe(&self, object: &Object) {
        let images = self.test.glance.list().await;
        let active: Vec<_> = images.iter().filter(|image| image["status"] == "active").cloned().collect();
        let held: BTreeSet<_> = active.iter().map(|image| text(&image["os_hash_value"])).collect();
        assert!(held.iter().all(|hash| self.versions.contains(hash)), "wrong bytes: {images:#?}");
        assert!(held.len() == active.len() && images.len() <= self.versions.len(), "a duplicate: {images:#?}");
        if self.must_serve {
            // For an OpenStackImage, the second is the published Image.
            for reader in [object, &self.test.object(Orc, &object.name)] {
                let found = reader.get().await;
                let serves = is_true(&found, "Available") && ids(&active).contains(&text(&found["status"]["id"]));
                assert!(serves, "a gap: {found:#}\n{images:#?}");
            }
        }
    }

    /// Returns the writes on the way to the current generation's being applied, and the image.
    async fn settle(&mut self, object: &Object, disk: &[u8]) -> (BTreeSet<String>, Value) {
        let applied = |object: &Value| {
            let progress = condition(object, "Progressing");
            progress["reason"] == "Success" && progress["observedGeneration"] == object["metadata"]["generation"]
        };
        let mut writes = self.run(object, |object| object.is_some_and(applied)).await;
        let id = object.ready().await;
        let published = self.test.object(Orc, &object.name);
        writes.extend(self.run(&published, |it| it.is_some_and(|it| it["status"]["id"] == id)).await);
        self.must_serve = true;
        (writes, self.test.assert_holds(&id, disk).await)
    }

    async fn create(&mut self, manifest: Manifest, disk: &[u8], calls: &[&str]) -> Object {
        let object = self.test.apply(manifest).await;
        let (writes, _) = self.settle(&object, disk).await;
        assert_among(&writes, calls);
        assert_among(&writes, &["/secrets/", "POST /v2/images ", "PATCH /v2/images/", "/status "]);
        assert_loads(&self.test, &object, disk).await;
        object
    }

    async fn edit(&mut self, object: &Object, disk: &[u8]) {
        object.patch_resource(json!({"tags": ["edited"]})).await;
        let (writes, image) = self.settle(object, disk).await;
        assert_among(&writes, &["PATCH /v2/images/", "/status "]);
        assert_eq!(image["tags"], json!(["edited"]));
    }

    /// Leaves the new image in sight, and `kept` earlier ones hidden.
    async fn roll_over(&mut self, object: &Object, path: &str, kept: usize, calls: &[&str]) {
        let (url, disk) = self.serve(path);
        object.patch_resource(moved_to(&url)).await;
        let (writes, new) = self.settle(object, &disk).await;
        assert_among(&writes, calls);
        let (hidden, shown): (Vec<_>, Vec<_>) =
            self.test.glance.list().await.into_iter().partition(|image| image["os_hidden"] == true);
        assert_eq!((ids(&shown), hidden.len()), (ids(&[new]), kept));
        let history = object.get().await["status"]["history"].as_array().cloned().unwrap_or_default();
        assert_eq!(ids(&history), ids(&hidden));
    }

    async fn delete(mut self, object: &Object) {
        self.must_serve = false;
        let secret = self.test.secret(SECRET);
        secret.delete().await;
        object.delete().await;
        let mut writes = self.run(object, |object| object.is_none()).await;
        writes.extend(self.run(&secret, |secret| secret.is_none()).await);
        assert_among(&writes, &["DELETE /v2/images/", "/secrets/"]);
        assert_eq!(ids(&self.test.glance.list().await), [""; 0]);
    }
}

/// A write without its ids, times and counters.
fn outline(write: &Request) -> String {
    let path: Vec<_> = write.path.split('/').map(|part| if part.len() == 36 { "ID" } else { part }).collect();
    let body = String::from_utf8_lossy(&write.json).replace(|c: char| c.is_ascii_hexdigit(), "");
    let body = digest("md5", body.as_bytes());
    format!("{} {} {} {body}", write.method, path.join("/"), write.body_bytes)
}

#[track_caller]
fn assert_among(writes: &BTreeSet<String>, calls: &[&str]) {
    for call in calls {
        assert!(writes.iter().any(|write| write.contains(call)), "no kill followed {call:?}: {writes:#?}");
    }
}

#[tokio::test]
async fn after_every_write_of_a_staged_load_an_edit_a_rollover_and_a_delete() {
    let mut gauntlet = Gauntlet::new().await;
    let (url, disk) = gauntlet.serve("first");
    let manifest = Ours.load("disk", url).method("glance-direct");
    let object = gauntlet.create(manifest, &disk, &["/stage ", "/import "]).await;
    gauntlet.edit(&object, &disk).await;
    gauntlet.roll_over(&object, "second", 1, &["/stage ", "/import ", "/images/disk/status "]).await;
    gauntlet.delete(&object).await;
}

#[tokio::test]
async fn after_every_write_of_a_web_download_and_a_rollover_that_prunes() {
    let mut gauntlet = Gauntlet::new().await;
    let (url, disk) = gauntlet.serve("first");
    let manifest = Ours.load("disk", url).spec(json!({"revisionHistoryLimit": 0}));
    let object = gauntlet.create(manifest, &disk, &["/import "]).await;
    gauntlet.roll_over(&object, "second", 0, &["/import ", "DELETE /v2/images/"]).await;
}

#[tokio::test]
async fn after_every_write_of_an_orc_images_upload_edit_and_delete() {
    let mut gauntlet = Gauntlet::new().await;
    let (url, disk) = gauntlet.serve("first");
    let object = gauntlet.create(Orc.load("disk", url).hash("sha256", &disk), &disk, &["/file "]).await;
    gauntlet.edit(&object, &disk).await;
    gauntlet.delete(&object).await;
}

#[tokio::test]
async fn midway_through_transfers_whatever_happens_to_the_object_meanwhile() {
    let test = Fixture::new().await;
    let mut controller = test.run(&[]).await;
    let mut loads = Vec::new();
    for (method, status) in [("file", "saving"), ("glance-direct", "uploading"), ("web-download", "importing")] {
        for fate in ["kept", "edited", "deleted"] {
            let name = format!("{method}-{fate}");
            let (url, disk) = test.serve(&name);
            let gate = test.origin.hold(&name, MIDWAY);
            loads.push((test.apply(Ours.load(&name, url).method(method)).await, disk, gate, status, fate));
        }
    }
    for (object, _, _, status, _) in &loads {
        test.image_in(&object.name, status).await;
    }
    controller.kill();
    for (object, disk, _, _, fate) in &mut loads {
        if *fate == "edited" {
            let url;
            (url, *disk) = test.serve(&format!("{}-new", object.name));
            object.patch_resource(moved_to(&url)).await;
        } else if *fate == "deleted" {
            object.delete().await;
        }
    }
    controller.restart().await;

    for (object, disk, gate, _, fate) in &loads {
        match *fate {
            "deleted" => object.gone().await,
            "edited" => drop(assert_loads(&test, object, disk).await),
            _ => {
                gate.release();
                assert_loads(&test, object, disk).await;
            }
        }
    }
    assert_eq!(test.glance.list().await.len(), 6);
}
