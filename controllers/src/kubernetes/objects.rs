//! The watched objects, each with the task that reconciles it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use kube::api::DynamicObject;
use tokio_util::sync::DropGuard;

use super::object::{Latest, Object};
use super::watch::Change;
use super::{Context, Key, reconcile};
use crate::image::{Trigger, Waker, lock};
use crate::plan::Kind;

#[derive(Default)]
pub struct Objects(Mutex<BTreeMap<Kind, HashMap<Key, Entry>>>);

struct Entry {
    latest: Arc<Latest>,
    waker: Waker,
    /// Ends the task, and any transfer with it, when the object is deleted or leaves this shard.
    _stop: DropGuard,
}

impl Objects {
    pub fn update(&self, context: &Arc<Context>, kind: Kind, change: Change<DynamicObject>) {
        match change {
            Change::Present { key, object, listed } => {
                let object = Object::new(kind, object);
                let mut objects = lock(&self.0);
                let entries = objects.entry(kind).or_default();
                match entries.get(&key).filter(|entry| entry.latest.get().uid == object.uid) {
                    Some(entry) => {
                        entry.waker.wake(if entry.latest.offer(object, listed) {
                            Trigger::Object
                        } else {
                            Trigger::Echo
                        });
                    }
                    None => drop(entries.insert(key, Entry::start(context, object))),
                }
            }
            Change::Gone(key) => {
                lock(&self.0).entry(kind).or_default().remove(&key);
                if kind == Kind::Image {
                    // An OpenStackImage may have been waiting for the name.
                    self.wake(Kind::OpenStackImage, key, Trigger::PublishedImage);
                }
            }
        }
    }

    pub fn wake(&self, kind: Kind, key: Key, trigger: Trigger) {
        if let Some(entry) = lock(&self.0).entry(kind).or_default().get(&key) {
            entry.waker.wake(trigger);
        }
    }

    pub fn any(&self, kind: Kind, test: impl Fn(&Object) -> bool) -> bool {
        lock(&self.0).entry(kind).or_default().values().any(|entry| test(&entry.latest.get()))
    }
}

impl Entry {
    fn start(context: &Arc<Context>, object: Object) -> Self {
        let (latest, waker, stop) = (Arc::new(Latest::new(object)), Waker::default(), context.stopped.child_token());
        waker.wake(Trigger::Object);
        let task = reconcile::run(context.clone(), latest.clone(), waker.clone());
        context.tasks.spawn(stop.clone().run_until_cancelled_owned(Box::pin(task)));
        Self { latest, waker, _stop: stop.drop_guard() }
    }
}
