//! What an object's worker remembers between passes. Losing it costs time, never correctness.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use url::Url;

use super::backoff::LONGEST_WHEN_COSTLY;
use super::{
    Attempt, Backoff, BadFile, Blame, Content, Failure, Load, LoadError, Method, Reason, Receipt, Removal, Step,
    Version, after,
};

/// Failures in a row, short of a refusal, after which `auto` gives up on a method.
const STRIKES: u32 = 3;
const FIRST_MISMATCH_HOLD: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Memory {
    pub load: Option<Load>,
    /// The inputs changed under the running load, so its failure says nothing about them.
    load_outdated: bool,
    pub tries: Tries,
    pub receipt: Option<Receipt>,
    /// The image last created or loaded, which a list may not show yet.
    pub last_id: Option<String>,
    /// The image whose upload broke off. Glance undoes that upload whenever it gets to it, and any later one with it.
    pub in_doubt: Option<String>,
    pub source: Following,
    /// Images that the cloud would not delete, and when to ask again.
    pub undeletable: BTreeMap<String, (Backoff, Timestamp)>,
    pub copy_requested: bool,
    pub waiting_since: Option<Timestamp>,
    random: fastrand::Rng,
}

/// The attempts at one fingerprint.
#[derive(Debug, Default)]
pub struct Tries {
    /// `None` while these are the tries that a previous process left in the status.
    fingerprint: Option<String>,
    pub count: u32,
    pub id_counter: u32,
    pub setback: Option<Setback>,
    /// The failures of the URLs tried since the last setback. Its length picks the next URL.
    pub failed_urls: Vec<Failure>,
    pub last_method: Option<Method>,
    strikes: BTreeMap<Method, u32>,
    pub mismatches: BTreeMap<Url, BadFile>,
    mismatch_count: u32,
    backoff: Backoff,
}

#[derive(Clone, Debug)]
pub struct Setback {
    pub failure: Failure,
    /// `None` for a failure that trying again cannot mend.
    pub retry_at: Option<Timestamp>,
    pub from_source: bool,
}

/// What the publisher said when last asked.
#[derive(Debug, Default)]
pub struct Following {
    pub origin: String,
    pub asking: bool,
    pub answer: Option<(Version, Timestamp)>,
    /// A load failed since, perhaps because the answer is out of date.
    pub doubted: bool,
    pub setback: Option<Setback>,
    backoff: Backoff,
}

impl Tries {
    pub fn gave_up_on(&self, method: Method) -> bool {
        self.strikes.get(&method).is_some_and(|strikes| *strikes >= STRIKES)
    }

    fn forgive(&mut self) {
        let Self { fingerprint, count, id_counter, .. } = std::mem::take(self);
        *self = Self { fingerprint, count, id_counter, ..Self::default() };
    }

    fn concerns(&self, fingerprint: &str) -> bool {
        self.fingerprint.as_ref().is_none_or(|own| own == fingerprint)
    }
}

impl Memory {
    /// Takes up where the status says that a previous process stopped.
    pub fn resume(attempts: u32, refusal: Option<Failure>) -> Self {
        let setback = refusal.map(|failure| Setback { failure, retry_at: None, from_source: true });
        Self { tries: Tries { count: attempts, setback, ..Tries::default() }, ..Self::default() }
    }

