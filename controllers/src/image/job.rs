//! One attempt to load an image, run outside reconcile.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use osimage_openstack::{Change, ErrorKind as CloudError, ImportMethod, Length, UploadTarget};
use osimage_transfer::{Access, ErrorKind as SourceError, Progress, Source, Summary, redact};

use super::meter::Meter;
use super::slots::Slot;
use super::task::Task;
use super::{Connection, Engine, Trigger, Waker, lock, source};
use crate::plan::{
    Activity, Attempt, Blame, Failure, Load, LoadError, Method, Phase, Reason, Receipt, Resource, Stage, Stamp,
    Version, poll_delay,
};

pub struct Job {
    pub task: Task<Attempt>,
    pub started: Instant,
    method: Method,
    stage: Arc<Mutex<Stage>>,
    progress: Arc<Progress>,
    _loading: Arc<()>,
}

/// What a job needs besides its [`Load`].
pub struct Setting<'a> {
    pub engine: &'a Arc<Engine>,
    pub connection: &'a Arc<Connection>,
    pub namespace: &'a str,
    pub resource: &'a Resource,
    pub access: &'a Access,
    pub waker: &'a Waker,
}

struct Run {
    engine: Arc<Engine>,
    connection: Arc<Connection>,
    load: Load,
    source: Source,
    stores: Vec<String>,
    has_checksum_file: bool,
    stage: Arc<Mutex<Stage>>,
    progress: Arc<Progress>,
    waker: Waker,
    receipt: Option<Receipt>,
    left_in_doubt: bool,
}

impl Job {
    pub fn start(load: Load, setting: Setting<'_>) -> Self {
        let Setting { engine, connection, namespace, resource, access, waker } = setting;
        let slot = engine.transfers.enqueue(namespace);
        let stage = Arc::new(Mutex::new(if slot.is_granted() { Stage::Connecting } else { Stage::Queued }));
        let (progress, method) = (Arc::new(Progress::default()), load.method);
        let loading = engine.loading.share(load.id.clone(), ());
        let run = Run {
            engine: engine.clone(),
            connection: connection.clone(),
            source: source::for_load(&resource.content, access, &load),
            load,
            stores: resource.stores.clone(),
            has_checksum_file: resource.content.checksum_url.is_some(),
            stage: stage.clone(),
            progress: progress.clone(),
            waker: waker.clone(),
            receipt: None,
            left_in_doubt: false,
        };
        let task = Task::spawn(waker.clone(), async move {
            slot.granted().await;
            // Boxed, so that a thousand queued jobs stay small.
            Box::pin(run.attempt(slot)).await
        });
        Self { task, started: Instant::now(), method, stage, progress, _loading: loading }
    }

    pub fn activity(&self) -> Activity {
        let (downloaded, total) = (self.progress.downloaded(), self.progress.total());
        Activity { method: self.method, stage: *lock(&self.stage), downloaded, total }
    }
}

impl Run {
    async fn attempt(mut self, slot: Slot) -> Attempt {
        *lock(&self.stage) = Stage::Connecting;
        let mut meter = Meter::new(self.engine.metrics.clone(), self.progress.clone(), self.load.method);
        let mut result = tokio::select! {
            result = self.deliver() => result,
            () = slot.revoked() => Err(blamed(Blame::Nobody, Failure::transient("Another namespace needed the slot"))),
            never = meter.keep_counting() => match never {},
        };
        drop(slot);
        if result.is_ok() && self.load.method != Method::File {
            result = self.import().await;
        }
        meter.outcome = if result.is_ok() { "success" } else { "failure" };
        let (moved, took) = (self.progress.downloaded().max(self.progress.sent()), meter.started.elapsed());
        Attempt { receipt: self.receipt, error: result.err(), left_in_doubt: self.left_in_doubt, moved, took }
    }

    async fn deliver(&mut self) -> Result<(), LoadError> {
        if let Some(bad) = &self.load.known_bad {
            let now = self.engine.fetcher.validator(&self.source.url, &self.source.access, Some(&bad.validator)).await;
            if now.map_err(|error| self.source_error(error, None))?.as_ref() == Some(&bad.validator) {
                return Err(blamed(Blame::Source, bad.failure.clone()));
            }
        }
        match self.load.method {
            Method::WebDownload => self.probe().await,
            Method::GlanceDirect if self.load.staged => Ok(()),
            Method::GlanceDirect => self.stream(UploadTarget::Stage).await,
            Method::File => self.stream(UploadTarget::File { store: self.stores.first().cloned() }).await,
        }
    }

    /// Glance would activate an error page or a cut download, so look first and note the size to expect.
    async fn probe(&mut self) -> Result<(), LoadError> {
        let probe = match self.engine.fetcher.probe(&self.source).await {
            Ok(probe) => probe,
            Err(error) if error.kind() == SourceError::Unreachable => {
                tracing::warn!(%error, "Leaving the source to Glance, unchecked");
                return Ok(());
            }
            Err(error) => return Err(self.source_error(error, None)),
        };
        self.check_version(probe.validator.as_ref())?;
        if probe.size.is_none() && self.load.has_fallback {
            let failure = Failure::transient("The source states no size, so a web-download could not be checked");
            return Err(blamed(Blame::Method, failure));
        }
        if let Some(size) = probe.size {
            let change = Change::SetProperty(Stamp::EXPECTED_SIZE.to_owned(), size.to_string());
            let noted = self.connection.cloud.update_image(&self.load.id, &[change]).await;
            noted.map_err(|error| blamed(Blame::Account, error.into()))?;
        }
        self.keep_receipt(probe.validator, None);
        Ok(())
    }

