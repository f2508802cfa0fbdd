//! What the reconcilers of all objects share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use osimage_openstack::{Cloud, CloudConfig};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::fair_queue::FairQueue;
use super::image_users::ImageUsers;
use super::sources::Sources;
use super::{Connection, Metrics, Pool};
use crate::plan::{Failure, Timeouts, after};

/// Checksum files are small, but each is read into memory.
const MOST_POLLS: usize = 16;
/// How long a login outlasts an object that has gone, and how many are kept so.
const LOGIN_KEPT_FOR: Duration = Duration::from_secs(60);
const MOST_KEPT_LOGINS: usize = 8;

/// The time of day. Delays use tokio's timers, which a test can pause.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }
}

pub struct Settings {
    pub cloud: osimage_openstack::Options,
    pub max_transfers: usize,
    pub timeouts: Timeouts,
    pub default_resync: Duration,
}

/// A project and region, and the name of an image there.
pub(super) type ScopedName = (String, String);

pub struct Services {
    pub metrics: Arc<Metrics>,
    pub(super) sources: Box<dyn Sources>,
    pub(super) timeouts: Timeouts,
    pub(super) transfers: FairQueue,
    pub(super) polls: FairQueue,
    pub(super) image_users: ImageUsers,
    /// By name and fingerprint: present while a job has yet to get its image.
    pub(super) connecting: Pool<(ScopedName, String), ()>,
    /// By image id: present while a job is uploading to it.
    pub(super) uploading: Pool<String, ()>,
    /// Held from looking for an image of a name until creating one.
    pub(super) name_locks: Pool<ScopedName, tokio::sync::Mutex<()>>,
    clock: Box<dyn Clock>,
    connections: Pool<[u8; 32], Connection>,
    /// Each of these tasks holds a connection until it ends. The oldest comes first.
    kept_connections: Mutex<VecDeque<AbortOnDropHandle<()>>>,
    cloud_options: osimage_openstack::Options,
    default_resync: Duration,
    started: Timestamp,
}

impl Services {
    pub fn new(settings: Settings, sources: impl Sources + 'static, clock: impl Clock + 'static) -> Arc<Self> {
        let metrics = Arc::new(Metrics::default());
        let recorder = metrics.clone();
        let on_request = move |operation, status, took| recorder.request(operation, status, took);
        Arc::new(Self {
            metrics,
            sources: Box::new(sources),
            timeouts: settings.timeouts,
            transfers: FairQueue::new(settings.max_transfers),
            polls: FairQueue::new(MOST_POLLS),
            image_users: ImageUsers::default(),
            connecting: Pool::default(),
            uploading: Pool::default(),
            name_locks: Pool::default(),
            connections: Pool::default(),
            kept_connections: Mutex::default(),
            cloud_options: osimage_openstack::Options { on_request: Some(Arc::new(on_request)), ..settings.cloud },
            default_resync: settings.default_resync,
            started: clock.now(),
            clock: Box::new(clock),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// How long it is until `time`, which is zero if that has passed.
    pub fn until(&self, time: Timestamp) -> Duration {
        time.duration_since(self.now()).try_into().unwrap_or_default()
    }

    pub fn connect(&self, config: CloudConfig) -> Result<Arc<Connection>, Failure> {
        let key = config.key();
        if let Some(connection) = self.connections.get(&key) {
            return Ok(connection);
        }
        let cloud = Cloud::new(config, &self.cloud_options)?;
        Ok(self.connections.share(key, Connection::new(cloud)))
    }

    /// A test suite deletes one object and applies the next, which would otherwise have to log in again.
    pub fn keep_for_a_while(&self, connection: Arc<Connection>) {
        let keeper = tokio::spawn(async move {
            tokio::time::sleep(LOGIN_KEPT_FOR).await;
            drop(connection);
        });
        let mut kept = self.kept_connections.lock();
        if kept.len() == MOST_KEPT_LOGINS {
            kept.pop_front();
        }
        kept.push_back(AbortOnDropHandle::new(keeper));
    }

    pub fn encode_metrics(&self) -> Result<String, std::fmt::Error> {
        self.metrics.queue_depth.set(self.transfers.waiting().try_into().unwrap_or(i64::MAX));
        self.metrics.encode()
    }

    /// Objects with the same period fall due at the same moment, which is what lets their checks be batched.
    pub(super) fn next_resync(&self, period: Option<Duration>) -> Option<Timestamp> {
        let period = period.unwrap_or(self.default_resync);
        if period.is_zero() {
            return None;
        }
        let (period, now) = (period.max(Duration::from_secs(1)), self.now());
        let into_period = now.duration_since(self.started).as_nanos().unsigned_abs() % period.as_nanos();
        Some(after(now, period - Duration::from_nanos_u128(into_period)))
    }
}
