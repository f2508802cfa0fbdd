//! Reconciles one object: decides when it needs a pass, makes that pass, and schedules the next.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::batch::Found;
use super::image_users::ImageUse;
use super::job::Job;
use super::pass::Pass;
use super::work::{News, Work};
use super::{Connection, Host, Notice, Request, Services, SourceAccess, Trigger, Waker, catch_panic};
use crate::plan::{
    self, Activity, Area, Event, Failure, Intent, Leaving, Memory, ObjectState, Observe, Observed, Outcome,
    ReconcileResult, Record, Retry, Schedule, Stage, UploadState, may_leave_unfinished, parse_scope_name, scope_name,
};

/// How often an object that may go regardless tries to finish its work in Glance first.
const TRIES_BEFORE_LEAVING: u32 = 3;

pub struct ImageReconciler {
    work: Work,
    last: Option<LastPass>,
    /// What has happened since the last pass that only another can act on.
    news: News,
    /// For passes that a failed call cut short.
    retry: Retry,
    known: KnownImages,
    image_use: Option<ImageUse>,
    /// The failure that users were last warned of, until it is over.
    warned_of: Option<Failure>,
}

/// How the last pass ended, and what calls for the next.
struct LastPass {
    outcome: Outcome,
    revision: u64,
    scope: Option<String>,
    requeue_at: Option<Timestamp>,
    resync_at: Option<Timestamp>,
}

/// What spares the next pass from listing the object's images.
#[derive(Default)]
enum KnownImages {
    #[default]
    Nothing,
    /// The result of a drift check that was batched with those of other objects.
    Batched(Result<Found, Failure>),
    /// A search has found no image, unless it is the one that a job is loading.
    NoneOwned { visible_with_name: Option<BTreeSet<String>> },
}

/// How a pass ended, and when to look again.
type Ending = (Outcome, Option<Timestamp>);

impl ImageReconciler {
    pub fn new(services: Arc<Services>, waker: Waker, memory: Memory) -> Self {
        Self {
            work: Work::new(services, waker, memory),
            last: None,
            news: News::Nothing,
            retry: Retry::Clear,
            known: KnownImages::Nothing,
            image_use: None,
            warned_of: None,
        }
    }

    pub fn activity(&self) -> Option<Activity> {
        self.work.job.as_ref().map(Job::activity)
    }

    pub fn is_busy(&self) -> bool {
        self.work.job.is_some() || self.work.poll.is_some()
    }

    /// Whether nothing is scheduled that could change the outcome.
    pub fn is_stuck(&self) -> bool {
        let gave_up = matches!(self.work.memory.attempts().retry(), Retry::Stopped { .. });
        gave_up || self.last.as_ref().is_some_and(|last| last.requeue_at.is_none())
    }

    /// Failed attempts in a row, of any kind.
    pub fn failures(&self) -> u32 {
        self.retry.failures().max(self.work.memory.failures())
    }

    /// The warning for a failure that the status has begun to show, unless a retry has merely failed again.
    pub fn warn_of(&mut self, failure: &Failure) -> Option<Notice> {
        let last = self.warned_of.replace(failure.clone());
        if last.is_some_and(|last| last.reason == failure.reason && last.message == failure.message) {
            return None;
        }
        Some(Notice::warning(failure.reason.as_str(), failure.message.clone()))
    }

    /// Waits until there is a reason to call [`Self::reconcile`].
    pub async fn woken(&self) -> BTreeSet<Trigger> {
        let due = self.last.as_ref().and_then(LastPass::due);
        let timer = due.map(|due| (self.work.services.until(due), Trigger::Timer));
        let tick = self.progress_interval().map(|interval| (interval, Trigger::Progress));
        let woken = self.work.waker.woken();
        match timer.into_iter().chain(tick).min() {
            Some((delay, trigger)) => tokio::time::timeout(delay, woken).await.unwrap_or([trigger].into()),
            None => woken.await,
        }
    }

