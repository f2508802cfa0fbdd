//! One attempt to load an image: open the source, get an image from the reconciler, and bring the bytes in.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use osimage_openstack::{Change, ErrorKind as CloudError, Image, ImportMethod, Length, UploadTarget};
use osimage_transfer::{ErrorKind as SourceError, Progress, mirror_of, redact};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::fair_queue::Slot;
use super::job::ImageRequest;
use super::meter::Meter;
use super::signatures::Pending;
use super::sources::Download;
use super::supply::Supply;
use super::{Connection, Services, Trigger, Waker};
use crate::plan::{
    Attempt, Cause, Failure, Load, LoadError, Method, Opened, Phase, Receipt, Stage, day, is_copying, poll_delay,
};

/// A source that has answered, but takes longer than this over its opening bytes, gets its image meanwhile. An image
/// is the only sign by which other clusters and shards can tell that a load is under way.
const SLOW_START: Duration = Duration::from_secs(1);

/// An import lock that stays on an active image for this long, and as long as the import took, has been left behind.
const SHORTEST_LOCK_WAIT: Duration = Duration::from_secs(1);

/// A very slow call is more likely to have met an outage than a busy Glance, so the pause after it is capped.
const LONGEST_PAUSE_FOR_BUSY_GLANCE: Duration = Duration::from_secs(2);

pub struct Loader {
    pub services: Arc<Services>,
    pub load: Load,
    pub supply: Supply,
    pub stage: Arc<Mutex<Stage>>,
    pub progress: Arc<Progress>,
    pub waker: Waker,
}

/// Where the bytes go.
pub struct Destination {
    pub connection: Arc<Connection>,
    pub id: String,
    pub stores: Vec<String>,
}

type Announce = oneshot::Sender<ImageRequest>;

impl Loader {
    pub(super) async fn run(mut self, slot: Slot, announce: Announce) -> Attempt {
        *self.stage.lock() = Stage::Connecting;
        let mut meter = Meter::new(self.services.metrics.clone(), self.progress.clone(), self.load.method);
        let mut attempt = Attempt::default();
        let delivered = tokio::select! {
            biased;
            delivered = self.deliver(announce, &mut attempt) => delivered,
            () = slot.revoked() => Err(Cause::Interrupted.error(Failure::transient("Another namespace needed the slot"))),
            never = meter.keep_counting() => match never {},
        };
        // An import moves no bytes through this process, so it needs no slot.
        drop(slot);
        attempt.error = match delivered {
            Ok(_) if self.load.method == Method::File => None,
            Ok(destination) => self.import(&destination).await.err(),
            Err(error) => Some(error),
        };
        attempt.bytes_moved = self.progress.downloaded().max(self.progress.sent());
        attempt.took = meter.finish(attempt.error.is_none());
        attempt
    }

    /// Does all that comes before the import.
    async fn deliver(&mut self, announce: Announce, attempt: &mut Attempt) -> Result<Destination, LoadError> {
        if self.load.staged {
            return self.ask_for_image(announce, Opened::default()).await;
        }
        let signature = self.supply.fetch_signature(&*self.services.sources).await?;
        if let Some(bad) = &self.load.known_bad {
            self.supply.refuse_if_unchanged(&*self.services.sources, bad).await?;
        }
        if self.load.method == Method::WebDownload {
            let expected_size = self.probe(attempt).await?;
            return self.ask_for_image(announce, Opened { expected_size, ..Opened::default() }).await;
        }
        let (download, destination) = self.open(announce, signature).await?;
        self.stream(download, &destination, attempt).await?;
        Ok(destination)
    }

    async fn ask_for_image(&self, announce: Announce, mut opened: Opened) -> Result<Destination, LoadError> {
        opened.date = self.progress.last_modified().and_then(|time| time.try_into().ok()).map(day);
        let (reply, destination) = oneshot::channel();
        announce.send(ImageRequest { opened, reply }).ok();
        self.waker.wake(Trigger::Job);
        destination.await.map_err(|_| Cause::Other.error(Failure::transient("The load was given no image")))
    }

