//! What a worker is asked to do, and what became of it last time.

use std::sync::Arc;

use jiff::Timestamp;
use osimage_transfer::Access;

use super::Connection;
use crate::plan::{Desired, Outcome, Record, State};

/// An object's spec, with the credentials that it names or the reason why they cannot be had.
pub struct Assignment {
    pub desired: Desired,
    pub connection: Result<Arc<Connection>, State>,
    pub access: Result<Access, State>,
    /// Differs whenever the spec, a Secret's data or the retry annotation does.
    pub revision: u64,
}

/// How the last pass ended, and what calls for the next.
pub struct LastPass {
    pub outcome: Outcome,
    pub revision: u64,
    pub scope: Option<String>,
    pub again: Option<Timestamp>,
    pub resync: Option<Timestamp>,
}

impl LastPass {
    pub fn due(&self) -> Option<Timestamp> {
        self.again.into_iter().chain(self.resync).min()
    }

    pub fn is_outdated(&self, assignment: &Assignment, record: &Record) -> bool {
        self.revision != assignment.revision || self.scope != record.scope
    }
}