    /// Progress is reported less often as a load goes on, since each report is a write to etcd.
    fn progress_interval(&self) -> Option<Duration> {
        let job = self.work.job.as_ref()?;
        match job.activity().stage {
            Stage::Queued | Stage::Importing => None,
            Stage::Connecting
            | Stage::WaitingForMemory
            | Stage::WaitingForSpool
            | Stage::Spooling
            | Stage::Streaming => {
                Some((job.started.elapsed() / 10).clamp(Duration::from_secs(1), Duration::from_secs(5)))
            }
        }
    }

    /// Takes note of a change that shows in neither the request nor the record.
    pub fn note_triggers(&mut self, triggers: &BTreeSet<Trigger>) {
        if triggers.contains(&Trigger::SharedImage) || triggers.contains(&Trigger::Moved) {
            self.news = News::InGlance;
        }
    }

    /// Joins a batched drift check if that is all that the next pass needs. Call it before queueing for a turn, so
    /// that the batch is not limited to those whose turn it is.
    pub async fn prefetch(&mut self, request: &Request, record: &Record) {
        self.news = self.news.max(self.work.collect_news());
        if matches!(self.known, KnownImages::Batched(_)) {
            self.known = KnownImages::Nothing;
        }
        let (Ok(connection), Some(id)) = (&request.connection, self.id_to_confirm(request, record)) else { return };
        let is_hidden = request.desired.resource().is_some_and(|resource| resource.hidden == Some(true));
        let mut wanted: Vec<_> = record.hidden.iter().map(|id| (id.clone(), true)).collect();
        wanted.push((id.clone(), is_hidden));
        let found = connection.batcher.fetch(&*connection.glance, wanted, request.desired.unique_name()).await;
        self.known = KnownImages::Batched(found.map_err(Failure::from));
    }

    /// Spares the next pass its search, with the result of one that the caller has made for many objects at once.
    ///
    /// Images that it found may have changed since, so they can only confirm that all is well. That it found none is
    /// enough to begin a load: if another run has begun one meanwhile, Glance refuses the derived id.
    pub fn offer(&mut self, found: Found) {
        self.known = if found.images.is_empty() {
            KnownImages::NoneOwned { visible_with_name: found.visible_with_name }
        } else {
            KnownImages::Batched(Ok(found))
        };
    }

    /// Makes a pass if anything calls for one, and says how the object stands. It never waits for a transfer.
    pub async fn reconcile(&mut self, request: &Request, record: &mut Record, host: &impl Host) -> Outcome {
        self.news = self.news.max(self.work.collect_news());
        if let Some(last) = &self.last
            && !self.needs_pass(request, record)
        {
            return last.outcome.clone();
        }
        let previous = self.last.take();
        let is_resync = self.begin_pass(request, previous.as_ref());
        let was_ready = record.ready;

        let metrics = self.work.services.metrics.clone();
        let (mut outcome, requeue_at) = match catch_panic(&metrics, Box::pin(self.pass(request, record, host))).await {
            Ok(ending) => ending,
            Err(failure) => self.recover_from_panic(failure).await,
        };
        if matches!(self.work.memory.upload(), UploadState::Connected { .. }) {
            // The job holds a transfer slot and a connection to the source, which must not outlast their use.
            let failure = outcome.state.failure().map(|failure| failure.clone().into_transient());
            self.work.cancel_load(failure).await;
        }
        outcome.advise_on(Area::Credentials, || format!("The credentials are those of {}", request.credentials_origin));
        outcome.advise_on(Area::Quota, || quota_advice(record));

        // The pass that learns of an error may start its retry too. One that only starts it has nothing to count.
        let had_failed = previous.as_ref().is_some_and(|last| last.outcome.state.failure().is_some());
        if let Some(failure) = outcome.failure(None)
            && !(had_failed && outcome.state == ObjectState::Loading)
        {
            metrics.error(failure.reason);
        }
        let up_to_date = outcome.state == ObjectState::UpToDate;
        self.work.apply(Event::PassEnded { up_to_date });
        if up_to_date {
            self.warned_of = None;
            let was_synced = previous.map_or(was_ready, |last| last.is_up_to_date(request, record) && !is_resync);
            if !was_synced {
                outcome.synced_at = Some(self.work.services.now());
            }
        }
        let resync_at = self.next_resync(request, record, &outcome);
        let (revision, scope) = (request.revision, record.scope.clone());
        self.last = Some(LastPass { outcome: outcome.clone(), revision, scope, requeue_at, resync_at });
        outcome
    }