    /// Glance would activate an error page or a cut download, so this looks first, and gives the size to expect.
    async fn probe(&self, attempt: &mut Attempt) -> Result<Option<u64>, LoadError> {
        let probe = match self.services.sources.probe(self.supply.fetch(&self.progress)).await {
            Ok(probe) => probe,
            Err(error) if self.may_leave_to_glance(&error) => {
                tracing::warn!(%error, "Leaving the source to Glance, unchecked");
                return Ok(None);
            }
            Err(error) => return Err(self.supply.error(error, None)),
        };
        self.supply.check_version(probe.validator.as_ref())?;
        if probe.size.is_none() && self.load.has_fallback {
            let failure = Failure::transient("The source states no size, so a web-download could not be checked");
            return Err(Cause::Method.error(failure));
        }
        attempt.receipt = Some(Receipt { url: self.load.url.clone(), validator: probe.validator, summary: None });
        Ok(probe.size)
    }

    /// A server that refuses our connection was reached, and would refuse Glance's too. Only a spec that insists on
    /// web-download has Glance try that.
    fn may_leave_to_glance(&self, error: &osimage_transfer::Error) -> bool {
        let may_be_our_network = !error.is_connection_refused() || !self.load.has_fallback;
        error.kind() == SourceError::Unreachable && self.load.may_skip_probe && may_be_our_network
    }

    async fn open(
        &self,
        announce: Announce,
        signature: Option<Pending>,
    ) -> Result<(Box<dyn Download>, Destination), LoadError> {
        let opened = Opened { signed_by: signature.as_ref().map(Pending::signer), ..Opened::default() };
        let mut opening = pin!(self.supply.open(&*self.services.sources, signature, &self.progress));
        loop {
            if let Ok(download) = timeout(SLOW_START, &mut opening).await {
                let download = download?;
                return Ok((download, self.ask_for_image(announce, opened).await?));
            }
            let has_answered = self.progress.total().is_some();
            if has_answered {
                break;
            }
        }
        let destination = self.ask_for_image(announce, opened).await?;
        let Some(patience) = self.services.timeouts.other_run else { return Ok((opening.await?, destination)) };
        loop {
            if let Ok(download) = timeout(patience / 4, &mut opening).await {
                return Ok((download?, destination));
            }
            // This changes only `updated_at`, which tells other runs that the empty image is not abandoned.
            destination.connection.glance.update_image(&destination.id, &[Change::Protected(false)]).await.ok();
        }
    }

    async fn stream(
        &self,
        mut download: Box<dyn Download>,
        destination: &Destination,
        attempt: &mut Attempt,
    ) -> Result<(), LoadError> {
        let glance = &destination.connection.glance;
        let validator = download.validator();
        self.enter(Stage::Streaming);
        let needs_length = glance.needs_content_length();
        if needs_length {
            download = download.with_known_size().await.map_err(|error| self.supply.error(error, validator.clone()))?;
        }
        let length = match download.size() {
            Some(size) if needs_length => Length::Exact(size),
            size_hint => Length::Chunked { size_hint },
        };
        let target = match self.load.method {
            Method::File => UploadTarget::File { store: destination.stores.first().cloned() },
            Method::GlanceDirect | Method::WebDownload => UploadTarget::Stage,
        };
        let (body, verdict) = download.into_body();
        // This is set first, because the future may be dropped during the upload.
        attempt.left_in_doubt = true;
        let uploaded = glance.upload(&destination.id, target, length, body).await;
        attempt.left_in_doubt = uploaded.as_ref().is_err_and(|error| !is_clean_refusal(error));
        match verdict.await {
            Some(Ok(summary)) => {
                attempt.receipt = Some(Receipt { url: self.load.url.clone(), validator, summary: Some(summary) });
            }
            Some(Err(error)) => return Err(self.supply.error(error, validator)),
            None if uploaded.is_ok() => {
                return Err(Cause::Cloud.error(Failure::transient("The cloud answered before it had read the image")));
            }
            None => {}
        }
        uploaded.map_err(|error| match error.kind() {
            CloudError::LengthRequired if !needs_length => Cause::Interrupted.error(error),
            CloudError::Conflict => Cause::Other.error(error),
            _ => cloud_error(error),
        })
    }

