//! The client against the lab's Keystone and Glance, with faults from a proxy in front of them.

#![allow(clippy::unwrap_used, clippy::panic)]

mod images;
mod imports;
mod listing;
mod logins;
mod replies;
mod tls;
mod uploads;

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;
use futures::Stream;
use osimage_openstack::{Change, Cloud, CloudConfig, Error, ErrorKind, Length, Options, UploadTarget};
use osimage_testkit::lab::{CLOUD_NAME, Clouds, Glance, Lab, Project};
use osimage_testkit::proxy::{Proxy, Settings};

const FILE: UploadTarget = UploadTarget::File { store: None };
const CHUNKED: Length = Length::Chunked { size_hint: None };

/// A new project, whose `cloud` reaches both services through proxies, Glance under a path prefix.
struct Fixture {
    lab: Lab,
    project: Project,
    /// Bypasses the proxies and the client under test.
    glance: Glance,
    proxy: Proxy,
    keystone: Proxy,
    clouds: Clouds,
    cloud: Cloud,
}

impl Fixture {
    async fn new() -> Self {
        let lab = Lab::find();
        let project = lab.project().await;
        let proxy = Proxy::start_with(lab.glance_url(), Settings { prefix: "/image", tls: None }).await;
        let keystone = Proxy::start_with(lab.keystone_url(), Settings { prefix: "/identity", tls: None }).await;
        let clouds = project.clouds().keystone_at(keystone.url()).glance_at(format!("{}/v2/", proxy.url()));
        Self { glance: project.glance().await, cloud: connect(&clouds), lab, project, proxy, keystone, clouds }
    }

    async fn queued(&self) -> String {
        self.glance.create(serde_json::json!({})).await
    }

    fn logins(&self) -> usize {
        self.keystone.count("POST", "/v3/auth/tokens")
    }
}

fn connect(clouds: &Clouds) -> Cloud {
    connect_with(clouds, &[], &Options::default()).unwrap()
}

fn connect_with(clouds: &Clouds, keys: &[(&str, &str)], options: &Options) -> Result<Cloud, Error> {
    let mut data = BTreeMap::from([("clouds.yaml".to_owned(), clouds.yaml().into_bytes())]);
    data.extend(keys.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())));
    Cloud::new(CloudConfig::from_secret(&data, CLOUD_NAME)?, options)
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn property(key: &str, value: &str) -> Change {
    Change::SetProperty(key.into(), value.into())
}

/// `count` pieces of `size` bytes.
fn pieces(count: usize, size: usize) -> impl Stream<Item = io::Result<Bytes>> + Send + 'static {
    futures::stream::iter(std::iter::repeat_n(Bytes::from(vec![7; size]), count).map(Ok))
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, kind: ErrorKind, words: &str) -> Error {
    let Err(error) = result else { panic!("succeeded, but should fail with: {words}") };
    assert!(error.kind() == kind && error.to_string().contains(words), "wanted {kind:?} with {words:?}: {error:?}");
    error
}
