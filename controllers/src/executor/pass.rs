//! One pass: ask the planner for an action, perform it, and repeat until the planner has finished.

use std::sync::Arc;

use osimage_openstack::{Change, ErrorKind, ImportMethod, Scope};

use super::batch::Found;
use super::job::{Job, Origin};
use super::load::Destination;
use super::notice::AttemptStep;
use super::task::Task;
use super::work::Work;
use super::{Connection, Notice, Request, publisher};
use crate::plan::{
    Action, Annotation, Edit, Event, Failure, Input, Load, ObjectState, Observe, Observed, Owner, ReconcileResult,
    Record, Resource, Share, Wait, next_action,
};

/// Lets other objects have a turn during a long run of actions, such as stepping past many taken ids.
const MOST_ACTIONS: usize = 400;

/// Where an object lives: in a cluster, or in a file.
pub trait Host: Sync {
    /// The annotation must be durable when this returns.
    fn annotate(&self, annotation: &Annotation) -> impl Future<Output = Result<(), Failure>> + Send;
    /// Whether another object has this image on record.
    fn is_used_by_others(&self, id: &str) -> impl Future<Output = Result<bool, Failure>> + Send;
    /// Whether this object of the same cluster exists.
    fn exists(&self, _owner: &Owner) -> impl Future<Output = Result<bool, Failure>> + Send {
        async { Ok(false) }
    }
    /// The namespace and name of an OpenStackServer that has resolved this image.
    fn server_using(&self, _id: &str) -> impl Future<Output = Result<Option<String>, Failure>> + Send {
        async { Ok(None) }
    }
    fn notice(&self, notice: Notice);
    /// How a user can let an object go whose images cannot be marked as kept.
    fn advice_for_failed_detach(&self) -> Option<&'static str> {
        None
    }
    /// Gives a state to stop in, in place of an action.
    fn veto(&self, _action: &Action) -> Option<ObjectState> {
        None
    }
}

pub(super) struct Pass<'a, H> {
    pub work: &'a mut Work,
    pub request: &'a Request,
    pub record: &'a mut Record,
    pub connection: &'a Arc<Connection>,
    pub host: &'a H,
    pub observed: Observed,
}

/// How an action that did not fail came out.
#[derive(PartialEq)]
enum Performed {
    Done,
    /// Nothing changed in Glance, but something was learned.
    NoEffect,
}

