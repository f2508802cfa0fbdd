//! Leader election on a Lease. Only this machine's monotonic clock is trusted.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

#[derive(Clone, Copy)]
pub struct Timing {
    /// How long others wait for a holder that has gone quiet.
    pub lease: Duration,
    /// How long a holder carries on without renewing. Shorter than `lease`, so that it stops first.
    pub renew_deadline: Duration,
    pub retry: Duration,
}

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    timing: Timing,
    /// The other holder's last write, and when we first saw it.
    seen: Option<(LeaseSpec, Instant)>,
}

pub fn host_name() -> String {
    let name = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/etc/hostname")).unwrap_or_default();
    Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or("osimage").to_owned()
}

impl Election {
    pub fn new(client: Client, namespace: &str, name: String, timing: Timing) -> Self {
        let identity = format!("{}_{}", host_name(), uuid::Uuid::new_v4());
        Self { api: Api::namespaced(client, namespace), name, identity, timing, seen: None }
    }

    /// Waits for the lease, calls `on_elected`, and returns when the lease can no longer be counted on.
    pub async fn hold(&mut self, on_elected: impl FnOnce()) {
        let mut deadline = loop {
            let deadline = Instant::now() + self.timing.renew_deadline;
            if self.try_to_hold(deadline).await == Some(true) {
                break deadline;
            }
            sleep(self.timing.retry).await;
        };
        tracing::info!(identity = self.identity, "Became the leader");
        on_elected();
        while timeout_at(deadline, sleep(self.timing.retry)).await.is_ok() {
            // Counted from before the request, since that is the earliest that others can have seen it.
            let next = Instant::now() + self.timing.renew_deadline;
            match self.try_to_hold(deadline.min(Instant::now() + self.timing.renew_deadline / 2)).await {
                Some(true) => deadline = next,
                Some(false) => return,
                None => {}
            }
        }
    }

    /// Lets another replica take over at once. Call it only when this one has stopped writing.
    pub async fn resign(&self) {
        let release = async {
            let mut lease = self.api.get(&self.name).await?;
            let spec = lease.spec.get_or_insert_default();
            if spec.holder_identity.take_if(|holder| *holder == self.identity).is_some() {
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if !matches!(timeout(self.timing.retry, release).await, Ok(Ok(()))) {
            tracing::warn!("Could not give up the lease; it will run out");
        }
    }

    /// `None` when the API server gave no answer.
    async fn try_to_hold(&mut self, deadline: Instant) -> Option<bool> {
        let result = timeout_at(deadline, self.take_or_renew()).await.map_err(|_| "timed out".to_owned());
        let result = result.and_then(|result| result.map_err(|error| error.to_string()));
        result.inspect_err(|error| tracing::warn!(error, lease = self.name, "Cannot update the lease")).ok()
    }

    async fn take_or_renew(&mut self) -> kube::Result<bool> {
        let existing = self.api.get_opt(&self.name).await?;
        let spec = existing.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let is_ours = spec.holder_identity.as_ref() == Some(&self.identity);
        if !is_ours && !self.has_lapsed(&spec) {
            return Ok(false);
        }
        let now = MicroTime(jiff::Timestamp::now());
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.timing.lease.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX)),
            acquire_time: spec.acquire_time.filter(|_| is_ours).or(Some(now.clone())),
            renew_time: Some(now),
            lease_transitions: Some(spec.lease_transitions.map_or(0, |count| count + i32::from(!is_ours))),
            ..LeaseSpec::default()
        });
        let params = PostParams::default();
        match existing {
            // The resourceVersion in the metadata makes one of two rivals fail.
            Some(Lease { metadata, .. }) => self.api.replace(&self.name, &params, &Lease { metadata, spec }).await?,
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                self.api.create(&params, &Lease { metadata, spec }).await?
            }
        };
        Ok(true)
    }

    fn has_lapsed(&mut self, spec: &LeaseSpec) -> bool {
        if spec.holder_identity.as_ref().is_none_or(String::is_empty) {
            return true;
        }
        self.seen.take_if(|(seen, _)| seen != spec);
        let (_, since) = self.seen.get_or_insert_with(|| (spec.clone(), Instant::now()));
        let promised = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs);
        since.elapsed() >= promised.unwrap_or(self.timing.lease)
    }
}
