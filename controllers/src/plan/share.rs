//! Using an image that the object did not load: claiming a free one, or borrowing another object's.

use std::ops::ControlFlow::Continue;
use std::time::Duration;

use osimage_openstack::Image;

use super::edit::restamp;
use super::inventory::{Held, Inventory};
use super::stamp::Marking;
use super::{Edit, Flow, Kind, Look, Phase, Rest, State};

/// How long another process gets to start on an image that it created, or to check one that it loaded.
const IDLE_GRACE: Duration = Duration::from_secs(15);

impl<'a> Inventory<'a> {
    /// Another object's checked image with the wanted bytes: the recorded one, or else the oldest namesake.
    pub fn lender(&self, wanted: &str) -> Option<Held<'a>> {
        let recorded = self.recorded().and_then(|image| match self.marking(image) {
            Marking::Stamped(stamp) if !self.owns(image) => Some(Held { image, stamp: *stamp }),
            _ => None,
        });
        recorded.filter(|held| held.is_usable() && held.stamp.may_hold(wanted)).or_else(|| {
            self.namesakes(wanted).into_iter().find(|held| held.is_available() && !self.is_free(held.image))
        })
    }

    /// A borrower only reads.
    pub fn borrow(&self, lender: &Held<'_>) -> Flow<Rest> {
        self.discard_unfinished(None)?;
        if self.fits(lender.image) {
            return Continue(Rest::new(State::Settled));
        }
        let message = format!(
            "The image belongs to {}, so this object's name, tags and visibility are not applied to it",
            lender.stamp.owner
        );
        Continue(Rest::waiting(message, None))
    }

    /// Before an `Image` loads anything, claims a free namesake, or gives a reason to wait for one under way.
    pub fn look_for_namesakes(&self, wanted: &str, own: Option<&Held<'_>>) -> Flow<Option<Rest>> {
        if self.owner().kind != Kind::Image || own.is_some_and(|own| self.is_recorded(own.image)) {
            return Continue(None);
        }
        self.at.need(Look::Namesakes(self.resource.name.clone()))?;
        let namesakes = self.namesakes(wanted);
        let free = namesakes.iter().filter(|held| self.is_free(held.image));
        let free = free.filter(|held| match held.phase() {
            Phase::Loaded => held.is_available() || !held.stamp.is_accepted(),
            Phase::Empty => own.is_none() && self.has_our_formats(held.image),
            _ => false,
        });
        if let Some(held) = free.min_by_key(|held| held.phase() != Phase::Loaded) {
            restamp(held.image, &held.stamp.claimed_by(self.owner()), Edit::Adopt)?;
        }
        let under_way = namesakes.iter().any(|held| self.is_under_way(held, own));
        Continue(under_way.then(|| self.at.poll("Waiting for an image of the same name that is already being loaded")))
    }

    /// Others' images that an `Image` could use, oldest first.
    fn namesakes(&self, wanted: &str) -> Vec<Held<'a>> {
        if !self.at.observed.has(&Look::Namesakes(self.resource.name.clone())) {
            return Vec::new();
        }
        let others = self.at.observed.images.values().filter(|image| self.fits(image) && !self.owns(image));
        let mut namesakes: Vec<_> = others
            .filter_map(|image| match self.marking(image) {
                Marking::Stamped(stamp) => Some(Held { image, stamp: *stamp }),
                Marking::Unstamped => Some(Held { image, stamp: self.first_stamp(image) }),
                Marking::Newer | Marking::Foreign => None,
            })
            .filter(|held| held.stamp.may_hold(wanted) && !self.contradicts_digest(held.image))
            .collect();
        namesakes.sort_by_key(|held| held.image.created_at);
        namesakes
    }

    fn fits(&self, image: &Image) -> bool {
        let resource = self.resource;
        image.name.as_ref() == Some(&resource.name)
            && resource.tags.is_subset(&image.tags)
            && resource.visibility.as_ref().is_none_or(|visibility| *visibility == image.visibility)
    }

    fn is_free(&self, image: &Image) -> bool {
        match self.marking(image) {
            Marking::Stamped(stamp) => stamp.detached,
            marking => matches!(marking, Marking::Unstamped),
        }
    }

    pub fn has_our_formats(&self, image: &Image) -> bool {
        let content = &self.resource.content;
        image.disk_format.as_ref() == Some(&content.disk_format)
            && image.container_format.as_ref() == Some(&content.container_format)
    }

    /// Whether Glance's own hashes prove that the image holds other bytes than the spec's digest names.
    fn contradicts_digest(&self, image: &Image) -> bool {
        let content = &self.resource.content;
        let Some(digest) = content.digest.as_ref().filter(|_| !content.is_packed() && self.has_our_formats(image))
        else {
            return false;
        };
        let known = [(Some("md5"), &image.checksum), (image.hash_algorithm.as_deref(), &image.hash_value)];
        known.into_iter().any(|(algorithm, value)| {
            algorithm == Some(&digest.algorithm.to_string()) && value.as_ref().is_some_and(|v| *v != digest.value)
        })
    }

    fn is_under_way(&self, other: &Held<'_>, own: Option<&Held<'_>>) -> bool {
        let idle_for = self.at.age_of(other.image.updated_at);
        match other.phase() {
            _ if self.at.observed.loading.contains(other.id()) => true,
            Phase::Receiving | Phase::Importing => idle_for < self.at.timeouts.import,
            Phase::Staged | Phase::Loaded => !other.stamp.is_accepted() && idle_for < IDLE_GRACE,
            // Of two empty images, the younger one's owner waits.
            Phase::Empty => {
                let older = |own: &Held<'_>| (other.image.created_at, other.id()) < (own.image.created_at, own.id());
                idle_for < IDLE_GRACE && !self.is_free(other.image) && own.is_none_or(older)
            }
            Phase::Spoiled => false,
        }
    }
}
