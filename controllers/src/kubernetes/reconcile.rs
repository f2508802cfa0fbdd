//! The one reconciler: a task per object, of either kind.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use osimage_api::conditions::{PROGRESSING, message};
use osimage_api::names::annotation;
use osimage_api::{OnDelete, OpenStackImageSpec};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::Instrument;

use super::cluster::lost_race;
use super::credentials::Credentials;
use super::host::ObjectHost;
use super::object::{Latest, Object};
use super::{Context, finalizers, publish, status};
use crate::image::{Census, Host, Notice, Trigger, Waker, Worker};
use crate::plan::{
    Activity, Backoff, Desired, Failure, Kind, Leaving, Memory, Outcome, Owner, Reason, Report, State, refusal,
};

/// How many of a namespace's objects are reconciled at once.
const TURNS: usize = 16;
const EVENTUALLY: Duration = Duration::from_secs(30);

struct Reconciler {
    context: Arc<Context>,
    latest: Arc<Latest>,
    waker: Waker,
    worker: Worker,
    credentials: Credentials,
    turns: Arc<Semaphore>,
    census: Option<Census>,
    /// The job's progress as last reported.
    reported: Option<Activity>,
}

/// Whether to come back without being woken.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    WhenWoken,
    /// Something that no watch of ours reports is in the way.
    Eventually,
    AfterBackoff,
}

pub async fn run(context: Arc<Context>, latest: Arc<Latest>, waker: Waker) {
    context.started.cancelled().await;
    let mut reconciler = Reconciler::new(context, latest, waker);
    let (mut backoff, mut next) = (Backoff::default(), Next::WhenWoken);
    loop {
        let Reconciler { worker, waker, .. } = &mut reconciler;
        let triggers = match next {
            Next::WhenWoken => Ok(worker.woken().await),
            Next::Eventually => timeout(EVENTUALLY, worker.woken()).await,
            // The worker's own timers are left out, since one that is overdue would defeat the backoff.
            Next::AfterBackoff => timeout(backoff.fail(None, fastrand::f64()), waker.woken()).await,
        };
        // Boxed, so that an idle object holds no more than its state.
        next = Box::pin(reconciler.reconcile_logged(triggers.unwrap_or([Trigger::Timer].into()))).await;
        if next != Next::AfterBackoff {
            backoff = Backoff::default();
        }
    }
}

impl Reconciler {
    fn new(context: Arc<Context>, latest: Arc<Latest>, waker: Waker) -> Self {
        let object = latest.get();
        let status = &object.status;
        let retried = object.annotations.get(annotation::RETRY) != status.observed_retry.as_deref();
        let attempts = status.download_attempts.and_then(|count| count.try_into().ok()).unwrap_or(0);
        let memory = Memory::resume(attempts, refusal(status, object.generation).filter(|_| !retried));
        Self {
            worker: Worker::new(context.controller.engine.clone(), waker.clone(), memory),
            credentials: Credentials::default(),
            turns: context.turns.share(object.key.0.clone(), Semaphore::new(TURNS)),
            census: None,
            reported: None,
            context,
            latest,
            waker,
        }
    }

    async fn reconcile_logged(&mut self, triggers: BTreeSet<Trigger>) -> Next {
        self.worker.heed(&triggers);
        self.reported.take_if(|_| triggers.contains(&Trigger::Progress));
        let object = self.latest.get();
        let (kind, namespace, name) = (object.kind.as_str(), object.key.0.as_str(), object.key.1.as_str());
        let trigger = triggers.iter().map(|trigger| trigger.as_str()).collect::<Vec<_>>().join(",");
        if triggers.iter().all(|trigger| matches!(trigger, Trigger::Timer | Trigger::Progress | Trigger::Echo)) {
            tracing::debug!(kind, namespace, name, trigger, "Reconciling");
        } else {
            tracing::info!(kind, namespace, name, trigger, "Reconciling");
        }
        let span = tracing::error_span!("object", kind, namespace, name);
        self.reconcile(&object).instrument(span).await.unwrap_or_else(|error| {
            if lost_race(&error) {
                tracing::debug!(kind, namespace, name, %error, "A write lost a race");
            } else {
                tracing::warn!(kind, namespace, name, %error, "A call to the API server failed");
                self.context.controller.engine.metrics.error(Reason::Transient);
            }
            Next::AfterBackoff
        })
    }

