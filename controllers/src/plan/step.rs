//! The things that the planner can ask for.

use jiff::Timestamp;
use osimage_openstack::Change;
use url::Url;

use super::{Failure, Look, Method, Rest, Version};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Look(Look),
    /// Store the project and region on the object, or clear them.
    RecordScope(Option<String>),
    Create {
        id: String,
        fingerprint: String,
        fields: Vec<Change>,
    },
    Patch {
        id: String,
        changes: Vec<Change>,
        why: Edit,
    },
    Delete {
        id: String,
        why: Removal,
    },
    AddMember {
        id: String,
        project: String,
    },
    RemoveMember {
        id: String,
        project: String,
    },
    CopyToStores {
        id: String,
        stores: Vec<String>,
    },
    RemoveFromStore {
        id: String,
        store: String,
    },
    /// Start the job that asks the publisher which version is current.
    ReadSource,
    StartLoad(Box<Load>),
    CancelLoad,
    /// Nothing more can be done now.
    Rest(Rest),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Make an existing image ours.
    Adopt,
    /// Make a checked image the one to boot.
    Promote,
    /// Bring its metadata in line with the spec.
    Update,
    /// Hide it as an earlier revision.
    Retire,
    Detach,
    /// Change only what we keep for ourselves, or prepare for the next step.
    Prepare,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    /// It will never become usable, and is in the way of a new one.
    Unfinished,
    /// It was on its way to bytes that are no longer asked for, or that another image already holds.
    Unwanted,
    /// It is active, and failed this check.
    Corrupt { fingerprint: String, finding: String },
    /// It is past the history limit.
    Expired,
    /// Its object is being deleted.
    Released,
}

/// One attempt to put bytes into an empty image.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub id: String,
    pub fingerprint: String,
    pub version: Version,
    pub method: Method,
    /// Whether `auto` has another method left to try.
    pub has_fallback: bool,
    pub url: Url,
    pub is_last_mirror: bool,
    /// The bytes are already staged in full; only the import is missing.
    pub staged: bool,
    pub known_bad: Option<BadFile>,
}

/// A version of a file that failed its checksum lately, and is not worth fetching again yet.
#[derive(Clone, Debug, PartialEq)]
pub struct BadFile {
    pub validator: String,
    pub failure: Failure,
    pub until: Timestamp,
}

impl Removal {
    /// Whether the object can carry on while the cloud refuses.
    pub fn can_wait(&self) -> bool {
        matches!(self, Self::Unwanted | Self::Expired)
    }
}

impl Step {
    pub fn writes_to_glance(&self) -> bool {
        !matches!(self, Self::Look(_) | Self::RecordScope(_) | Self::ReadSource | Self::CancelLoad | Self::Rest(_))
    }
}
