//! Which objects in this process use which image. One that shares an image is listed before its status can say so.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Trigger, Waker};

/// By image id and object UID. A map for each image would take several times the room, since most have one user.
type Users = BTreeMap<(String, String), Waker>;

#[derive(Clone, Default)]
pub struct ImageUsers(Arc<Mutex<Users>>);

/// Lists one user of an image until it is dropped.
pub struct ImageUse {
    users: ImageUsers,
    pub id: String,
    uid: String,
}

impl ImageUsers {
    pub fn add(&self, id: &str, uid: &str, waker: Waker) -> ImageUse {
        self.0.lock().insert((id.to_owned(), uid.to_owned()), waker);
        ImageUse { users: self.clone(), id: id.to_owned(), uid: uid.to_owned() }
    }

    pub fn has_other_than(&self, id: &str, uid: &str) -> bool {
        users_of(&self.0.lock(), id).any(|(user, _)| user != uid)
    }

    pub fn wake(&self, id: &str) {
        for (_, waker) in users_of(&self.0.lock(), id) {
            waker.wake(Trigger::SharedImage);
        }
    }
}

/// The UID and the waker of each object that uses the image.
fn users_of<'a>(users: &'a Users, id: &'a str) -> impl Iterator<Item = (&'a String, &'a Waker)> {
    let from_first = users.range((id.to_owned(), String::new())..);
    from_first.take_while(move |((image, _), _)| image == id).map(|((_, uid), waker)| (uid, waker))
}

impl Drop for ImageUse {
    fn drop(&mut self) {
        self.users.0.lock().remove(&(self.id.clone(), self.uid.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_has_only_its_own_users() {
        let users = ImageUsers::default();
        let add = |id, uid| users.add(id, uid, Waker::default());
        let _kept = [add("a", "1"), add("b", "2"), add("bb", "3")];
        assert!(!users.has_other_than("b", "2"));
        let sharer = add("b", "4");
        assert!(users.has_other_than("b", "2"));
        drop(sharer);
        assert!(!users.has_other_than("b", "2"));
    }
}
