//! The plan for an unmanaged object, which only ever reads.

use std::ops::ControlFlow::Continue;

use osimage_api::conditions::message;
use osimage_openstack::{Image, ImageStatus};

use super::{Failure, Filter, Flow, Look, Reason, Rest, Situation, Stamp, Standing, State};

pub enum Found<'a> {
    One(&'a Image),
    Nothing,
    Several,
    /// The image under `status.id` is gone.
    Lost,
}

pub fn by_id(at: Situation<'_>, id: &str) -> Flow<Rest> {
    Continue(rest(at, find_id(at, id)?))
}

pub fn by_filter(at: Situation<'_>, filter: &Filter) -> Flow<Rest> {
    Continue(rest(at, find_match(at, filter)?))
}

pub fn standing(at: Situation<'_>, found: Flow<Found<'_>>) -> Option<Standing> {
    Some(match found.continue_value()? {
        // An image that is still loading may yet be replaced, so its id is not worth keeping.
        Found::One(image) if image.status == ImageStatus::Active || at.record.id.as_ref() == Some(&image.id) => {
            Standing { available: image.status == ImageStatus::Active, current: true, ..Standing::of(Some(image)) }
        }
        Found::Lost => Standing { lost_id: at.record.id.clone(), ..Standing::default() },
        _ => Standing::default(),
    })
}

pub fn find_id<'a>(at: Situation<'a>, id: &str) -> Flow<Found<'a>> {
    let was_here = at.record.id.as_deref() == Some(id) && !moved(at);
    Continue(at.image(id)?.map_or(if was_here { Found::Lost } else { Found::Nothing }, Found::One))
}

pub fn find_match<'a>(at: Situation<'a>, filter: &Filter) -> Flow<Found<'a>> {
    let mut fallback = Found::Nothing;
    if let Some(id) = &at.record.id {
        let kept = match at.image(id)? {
            Some(image) if !at.record.spec_changed || filter.matches(image) => Some(Found::One(image)),
            None if !at.record.spec_changed && !filter.most_recent => Some(Found::Lost),
            _ => None,
        };
        match kept {
            Some(found) if !filter.most_recent => return Continue(found),
            kept => fallback = kept.unwrap_or(fallback),
        }
    }
    at.need(Look::Matches)?;
    let listed: Vec<_> = at.observed.matches.iter().filter_map(|id| at.observed.images.get(id)).collect();
    let mut matches = listed.iter().copied().filter(|image| !is_superseded(image, &listed));
    Continue(if filter.most_recent {
        let active = matches.filter(|image| image.status == ImageStatus::Active);
        active.max_by_key(|image| image.created_at).map_or(fallback, Found::One)
    } else {
        match (matches.next(), matches.next()) {
            (None, _) => fallback,
            (Some(image), None) => Found::One(image),
            _ => Found::Several,
        }
    })
}

fn moved(at: Situation<'_>) -> bool {
    at.record.scope.as_ref().is_some_and(|scope| *scope != at.observed.scope)
}

/// One of our own images that is unchecked, or that a rollover is about to hide, is no match.
fn is_superseded(image: &Image, listed: &[&Image]) -> bool {
    let stamp_of = |image: &Image| Stamp::of(image, image.owner.as_deref()?).filter(|stamp| !stamp.detached);
    stamp_of(image).is_some_and(|stamp| {
        let newer = |other: Stamp| other.owner == stamp.owner && other.revision > stamp.revision;
        let mut namesakes = listed.iter().filter(|other| other.name == image.name);
        !stamp.is_accepted() || namesakes.any(|other| stamp_of(other).is_some_and(newer))
    })
}

fn rest(at: Situation<'_>, found: Found<'_>) -> Rest {
    match found {
        Found::One(image) if image.status == ImageStatus::Active => Rest::new(State::Settled),
        Found::One(image) => at.poll(format!("Waiting for the image to be active; it is {}", image.status)),
        Found::Nothing => at.poll(message::NO_MATCH),
        Found::Several => Rest::failed(Failure::invalid(message::SEVERAL_MATCHES)),
        Found::Lost => Rest::failed(Failure {
            reason: Reason::Unrecoverable,
            ..Failure::invalid("The imported image has been deleted from OpenStack. Import another one")
        }),
    }
}
