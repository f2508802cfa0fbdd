//! The plan for a managed object: find the image that holds the wanted bytes, or get one.

use std::ops::ControlFlow::{Break, Continue};

use osimage_openstack::ImageStatus;

use super::edit::restamp;
use super::inventory::{Held, Inventory};
use super::stamp::Marking;
use super::{Edit, Flow, Phase, Resource, Rest, Situation, Stamp, Standing, State, Step};

pub const DEACTIVATED: &str = "The image is deactivated; reactivate it with `openstack image set --activate`";

pub fn plan(at: Situation<'_>, resource: &Resource) -> Flow<Rest> {
    if at.desired.leaving.is_some() && at.memory.load.is_some() {
        return Break(Step::CancelLoad);
    }
    let inventory = Inventory::take(at, resource)?;
    if inventory.recorded().is_some_and(|image| matches!(inventory.marking(image), Marking::Newer)) {
        return Continue(Rest::waiting("The image was stamped by a newer osimage; upgrade this one", None));
    }
    if let Some(leaving) = at.desired.leaving {
        return inventory.leave(leaving);
    }
    inventory.stamp_as_ours()?;
    let wanted = inventory.wanted();
    if at.memory.load.as_ref().is_some_and(|load| Some(&load.fingerprint) != wanted.as_ref()) {
        return Break(Step::CancelLoad);
    }
    let next_poll = inventory.poll_source()?;
    let rest = match &wanted {
        Some(wanted) => inventory.provide(wanted)?,
        None => inventory.ask_source()?,
    };
    let next_delete = at.memory.undeletable.iter().filter(|(id, _)| at.observed.images.contains_key(*id));
    let next_delete = next_delete.map(|(_, (_, retry_at))| *retry_at).filter(|time| *time > at.now).min();
    Continue(rest.by(next_poll).by(next_delete))
}

pub fn standing(at: Situation<'_>, resource: &Resource) -> Option<Standing> {
    let inventory = Inventory::take(at, resource).continue_value()?;
    let wanted = inventory.wanted().filter(|_| at.desired.leaving.is_none());
    let borrowed = wanted.as_ref().and_then(|wanted| inventory.lender(wanted));
    let promoted = wanted.as_ref().and_then(|wanted| inventory.holding(wanted)).filter(|h| inventory.is_promoted(h));
    let current = promoted.or(borrowed.as_ref());
    let recorded = inventory.recorded().and_then(|image| match inventory.marking(image) {
        Marking::Stamped(stamp) => Some(Held { image, stamp: *stamp }),
        Marking::Unstamped | Marking::Newer => Some(Held { image, stamp: inventory.first_stamp(image) }),
        Marking::Foreign => None,
    });
    let serving = current.or(recorded.as_ref());
    let earlier = inventory.revisions().filter(|held| serving.is_none_or(|serving| serving.id() != held.id()));
    Some(Standing {
        available: serving.is_some_and(Held::is_available),
        current: current.is_some(),
        source: serving.and_then(|held| Some((held.stamp.source.clone()?, held.stamp.digest.clone()))),
        history: earlier.filter_map(|held| Some((held.id().to_owned(), held.stamp.replaced_at?))).collect(),
        moving: inventory.kept().any(|held| held.stamp.owner != *inventory.owner()),
        ..Standing::of(serving.map(|held| held.image))
    })
}

impl Inventory<'_> {
    /// Stamps what ORC left, what a lender gave up, and what came with the object from another cluster.
    fn stamp_as_ours(&self) -> Flow {
        for held in self.kept().filter(|held| held.phase() != Phase::Receiving) {
            if Stamp::of(held.image, &self.at.observed.project).is_none_or(|stamp| stamp.owner != *self.owner()) {
                restamp(held.image, &Stamp { owner: self.owner().clone(), ..held.stamp.clone() }, Edit::Adopt)?;
            }
        }
        Continue(())
    }

    fn provide(&self, wanted: &str) -> Flow<Rest> {
        if self.at.memory.load.is_some() {
            return Continue(Rest::new(State::Loading));
        }
        let (image, rest) = if let Some(held) = self.holding(wanted) {
            (held.image, self.settle(held, wanted)?)
        } else if let Some(lender) = self.lender(wanted) {
            (lender.image, self.borrow(&lender)?)
        } else {
            return self.load(wanted);
        };
        if image.status == ImageStatus::Deactivated {
            return Continue(self.at.poll(DEACTIVATED));
        }
        Continue(match self.source_setback() {
            Some(setback) if rest.state == State::Settled => Rest::failed(setback.failure.clone()).by(rest.again),
            _ => rest,
        })
    }
}