    async fn reconcile(&mut self, object: &Object) -> kube::Result<Next> {
        if object.is_published() || object.deleting && !object.has_our_finalizer() {
            self.worker.halt().await;
            (self.credentials, self.census) = Default::default();
            return Ok(Next::WhenWoken);
        }
        self.credentials.subscribe(&self.context, object, &self.waker);
        let (spec, desired) = match self.desired(object) {
            Ok(both) => both,
            Err(state) => {
                self.worker.halt().await;
                return Box::pin(self.conclude(object, Outcome::unseen(state))).await;
            }
        };
        finalizers::add(self.context.cluster(), &self.latest).await?;
        let assignment = self.credentials.assign(&self.context, object, spec, desired).await?;
        let mut record = object.record();
        record.published_id = self.context.published.id_for(object);
        self.worker.prefetch(&assignment, &record).await;

        let _turn = self.turns.clone().acquire_owned().await;
        let host = ObjectHost { context: &self.context, latest: &self.latest };
        let outcome = Box::pin(self.worker.converge(&assignment, &mut record, &host)).await;
        if outcome.standing.as_ref().is_some_and(|standing| !standing.moving) && !object.deleting {
            Box::pin(host.record_cluster()).await?;
        }
        Box::pin(self.conclude(object, outcome)).await
    }

    /// What the object asks for, or the state that it is in without a look at the cloud.
    fn desired<'a>(&self, object: &'a Object) -> Result<(&'a OpenStackImageSpec, Desired), State> {
        let spec = object.spec.as_ref().map_err(|error| Failure::invalid(format!("The spec cannot be read: {error}")));
        let cluster = &self.context.controller.cluster_id;
        let (namespace, name) = object.key.clone();
        let owner = Owner { cluster: cluster.clone(), kind: object.kind, namespace, name };
        let desired = spec.clone().and_then(|spec| Desired::new(owner, object.uid.clone(), spec));
        let detaches = spec.as_ref().is_ok_and(|spec| spec.on_delete() == OnDelete::Detach);
        if object.deleting {
            if let Some(other) = object.finalizers.iter().find(|name| *name != object.kind.finalizer()) {
                return Err(State::Waiting(message::waiting_for_finalizer(other)));
            }
            // A moved object's stamps stay exactly as they are, for its twin in the other cluster to find.
            let moved = object.annotations.get(annotation::DELETE_FOR_MOVE).is_some();
            let only_reads = spec.as_ref().is_ok_and(|spec| spec.resource.is_none());
            if moved || only_reads || !object.record().may_have_images() || detaches && desired.is_err() {
                return Err(State::Released);
            }
        }
        let desired = Desired {
            came_from: object.annotations.get(annotation::CLUSTER).filter(|id| id != cluster).map(str::to_owned),
            leaving: object.deleting.then_some(if detaches { Leaving::Detach } else { Leaving::Delete }),
            ..desired.map_err(State::Failed)?
        };
        Ok((spec.map_err(State::Failed)?, desired))
    }

    /// Tells the cluster of an outcome that was reached for `object`, which may no longer be the latest version.
    async fn conclude(&mut self, object: &Object, outcome: Outcome) -> kube::Result<Next> {
        let context = &*self.context;
        if outcome.state == State::Released {
            publish::withdraw(context, object).await?;
            finalizers::remove(context.cluster(), &self.latest).await?;
            return Ok(Next::WhenWoken);
        }
        let previous = &self.latest.get().status;
        let mut report = Report::new(previous.clone(), object.generation, Timestamp::now());
        // Fresh numbers only on a tick, or each write's echo would bring new ones and another write.
        let held =
            |now: &Activity| self.reported.filter(|before| (before.stage, before.method) == (now.stage, now.method));
        self.reported = self.worker.activity().map(|now| held(&now).unwrap_or(now));
        report.describe(&outcome, self.reported);
        report.status.observed_retry = object.annotations.get(annotation::RETRY).map(str::to_owned);
        let published = match object.kind {
            Kind::OpenStackImage => publish::publish(context, object, &mut report).await,
            Kind::Image => Ok(Next::WhenWoken),
        };
        let says =
            |status: &osimage_api::OpenStackImageStatus| status.condition(PROGRESSING).map(|it| it.message.clone());
        let is_news = says(previous) != says(&report.status);
        status::write(context.cluster(), &self.latest, report.status).await?;
        if let Some(failure) = outcome.failure(self.reported).filter(|_| is_news) {
            let host = ObjectHost { context, latest: &self.latest };
            host.notice(Notice::warning(failure.reason.as_str(), failure.message.clone()));
        }
        self.census = Some(context.controller.engine.metrics.count(object.kind, &outcome));
        published
    }
}