    /// Stops all work, for an object of which no request can be made.
    pub async fn halt(&mut self) {
        self.work.cancel_load(None).await;
        self.start_over();
        self.last = None;
    }

    fn start_over(&mut self) {
        self.work.apply(Event::InputsChanged);
        self.retry = Retry::Clear;
        self.known = KnownImages::Nothing;
        self.warned_of = None;
    }

    /// Tells the memory what has changed since `previous`, and returns whether a resync is due.
    fn begin_pass(&mut self, request: &Request, previous: Option<&LastPass>) -> bool {
        self.news = News::Nothing;
        if let Some(resource) = request.desired.resource() {
            let keys = request.access.as_ref().ok().and_then(SourceAccess::keys_revision);
            self.work.apply(Event::SpecRead { origin: resource.content.origin.clone(), keys });
        }
        if request.desired.leaving.is_some() {
            self.image_use = None;
        }
        let Some(previous) = previous else { return false };
        if previous.revision != request.revision {
            self.start_over();
        }
        let is_resync = previous.resync_at.is_some_and(|due| due <= self.work.services.now());
        if is_resync {
            self.work.apply(Event::ResyncDue);
        }
        is_resync
    }

    /// The memory may be half changed, or be what set the bug off, so this starts afresh as a restart would.
    async fn recover_from_panic(&mut self, failure: Failure) -> Ending {
        self.work.cancel_load(None).await;
        self.work = Work::new(self.work.services.clone(), self.work.waker.clone(), Memory::default());
        self.known = KnownImages::Nothing;
        let result = self.back_off(failure);
        (Outcome::without_glance(result.state), result.requeue_at)
    }

    /// A terminal failure stays until an input changes, but an image that is in use is still watched.
    fn next_resync(&self, request: &Request, record: &Record, outcome: &Outcome) -> Option<Timestamp> {
        let is_terminal = outcome.state.failure().is_some_and(Failure::is_terminal);
        let is_in_use = outcome.images.as_ref().map_or(record.id.is_some(), |images| images.available);
        if is_terminal && !is_in_use {
            return None;
        }
        self.work.services.next_resync(request.desired.resync)
    }

    /// The image to look at, if a pass is due that is expected to find all well.
    fn id_to_confirm<'a>(&self, request: &'a Request, record: &'a Record) -> Option<&'a String> {
        let desired = &request.desired;
        let is_routine = self.last.as_ref().is_none_or(|last| last.is_up_to_date(request, record))
            && self.news < News::InGlance
            && !self.work.memory.has_refused_deletions()
            && desired.leaving.is_none()
            && desired.came_from.is_none();
        if !is_routine || !self.needs_pass(request, record) {
            return None;
        }
        match &desired.intent {
            Intent::ImportId(id) => Some(id),
            _ if record.ready => record.id.as_ref(),
            _ => None,
        }
    }

    fn needs_pass(&self, request: &Request, record: &Record) -> bool {
        let Some(last) = &self.last else { return true };
        let is_due = last.due().is_some_and(|due| due <= self.work.services.now());
        is_due || self.news != News::Nothing || last.is_outdated(request, record)
    }

    async fn pass(&mut self, request: &Request, record: &mut Record, host: &impl Host) -> Ending {
        let (mut outcome, requeue_at) = match &request.connection {
            Ok(connection) => self.pass_in_cloud(connection, request, record, host).await,
            Err(state) => (Outcome::without_glance(state.clone()), None),
        };
        let Some(leaving) = request.desired.leaving else { return (outcome, requeue_at) };
        if may_leave_unfinished(leaving, record) {
            if requeue_at.is_none() || self.retry.failures() >= TRIES_BEFORE_LEAVING {
                return (Outcome::without_glance(ObjectState::Released), None);
            }
        } else if leaving == Leaving::Detach
            && let (ObjectState::Failed(failure), Some(advice)) = (&outcome.state, host.advice_for_failed_detach())
        {
            outcome.state = ObjectState::Failed(failure.clone().with_advice(advice));
        }
        (outcome, requeue_at)
    }

