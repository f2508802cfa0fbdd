//! One pass: ask the planner for a step, perform it, and repeat until it rests.

use std::sync::Arc;

use jiff::Timestamp;
use osimage_openstack::{Change, ErrorKind, Image, ImportMethod, Scope};
use osimage_transfer::Access;

use super::job::{Job, Setting};
use super::task::Task;
use super::{Connection, Notice, Worker, source};
use crate::plan::{Desired, Edit, Failure, Look, Observed, Record, Removal, Resource, Rest, Situation, State, Step};

/// Lets other objects have a turn during a long run of steps, such as stepping past many taken ids.
const MOST_STEPS: usize = 200;

/// Where an object lives: in a cluster, or in a file.
pub trait Host: Sync {
    /// Must be durable when it returns.
    fn record_scope(&self, scope: Option<&str>) -> impl Future<Output = Result<(), Failure>> + Send;
    /// Whether another object has this image on record.
    fn is_borrowed(&self, id: &str) -> impl Future<Output = Result<bool, Failure>> + Send;
    fn notice(&self, notice: Notice);
    /// Gives a state to stop in, in place of a step that would change Glance.
    fn veto(&self, _step: &Step) -> Option<State> {
        None
    }
}

pub(super) struct Pass<'a, H> {
    pub worker: &'a mut Worker,
    pub desired: &'a Desired,
    pub record: &'a mut Record,
    pub connection: &'a Arc<Connection>,
    pub access: &'a Result<Access, State>,
    pub host: &'a H,
    pub observed: Observed,
}

