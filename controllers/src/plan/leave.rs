//! What happens to images that their object lets go of.

use std::ops::ControlFlow::{Break, Continue};

use osimage_openstack::Change;

use super::edit::{patch, restamp};
use super::inventory::{Held, Inventory};
use super::{Edit, Failure, Flow, Leaving, Look, Phase, Removal, Rest, Stamp, State, Step};

impl Inventory<'_> {
    pub fn leave(&self, leaving: Leaving) -> Flow<Rest> {
        let protected = self.revisions().any(|held| held.image.protected) && self.resource.protected != Some(false);
        if leaving == Leaving::Delete && protected {
            return Continue(Rest::failed(Failure::invalid(
                "The image is protected and was not deleted. Set `protected: false` to delete it, or \
                 `onDelete: detach` to leave it in Glance",
            )));
        }
        for held in self.kept() {
            let worth_keeping = held.is_usable() || held.phase() == Phase::Loaded && self.flaw(held).is_none();
            match leaving {
                Leaving::Delete => self.dispose(held, Removal::Released)?,
                Leaving::Detach if worth_keeping || held.stamp.fingerprint.is_none() => self.detach(held)?,
                Leaving::Detach | Leaving::Interrupt if !worth_keeping => self.dispose(held, Removal::Released)?,
                Leaving::Detach | Leaving::Interrupt => {}
            }
        }
        Continue(Rest::new(State::Released))
    }

    /// Deletes an image, unless another object uses it: that one gets it instead.
    pub fn dispose(&self, held: &Held<'_>, why: Removal) -> Flow {
        if held.is_usable() {
            self.at.need(Look::Borrowers(held.id().to_owned()))?;
            if self.at.observed.borrowed.contains(held.id()) {
                return self.detach(held);
            }
        }
        if held.image.protected {
            patch(held.image, vec![Change::Protected(false)], Edit::Prepare)?;
        }
        Break(Step::Delete { id: held.id().to_owned(), why })
    }

    fn detach(&self, held: &Held<'_>) -> Flow {
        if held.phase() == Phase::Receiving {
            return Continue(());
        }
        restamp(held.image, &Stamp { detached: true, ..held.stamp.clone() }, Edit::Detach)
    }
}
