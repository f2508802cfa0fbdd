//! The task that each object of either kind has: it wakes, reconciles the object, and writes the status.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use osimage_api::conditions::{AVAILABLE, PROGRESSING, READY};
use osimage_api::latest::OpenStackImageStatus;
use osimage_api::names::annotation;
use osimage_api::parse_duration;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::Instrument;

use super::cluster::lost_race;
use super::credentials::Credentials;
use super::host::ObjectHost;
use super::object::{Latest, Object};
use super::{Context, finalizers, intent, publish, status};
use crate::executor::{Census, Host, ImageReconciler, ObjectGauges, Request, Services, Trigger, Waker, catch_panic};
use crate::plan::{
    Activity, Failure, Kind, Memory, ObjectState, Outcome, Reason, Record, Report, Retry, Schedule,
    terminal_source_failure,
};

/// How many of a namespace's objects in one cloud are reconciled at once.
const TURNS: usize = 16;
const EVENTUALLY: Duration = Duration::from_secs(30);

struct ObjectTask {
    context: Arc<Context>,
    latest: Arc<Latest>,
    waker: Waker,
    images: ImageReconciler,
    credentials: Credentials,
    census: Option<Census>,
    gauges: Option<ObjectGauges>,
    /// The job's progress as last reported.
    reported: Option<Activity>,
}

/// An object's request, and the queue in which it waits for its turn.
struct Prepared {
    request: Request,
    turns: Arc<Semaphore>,
}

/// Whether to come back without being woken.
#[derive(Clone, Copy, PartialEq)]
pub enum Requeue {
    No,
    /// Something that no watch of ours reports is in the way.
    Eventually,
}

pub async fn run(context: Arc<Context>, latest: Arc<Latest>, waker: Waker) {
    context.started.cancelled().await;
    let services = context.controller.services.clone();
    let mut task = ObjectTask::new(context, latest, waker.clone());
    keep_reconciling(&services, &waker, &mut task).await;
}

/// The two halves of an object's loop.
trait Reconcile: Send {
    fn woken(&self) -> impl Future<Output = BTreeSet<Trigger>> + Send;
    fn reconcile(&mut self, triggers: BTreeSet<Trigger>) -> impl Future<Output = Result<Requeue, Failure>> + Send;
}

/// Never returns: an error or a panic is retried with backoff.
///
/// It borrows the task, because a future keeps room for an argument twice, and every object has such a future.
async fn keep_reconciling(services: &Services, waker: &Waker, task: &mut impl Reconcile) {
    let (mut retry, mut requeue) = (Retry::Clear, Requeue::No);
    loop {
        let woken = match (retry.due_at(), requeue) {
            // The task's own timers are left out, since one that is overdue would defeat the backoff.
            (Some(due), _) => timeout(services.until(due), waker.woken()).await,
            (None, Requeue::Eventually) => timeout(EVENTUALLY, task.woken()).await,
            (None, Requeue::No) => Ok(task.woken().await),
        };
        // Boxed, so that an idle object holds no more than its state.
        let reconcile = Box::pin(task.reconcile(woken.unwrap_or([Trigger::Timer].into())));
        match catch_panic(&services.metrics, reconcile).await.flatten() {
            Ok(next) => (retry, requeue) = (Retry::Clear, next),
            Err(failure) => retry.record(failure, Schedule::ORDINARY, services.now()),
        }
    }
}

impl Reconcile for ObjectTask {
    fn woken(&self) -> impl Future<Output = BTreeSet<Trigger>> + Send {
        self.images.woken()
    }

    async fn reconcile(&mut self, triggers: BTreeSet<Trigger>) -> Result<Requeue, Failure> {
        self.images.note_triggers(&triggers);
        if triggers.contains(&Trigger::Progress) {
            self.reported = None;
        }
        let object = self.latest.get();
        let (kind, namespace, name) = (object.kind.as_str(), object.key.0.as_str(), object.key.1.as_str());
        let trigger = triggers.iter().map(|trigger| trigger.as_str()).collect::<Vec<_>>().join(",");
        tracing::debug!(kind, namespace, name, trigger, "Reconciling");
        // Every line that a pass or its jobs log says which object it is about, and what woke that. The field
        // is not called `name`, because in JSON the span's own name would overwrite it.
        let span = tracing::error_span!("object", kind, namespace, object = name, trigger);
        self.reconcile_object(&object).instrument(span).await.map_err(|error| {
            if lost_race(&error) {
                tracing::debug!(kind, namespace, name, %error, "A write lost a race");
            } else {
                tracing::warn!(kind, namespace, name, trigger, %error, "A call to the API server failed");
                self.context.controller.services.metrics.error(Reason::Transient);
            }
            Failure::transient(error.to_string())
        })
    }
}

