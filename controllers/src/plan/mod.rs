//! The planner: what is desired, what was observed and the time go in, and the next step comes out.
//!
//! Nothing here does I/O. The caller performs the step, adds what it saw, and asks again until it gets
//! [`Step::Rest`]. Each step is one outside effect, so a crash between any two leaves a state that the planner reads.

mod accept;
mod attempt;
mod backoff;
mod content;
mod desired;
mod edit;
mod follow;
mod import;
mod inventory;
mod leave;
mod load;
mod managed;
mod memory;
mod observed;
mod outcome;
mod phase;
mod settle;
mod share;
mod stamp;
mod status;
mod step;

#[cfg(test)]
mod tests;

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use jiff::Timestamp;
use osimage_openstack::Image;

pub use attempt::{Attempt, Blame, LoadError, Receipt};
pub use backoff::{Backoff, after, poll_delay};
pub use content::{Content, Method, Version};
pub use desired::{Desired, Filter, Intent, Kind, Leaving, Owner, Record, Resource};
pub use managed::DEACTIVATED;
pub use memory::Memory;
pub use observed::{Look, Observed, scope_name};
pub use outcome::{Activity, Failure, Outcome, Reason, Rest, Stage, Standing, State};
pub use phase::Phase;
pub use stamp::Stamp;
pub use status::{Report, refusal};
pub use step::{BadFile, Edit, Load, Removal, Step};

/// Breaks with the step to take, or continues with a value, so that `?` reads "once this is done".
type Flow<T = ()> = ControlFlow<Step, T>;

/// How long Glance may sit on an image that no job of ours is working on.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// For an upload that we began, whose sender is gone.
    pub upload: Duration,
    pub import: Duration,
}

/// Everything that the next step depends on.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub desired: &'a Desired,
    pub record: &'a Record,
    pub observed: &'a Observed,
    pub memory: &'a Memory,
    pub timeouts: Timeouts,
    pub now: Timestamp,
}

impl<'a> Situation<'a> {
    pub fn next_step(self) -> Step {
        if let Some(message) = self.scope_conflict() {
            return Step::Rest(Rest::waiting(message, None));
        }
        let flow = match &self.desired.intent {
            Intent::Manage(resource) => managed::plan(self, resource),
            Intent::ImportId(id) => import::by_id(self, id),
            Intent::ImportFilter(filter) => import::by_filter(self, filter),
        };
        let step = match flow {
            Break(step) => step,
            Continue(rest) => Step::Rest(rest),
        };
        // The scope goes on record first, so an object without one is known to have nothing in Glance.
        let binds = match step {
            Step::Rest(_) => self.standing().is_some_and(|standing| standing.image.is_some()),
            _ => step.writes_to_glance(),
        };
        if binds && self.record.scope.as_ref() != Some(&self.observed.scope) {
            return Step::RecordScope(Some(self.observed.scope.clone()));
        }
        step
    }

    /// How a pass that stops here, in `state`, has left the object.
    pub fn outcome(self, state: State) -> Outcome {
        let standing = self.standing();
        let current = standing.as_ref().is_some_and(|standing| standing.current);
        let following = self.memory.source.setback.as_ref().map(|setback| State::Failed(setback.failure.clone()));
        Outcome {
            only_following_failed: current && following.as_ref() == Some(&state),
            attempts: self.memory.tries.count,
            setback: self.memory.tries.setback.clone().filter(|_| !current),
            standing,
            ..Outcome::unseen(state)
        }
    }

    /// What the object has in Glance, or `None` while too little has been seen to say.
    fn standing(self) -> Option<Standing> {
        if self.scope_conflict().is_some() {
            return None;
        }
        match &self.desired.intent {
            Intent::Manage(resource) => managed::standing(self, resource),
            Intent::ImportId(id) => import::standing(self, import::find_id(self, id)),
            Intent::ImportFilter(filter) => import::standing(self, import::find_match(self, filter)),
        }
    }

    /// A 404 proves nothing in another project or region, so nothing is concluded there.
    pub fn scope_conflict(self) -> Option<String> {
        let (recorded, current) = (self.record.scope.as_ref()?, &self.observed.scope);
        let import_edited = self.record.spec_changed && !matches!(self.desired.intent, Intent::Manage(_));
        (recorded != current && !import_edited).then(|| {
            format!(
                "The credentials now point at project/region {current}, but the image is in {recorded}. Restore the \
                 credentials, or remove the annotation osimage.dev/scope to leave that image behind"
            )
        })
    }

    fn need(self, look: Look) -> Flow {
        if self.observed.has(&look) { Continue(()) } else { Break(Step::Look(look)) }
    }

    /// Absence from a list is not trusted: only a GET settles it.
    fn image(self, id: &str) -> Flow<Option<&'a Image>> {
        let image = self.observed.images.get(id);
        if image.is_none() {
            self.need(Look::Image(id.to_owned()))?;
        }
        Continue(image)
    }

    /// Waits for something that sends no signal, looking less often the longer it takes.
    fn poll(self, message: impl Into<String>) -> Rest {
        let waited = self.memory.waiting_since.map_or(Duration::ZERO, |since| self.age_of(since));
        Rest::waiting(message, Some(after(self.now, poll_delay(waited).max(Duration::from_millis(200)))))
    }

    fn age_of(self, time: Timestamp) -> Duration {
        self.now.duration_since(time).try_into().unwrap_or_default()
    }
}
