//! The memory that all decoders and download windows share.
//!
//! Nobody waits while holding a lease, so there is no deadlock. Waiters are not queued: one that needs much does not
//! hold up those that need little.

use std::ops::RangeInclusive;

use tokio::sync::watch;

/// Memory that only buys speed, and is granted while enough stays free for others to start.
#[derive(Clone, Copy)]
pub enum Luxury {
    Threads,
    Window,
}

#[derive(Clone)]
pub struct Budget {
    total: u64,
    free: watch::Sender<u64>,
}

/// Goes back to the budget when dropped.
pub struct Lease {
    bytes: u64,
    free: watch::Sender<u64>,
}

impl Budget {
    pub fn new(total: u64) -> Self {
        Self { total, free: watch::Sender::new(total) }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// Waits for `bytes`, which must not exceed the total.
    pub async fn take(&self, bytes: u64) -> Lease {
        let mut changes = self.free.subscribe();
        loop {
            if let Some(lease) = self.try_take(bytes..=bytes, 0) {
                return lease;
            }
            // Cannot fail while `self` holds the sender.
            changes.changed().await.ok();
        }
    }

    /// As much of `wanted` as can be spared right now.
    pub fn take_spare(&self, purpose: Luxury, wanted: RangeInclusive<u64>) -> Option<Lease> {
        let keep_free = match purpose {
            Luxury::Threads => self.total / 5 * 2,
            Luxury::Window => self.total / 5,
        };
        self.try_take(wanted, keep_free)
    }

    fn try_take(&self, wanted: RangeInclusive<u64>, keep_free: u64) -> Option<Lease> {
        let mut lease = None;
        self.free.send_if_modified(|free| {
            let bytes = free.saturating_sub(keep_free).min(*wanted.end());
            if wanted.contains(&bytes) {
                *free -= bytes;
                lease = Some(Lease { bytes, free: self.free.clone() });
            }
            false
        });
        lease
    }
}

impl Lease {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.free.send_modify(|free| *free += self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_large_waiter_does_not_hold_up_small_ones() {
        let budget = Budget::new(100);
        let first = budget.take(60).await;
        let mut large = Box::pin(budget.take(70));
        assert!((&mut large).now_or_never().is_none());
        assert!(budget.take(40).now_or_never().is_some());
        drop(first);
        assert_eq!(large.await.bytes(), 70);
    }

    #[test]
    fn luxuries_leave_room_for_others_to_start() {
        let budget = Budget::new(100);
        let threads = budget.take_spare(Luxury::Threads, 10..=500).unwrap();
        assert!(budget.take_spare(Luxury::Threads, 10..=500).is_none());
        let window = budget.take_spare(Luxury::Window, 10..=500).unwrap();
        assert_eq!((threads.bytes(), window.bytes()), (60, 20));
    }
}
