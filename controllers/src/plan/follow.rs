//! Which version of its source an object wants, and when to ask the publisher.

use std::ops::ControlFlow::{Break, Continue};

use jiff::Timestamp;

use super::inventory::Inventory;
use super::memory::{Following, Setback};
use super::{Flow, Rest, Step, Version, after};

impl<'a> Inventory<'a> {
    /// The version to load, once the spec or the publisher has named it.
    pub fn version(&self) -> Option<Version> {
        self.resource.content.stated_version().or_else(|| Some(self.following()?.answer.clone()?.0))
    }

    /// The fingerprint to serve. What this same spec loaded last stays right until a poll finds something newer,
    /// so neither a restart nor a publisher's outage changes the image.
    pub fn wanted(&self) -> Option<String> {
        let content = &self.resource.content;
        let loaded_last = || {
            let origin = Some(content.origin());
            let newest = self.revisions().next().or(self.owned.iter().find(|held| held.is_usable()))?;
            let stamp = &newest.stamp;
            stamp.fingerprint.clone().filter(|_| stamp.origin == origin && stamp.replaced_at.is_none())
        };
        match self.version() {
            Some(Version::Any) => loaded_last().or_else(|| Some(content.fingerprint(&Version::Any))),
            Some(version) => Some(content.fingerprint(&version)),
            None => loaded_last(),
        }
    }

    /// Starts a poll that is due, and gives the time of the next.
    pub fn poll_source(&self) -> Flow<Option<Timestamp>> {
        let content = &self.resource.content;
        let interval = content.poll_interval.filter(|_| content.digest.is_none() && !self.is_acting_on_answer());
        let Some(interval) = interval else { return Continue(None) };
        let answered = self.following().and_then(|source| source.answer.as_ref());
        match answered.map(|(_, time)| after(*time, interval)) {
            Some(due) if due > self.at.now => Continue(Some(due)),
            _ => Continue(self.ask_source()?.again),
        }
    }

    /// A new answer cancels the load of the last, so on a cloud slower than the interval none would ever end.
    fn is_acting_on_answer(&self) -> bool {
        let untried = |version: Version| {
            let wanted = self.resource.content.fingerprint(&version);
            let failed = self.at.memory.tries_at(&wanted).is_some_and(|tries| tries.setback.is_some());
            !failed && self.holding(&wanted).is_none() && self.lender(&wanted).is_none()
        };
        self.at.memory.load.is_some() || self.version().is_some_and(untried)
    }

    /// Asks the publisher unless that is under way or backing off, and says how to wait for the answer.
    pub fn ask_source(&self) -> Flow<Rest> {
        let asking = self.following().is_some_and(|source| source.asking);
        match self.source_setback() {
            Some(setback) if asking => Continue(Rest::failed(setback.failure.clone())),
            Some(setback) if setback.retry_at > Some(self.at.now) => {
                Continue(Rest::failed(setback.failure.clone()).by(setback.retry_at))
            }
            None if asking => Continue(Rest::waiting("Asking the source for its current version", None)),
            _ => Break(Step::ReadSource),
        }
    }

    pub fn source_setback(&self) -> Option<&'a Setback> {
        self.following()?.setback.as_ref()
    }

    pub fn following(&self) -> Option<&'a Following> {
        let content = &self.resource.content;
        self.at.memory.following(content).filter(|_| content.stated_version().is_none())
    }
}
