//! Gathers the drift checks that fall due together into a few list calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use osimage_openstack::{Error, Image, Query};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use super::Glance;

/// A batch closes once a whole window passes with no newcomer, or after this many windows.
const WINDOW: Duration = Duration::from_millis(50);
const MOST_WINDOWS: u32 = 20;
/// A batch also closes once it is for as many objects as one call can list.
const MOST_OBJECTS: usize = 100;
/// Listed images wait in memory for their objects' turns, so a batch is listed only once an earlier one is used up.
const MOST_IN_MEMORY: usize = 2;
/// The earlier ones may be those of a namespace that is held up, which must not hold up the rest.
const LONGEST_WAIT_FOR_ROOM: Duration = Duration::from_secs(3);

pub struct Batcher {
    open: Mutex<Arc<Batch>>,
    room: Arc<Semaphore>,
    /// Held by the one batch that is waiting for room, so that they do not all give up at the same moment.
    next_in_line: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Batch {
    objects: AtomicUsize,
    /// By id: whether the image is expected to be hidden, since Glance lists those apart.
    wanted: Mutex<BTreeMap<String, bool>>,
    /// The names under which to look for every visible image.
    names: Mutex<BTreeSet<String>>,
    listed: OnceCell<Result<Listed, Error>>,
}

#[derive(Default)]
struct Listed {
    by_id: BTreeMap<String, Arc<Image>>,
    ids_by_name: BTreeMap<String, BTreeSet<String>>,
    room: Option<Arc<OwnedSemaphorePermit>>,
}

/// One object's part of a batch.
#[derive(Clone)]
pub struct Found {
    /// Those of its images that a list shows. Absence proves nothing.
    pub images: Vec<Arc<Image>>,
    pub visible_with_name: Option<BTreeSet<String>>,
    /// The batch counts as in memory until all of its parts are dropped.
    _room: Option<Arc<OwnedSemaphorePermit>>,
}

impl Found {
    pub fn new(images: Vec<Arc<Image>>, visible_with_name: Option<BTreeSet<String>>) -> Self {
        Self { images, visible_with_name, _room: None }
    }
}

impl Default for Batcher {
    fn default() -> Self {
        Self {
            open: Mutex::default(),
            room: Arc::new(Semaphore::new(MOST_IN_MEMORY)),
            next_in_line: Default::default(),
        }
    }
}

impl Batcher {
    pub async fn fetch(
        &self,
        glance: &dyn Glance,
        wanted: Vec<(String, bool)>,
        name: Option<&str>,
    ) -> Result<Found, Error> {
        let batch = {
            let mut open = self.open.lock();
            if open.objects.load(Relaxed) == MOST_OBJECTS {
                *open = Arc::default();
            }
            open.objects.fetch_add(1, Relaxed);
            open.wanted.lock().extend(wanted.iter().cloned());
            open.names.lock().extend(name.map(str::to_owned));
            open.clone()
        };
        let listed = batch.listed.get_or_init(|| Box::pin(self.run(glance, &batch))).await;
        let listed = listed.as_ref().map_err(Clone::clone)?;
        Ok(Found {
            images: wanted.iter().filter_map(|(id, _)| listed.by_id.get(id).cloned()).collect(),
            visible_with_name: name.map(|name| listed.ids_by_name.get(name).cloned().unwrap_or_default()),
            _room: listed.room.clone(),
        })
    }

    async fn run(&self, glance: &dyn Glance, batch: &Arc<Batch>) -> Result<Listed, Error> {
        for _ in 0..MOST_WINDOWS {
            let before = batch.wanted.lock().len();
            tokio::time::sleep(WINDOW).await;
            if batch.wanted.lock().len() == before {
                break;
            }
        }
        let room = self.wait_for_room().await;
        let wanted = {
            let mut open = self.open.lock();
            if Arc::ptr_eq(&open, batch) {
                *open = Arc::default();
            }
            batch.wanted.lock().clone()
        };
        let mut listed = Listed { room, ..Listed::default() };
        let mut missing: BTreeSet<&String> = wanted.keys().collect();
        // A list by name finds the serving images as well as those that clash with them, and so costs no more calls.
        let names: Vec<String> = batch.names.lock().iter().cloned().collect();
        if !names.is_empty() {
            for image in glance.list_images_named(&glance.scope().await?.project_id, &names).await? {
                listed.ids_by_name.entry(image.name.clone().unwrap_or_default()).or_default().insert(image.id.clone());
                if missing.remove(&image.id) {
                    listed.by_id.insert(image.id.clone(), Arc::new(image));
                }
            }
        }
        for (hidden, expected) in [(false, false), (true, true), (true, false)] {
            let ids: Vec<_> = missing.iter().filter(|id| wanted[**id] == expected).map(|id| (*id).clone()).collect();
            if !ids.is_empty() {
                let query = Query { ids, hidden, visibility: Some("all".to_owned()), ..Query::default() };
                for image in glance.list_images(&query).await? {
                    missing.remove(&image.id);
                    listed.by_id.insert(image.id.clone(), Arc::new(image));
                }
            }
        }
        Ok(listed)
    }

    async fn wait_for_room(&self) -> Option<Arc<OwnedSemaphorePermit>> {
        let _first = self.next_in_line.lock().await;
        let permit = tokio::time::timeout(LONGEST_WAIT_FOR_ROOM, self.room.clone().acquire_owned()).await;
        permit.ok()?.ok().map(Arc::new)
    }
}

#[cfg(test)]
mod tests {
    use futures::StreamExt;
    use futures::stream::FuturesUnordered;
    use tokio::time::Instant;

    use super::*;
    use crate::simulation::World;

    /// The second in which each batch of 500 objects was answered.
    async fn answered_at(objects_are_held_up: bool) -> Vec<u64> {
        let (world, batcher, started) = (World::new(0), Batcher::default(), Instant::now());
        let fetch = |number: usize| batcher.fetch(&world, vec![(number.to_string(), false)], None);
        let mut checks: FuturesUnordered<_> = (0..500).map(fetch).collect();
        let (mut seconds, mut held) = (Vec::new(), Vec::new());
        while let Some(found) = checks.next().await {
            seconds.push(started.elapsed().as_secs());
            if objects_are_held_up {
                held.push(found.unwrap());
            }
        }
        seconds.into_iter().step_by(MOST_OBJECTS).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_waits_until_earlier_ones_are_used_up_but_not_for_ever() {
        assert_eq!(answered_at(false).await, [0, 0, 0, 0, 0]);
        assert_eq!(answered_at(true).await, [0, 0, 3, 6, 9]);
    }
}
