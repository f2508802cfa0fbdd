//! Sorts the observed images into those that a managed object owns and the rest.

use std::cmp::Reverse;
use std::ops::ControlFlow::Continue;

use osimage_openstack::{Image, ImageStatus};
use osimage_transfer::redact;

use super::stamp::Marking;
use super::{Flow, Kind, Look, Owner, Phase, Resource, Situation, Stamp, Version};

/// The fingerprint of bytes that we once loaded and can no longer name. It matches no spec.
const UNKNOWN: &str = "unknown";

/// An image and its stamp, as written or as it is about to be.
pub struct Held<'a> {
    pub image: &'a Image,
    pub stamp: Stamp,
}

/// A managed object's view of one situation.
pub struct Inventory<'a> {
    pub at: Situation<'a>,
    pub resource: &'a Resource,
    /// The object's images, detached ones included: checked before unchecked, then newest first.
    pub owned: Vec<Held<'a>>,
}

impl Held<'_> {
    pub fn id(&self) -> &str {
        &self.image.id
    }

    pub fn phase(&self) -> Phase {
        Phase::of(self.image)
    }

    pub fn is_usable(&self) -> bool {
        self.stamp.is_accepted() && self.phase() == Phase::Loaded
    }

    pub fn is_available(&self) -> bool {
        self.stamp.is_accepted() && self.image.status == ImageStatus::Active
    }
}

impl<'a> Inventory<'a> {
    pub fn take(at: Situation<'a>, resource: &'a Resource) -> Flow<Self> {
        at.need(Look::Owned)?;
        for id in at.record.id.iter().chain(&at.record.history).chain(&at.memory.last_id) {
            at.image(id)?;
        }
        let mut inventory = Self { at, resource, owned: Vec::new() };
        inventory.owned = at.observed.images.values().filter_map(|image| inventory.as_owned(image)).collect();
        inventory.owned.sort_by_key(|held| (Reverse(held.stamp.revision), held.image.created_at));
        Continue(inventory)
    }

    pub fn owner(&self) -> &'a Owner {
        &self.at.desired.owner
    }

    pub fn marking(&self, image: &Image) -> Marking {
        Stamp::read(image, &self.at.observed.project)
    }

    pub fn recorded(&self) -> Option<&'a Image> {
        self.at.observed.images.get(self.at.record.id.as_ref()?)
    }

    pub fn is_recorded(&self, image: &Image) -> bool {
        self.at.record.id.as_ref() == Some(&image.id)
    }

    pub fn owns(&self, image: &Image) -> bool {
        self.owned.iter().any(|held| held.id() == image.id)
    }

    /// The images that the object answers for. Detached ones are no longer its business, and an `Image`, whose
    /// content cannot change, has no claim on what an earlier object of its name loaded from elsewhere.
    pub fn kept(&self) -> impl Iterator<Item = &Held<'a>> {
        let content = &self.resource.content;
        let only = (self.owner().kind == Kind::Image)
            .then(|| content.fingerprint(&content.stated_version().unwrap_or(Version::Any)));
        self.owned.iter().filter(move |held| {
            self.is_recorded(held.image)
                || !held.stamp.detached && only.as_ref().is_none_or(|only| held.stamp.may_hold(only))
        })
    }

    /// The kept images that were once the one to boot, newest first.
    pub fn revisions(&self) -> impl Iterator<Item = &Held<'a>> {
        self.kept().filter(|held| held.is_usable())
    }

    /// The checked image that holds these bytes, the recorded one for preference.
    pub fn holding(&self, fingerprint: &str) -> Option<&Held<'a>> {
        let fitting = self.owned.iter().filter(|held| held.is_usable() && held.stamp.may_hold(fingerprint));
        fitting.min_by_key(|held| !self.is_recorded(held.image))
    }

    /// The unchecked image that is on its way to holding these bytes.
    pub fn candidate(&self, fingerprint: &str) -> Option<&Held<'a>> {
        let loading = self.at.memory.load.as_ref().map(|load| load.id.as_str());
        let fitting = self.owned.iter().filter(|held| !held.is_usable() && held.stamp.may_hold(fingerprint));
        fitting.min_by_key(|held| (loading != Some(held.id()), held.phase() != Phase::Loaded))
    }

    fn as_owned(&self, image: &'a Image) -> Option<Held<'a>> {
        let stamp = match self.marking(image) {
            Marking::Stamped(stamp) if self.at.desired.is(&stamp.owner) => *stamp,
            Marking::Stamped(stamp)
                if self.is_recorded(image) && stamp.detached && self.owner().kind == Kind::Image =>
            {
                stamp.claimed_by(self.owner())
            }
            Marking::Unstamped if self.is_recorded(image) => self.first_stamp(image),
            _ => return None,
        };
        Some(Held { image, stamp })
    }

    /// The stamp for an image that has none: ORC left it, or someone removed ours.
    pub fn first_stamp(&self, image: &Image) -> Stamp {
        let mut stamp = Stamp::new(self.owner().clone());
        stamp.revision = (Phase::of(image) == Phase::Loaded).then_some(1);
        if self.owner().kind == Kind::OpenStackImage {
            // Without a fingerprint it would match every later edit of the content too.
            let content = &self.resource.content;
            stamp.digest = self.at.record.digest.clone();
            stamp.source = self.at.record.ready.then(|| redact(&content.url));
            let by_digest = stamp.digest.clone().map(Version::Digest);

            let version = content.stated_version().or(by_digest).filter(|_| self.at.record.ready);
            stamp.fingerprint = Some(version.map_or(UNKNOWN.to_owned(), |version| content.fingerprint(&version)));
        }
        stamp
    }
}
