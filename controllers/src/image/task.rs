//! Background work that wakes its worker when it ends, and stops when it is dropped.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Trigger, Waker};
use crate::plan::Failure;

pub struct Task<T> {
    handle: AbortOnDropHandle<()>,
    result: oneshot::Receiver<T>,
}

impl<T: Send + 'static> Task<T> {
    pub fn spawn(waker: Waker, work: impl Future<Output = T> + Send + 'static) -> Self {
        let (sender, result) = oneshot::channel();
        let run = async move {
            match AssertUnwindSafe(work).catch_unwind().await {
                Ok(value) => drop(sender.send(value)),
                Err(_) => drop(sender),
            }
            waker.wake(Trigger::Job);
        };
        Self { handle: AbortOnDropHandle::new(tokio::spawn(run.in_current_span())), result }
    }

    /// `None` while it is still running.
    pub fn take(&mut self) -> Option<Result<T, Failure>> {
        match self.result.try_recv() {
            Ok(value) => Some(Ok(value)),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Closed) => Some(Err(Failure::transient("A job crashed; the log has the details"))),
        }
    }

    /// Returns once the work has been dropped, so that it sends nothing more.
    pub async fn cancel(self) {
        self.handle.abort();
        let _ = self.handle.await;
    }
}
