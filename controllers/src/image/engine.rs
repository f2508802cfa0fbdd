//! What every object's worker shares.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use osimage_openstack::{Cloud, CloudConfig};
use osimage_transfer::Fetcher;

use super::batch::Batcher;
use super::holdings::Holdings;
use super::slots::Slots;
use super::{Metrics, Pool};
use crate::plan::{Failure, Timeouts, after};

/// Checksum files are small, but each is read into memory.
const MOST_SOURCE_READS: usize = 16;

pub struct Settings {
    pub transfer: osimage_transfer::Settings,
    pub max_transfers: usize,
    pub timeouts: Timeouts,
    pub default_resync: Duration,
}

pub struct Engine {
    pub metrics: Arc<Metrics>,
    pub(super) fetcher: Fetcher,
    pub(super) timeouts: Timeouts,
    pub(super) transfers: Slots,
    pub(super) source_reads: Slots,
    pub(super) holdings: Holdings,
    /// By image id: present while a job is loading it.
    pub(super) loading: Pool<String, ()>,
    /// By scope and image name: held from looking to creating.
    pub(super) names: Pool<(String, String), tokio::sync::Mutex<()>>,
    connections: Pool<[u8; 32], Connection>,
    cloud_options: osimage_openstack::Options,
    default_resync: Duration,
    started: Timestamp,
}

/// One login and one connection pool, for every object with the same credentials.
pub struct Connection {
    pub cloud: Cloud,
    pub(super) batcher: Batcher,
}

impl Engine {
    pub fn new(settings: Settings) -> Result<Arc<Self>, Failure> {
        let metrics = Arc::new(Metrics::default());
        let recorder = metrics.clone();
        Ok(Arc::new(Self {
            metrics,
            cloud_options: osimage_openstack::Options {
                root_ca_pem: settings.transfer.root_ca_pem.clone(),
                stall_timeout: settings.transfer.stall_timeout,
                on_request: Some(Arc::new(move |operation, status, took| recorder.request(operation, status, took))),
            },
            timeouts: settings.timeouts,
            fetcher: Fetcher::new(settings.transfer)?,
            transfers: Slots::new(settings.max_transfers),
            source_reads: Slots::new(MOST_SOURCE_READS),
            holdings: Holdings::default(),
            loading: Pool::default(),
            names: Pool::default(),
            connections: Pool::default(),
            default_resync: settings.default_resync,
            started: Timestamp::now(),
        }))
    }

    pub fn connect(&self, config: CloudConfig) -> Result<Arc<Connection>, Failure> {
        let key = config.key();
        if let Some(connection) = self.connections.get(&key) {
            return Ok(connection);
        }
        let cloud = Cloud::new(config, &self.cloud_options)?;
        Ok(self.connections.share(key, Connection { cloud, batcher: Batcher::default() }))
    }

    pub fn encode_metrics(&self) -> Result<String, std::fmt::Error> {
        self.metrics.queue_depth.set(self.transfers.waiting().try_into().unwrap_or(i64::MAX));
        self.metrics.encode()
    }

    /// Objects with the same period fall due at the same moment, which is what lets their checks be batched.
    pub(super) fn next_resync(&self, period: Option<Duration>, now: Timestamp) -> Option<Timestamp> {
        let period = Some(period.unwrap_or(self.default_resync)).filter(|period| !period.is_zero())?;
        let period = period.max(Duration::from_secs(1));
        let into_period = now.duration_since(self.started).as_nanos().unsigned_abs() % period.as_nanos();
        Some(after(now, period - Duration::from_nanos_u128(into_period)))
    }
}
