//! One object's side of the engine: its memory, its jobs, and when its next pass is due.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use osimage_openstack::Image;

use super::assignment::LastPass;
use super::holdings::Holding;
use super::job::Job;
use super::pass::Pass;
use super::task::Task;
use super::{Assignment, Engine, Host, Trigger, Waker};
use crate::plan::{
    Activity, Attempt, Backoff, Blame, Failure, Intent, Leaving, LoadError, Look, Memory, Observed, Outcome, Record,
    Rest, Stage, State, Version, after, scope_name,
};

/// Marking an image as detached is worth a few tries, but must not hold its object up.
const DETACH_TRIES: u32 = 3;

pub struct Worker {
    pub(super) engine: Arc<Engine>,
    pub(super) waker: Waker,
    pub(super) memory: Memory,
    pub(super) job: Option<Job>,
    pub(super) question: Option<Task<Result<Version, Failure>>>,
    last: Option<LastPass>,
    /// Something happened that only a pass can act on.
    stirred: Stirred,
    backoff: Backoff,
    batched: Option<Result<Vec<Arc<Image>>, Failure>>,
    holding: Option<Holding>,
    /// The last pass saw no image but the one that a job was loading, so the next need not list again.
    saw_only_the_load: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stirred {
    No,
    /// Glance is probably as it was.
    BySource,
    InGlance,
}

impl Worker {
    pub fn new(engine: Arc<Engine>, waker: Waker, memory: Memory) -> Self {
        let (job, question, last, batched, holding) = (None, None, None, None, None);
        let (stirred, backoff) = (Stirred::No, Backoff::default());
        Self {
            engine,
            waker,
            memory,
            job,
            question,
            last,
            stirred,
            backoff,
            batched,
            holding,
            saw_only_the_load: false,
        }
    }

    pub fn activity(&self) -> Option<Activity> {
        self.job.as_ref().map(Job::activity)
    }

    pub fn is_busy(&self) -> bool {
        self.job.is_some() || self.question.is_some()
    }

    /// Whether nothing is scheduled that could change the outcome.
    pub fn is_stuck(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.again.is_none()) || self.memory.gave_up()
    }

    /// Failed attempts in a row, of any kind.
    pub fn failures(&self) -> u32 {
        self.backoff.failures().max(self.memory.failures())
    }

    /// Waits until there is a reason to call [`Self::converge`].
    pub async fn woken(&self) -> BTreeSet<Trigger> {
        let due = self.last.as_ref().and_then(LastPass::due);
        let timer = due
            .map(|due| (Duration::try_from(due.duration_since(Timestamp::now())).unwrap_or_default(), Trigger::Timer));
        // Progress is reported less often as a load goes on, since each report is a write to etcd.
        let streaming = self.job.as_ref().filter(|job| job.activity().stage == Stage::Streaming);
        let tick =
            streaming.map(|job| (job.started.elapsed() / 10).clamp(Duration::from_secs(1), Duration::from_secs(5)));
        match timer.into_iter().chain(tick.map(|delay| (delay, Trigger::Progress))).min() {
            Some((delay, trigger)) => tokio::time::timeout(delay, self.waker.woken()).await.unwrap_or([trigger].into()),
            None => self.waker.woken().await,
        }
    }

    /// Takes note of a change that shows in neither the assignment nor the record.
    pub fn heed(&mut self, triggers: &BTreeSet<Trigger>) {
        if triggers.contains(&Trigger::Lender) {
            self.stirred = Stirred::InGlance;
        }
    }

    /// Joins a batched drift check if that is all that the next pass needs. Call it before queueing for a turn, so
    /// that the batch is not limited to those whose turn it is.
    pub async fn prefetch(&mut self, assignment: &Assignment, record: &Record) {
        self.collect_jobs();
        self.batched = None;
        let (desired, Ok(connection)) = (&assignment.desired, &assignment.connection) else { return };
        let Some(id) = self.id_to_confirm(assignment, record) else { return };
        let hidden = desired.resource().is_some_and(|resource| resource.hidden == Some(true));
        let wanted = record.history.iter().map(|id| (id.clone(), true)).chain([(id.clone(), hidden)]).collect();
        self.batched = Some(connection.batcher.fetch(&connection.cloud, wanted).await.map_err(Failure::from));
    }

