//! Who in this process uses which image. A borrower is listed here before its status can say so.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use super::{Trigger, Waker, lock};

/// By image id, then by object UID.
#[derive(Clone, Default)]
pub struct Holdings(Arc<Mutex<HashMap<String, BTreeMap<String, Waker>>>>);

/// Lists a holder until it is dropped.
pub struct Holding {
    holdings: Holdings,
    pub id: String,
    uid: String,
}

impl Holdings {
    pub fn hold(&self, id: &str, uid: &str, waker: Waker) -> Holding {
        lock(&self.0).entry(id.to_owned()).or_default().insert(uid.to_owned(), waker);
        Holding { holdings: self.clone(), id: id.to_owned(), uid: uid.to_owned() }
    }

    pub fn is_held_by_other_than(&self, id: &str, uid: &str) -> bool {
        lock(&self.0).get(id).is_some_and(|holders| holders.keys().any(|holder| holder != uid))
    }

    pub fn wake_holders(&self, id: &str) {
        lock(&self.0).get(id).into_iter().flatten().for_each(|(_, waker)| waker.wake(Trigger::Lender));
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        let mut holdings = lock(&self.holdings.0);
        let Some(holders) = holdings.get_mut(&self.id) else { return };
        holders.remove(&self.uid);
        if holders.is_empty() {
            holdings.remove(&self.id);
        }
    }
}
