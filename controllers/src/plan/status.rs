//! The status that an outcome amounts to.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use osimage_api::conditions::{AVAILABLE, Condition, DOWNLOADING, PROGRESSING, READY, message, reason};
use osimage_api::{Hash, OpenStackImageStatus, ResourceStatus, Revision, SourceStatus, TransferStatus};
use osimage_openstack::Image;

use super::{Activity, Failure, Method, Outcome, Standing, State};

const LONGEST_MESSAGE: usize = 4096;
const MOST_TAGS: usize = 64;

/// A status being brought up to date.
pub struct Report {
    pub status: OpenStackImageStatus,
    generation: i64,
    now: Timestamp,
}

impl Report {
    pub fn new(previous: OpenStackImageStatus, generation: i64, now: Timestamp) -> Self {
        Self { status: OpenStackImageStatus { observed_generation: Some(generation), ..previous }, generation, now }
    }

    pub fn describe(&mut self, outcome: &Outcome, activity: Option<Activity>) {
        let (progressing, why, words) = progress(outcome, activity);
        let was_ready = self.status.is_true(READY) && self.generation_of(READY) == Some(self.generation);
        let confirmed_at = self.generation_of(AVAILABLE).filter(|_| self.status.id.is_some());
        match &outcome.standing {
            Some(standing) if standing.available => self.set(AVAILABLE, true, reason::SUCCESS, message::AVAILABLE),
            Some(_) => self.set(AVAILABLE, false, why, &words),
            None if self.status.is_true(AVAILABLE) => {}
            // Glance was not seen, so `status.id` is confirmed for no later generation than before.
            None => self.set_at(confirmed_at.unwrap_or(self.generation), AVAILABLE, false, why, &words),
        }
        self.set(PROGRESSING, progressing, why, &words);
        let applied =
            outcome.state == State::Settled || outcome.only_following_failed || outcome.standing.is_none() && was_ready;
        if applied && self.status.is_true(AVAILABLE) {
            self.set(READY, true, reason::SUCCESS, message::UP_TO_DATE);
        } else {
            self.set(READY, false, why, &words);
        }
        self.describe_transfer(outcome, activity);
        if let Some(standing) = &outcome.standing {
            self.describe_image(standing);
        }
        let first_sync = (outcome.state == State::Settled && self.status.last_sync_time.is_none()).then_some(self.now);
        if let Some(time) = outcome.synced_at.or(first_sync) {
            self.status.last_sync_time = Some(whole_seconds(time));
        }
    }

    pub fn set(&mut self, name: &str, holds: bool, why: &str, words: &str) {
        self.set_at(self.generation, name, holds, why, words);
    }

    pub fn remove(&mut self, name: &str) {
        self.status.conditions.retain(|condition| condition.type_ != name);
    }

    fn set_at(&mut self, generation: i64, name: &str, holds: bool, why: &str, words: &str) {
        let status = if holds { "True" } else { "False" };
        let unchanged = self.status.condition(name).filter(|previous| previous.status == status);
        let condition = Condition {
            type_: name.to_owned(),
            status: status.to_owned(),
            reason: why.to_owned(),
            message: words[..words.floor_char_boundary(LONGEST_MESSAGE)].to_owned(),
            observed_generation: Some(generation),
            last_transition_time: unchanged.map_or(whole_seconds(self.now), |it| it.last_transition_time.clone()),
        };
        match self.status.conditions.iter_mut().find(|existing| existing.type_ == name) {
            Some(existing) => *existing = condition,
            None => self.status.conditions.push(condition),
        }
    }

    fn generation_of(&self, name: &str) -> Option<i64> {
        self.status.condition(name)?.observed_generation
    }