    async fn import(&self, destination: &Destination) -> Result<(), LoadError> {
        let Destination { connection, id, stores } = destination;
        let method = self.load.method;
        let request = match method {
            Method::WebDownload => ImportMethod::WebDownload { uri: self.url_for_glance() },
            Method::GlanceDirect | Method::File => ImportMethod::GlanceDirect,
        };
        let asked = Instant::now();
        connection.glance.import(id, request, stores).await.map_err(cloud_error)?;
        let mut last_call = asked.elapsed();
        self.enter(Stage::Importing);
        let (started, limit) = (Instant::now(), self.services.timeouts.import);
        let mut active_since: Option<Instant> = None;
        let what_happened = loop {
            tokio::time::sleep(import_poll_delay(active_since.unwrap_or(started).elapsed(), last_call)).await;
            let asked = Instant::now();
            let image = connection.glance.get_image(id).await;
            last_call = asked.elapsed();
            // Glance saves the image once more just after it goes active, which would undo a PATCH made meanwhile.
            if image.as_ref().is_ok_and(|image| image.as_ref().is_some_and(is_being_finished)) {
                let since = *active_since.get_or_insert_with(Instant::now);
                if since.elapsed() < SHORTEST_LOCK_WAIT.max(since - started) {
                    continue;
                }
            }
            match image.map(|image| image.as_ref().map(Phase::of)) {
                Ok(Some(Phase::Loaded)) => return Ok(()),
                Ok(None) => return Err(Cause::Other.error(Failure::transient("The image was deleted mid-import"))),
                Ok(Some(Phase::Importing)) | Err(_) if started.elapsed() < limit => {}
                Ok(Some(Phase::Importing)) | Err(_) => break format!("it took longer than {} s", limit.as_secs()),
                Ok(Some(_)) => {
                    let reason = connection.glance.import_failure(id).await.ok().flatten();
                    break reason.unwrap_or("it gave no reason".into());
                }
            }
        };
        let message = format!("Glance failed to import {} by {method}: {what_happened}", redact(&self.load.url));
        Err(Cause::Method.error(Failure::transient(message)))
    }

    /// Glance must fetch from the mirror that was polled, since another may hold another version.
    fn url_for_glance(&self) -> String {
        self.supply.polled.as_deref().and_then(mirror_of).as_ref().unwrap_or(&self.load.url).to_string()
    }

    fn enter(&self, stage: Stage) {
        *self.stage.lock() = stage;
        self.waker.wake(Trigger::Progress);
    }
}

/// Every look that comes late adds to the load, so these are twice as frequent as other polls. But a Glance that is
/// slow to answer is busy, and each look takes time from its imports.
fn import_poll_delay(waited: Duration, last_call: Duration) -> Duration {
    poll_delay(waited / 2).max((2 * last_call).min(LONGEST_PAUSE_FOR_BUSY_GLANCE))
}

fn is_being_finished(image: &Image) -> bool {
    Phase::of(image) == Phase::Loaded && is_copying(image)
}

/// A 5xx may be a proxy's, and a 409 means that the image holds something of another upload.
fn is_clean_refusal(error: &osimage_openstack::Error) -> bool {
    matches!(error.status(), Some(400..=499)) && error.kind() != CloudError::Conflict
}

fn cloud_error(error: osimage_openstack::Error) -> LoadError {
    let cause = match (error.kind(), error.status()) {
        (CloudError::Login | CloudError::Quota, _) | (_, Some(401 | 410 | 429)) => Cause::Other,
        (CloudError::Rejected | CloudError::Gone, _) | (_, Some(404 | 405 | 501)) => Cause::Method,
        _ => Cause::Cloud,
    };
    cause.error(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_is_looked_at_less_often_as_it_goes_on_or_glance_is_busy() {
        let millis = Duration::from_millis;
        for (waited, last_call, delay) in [(0, 10, 50), (3000, 10, 300), (0, 400, 800), (0, 60_000, 2000)] {
            assert_eq!(import_poll_delay(millis(waited), millis(last_call)), millis(delay));
        }
    }
}