    /// Makes a pass if anything calls for one, and says how the object stands. Never waits for bytes.
    pub async fn converge(&mut self, assignment: &Assignment, record: &mut Record, host: &impl Host) -> Outcome {
        self.collect_jobs();
        if let Some(last) = self.last.as_ref().filter(|_| !self.needs_pass(assignment, record)) {
            return last.outcome.clone();
        }
        let started = Timestamp::now();
        let previous = self.last.take();
        if previous.as_ref().is_some_and(|last| last.revision != assignment.revision) {
            self.memory.start_over();
            (self.backoff, self.saw_only_the_load) = Default::default();
        }
        if assignment.desired.leaving.is_some() {
            self.holding = None;
        }
        self.stirred = Stirred::No;
        let (mut outcome, again) = Box::pin(self.pass(assignment, record, host)).await;

        // The pass that learns of an error may start its retry too. One that only starts it has nothing to count.
        let was_failed = previous.as_ref().is_some_and(|last| matches!(last.outcome.state, State::Failed(_)));
        if let Some(failure) = outcome.failure(None).filter(|_| !(was_failed && outcome.state == State::Loading)) {
            self.engine.metrics.error(failure.reason);
        }
        let now = Timestamp::now();
        let waiting = matches!(outcome.state, State::Waiting(_) | State::Failed(_));
        self.memory.waiting_since = waiting.then(|| self.memory.waiting_since.unwrap_or(now));
        if outcome.state == State::Settled {
            let was =
                |last: &LastPass| last.outcome.state == State::Settled && last.resync.is_none_or(|due| due > started);
            let unchanged =
                previous.as_ref().map_or(record.ready, |last| was(last) && last.revision == assignment.revision);
            outcome.synced_at = (!unchanged).then_some(now);
        }
        // A terminal failure stays until an input changes, but an image that is in use is still watched.
        let terminal = matches!(&outcome.state, State::Failed(failure) if failure.is_terminal());
        let in_use = outcome.standing.as_ref().map_or(record.id.is_some(), |standing| standing.available);
        let resync = self.engine.next_resync(assignment.desired.resync, now).filter(|_| in_use || !terminal);
        let (revision, scope) = (assignment.revision, record.scope.clone());
        self.last = Some(LastPass { outcome: outcome.clone(), revision, scope, again, resync });
        outcome
    }

    /// Stops all work, for an object that has no assignment.
    pub async fn halt(&mut self) {
        self.cancel_job().await;
        self.memory.start_over();
        (self.last, self.saw_only_the_load) = Default::default();
    }

    pub(super) async fn cancel_job(&mut self) {
        self.memory.load_cancelled();
        if let Some(job) = self.job.take() {
            job.task.cancel().await;
        }
    }

    /// The image to look at, if a pass is due that is expected to find all well.
    fn id_to_confirm<'a>(&self, assignment: &'a Assignment, record: &'a Record) -> Option<&'a String> {
        let desired = &assignment.desired;
        let settled = |last: &LastPass| last.outcome.state == State::Settled && !last.is_outdated(assignment, record);
        let routine = self.last.as_ref().is_none_or(settled)
            && self.stirred < Stirred::InGlance
            && self.memory.undeletable.is_empty()
            && desired.leaving.is_none()
            && desired.came_from.is_none();
        let id = match &desired.intent {
            Intent::ImportId(id) => Some(id),
            _ => record.id.as_ref().filter(|_| record.ready),
        };
        id.filter(|_| routine && self.needs_pass(assignment, record))
    }