impl ObjectTask {
    fn new(context: Arc<Context>, latest: Arc<Latest>, waker: Waker) -> Self {
        let object = latest.get();
        let status = &object.status;
        let attempts = status.download_attempts.and_then(|count| count.try_into().ok()).unwrap_or(0);
        let is_retried = object.annotations.get(annotation::RETRY) != status.observed_retry.as_deref();
        let failure = if is_retried { None } else { terminal_source_failure(status, object.generation) };
        let services = context.controller.services.clone();
        Self {
            images: ImageReconciler::new(services, waker.clone(), Memory::resume(attempts, failure)),
            credentials: Credentials::default(),
            census: None,
            gauges: None,
            reported: None,
            context,
            latest,
            waker,
        }
    }

    async fn reconcile_object(&mut self, object: &Object) -> kube::Result<Requeue> {
        let is_released = object.deleting && !object.has_our_finalizer() && !object.is_moved();
        if object.is_published() || is_released {
            self.images.halt().await;
            self.credentials = Credentials::default();
            (self.census, self.gauges) = (None, None);
            return Ok(Requeue::No);
        }
        self.credentials.hold_cloud_secret(&self.context, object, &self.waker);
        // In a resync every object waits below at once, so the large steps are boxed, and take room only while they run.
        let prepared = match Box::pin(self.prepare(object)).await? {
            Ok(prepared) => prepared,
            Err(state) => return Box::pin(self.halt_and_report(object, state)).await,
        };
        let mut record = object.record();
        record.published_id = self.context.published.id_for(object);
        self.images.prefetch(&prepared.request, &record).await;
        let _turn = prepared.turns.acquire().await;
        Box::pin(self.take_turn(object, &prepared.request, &mut record)).await
    }

    async fn halt_and_report(&mut self, object: &Object, state: ObjectState) -> kube::Result<Requeue> {
        self.images.halt().await;
        self.report(object, Outcome::without_glance(state)).await
    }

    /// Puts the finalizer on, and reads the Secrets. An object of which no request can be made gives its state instead.
    async fn prepare(&mut self, object: &Object) -> kube::Result<Result<Box<Prepared>, ObjectState>> {
        let context = &self.context;
        let (spec, desired) = match intent::read(object, &context.controller.cluster_id) {
            Ok(both) => both,
            Err(state) => return Ok(Err(state)),
        };
        let (added, request) = futures::join!(
            finalizers::add(context.cluster(), &self.latest),
            self.credentials.request(context, object, &spec, desired, &self.waker),
        );
        added?;
        let reference = spec.cloud_credentials_ref;
        let cloud = [reference.secret_name, reference.cloud_name, reference.region_name.unwrap_or_default()];
        let turns = context.turns.share((object.key.0.clone(), cloud), Semaphore::new(TURNS));
        Ok(Ok(Box::new(Prepared { request: request?, turns })))
    }

    async fn take_turn(&mut self, object: &Object, request: &Request, record: &mut Record) -> kube::Result<Requeue> {
        let host = ObjectHost { context: &self.context, latest: &self.latest };
        let outcome = self.images.reconcile(request, record, &host).await;
        if outcome.images.as_ref().is_some_and(|images| !images.arriving) && !object.deleting {
            host.record_cluster().await?;
        }
        if let (ObjectState::Released, Ok(connection)) = (&outcome.state, &request.connection) {
            self.context.controller.services.keep_for_a_while(connection.clone());
        }
        self.report(object, outcome).await
    }

