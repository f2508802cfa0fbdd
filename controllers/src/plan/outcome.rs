//! How a pass ended. Every condition is computed from this.

use std::time::Duration;

use jiff::Timestamp;
use osimage_api::conditions::reason;
use osimage_openstack::{ErrorKind, Image};
use osimage_transfer::Digest;

use super::Method;
use super::memory::Setback;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Transient,
    Invalid,
    Unrecoverable,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub reason: Reason,
    pub message: String,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Settled,
    /// A job is loading an image.
    Loading,
    Waiting(String),
    Failed(Failure),
    /// A leaving object has nothing more to do in Glance.
    Released,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rest {
    pub state: State,
    /// When to look again, if nothing else happens first.
    pub again: Option<Timestamp>,
}

/// What an object has in Glance.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// The image for `status.id`, without its properties.
    pub image: Option<Image>,
    /// The id of an imported image that no longer exists.
    pub lost_id: Option<String>,
    pub available: bool,
    /// The image holds the bytes that the spec asks for.
    pub current: bool,
    pub source: Option<(String, Option<Digest>)>,
    /// Earlier revisions and when they were replaced, newest first.
    pub history: Vec<(String, Timestamp)>,
    /// Some images still carry the stamp of the cluster that the object came from.
    pub moving: bool,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub state: State,
    /// `None` when Glance was not seen, so that what was known before still stands.
    pub standing: Option<Standing>,
    /// The spec is applied, and the failure is only in asking the publisher for news.
    pub only_following_failed: bool,
    pub attempts: u32,
    /// Why the last attempt to load failed.
    pub setback: Option<Setback>,
    pub synced_at: Option<Timestamp>,
}

/// What a running job is doing.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub method: Method,
    pub stage: Stage,
    pub downloaded: u64,
    pub total: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Connecting,
    Queued,
    Streaming,
    Importing,
}

impl Activity {
    pub fn is_moving(&self) -> bool {
        matches!(self.stage, Stage::Streaming | Stage::Importing)
    }

    pub fn percent(&self) -> Option<u64> {
        Some(self.downloaded.saturating_mul(100).checked_div(self.total?)?.min(100))
    }

    pub fn describe(&self) -> String {
        match (self.stage, self.method) {
            (Stage::Queued, _) => "Waiting for a free transfer slot".to_owned(),
            (Stage::Connecting, _) => "Connecting to the source".to_owned(),
            (Stage::Streaming, method) => format!("Loading the image by {method}"),
            (Stage::Importing, Method::WebDownload) => "Glance is fetching the image by web-download".to_owned(),
            (Stage::Importing, _) => "Glance is importing the staged image".to_owned(),
        }
    }
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Transient => reason::TRANSIENT_ERROR,
            Self::Invalid => reason::INVALID_CONFIGURATION,
            Self::Unrecoverable => reason::UNRECOVERABLE_ERROR,
        }
    }
}

impl Failure {
    pub fn transient(message: impl Into<String>) -> Self {
        Self { reason: Reason::Transient, message: message.into(), retry_after: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self { reason: Reason::Invalid, ..Self::transient(message) }
    }

    pub fn is_terminal(&self) -> bool {
        self.reason != Reason::Transient
    }

    /// Adds what the user can do about a refusal.
    pub fn advising(mut self, advice: &str) -> Self {
        if self.is_terminal() {
            self.message = format!("{}. {advice}", self.message.trim_end_matches('.'));
        }
        self
    }
}

impl From<osimage_openstack::Error> for Failure {
    fn from(error: osimage_openstack::Error) -> Self {
        let terminal = matches!(error.kind(), ErrorKind::Config | ErrorKind::Rejected);
        let reason = if terminal { Reason::Invalid } else { Reason::Transient };
        Self { reason, message: error.to_string(), retry_after: error.retry_after() }
    }
}

impl From<osimage_transfer::Error> for Failure {
    fn from(error: osimage_transfer::Error) -> Self {
        use osimage_transfer::ErrorKind::{DigestMismatch, Invalid};
        let reason = if matches!(error.kind(), DigestMismatch | Invalid) { Reason::Invalid } else { Reason::Transient };
        Self { reason, message: error.to_string(), retry_after: error.retry_after() }
    }
}

impl Rest {
    pub fn new(state: State) -> Self {
        Self { state, again: None }
    }

    pub fn waiting(message: impl Into<String>, again: Option<Timestamp>) -> Self {
        Self { state: State::Waiting(message.into()), again }
    }

    pub fn failed(failure: Failure) -> Self {
        Self::new(State::Failed(failure))
    }

    /// Looks again no later than `time`.
    pub fn by(self, time: Option<Timestamp>) -> Self {
        Self { again: self.again.into_iter().chain(time).min(), ..self }
    }
}

impl Outcome {
    /// An outcome reached without seeing Glance.
    pub fn unseen(state: State) -> Self {
        Self { state, standing: None, only_following_failed: false, attempts: 0, setback: None, synced_at: None }
    }

    pub fn id(&self) -> Option<&str> {
        self.standing.as_ref()?.id()
    }

    /// The failure to tell of. Until a retry gets somewhere, the error stands: a repeated error is not a new status.
    pub fn failure(&self, activity: Option<Activity>) -> Option<&Failure> {
        match &self.state {
            State::Failed(failure) => Some(failure),
            State::Loading if !activity.is_some_and(|activity| activity.is_moving()) => {
                self.setback.as_ref().map(|setback| &setback.failure).filter(|failure| !failure.is_terminal())
            }
            _ => None,
        }
    }
}

impl Standing {
    pub fn id(&self) -> Option<&str> {
        self.image.as_ref().map(|image| image.id.as_str()).or(self.lost_id.as_deref())
    }

    /// Every object keeps its standing in memory, and the properties are most of an image's size.
    pub(super) fn of(image: Option<&Image>) -> Self {
        Self { image: image.map(|image| Image { properties: Default::default(), ..image.clone() }), ..Self::default() }
    }
}