    fn needs_pass(&self, assignment: &Assignment, record: &Record) -> bool {
        let is_due = |last: &LastPass| last.due().is_some_and(|due| due <= Timestamp::now());
        self.stirred != Stirred::No
            || self.last.as_ref().is_none_or(|last| is_due(last) || last.is_outdated(assignment, record))
    }

    fn collect_jobs(&mut self) {
        if let Some(ended) = self.job.as_mut().and_then(|job| job.task.take()) {
            let crashed =
                |failure| Attempt { error: Some(LoadError { failure, blame: Blame::Account }), ..Attempt::default() };
            let attempt = ended.unwrap_or_else(crashed);
            if let Some(error) = &attempt.error {
                tracing::warn!(error = error.failure.message, "An attempt to load the image failed");
            }
            self.memory.load_ended(attempt, Timestamp::now());
            (self.job, self.stirred) = (None, Stirred::InGlance);
        }
        if let Some(answer) = self.question.as_mut().and_then(Task::take) {
            self.memory.source_answered(answer.flatten(), Timestamp::now());
            (self.question, self.stirred) = (None, self.stirred.max(Stirred::BySource));
        }
    }

    async fn pass(
        &mut self,
        assignment: &Assignment,
        record: &mut Record,
        host: &impl Host,
    ) -> (Outcome, Option<Timestamp>) {
        let desired = &assignment.desired;
        let detaching = desired.leaving == Some(Leaving::Detach);
        let released = || (Outcome::unseen(State::Released), None);
        let logged_in = match &assignment.connection {
            Ok(connection) => connection.cloud.scope().await.map(|scope| (connection, scope)),
            Err(_) if detaching => return released(),
            Err(state) => return (Outcome::unseen(state.clone()), None),
        };
        let (connection, scope) = match logged_in {
            Ok(logged_in) => logged_in,
            Err(_) if detaching => return released(),
            Err(error) => {
                let rest = self.back_off(error.into());
                return (Outcome::unseen(rest.state), rest.again);
            }
        };
        let name = desired.resource().map(|resource| (scope_name(&scope), resource.name.clone()));
        let name_lock = name.map(|name| self.engine.names.share(name, Default::default()));
        let _looking_then_creating = futures::future::OptionFuture::from(name_lock.as_ref().map(|it| it.lock())).await;

        let batched = self.batched.take().transpose();
        let (access, mut observed) = (&assignment.access, Observed::new(&scope));
        if std::mem::take(&mut self.saw_only_the_load) {
            observed.saw(Look::Owned, []);
        }
        let mut pass = Pass { worker: self, desired, record, connection, access, host, observed };
        let result = match batched {
            Ok(images) => pass.run(&scope, images).await,
            Err(failure) => Err(failure),
        };
        let rest = match result {
            Ok(rest) => {
                pass.worker.backoff = Backoff::default();
                rest
            }
            Err(failure) => pass.worker.back_off(failure),
        };
        let worth_retrying = rest.again.is_some() && pass.worker.backoff.failures() < DETACH_TRIES;
        if detaching && !worth_retrying {
            return released();
        }
        pass.worker.saw_only_the_load = rest.state == State::Loading && pass.observed.images.len() == 1;
        let outcome = pass.situation().outcome(rest.state);
        if outcome.standing.is_some() && desired.leaving.is_none() && desired.resource().is_some() {
            self.hold(outcome.id(), &desired.uid);
        }
        (outcome, rest.again)
    }

    fn back_off(&mut self, failure: Failure) -> Rest {
        tracing::warn!(error = failure.message, "A call to the cloud failed");
        let delay = self.backoff.fail(failure.retry_after, fastrand::f64());
        let again = (!failure.is_terminal()).then(|| after(Timestamp::now(), delay));
        Rest::failed(failure).by(again)
    }

    fn hold(&mut self, id: Option<&str>, uid: &str) {
        if self.holding.as_ref().map(|holding| holding.id.as_str()) != id {
            self.holding = id.map(|id| self.engine.holdings.hold(id, uid, self.waker.clone()));
        }
    }
}