    /// Tells the cluster of an outcome that was reached for `object`, which may no longer be the latest version.
    async fn report(&mut self, object: &Object, outcome: Outcome) -> kube::Result<Requeue> {
        let context = self.context.clone();
        if outcome.state == ObjectState::Released {
            publish::withdraw(&context, object).await?;
            finalizers::remove(context.cluster(), &self.latest).await?;
            return Ok(Requeue::No);
        }
        let previous = &self.latest.get().status;
        let mut report = Report::new(previous.clone(), object.generation, context.controller.services.now());
        self.update_reported_activity();
        report.describe(&outcome, self.reported);
        report.status.observed_retry = object.annotations.get(annotation::RETRY).map(str::to_owned);
        let published = match object.kind {
            Kind::OpenStackImage => publish::publish(&context, object, &mut report).await,
            Kind::Image => Ok(Requeue::No),
        };
        let is_news = progress_message(previous) != progress_message(&report.status);
        self.update_gauges(object, &report.status, &outcome);
        status::write(context.cluster(), &self.latest, report.status).await?;
        log_change(previous, &self.latest.get().status);
        if is_news
            && let Some(failure) = outcome.failure(self.reported)
            && let Some(warning) = self.images.warn_of(failure)
        {
            ObjectHost { context: &context, latest: &self.latest }.notice(warning);
        }
        self.census = Some(context.controller.services.metrics.count(object.kind, &outcome));
        published
    }

    fn update_gauges(&mut self, object: &Object, status: &OpenStackImageStatus, outcome: &Outcome) {
        let controller = &self.context.controller;
        if !controller.has_object_metrics {
            return;
        }
        let (namespace, name) = &object.key;
        let gauges =
            self.gauges.get_or_insert_with(|| controller.services.metrics.objects.add(object.kind, namespace, name));
        gauges.update(status, outcome, outcome.failure(self.reported), poll_interval(object));
    }

    /// Within a stage, fresh numbers are taken only on a tick. Otherwise the echo of each write would bring new ones,
    /// and so another write.
    fn update_reported_activity(&mut self) {
        self.reported = match (self.reported, self.images.activity()) {
            (Some(before), Some(now)) if before.stage == now.stage && before.method == now.method => Some(before),
            (_, now) => now,
        };
    }
}

fn poll_interval(object: &Object) -> Option<Duration> {
    let spec = object.spec().ok().filter(|spec| spec.suspend != Some(true))?;
    parse_duration(&spec.resource?.content?.download.poll_interval?).ok()
}

/// A new time or a further percent of a download is no change to a reader of the log.
fn log_change(before: &OpenStackImageStatus, after: &OpenStackImageStatus) {
    fn gist(status: &OpenStackImageStatus) -> (Option<&str>, bool, Option<bool>, Option<&str>) {
        // ORC's kind has no `Ready`.
        let ready = status.condition(READY).map(|_| status.is_true(READY));
        (status.id.as_deref(), status.is_true(AVAILABLE), ready, progress_message(status))
    }
    if gist(before) != gist(after) {
        let (id, available, ready, detail) = gist(after);
        tracing::info!(id, available, ready, detail, "Status changed");
    }
}

fn progress_message(status: &OpenStackImageStatus) -> Option<&str> {
    Some(&status.condition(PROGRESSING)?.message)
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;
    use tokio::time::Instant;

    use super::*;
    use crate::simulation::World;

    /// Panics in its first three reconciles, and reports the time of each.
    struct Buggy {
        waker: Waker,
        calls: u32,
        times: mpsc::UnboundedSender<Instant>,
    }

    impl Reconcile for Buggy {
        fn woken(&self) -> impl Future<Output = BTreeSet<Trigger>> + Send {
            self.waker.woken()
        }

        async fn reconcile(&mut self, _: BTreeSet<Trigger>) -> Result<Requeue, Failure> {
            self.times.send(Instant::now()).unwrap();
            self.calls += 1;
            assert!(self.calls > 3, "a planted bug");
            Ok(Requeue::No)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_is_counted_and_retried_with_backoff() {
        let (services, waker) = (World::new(0).services(), Waker::default());
        let (sender, mut times) = mpsc::unbounded_channel();
        let mut task = Buggy { waker: waker.clone(), calls: 0, times: sender };
        waker.wake(Trigger::Object);
        let started = Instant::now();
        let _ = timeout(Duration::from_secs(3600), keep_reconciling(&services, &waker, &mut task)).await;

        let mut seconds = Vec::new();
        while let Ok(time) = times.try_recv() {
            seconds.push((time - started).as_secs());
        }
        assert!(matches!(seconds[..], [0, 1, 2..=3, 5..=7]), "{seconds:?}");
        assert!(services.encode_metrics().unwrap().contains("osimage_panics_total 3\n"));
    }
}
