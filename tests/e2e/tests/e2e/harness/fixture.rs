use std::{
    hash::{DefaultHasher, Hash, Hasher},
    ops::Deref,
};

use osimage_testkit::{
    lab::{ControlPlane, ExtraGlance, Glance, Lab, Project},
    origin::{Gate, Origin},
    proxy::Proxy,
    samples,
};
use serde_json::Value;

use crate::harness::{Cluster, Namespace, SECRET, eventually, text};

/// The size of the disks that [`Fixture::serve`] makes.
pub const DISK_SIZE: usize = 256 << 10;

/// What one test has to itself: a namespace, which it dereferences to, a project whose credentials are in that
/// namespace's [`SECRET`], and an origin.
pub struct Fixture {
    pub lab: Lab,
    pub project: Project,
    /// The lab's Glance, as the project's member.
    pub glance: Glance,
    pub origin: Origin,
    pub namespace: Namespace,
}

impl Deref for Fixture {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl Fixture {
    pub async fn new() -> Self {
        let lab = Lab::find();
        Self::at(&lab.kubeconfig(), lab).await
    }

    /// On a new control plane, which stops when dropped.
    pub async fn with_control_plane() -> (Self, ControlPlane) {
        let lab = Lab::find();
        let plane = lab.control_plane().await;
        (Self::at(&plane.kubeconfig(), lab).await, plane)
    }

    async fn at(kubeconfig: &std::path::Path, lab: Lab) -> Self {
        let (cluster, project) = tokio::join!(Cluster::connect(kubeconfig), lab.project());
        let namespace = cluster.namespace().await;
        namespace.put_clouds(SECRET, &project.clouds()).await;
        Self { glance: project.glance().await, origin: Origin::start().await, lab, project, namespace }
    }

    /// Another namespace with the same project's credentials.
    pub async fn another_namespace(&self) -> Namespace {
        let namespace = self.cluster.namespace().await;
        namespace.put_clouds(SECRET, &self.project.clouds()).await;
        namespace
    }

    /// Points the Secret `secret` at the lab's Glance through a new proxy.
    pub async fn proxy(&self, secret: &str) -> Proxy {
        let proxy = Proxy::start(self.lab.glance_url()).await;
        self.put_clouds(secret, &self.project.clouds().glance_at(proxy.url())).await;
        proxy
    }

    /// Points the Secret `secret` at a new Glance with these settings.
    pub async fn extra_glance(&self, secret: &str, settings: &[&str]) -> ExtraGlance {
        let glance = self.lab.extra_glance(settings).await;
        self.put_clouds(secret, &self.project.clouds().glance_at(glance.url())).await;
        glance
    }

    /// Serves a raw disk that differs from path to path. Returns its URL and bytes.
    pub fn serve(&self, path: &str) -> (String, Vec<u8>) {
        self.serve_sized(path, DISK_SIZE)
    }

    /// The same with 2 MiB, of which replies hold back the second half until the gate is released.
    pub fn serve_held(&self, path: &str) -> (String, Vec<u8>, Gate) {
        let (url, disk) = self.serve_sized(path, 2 << 20);
        (url, disk, self.origin.hold(path, 1 << 20))
    }

    fn serve_sized(&self, path: &str, size: usize) -> (String, Vec<u8>) {
        let mut seed = DefaultHasher::new();
        path.hash(&mut seed);
        let disk = samples::raw(seed.finish(), size);
        (self.origin.put(path, &disk).into(), disk)
    }

    pub async fn image(&self, id: &str) -> Value {
        self.glance.get(id).await.unwrap_or_else(|| panic!("Glance has no image {id}"))
    }

    /// The project's images that are stamped for objects of this name, in any state.
    pub async fn images_of(&self, name: &str) -> Vec<Value> {
        self.glance.list().await.into_iter().filter(|image| image["osimage_name"] == name).collect()
    }

    /// Waits until one of [`Self::images_of`] has this status in Glance, and returns its id.
    pub async fn image_in(&self, name: &str, status: &str) -> String {
        eventually(&format!("an image of {name} to be {status}"), async || {
            let images = self.images_of(name).await;
            let found = images.iter().find(|image| image["status"] == status);
            found.map(|image| text(&image["id"])).ok_or_else(|| format!("{images:#?}"))
        })
        .await
    }

    /// Checks that the image is active and, by Glance's own size and SHA-512, holds these bytes. Returns it.
    pub async fn assert_holds(&self, id: &str, data: &[u8]) -> Value {
        let image = self.image(id).await;
        assert_eq!(image["status"], "active", "{image:#}");
        assert_eq!(image["size"], data.len(), "{image:#}");
        assert_eq!(image["os_hash_value"], samples::digest("sha512", data), "{image:#}");
        image
    }
}