    fn describe_transfer(&mut self, outcome: &Outcome, activity: Option<Activity>) {
        let moving = activity.filter(Activity::is_moving);
        self.status.transfer = moving.map(transfer);
        if outcome.attempts > 0 {
            self.status.download_attempts = Some(outcome.attempts.try_into().unwrap_or(i32::MAX));
        }
        let loaded = outcome.standing.as_ref().is_some_and(|standing| standing.current);
        let ever_tried = self.status.download_attempts.is_some() || self.status.condition(DOWNLOADING).is_some();
        match (moving, &outcome.setback) {
            (Some(activity), _) => self.set(DOWNLOADING, true, reason::PROGRESSING, &activity.describe()),
            _ if loaded && ever_tried => self.set(DOWNLOADING, false, reason::SUCCESS, message::DATA_SAVED),
            (_, Some(setback)) if setback.from_source => {
                self.set(DOWNLOADING, false, setback.failure.reason.as_str(), &setback.failure.message);
            }
            _ if self.status.is_true(DOWNLOADING) => {
                self.set(DOWNLOADING, false, reason::PROGRESSING, "No bytes are moving");
            }
            _ => {}
        }
    }

    fn describe_image(&mut self, standing: &Standing) {
        self.status.id = standing.id().map(str::to_owned);
        self.status.resource = standing.image.as_ref().map(resource);
        self.status.source = standing.source.clone().map(|(url, digest)| SourceStatus {
            url: Some(url),
            hash: digest.and_then(|digest| hash(&digest.algorithm.to_string(), &digest.value)),
        });
        let revision = |(id, time): &(String, _)| Revision { id: id.clone(), replaced_at: Some(whole_seconds(*time)) };
        self.status.history = standing.history.iter().map(revision).collect();
    }
}

/// The terminal failure of a source that `status` reports for this generation, which a restart must not fetch again.
pub fn refusal(status: &OpenStackImageStatus, generation: i64) -> Option<Failure> {
    let invalid = |name| {
        let condition = status.condition(name)?;
        let current = condition.observed_generation == Some(generation);
        (current && condition.reason == reason::INVALID_CONFIGURATION).then_some(&condition.message)
    };
    invalid(DOWNLOADING).filter(|words| invalid(PROGRESSING) == Some(words)).map(Failure::invalid)
}

/// The status, reason and message of `Progressing`.
fn progress(outcome: &Outcome, activity: Option<Activity>) -> (bool, &'static str, String) {
    let waiting = |words: String| (true, reason::PROGRESSING, words);
    match (outcome.failure(activity), &outcome.state) {
        (Some(failure), _) => (!failure.is_terminal(), failure.reason.as_str(), failure.message.clone()),
        (None, State::Settled | State::Released) => (false, reason::SUCCESS, message::UP_TO_DATE.to_owned()),
        (None, State::Waiting(words)) => waiting(words.clone()),
        (None, _) => waiting(activity.map_or_else(|| "Checking the image".to_owned(), |it| it.describe())),
    }
}

fn transfer(activity: Activity) -> TransferStatus {
    let measured = activity.method != Method::WebDownload;
    TransferStatus {
        method: activity.method.as_str().parse().ok(),
        downloaded_b: signed(Some(activity.downloaded)).filter(|_| measured),
        total_b: signed(activity.total),
        progress: activity.percent().filter(|_| measured).map(|percent| format!("{percent}%")),
    }
}

fn resource(image: &Image) -> ResourceStatus {
    let strong = image.hash_algorithm.as_ref().zip(image.hash_value.as_ref()).and_then(|(name, sum)| hash(name, sum));
    ResourceStatus {
        name: image.name.clone(),
        status: Some(image.status.to_string()),
        visibility: Some(image.visibility.clone()),
        protected: Some(image.protected),
        tags: image.tags.iter().take(MOST_TAGS).cloned().collect(),
        hash: strong.or_else(|| hash("md5", image.checksum.as_ref()?)),
        size_b: signed(image.size),
        virtual_size_b: signed(image.virtual_size),
    }
}

/// `None` for what the schema would refuse, which would block the whole status.
fn hash(algorithm: &str, value: &str) -> Option<Hash> {
    let value = value.to_lowercase();
    let is_hex = !value.is_empty() && value.len() <= 128 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
    Some(Hash { algorithm: algorithm.parse().ok().filter(|_| is_hex)?, value })
}

fn signed(number: Option<u64>) -> Option<i64> {
    number?.try_into().ok()
}

/// The API server keeps no fractions, and the status is compared with what it returns.
fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}
