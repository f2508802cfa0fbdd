//! A watch that outlives API server restarts and expiry, and loses no deletion in between.

use std::collections::HashSet;
use std::fmt::Debug;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::Key;
use super::cluster::PAGE_SIZE;

pub enum Change<K> {
    /// `listed` marks an object from a fresh list, which is the truth even if its version went backwards.
    Present {
        key: Key,
        object: K,
        listed: bool,
    },
    Gone(Key),
}

impl<K> Change<K> {
    pub fn key(&self) -> &Key {
        let (Self::Present { key, .. } | Self::Gone(key)) = self;
        key
    }
}

pub fn key_of(object: &impl ResourceExt) -> Key {
    (object.namespace().unwrap_or_default(), object.name_any())
}

/// The watch, and a signal that fires once its first list is complete.
pub fn start<'a, K>(
    api: Api<K>,
    selector: Option<String>,
    on_change: impl Fn(Change<K>) + Send + 'a,
) -> (BoxFuture<'a, ()>, CancellationToken)
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let synced = CancellationToken::new();
    let signal = synced.clone();
    let url = api.resource_url().to_owned();
    let config = watcher::Config { label_selector: selector, ..watcher::Config::default() }.page_size(PAGE_SIZE);
    let mut events = watcher(api, config).default_backoff().boxed();
    let run = async move {
        let (mut known, mut unlisted) = (HashSet::new(), HashSet::new());
        while let Some(event) = events.next().await {
            let listed = matches!(event, Ok(watcher::Event::InitApply(_)));
            match event {
                Ok(watcher::Event::Init) => unlisted.extend(known.drain()),
                Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                    let key = key_of(&object);
                    unlisted.remove(&key);
                    known.insert(key.clone());
                    on_change(Change::Present { key, object, listed });
                }
                Ok(watcher::Event::Delete(object)) => {
                    let key = key_of(&object);
                    known.remove(&key);
                    on_change(Change::Gone(key));
                }
                Ok(watcher::Event::InitDone) => {
                    for key in std::mem::take(&mut unlisted) {
                        on_change(Change::Gone(key));
                    }
                    signal.cancel();
                }
                Err(error) => tracing::warn!(%error, url, "A watch failed and will be resumed"),
            }
        }
    };
    (run.boxed(), synced)
}
