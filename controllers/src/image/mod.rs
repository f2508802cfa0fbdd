//! Observes Glance, performs the planner's steps, and runs transfers as jobs. Knows nothing of Kubernetes.

mod assignment;
mod batch;
mod engine;
mod holdings;
mod job;
mod look;
mod meter;
mod metrics;
mod notice;
mod pass;
mod pool;
mod slots;
mod source;
mod task;
mod wake;
mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use assignment::Assignment;
pub use engine::{Connection, Engine, Settings};
pub use look::list_with_hidden;
pub use metrics::{Census, Metrics};
pub use notice::Notice;
pub use pass::Host;
pub use pool::Pool;
pub use source::source_access;
pub use wake::{Trigger, Waker};
pub use worker::Worker;

/// Nothing here leaves shared state half-changed, so one object's panic need not stop the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
