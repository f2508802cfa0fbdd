//! Finds the object that an `image://` URL names, and wakes its followers when it changes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::object::Object;
use super::{Context, Key};
use crate::executor::{Trigger, Waker};
use crate::plan::{Chain, Kind, Leader, LeaderImage, ObjectState, Wait};

/// By the leader's key, then by the follower's UID.
#[derive(Default)]
pub struct Followers(Mutex<HashMap<Key, HashMap<String, Waker>>>);

/// Has a follower woken by changes to the objects in its chain, for as long as it is kept.
pub struct Following {
    followers: Arc<Followers>,
    uid: String,
    leaders: Vec<Key>,
}

/// A leader and the image that it serves, or the state that its follower is in without one.
pub type Found = Result<(Arc<Object>, LeaderImage), ObjectState>;

impl Followers {
    pub fn wake(&self, leader: &Key) {
        for waker in self.0.lock().get(leader).into_iter().flat_map(HashMap::values) {
            waker.wake(Trigger::Leader);
        }
    }
}

impl Following {
    pub fn new(context: &Context, follower: &Object) -> Self {
        Self { followers: context.followers.clone(), uid: follower.uid.clone(), leaders: Vec::new() }
    }

    /// Walks the whole chain, since an edit anywhere in it can close or open a cycle.
    pub async fn find(
        &mut self,
        context: &Context,
        follower: &Object,
        name: &str,
        waker: &Waker,
    ) -> kube::Result<Found> {
        let (mut chain, mut next, mut leader) = (Chain::from(&follower.key.1), Some(name.to_owned()), None);
        while let Some(name) = next {
            if let Err(failure) = chain.extend(&name) {
                return Ok(Err(ObjectState::Failed(failure)));
            }
            let key = (follower.key.0.clone(), name);
            // This comes before the read, so that no change can fall between the two.
            self.followers.0.lock().entry(key.clone()).or_default().insert(self.uid.clone(), waker.clone());
            self.leaders.push(key.clone());
            let Some(object) = read(context, &key).await?.filter(|object| !object.deleting) else { break };
            next = object.spec().ok().as_ref().and_then(Leader::name_in_spec).map(str::to_owned);
            leader.get_or_insert(object);
        }
        Ok(match leader {
            Some(leader) => LeaderImage::of(name, &leader.status).map(|image| (leader, image)),
            None => Err(ObjectState::Waiting(Wait::Leader(name.to_owned()))),
        })
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let mut by_leader = self.followers.0.lock();
        for key in &self.leaders {
            let Some(followers) = by_leader.get_mut(key) else { continue };
            followers.remove(&self.uid);
            if followers.is_empty() {
                by_leader.remove(key);
            }
        }
    }
}

async fn read(context: &Context, key: &Key) -> kube::Result<Option<Arc<Object>>> {
    let cached = context.objects.get(Kind::OpenStackImage, key);
    // The cache holds only this shard's objects.
    if cached.is_some() || context.controller.shard.is_none() {
        return Ok(cached);
    }
    let cluster = context.cluster();
    let found = cluster.call(cluster.objects(Kind::OpenStackImage, Some(&key.0)).get_opt(&key.1)).await?;
    Ok(found.map(|object| Arc::new(Object::new(Kind::OpenStackImage, object))))
}