impl<H: Host> Pass<'_, H> {
    pub fn input(&self) -> Input<'_> {
        Input {
            desired: &self.request.desired,
            record: self.record,
            observed: &self.observed,
            memory: &self.work.memory,
            source_blocked: self.request.access.as_ref().err(),
            timeouts: self.work.services.timeouts,
            now: self.work.services.now(),
        }
    }

    /// `batched` images are enough to confirm that all is well, but never to act on.
    pub async fn run(&mut self, scope: &Scope, batched: Option<Found>) -> Result<ReconcileResult, Failure> {
        let mut is_batched = batched.is_some();
        if let Some(found) = batched {
            self.observed.saw(Observe::Owned, found.images.into_iter().map(Arc::unwrap_or_clone));
            self.observed.visible_with_name = found.visible_with_name;
        }
        let mut last_write = None;
        for _ in 0..MOST_ACTIONS {
            let action = next_action(self.input());
            if is_batched && needs_live_view(&action) {
                self.observed = Observed::new(scope);
                is_batched = false;
                continue;
            }
            if let Action::Finish(result) = action {
                return Ok(result);
            }
            if let Some(state) = self.host.veto(&action) {
                return Ok(ReconcileResult::new(state));
            }
            if action.writes_to_glance() || matches!(action, Action::Annotate(_)) {
                self.confirm_scope(scope).await?;
            }
            let notice = Notice::of(&action, self.work.memory.upload().load());
            if last_write.as_ref() == Some(&action) {
                last_write = None;
                self.absorb(&action, not_kept(notice)).await?;
                continue;
            }
            let is_retry = self.work.memory.attempts().retry().is_failing();
            match self.perform(&action).await {
                Ok(Performed::Done) => self.tell(&action, notice, is_retry),
                Ok(Performed::NoEffect) => continue,
                Err(failure) => {
                    self.absorb(&action, failure).await?;
                    continue;
                }
            }
            if action.writes_to_glance() {
                last_write = Some(action);
            }
        }
        Ok(ReconcileResult::waiting(Wait::NextTurn).requeue_by(Some(self.work.services.now())))
    }

    /// A call whose token is refused logs in again, and by then the project's name may be another project's. What the
    /// pass has seen so far says nothing about that one.
    async fn confirm_scope(&self, scope: &Scope) -> Result<(), Failure> {
        if self.connection.glance.scope().await? == *scope {
            return Ok(());
        }
        Err(Failure::transient("The credentials have begun to point at another project or region"))
    }

    fn tell(&mut self, action: &Action, notice: Option<Notice>, is_retry: bool) {
        if let Some(reason) = Notice::beside(action) {
            self.host.notice(reason);
        }
        if let Action::Upload { id } = action
            && self.work.memory.upload().load().is_some_and(|load| load.skips_import)
            && self.work.told.insert(AttemptStep::SkipImport)
        {
            self.host.notice(Notice::import_skipped(id));
        }
        let Some(notice) = notice else { return };
        let was_told = AttemptStep::of(action).is_some_and(|step| !self.work.told.insert(step));
        if was_told && is_retry {
            tracing::debug!(reason = notice.reason, detail = notice.message, "Retrying");
        } else {
            self.host.notice(notice);
        }
    }

    /// Remembers a failure that the planner can work around. Any other ends the pass.
    async fn absorb(&mut self, action: &Action, failure: Failure) -> Result<(), Failure> {
        if let Some(id) = action.maintains() {
            tracing::warn!(id, error = failure.message, "A change to an image failed");
            self.work.apply(Event::MaintenanceFailed { id: id.to_owned(), failure });
            return Ok(());
        }
        match action {
            Action::Create { .. } => self.work.cancel_load(Some(failure)).await,
            Action::Delete { id, why } if why.can_wait() => {
                self.remember(Event::DeleteRefused { id: id.clone(), failure })
            }
            _ => return Err(failure),
        }
        Ok(())
    }

    fn remember(&mut self, event: Event) {
        if let Event::DeleteRefused { id, failure } = &event
            && !self.work.memory.image(id).deletion.is_failing()
        {
            self.host.notice(Notice::not_deleted(id, &failure.message));
        }
        self.work.apply(event);
    }

    async fn perform(&mut self, action: &Action) -> Result<Performed, Failure> {
        let glance = &self.connection.glance;
        match action {
            Action::Observe(what) => self.observe(what).await?,
            Action::Remember(event) => self.remember(event.clone()),
            Action::Annotate(annotation) => {
                self.host.annotate(annotation).await?;
                self.record.apply(annotation);
            }
            Action::Create { id, fields } => return self.create(id, fields).await,
            Action::Patch { id, changes, why } => {
                self.observed.update(glance.update_image(id, changes).await?);
                if *why == Edit::Detach {
                    self.work.services.image_users.wake(id);
                }
            }
            Action::Delete { id, why } => {
                glance.delete_image(id).await?;
                self.observed.deleted(id);
                self.work.apply(Event::Deleted { id: id.clone(), why: why.clone() });
            }
            Action::AddMember { id, project } => {
                glance.add_member(id, project).await?;
                self.observed.members.entry(id.clone()).or_default().insert(project.clone(), Share::Pending);
            }
            Action::RemoveMember { id, project } => {
                glance.remove_member(id, project).await?;
                self.observed.members.entry(id.clone()).or_default().remove(project);
            }
            Action::AcceptShare { id, project } => return self.accept_share(id, project).await,
            Action::CopyToStores { id, stores } => {
                glance.import(id, ImportMethod::CopyImage, stores).await.map_err(stores_refused)?;
                self.work.apply(Event::CopyRequested { id: id.clone() });
                self.observed.forget(id);
            }
            Action::RemoveFromStore { id, store } => {
                glance.remove_from_store(id, store).await.map_err(stores_refused)?;
                self.observed.forget(id);
            }
            Action::Poll => self.start_poll(),
            Action::StartLoad(load) => self.start_load(load).await,
            Action::Upload { id } => self.start_upload(id),
            Action::CancelLoad => self.work.cancel_load(None).await,
            Action::Finish(_) => {}
        }
        Ok(Performed::Done)
    }

    async fn create(&mut self, id: &str, fields: &[Change]) -> Result<Performed, Failure> {
        let Some(Resource { content, .. }) = self.request.desired.resource() else { return Ok(Performed::NoEffect) };
        self.work.apply(Event::Creating { id: id.to_owned() });
        let glance = &self.connection.glance;
        let performed = match glance.create_image(id, content.stored_format(), &content.container_format, fields).await
        {
            Ok(image) => {
                self.observed.created(image);
                Performed::Done
            }
            // This is either an earlier create whose reply was lost, or a deleted image.
            Err(error) if error.kind() == ErrorKind::Conflict => {
                self.work.apply(Event::CreateRefused);
                self.observe(&Observe::Image(id.to_owned())).await?;
                Performed::NoEffect
            }
            Err(error) => return Err(error.into()),
        };
        self.work.apply(Event::IdTaken);
        Ok(performed)
    }

    async fn accept_share(&mut self, id: &str, project: &str) -> Result<Performed, Failure> {
        match self.connection.glance.accept_for_member(id, project).await {
            Ok(()) => {
                self.observed.members.entry(id.to_owned()).or_default().insert(project.to_owned(), Share::Accepted);
                Ok(Performed::Done)
            }
            // Glance's default policy lets only the member itself and administrators do this.
            Err(error) if matches!(error.kind(), ErrorKind::Rejected | ErrorKind::Gone) => {
                self.host.notice(Notice::must_accept(id, project));
                self.observed.must_accept.insert(project.to_owned());
                Ok(Performed::NoEffect)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn start_poll(&mut self) {
        let desired = &self.request.desired;
        let (Some(resource), Ok(access)) = (desired.resource(), &self.request.access) else { return };
        let known = self.work.memory.source().answer().map(|answer| answer.release.version.clone());
        let services = self.work.services.clone();
        let (namespace, content, access) = (desired.owner.namespace.clone(), resource.content.clone(), access.clone());
        let poll = async move { publisher::current_release(&services, &namespace, &content, &access, known).await };
        self.work.apply(Event::PollStarted);
        self.work.poll = Some(Task::spawn(self.work.services.metrics.clone(), self.work.waker.clone(), poll));
    }

    async fn start_load(&mut self, load: &Load) {
        let desired = &self.request.desired;
        let (Some(resource), Ok(access)) = (desired.resource(), &self.request.access) else { return };
        let origin = Origin {
            namespace: &desired.owner.namespace,
            image_name: (self.observed.scope.clone(), resource.name.clone()),
            content: &resource.content,
            access,
            waker: &self.work.waker,
        };
        let job = Job::start(&self.work.services, load.clone(), origin);
        self.work.apply(Event::LoadStarted(Box::new(load.clone())));
        if let Some(opened) = self.work.job.insert(job).wait_briefly().await {
            self.work.apply(opened);
        }
    }

    fn start_upload(&mut self, id: &str) {
        let (Some(resource), Some(job)) = (self.request.desired.resource(), &mut self.work.job) else { return };
        let (connection, stores) = (self.connection.clone(), resource.stores.clone());
        job.upload_to(&self.work.services, Destination { connection, id: id.to_owned(), stores });
        self.work.apply(Event::UploadStarted { id: id.to_owned() });
    }
}

fn needs_live_view(action: &Action) -> bool {
    action.writes_to_glance() || matches!(action, Action::Observe(Observe::Image(_)) | Action::StartLoad(_))
}

/// The planner asks for the very write that has just succeeded, and would go on asking for ever.
fn not_kept(notice: Option<Notice>) -> Failure {
    let what = notice.map_or("an update".to_owned(), |notice| format!("\"{}\"", notice.message));
    Failure::transient(format!("Glance accepted {what} but did not keep it as sent"))
}

fn stores_refused(error: osimage_openstack::Error) -> Failure {
    let failure = Failure::from(error);
    if !failure.is_terminal() {
        return failure;
    }
    failure.with_advice(
        "This cloud does not let these credentials move an image between stores: restore `stores`, or change it \
         together with the content",
    )
}