    async fn pass_in_cloud(
        &mut self,
        connection: &Arc<Connection>,
        request: &Request,
        record: &mut Record,
        host: &impl Host,
    ) -> Ending {
        let (desired, known) = (&request.desired, std::mem::take(&mut self.known));
        let scope = match connection.glance.scope().await {
            Ok(scope) => scope,
            // Failed logins back off for minutes, which is too long to hold up an object that may go regardless.
            Err(_) if desired.leaving.is_some_and(|leaving| may_leave_unfinished(leaving, record)) => {
                return (Outcome::without_glance(ObjectState::Released), None);
            }
            Err(error) => {
                let result = self.back_off(error.into());
                return (Outcome::without_glance(result.state), result.requeue_at);
            }
        };
        let name = desired.resource().map(|resource| (scope_name(&scope), resource.name.clone()));
        let name_lock = name.map(|name| self.work.services.name_locks.share(name, Default::default()));
        let _looking_then_creating = match &name_lock {
            Some(lock) => Some(lock.lock().await),
            None => None,
        };

        let observed = Observed::new(&scope);
        let mut pass = Pass { work: &mut self.work, request, record, connection, host, observed };
        let ended = match known {
            KnownImages::Nothing => pass.run(&scope, None).await,
            KnownImages::Batched(Ok(images)) => pass.run(&scope, Some(images)).await,
            KnownImages::Batched(Err(failure)) => Err(failure),
            KnownImages::NoneOwned { visible_with_name } => {
                pass.observed.saw(Observe::Owned, []);
                pass.observed.visible_with_name = visible_with_name;
                pass.run(&scope, None).await
            }
        };
        let mut outcome = plan::outcome(pass.input(), ObjectState::UpToDate);
        let saw_only_the_load = pass.observed.images.keys().all(|id| pass.work.memory.last_image() == Some(id));
        let result = match ended {
            Ok(result) => {
                self.retry = Retry::Clear;
                result
            }
            Err(failure) => self.back_off(failure),
        };
        outcome.state = result.state;
        if outcome.state == ObjectState::Loading && saw_only_the_load {
            self.known = KnownImages::NoneOwned { visible_with_name: None };
        }
        if outcome.images.is_some() && desired.leaving.is_none() && desired.resource().is_some() {
            self.use_image(outcome.id(), &desired.uid);
        }
        (outcome, result.requeue_at)
    }

    fn back_off(&mut self, failure: Failure) -> ReconcileResult {
        tracing::warn!(error = failure.message, "A call to the cloud failed");
        self.retry.record(failure.clone(), Schedule::ORDINARY, self.work.services.now());
        ReconcileResult::failed(failure).requeue_by(self.retry.due_at())
    }

    fn use_image(&mut self, id: Option<&str>, uid: &str) {
        if self.image_use.as_ref().map(|image_use| image_use.id.as_str()) != id {
            self.image_use = id.map(|id| self.work.services.image_users.add(id, uid, self.work.waker.clone()));
        }
    }
}

/// An object that has met a quota has tried to write, and so has its scope on record.
fn quota_advice(record: &Record) -> String {
    let scope = record.scope.as_deref().and_then(parse_scope_name);
    let (project, region) = scope.map(|scope| (scope.project_id, scope.region)).unwrap_or_default();
    format!(
        "Delete images of project {project} in region {region:?}, lower revisionHistoryLimit, or ask the cloud's \
         operator for more room"
    )
}

impl LastPass {
    fn due(&self) -> Option<Timestamp> {
        self.requeue_at.into_iter().chain(self.resync_at).min()
    }

    fn is_outdated(&self, request: &Request, record: &Record) -> bool {
        self.revision != request.revision || self.scope != record.scope
    }

    fn is_up_to_date(&self, request: &Request, record: &Record) -> bool {
        self.outcome.state == ObjectState::UpToDate && !self.is_outdated(request, record)
    }
}
