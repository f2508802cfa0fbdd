//! Once an image holds the wanted bytes: make it the one to boot, keep its metadata right, and tidy the others.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use osimage_openstack::{Change, Image};

use super::edit::{managed_keys, metadata_changes, patch, stamp_changes};
use super::inventory::{Held, Inventory};
use super::phase::is_copying;
use super::{Edit, Failure, Flow, Look, Removal, Rest, Stamp, State, Step, after};

const SHARED: &str = "shared";
const PUBLISH_RETRY: Duration = Duration::from_secs(5);

impl Inventory<'_> {
    pub fn settle(&self, current: &Held<'_>, wanted: &str) -> Flow<Rest> {
        self.remove_members(current)?;
        self.promote(current, current.stamp.clone(), wanted)?;
        for earlier in self.revisions().filter(|held| held.id() != current.id()) {
            self.retire(earlier)?;
        }
        self.discard_unfinished(None)?;
        let pruned = self.prune(current)?;
        self.add_members(current.image)?;
        Continue(self.place_in_stores(current.image)?.or(pruned).unwrap_or(Rest::new(State::Settled)))
    }

    pub fn is_promoted(&self, held: &Held<'_>) -> bool {
        let newest =
            self.revisions().all(|other| other.id() == held.id() || other.stamp.revision < held.stamp.revision);
        held.stamp.is_accepted() && newest && held.stamp.replaced_at.is_none() && !held.stamp.detached
    }

    /// One PATCH, so that the image is never marked as checked without the spec's metadata, or the reverse.
    pub fn promote(&self, held: &Held<'_>, mut stamp: Stamp, wanted: &str) -> Flow {
        let mut changes = metadata_changes(held.image, self.resource, &held.stamp.keys);
        let mut why = if changes.is_empty() { Edit::Prepare } else { Edit::Update };
        if !self.is_promoted(held) {
            let newest = self.owned.iter().filter_map(|held| held.stamp.revision).max();
            stamp.revision = Some(newest.unwrap_or(0) + 1);
            why = Edit::Promote;
            if self.resource.hidden.is_none() && held.image.hidden {
                changes.push(Change::Hidden(false));
            }
        }
        stamp.add_alias(wanted.to_owned());
        stamp.origin = stamp.fingerprint.as_ref().map(|_| self.resource.content.origin());
        stamp.owner = self.owner().clone();
        stamp.keys = managed_keys(self.resource);
        stamp.members = self.resource.members.clone();
        (stamp.detached, stamp.replaced_at, stamp.expected_size) = Default::default();
        changes.extend(stamp_changes(held.image, &stamp));
        patch(held.image, changes, why)
    }

    fn retire(&self, earlier: &Held<'_>) -> Flow {
        let replaced_at = earlier.stamp.replaced_at.or(Some(self.at.now));
        let mut changes = stamp_changes(earlier.image, &Stamp { replaced_at, ..earlier.stamp.clone() });
        changes.extend((!earlier.image.hidden).then_some(Change::Hidden(true)));
        patch(earlier.image, changes, Edit::Retire)
    }

    /// Deletes images that were on their way to other bytes, or that lost a race for these.
    pub fn discard_unfinished(&self, except: Option<&Held<'_>>) -> Flow {
        // Until the first poll is answered, one of them may be the version that it names.
        if self.resource.content.poll_interval.is_some() && self.version().is_none() {
            return Continue(());
        }
        let unfinished = self.kept().filter(|held| !held.is_usable() && self.may_ask_to_delete(held));
        for held in unfinished.filter(|held| except.is_none_or(|except| except.id() != held.id())) {
            self.dispose(held, Removal::Unwanted)?;
        }
        Continue(())
    }

    /// Gives a reason to wait when a revision cannot go until readers have been told of its successor.
    fn prune(&self, current: &Held<'_>) -> Flow<Option<Rest>> {
        let mut wait = None;
        for held in self.revisions().filter(|held| held.id() != current.id()).skip(self.resource.history_limit) {
            if self.is_recorded(held.image) {
                wait = Some(self.at.now);
            } else if self.at.record.published_id.as_deref() == Some(held.id()) {
                wait = wait.or(Some(after(self.at.now, PUBLISH_RETRY)));
            } else if self.may_ask_to_delete(held) && (!held.image.protected || self.resource.protected.is_some()) {
                self.dispose(held, Removal::Expired)?;
            }
        }
        Continue(wait.map(|time| Rest::waiting("Removing the replaced image", Some(time))))
    }

    fn may_ask_to_delete(&self, held: &Held<'_>) -> bool {
        self.at.memory.undeletable.get(held.id()).is_none_or(|(_, retry_at)| *retry_at <= self.at.now)
    }

    /// Comes before the PATCH, because members cannot be removed once the image is no longer shared.
    fn remove_members(&self, held: &Held<'_>) -> Flow {
        for project in held.stamp.members.difference(&self.resource.members) {
            if held.image.visibility == SHARED && self.is_member(held.image, project)? {
                return Break(Step::RemoveMember { id: held.id().to_owned(), project: project.clone() });
            }
        }
        Continue(())
    }

    fn add_members(&self, image: &Image) -> Flow {
        for project in &self.resource.members {
            if !self.is_member(image, project)? {
                return Break(Step::AddMember { id: image.id.clone(), project: project.clone() });
            }
        }
        Continue(())
    }

    fn is_member(&self, image: &Image, project: &str) -> Flow<bool> {
        self.at.need(Look::Members(image.id.clone()))?;
        Continue(self.at.observed.members.contains(project))
    }

    /// Gives a reason to wait or fail while the image is not in exactly the spec's stores.
    fn place_in_stores(&self, image: &Image) -> Flow<Option<Rest>> {
        let wanted = &self.resource.stores;
        let missing: Vec<_> = wanted.iter().filter(|store| !image.stores.contains(store)).cloned().collect();
        let extra = image.stores.iter().find(|store| !wanted.is_empty() && !wanted.contains(store));
        let (id, names) = (image.id.clone(), missing.join(", "));
        let failed = |message: String| Continue(Some(Rest::failed(Failure::transient(message))));
        match extra {
            None if missing.is_empty() => Continue(None),
            _ if image.stores.is_empty() => {
                Continue(Some(Rest::failed(Failure::invalid("This cloud has a single store; remove `stores`"))))
            }
            _ if is_copying(image) => {
                Continue(Some(self.at.poll("Waiting for Glance to copy the image between stores")))
            }
            Some(store) if missing.is_empty() => Break(Step::RemoveFromStore { id, store: store.clone() }),
            _ if self.at.memory.copy_requested => failed(format!("Glance failed to copy the image to {names}")),
            _ => Break(Step::CopyToStores { id, stores: missing }),
        }
    }
}