    async fn stream(&mut self, target: UploadTarget) -> Result<(), LoadError> {
        let cloud = &self.connection.cloud;
        let opened = self.engine.fetcher.open(&self.source, self.progress.clone()).await;
        let mut transfer = opened.map_err(|error| self.source_error(error, None))?;
        let validator = transfer.validator.clone();
        self.check_version(validator.as_ref())?;
        self.enter(Stage::Streaming);
        let needs_length = cloud.needs_content_length();
        if needs_length {
            transfer = transfer.with_known_size().await.map_err(|error| self.source_error(error, validator.clone()))?;
        }
        let length = match transfer.size {
            Some(size) if needs_length => Length::Exact(size),
            size_hint => Length::Chunked { size_hint },
        };
        // Set first, because this future may be dropped during the upload.
        self.left_in_doubt = true;
        let uploaded = cloud.upload(&self.load.id, target, length, transfer.body).await;
        self.left_in_doubt = uploaded.as_ref().is_err_and(|error| !is_clean_refusal(error));
        match transfer.verdict.wait().await {
            Some(Ok(summary)) => self.keep_receipt(validator, Some(summary)),
            Some(Err(error)) => return Err(self.source_error(error, validator)),
            None if uploaded.is_ok() => {
                return Err(blamed(
                    Blame::Cloud,
                    Failure::transient("The cloud answered before it had read the image"),
                ));
            }
            None => {}
        }
        uploaded.map_err(|error| match error.kind() {
            CloudError::LengthRequired if !needs_length => blamed(Blame::Nobody, error.into()),
            CloudError::Conflict => blamed(Blame::Account, error.into()),
            _ => cloud_error(error),
        })
    }

    async fn import(&self) -> Result<(), LoadError> {
        let (cloud, id, method) = (&self.connection.cloud, &self.load.id, self.load.method);
        let request = match method {
            Method::WebDownload => ImportMethod::WebDownload { uri: self.load.url.to_string() },
            _ => ImportMethod::GlanceDirect,
        };
        cloud.import(id, request, &self.stores).await.map_err(cloud_error)?;
        self.enter(Stage::Importing);
        let (started, timeout) = (Instant::now(), self.engine.timeouts.import);
        let what_happened = loop {
            tokio::time::sleep(poll_delay(started.elapsed())).await;
            match cloud.get_image(id).await.map(|image| image.as_ref().map(Phase::of)) {
                Ok(Some(Phase::Loaded)) => return Ok(()),
                Ok(None) => return Err(blamed(Blame::Account, Failure::transient("The image was deleted mid-import"))),
                Ok(Some(Phase::Importing)) | Err(_) if started.elapsed() < timeout => {}
                Ok(Some(Phase::Importing)) | Err(_) => break format!("it took longer than {} s", timeout.as_secs()),
                Ok(Some(_)) => {
                    break cloud.import_failure(id).await.ok().flatten().unwrap_or("it gave no reason".into());
                }
            }
        };
        let message = format!("Glance failed to import {} by {method}: {what_happened}", redact(&self.load.url));
        Err(blamed(Blame::Method, Failure::transient(message)))
    }

    /// The image is about to be stamped with the polled version, so it must not hold a later one.
    fn check_version(&self, served: Option<&String>) -> Result<(), LoadError> {
        match &self.load.version {
            Version::Validator(polled) if Some(polled) != served => {
                let message = format!("{} changed just before it was fetched", redact(&self.load.url));
                Err(blamed(Blame::Source, Failure::transient(message)))
            }
            _ => Ok(()),
        }
    }

    fn source_error(&self, error: osimage_transfer::Error, validator: Option<String>) -> LoadError {
        match error.kind() {
            SourceError::DigestMismatch if self.has_checksum_file => {
                let failure = Failure::from(error).advising("The publisher may be midway through an update");
                blamed(Blame::Mismatch(validator), Failure { reason: Reason::Transient, ..failure })
            }
            SourceError::Unreachable => blamed(Blame::Unreachable, error.into()),
            _ => blamed(Blame::Source, error.into()),
        }
    }

    fn keep_receipt(&mut self, validator: Option<String>, summary: Option<Summary>) {
        self.receipt = Some(Receipt { id: self.load.id.clone(), url: self.load.url.clone(), validator, summary });
    }

    fn enter(&self, stage: Stage) {
        *lock(&self.stage) = stage;
        self.waker.wake(Trigger::Progress);
    }
}

/// A 5xx may be a proxy's, and a 409 means that the image holds something of another upload.
fn is_clean_refusal(error: &osimage_openstack::Error) -> bool {
    matches!(error.status(), Some(400..=499)) && error.kind() != CloudError::Conflict
}

fn cloud_error(error: osimage_openstack::Error) -> LoadError {
    let blame = match (error.kind(), error.status()) {
        (CloudError::Login | CloudError::Quota, _) | (_, Some(401 | 410 | 429)) => Blame::Account,
        (CloudError::Rejected | CloudError::Gone, _) | (_, Some(404 | 405 | 501)) => Blame::Method,
        _ => Blame::Cloud,
    };
    blamed(blame, error.into())
}

fn blamed(blame: Blame, failure: Failure) -> LoadError {
    LoadError { failure, blame }
}