impl<H: Host> Pass<'_, H> {
    pub fn situation(&self) -> Situation<'_> {
        let (desired, observed, memory) = (self.desired, &self.observed, &self.worker.memory);
        let (timeouts, now) = (self.worker.engine.timeouts, Timestamp::now());
        Situation { desired, record: self.record, observed, memory, timeouts, now }
    }

    /// `batched` images are enough to confirm that all is well, but never to act on.
    pub async fn run(&mut self, scope: &Scope, batched: Option<Vec<Arc<Image>>>) -> Result<Rest, Failure> {
        let mut is_live = batched.is_none();
        if let Some(images) = batched {
            self.observed.saw(Look::Owned, images.into_iter().map(Arc::unwrap_or_clone));
        }
        let mut previous = None;
        for _ in 0..MOST_STEPS {
            let step = self.situation().next_step();
            if !is_live && (step.writes_to_glance() || matches!(step, Step::Look(Look::Image(_)))) {
                (self.observed, is_live) = (Observed::new(scope), true);
                continue;
            }
            if let Step::Rest(rest) = step {
                return Ok(rest);
            }
            if let Some(state) = self.obstacle(&step) {
                return Ok(Rest::new(state));
            }
            if previous.as_ref() == Some(&step) {
                let what = Notice::of(&step).map_or("an update".to_owned(), |notice| format!("\"{}\"", notice.message));
                return Err(Failure::transient(format!("Glance accepted {what} but did not keep it as sent")));
            }
            if self.perform(&step).await? {
                Notice::of(&step).into_iter().for_each(|notice| self.host.notice(notice));
                previous = step.writes_to_glance().then_some(step).or(previous);
            }
        }
        Ok(Rest::waiting("Working through many steps", Some(Timestamp::now())))
    }

    fn obstacle(&self, step: &Step) -> Option<State> {
        let needs_source = matches!(step, Step::Create { .. } | Step::StartLoad(_) | Step::ReadSource);
        let no_access = self.access.as_ref().err().filter(|_| needs_source).cloned();
        no_access.or_else(|| self.host.veto(step))
    }

    /// Returns whether the step took effect.
    async fn perform(&mut self, step: &Step) -> Result<bool, Failure> {
        let cloud = &self.connection.cloud;
        let resource = self.desired.resource();
        if let Some(resource) = resource {
            self.worker.memory.beginning(step, &resource.content);
        }
        match (step, resource) {
            (Step::Look(look), _) => self.look(look).await?,
            (Step::RecordScope(scope), _) => {
                self.host.record_scope(scope.as_deref()).await?;
                self.record.scope = scope.clone();
            }
            (Step::Rest(_), _) | (_, None) => {}
            (Step::Create { id, fields, .. }, Some(resource)) => return self.create(id, fields, resource).await,
            (Step::Patch { id, changes, why }, _) => self.patch(id, changes, *why).await?,
            (Step::Delete { id, why }, _) => return self.delete(id, why).await,
            (Step::AddMember { id, project }, _) => {
                cloud.add_member(id, project).await?;
                self.observed.members.insert(project.clone());
            }
            (Step::RemoveMember { id, project }, _) => {
                cloud.remove_member(id, project).await?;
                self.observed.members.remove(project);
            }
            (Step::CopyToStores { id, stores }, _) => {
                cloud.import(id, ImportMethod::CopyImage, stores).await.map_err(stores_refused)?;
                self.worker.memory.copy_requested = true;
                self.observed.forget(id);
            }
            (Step::RemoveFromStore { id, store }, _) => {
                cloud.remove_from_store(id, store).await.map_err(stores_refused)?;
                self.observed.forget(id);
            }
            (Step::CancelLoad, _) => self.worker.cancel_job().await,
            (Step::ReadSource | Step::StartLoad(_), Some(resource)) => self.start_job(step, resource),
        }
        Ok(true)
    }

    async fn create(&mut self, id: &str, fields: &[Change], resource: &Resource) -> Result<bool, Failure> {
        let (cloud, content) = (&self.connection.cloud, &resource.content);
        let created = cloud.create_image(id, &content.disk_format, &content.container_format, fields).await;
        let succeeded = created.is_ok();
        match created {
            Ok(image) => self.observed.created(image),
            // Either an earlier create whose reply was lost, or a deleted image.
            Err(error) if error.kind() == ErrorKind::Conflict => self.look(&Look::Image(id.to_owned())).await?,
            Err(error) => {
                self.worker.memory.create_failed(error.into(), Timestamp::now());
                return Ok(false);
            }
        }
        self.worker.memory.id_taken();
        Ok(succeeded)
    }

    async fn patch(&mut self, id: &str, changes: &[Change], why: Edit) -> Result<(), Failure> {
        self.observed.update(self.connection.cloud.update_image(id, changes).await?);
        match why {
            Edit::Promote => self.worker.memory.promoted(),
            Edit::Detach => self.worker.engine.holdings.wake_holders(id),
            _ => {}
        }
        Ok(())
    }

    async fn delete(&mut self, id: &str, why: &Removal) -> Result<bool, Failure> {
        match self.connection.cloud.delete_image(id).await {
            Ok(()) => {
                self.observed.deleted(id);
                self.worker.memory.deleted(id, why, Timestamp::now());
                Ok(true)
            }
            Err(error) if why.can_wait() => {
                if !self.worker.memory.undeletable.contains_key(id) {
                    self.host.notice(Notice::warning("NotDeleted", format!("Image {id} stays for now: {error}")));
                }
                self.worker.memory.delete_refused(id, Timestamp::now());
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn start_job(&mut self, step: &Step, resource: &Resource) {
        let Ok(access) = self.access else { return };
        let Worker { engine, waker, memory, .. } = &*self.worker;
        let namespace = &self.desired.owner.namespace;
        if let Step::StartLoad(load) = step {
            let setting = Setting { engine, connection: self.connection, namespace, resource, access, waker };
            self.worker.job = Some(Job::start((**load).clone(), setting));
            return;
        }
        let (engine, namespace, content, access) =
            (engine.clone(), namespace.clone(), resource.content.clone(), access.clone());
        let known = memory.source.answer.clone().map(|(version, _)| version);
        let ask = async move { source::current_version(&engine, &namespace, &content, &access, known).await };
        self.worker.question = Some(Task::spawn(waker.clone(), ask));
    }
}

fn stores_refused(error: osimage_openstack::Error) -> Failure {
    Failure::from(error).advising(
        "This cloud does not let these credentials move an image between stores: restore `stores`, or change it \
         together with the content",
    )
}