    #[cfg(test)]
    pub fn seeded(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), ..Self::default() }
    }

    pub fn tries_at(&self, fingerprint: &str) -> Option<&Tries> {
        self.tries.concerns(fingerprint).then_some(&self.tries)
    }

    /// Failures in a row, of loading or of asking the publisher.
    pub fn failures(&self) -> u32 {
        self.tries.backoff.failures().max(self.source.backoff.failures())
    }

    pub fn gave_up(&self) -> bool {
        self.tries.setback.as_ref().is_some_and(|setback| setback.retry_at.is_none())
    }

    pub fn following(&self, content: &Content) -> Option<&Following> {
        (self.source.origin == content.origin()).then_some(&self.source)
    }

    /// The spec, a Secret or the retry annotation changed, so earlier failures may not recur.
    pub fn start_over(&mut self) {
        self.tries.forgive();
        self.load_outdated = self.load.is_some();
        (self.source.setback, self.source.backoff) = Default::default();
        self.undeletable.clear();
        self.copy_requested = false;
        self.waiting_since = None;
    }

    /// Takes note of a step just before it is performed.
    pub fn beginning(&mut self, step: &Step, content: &Content) {
        match step {
            Step::Create { id, fingerprint, .. } => {
                self.tries_for(fingerprint);
                self.last_id = Some(id.clone());
            }
            Step::StartLoad(load) => {
                let tries = self.tries_for(&load.fingerprint);
                tries.count += 1;
                tries.last_method = Some(load.method);
                self.last_id = Some(load.id.clone());
                self.load = Some((**load).clone());
                self.load_outdated = false;
            }
            Step::ReadSource => {
                if self.following(content).is_none() {
                    self.source = Following { origin: content.origin(), ..Following::default() };
                }
                self.source.asking = true;
            }
            _ => {}
        }
    }

    pub fn id_taken(&mut self) {
        self.tries.id_counter += 1;
    }

    pub fn create_failed(&mut self, failure: Failure, now: Timestamp) {
        self.set_back(failure, false, now);
    }

    pub fn promoted(&mut self) {
        self.tries.forgive();
        self.receipt = None;
    }

    pub fn deleted(&mut self, id: &str, why: &Removal, now: Timestamp) {
        self.undeletable.remove(id);
        self.last_id.take_if(|last| last == id);
        if let Removal::Corrupt { fingerprint, finding } = why {
            let tries = self.tries_for(fingerprint);
            tries.strikes.extend(tries.last_method.map(|method| (method, STRIKES)));
            self.source.doubted = true;
            self.set_back(Failure::transient(finding), false, now);
        }
    }

    pub fn delete_refused(&mut self, id: &str, now: Timestamp) {
        let (backoff, retry_at) = self.undeletable.entry(id.to_owned()).or_default();
        *retry_at = after(now, backoff.fail(None, self.random.f64()));
    }

    pub fn source_answered(&mut self, answer: Result<Version, Failure>, now: Timestamp) {
        let source = &mut self.source;
        source.asking = false;
        match answer {
            Ok(version) => {
                let origin = std::mem::take(&mut source.origin);
                *source = Following { origin, answer: Some((version, now)), ..Following::default() };
            }
            Err(failure) => {
                // A publisher can mend whatever is wrong with a checksum file.
                let retry_at = Some(after(now, source.backoff.fail(failure.retry_after, self.random.f64())));
                let failure = Failure { reason: Reason::Transient, ..failure };
                source.setback = Some(Setback { failure, retry_at, from_source: true });
            }
        }
    }

    pub fn load_cancelled(&mut self) {
        if let Some(load) = self.load.take() {
            self.in_doubt = Some(load.id);
        }
    }

    pub fn load_ended(&mut self, attempt: Attempt, now: Timestamp) {
        let Some(load) = self.load.take() else { return };
        self.in_doubt = attempt.left_in_doubt.then(|| load.id.clone());
        self.receipt = attempt.receipt;
        let Some(LoadError { mut failure, blame }) = attempt.error else { return };
        if self.load_outdated {
            return;
        }
        let tries = &mut self.tries;
        tries.backoff.waste(attempt.moved);
        if tries.backoff.is_costly() {
            failure.retry_after = failure.retry_after.max(Some(attempt.took));
        }
        match blame {
            Blame::Nobody => {}
            Blame::Account => self.set_back(failure, false, now),
            Blame::Method | Blame::Cloud => {
                *tries.strikes.entry(load.method).or_default() += if blame == Blame::Method { STRIKES } else { 1 };
                if !(load.has_fallback && tries.gave_up_on(load.method)) {
                    self.set_back(failure, false, now);
                }
            }
            _ => self.source_failed(&load, failure, blame, now),
        }
    }

    fn source_failed(&mut self, load: &Load, failure: Failure, blame: Blame, now: Timestamp) {
        let tries = &mut self.tries;
        match blame {
            // Only Glance may be able to reach it, so web-download gets another turn.
            Blame::Unreachable => drop(tries.strikes.remove(&Method::WebDownload)),
            Blame::Mismatch(Some(validator)) => {
                let doubled = FIRST_MISMATCH_HOLD.saturating_mul(2u32.saturating_pow(tries.mismatch_count));
                let hold = if tries.backoff.is_costly() { LONGEST_WHEN_COSTLY } else { doubled };
                tries.mismatch_count += 1;
                let until = after(now, hold.min(LONGEST_WHEN_COSTLY));
                tries.mismatches.insert(load.url.clone(), BadFile { validator, failure: failure.clone(), until });
            }
            _ => {}
        }
        tries.failed_urls.push(failure);
        if load.is_last_mirror {
            let failures = std::mem::take(&mut tries.failed_urls);
            self.source.doubted = true;
            self.set_back(of_every_url(failures), true, now);
        }
    }

    fn set_back(&mut self, failure: Failure, from_source: bool, now: Timestamp) {
        let delay = self.tries.backoff.fail(failure.retry_after, self.random.f64());
        let retry_at = (!failure.is_terminal()).then(|| after(now, delay));
        self.tries.setback = Some(Setback { failure, retry_at, from_source });
    }

    fn tries_for(&mut self, fingerprint: &str) -> &mut Tries {
        if !self.tries.concerns(fingerprint) {
            self.tries = Tries::default();
        }
        self.tries.fingerprint = Some(fingerprint.to_owned());
        &mut self.tries
    }
}

/// Terminal only if no URL can heal.
fn of_every_url(failures: Vec<Failure>) -> Failure {
    let reason = if failures.iter().all(Failure::is_terminal) { Reason::Invalid } else { Reason::Transient };
    let retry_after = failures.iter().filter_map(|failure| failure.retry_after).max();
    let messages: Vec<_> = failures.into_iter().map(|failure| failure.message).collect();
    Failure { reason, message: messages.join("; then "), retry_after }
}
