//! How long to wait before trying or looking again.

use std::time::Duration;

use jiff::Timestamp;

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(5 * 60);
pub const LONGEST_WHEN_COSTLY: Duration = Duration::from_secs(60 * 60);
const COSTLY_BYTES: u64 = 1_000_000_000;

/// A run of failures.
#[derive(Clone, Debug, Default)]
pub struct Backoff {
    failures: u32,
    moved: u64,
}

impl Backoff {
    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Counts bytes that a failed attempt moved for nothing.
    pub fn waste(&mut self, bytes: u64) {
        self.moved = self.moved.saturating_add(bytes);
    }

    pub fn is_costly(&self) -> bool {
        self.moved >= COSTLY_BYTES
    }

    /// Counts a failure and gives the delay. `jitter` is from 0 to 1.
    pub fn fail(&mut self, at_least: Option<Duration>, jitter: f64) -> Duration {
        let longest = if self.is_costly() { LONGEST_WHEN_COSTLY } else { LONGEST };
        let doubled = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(longest);
        self.failures = self.failures.saturating_add(1);
        doubled.mul_f64(1.0 - jitter / 4.0).max(FIRST).max(at_least.unwrap_or_default().min(LONGEST_WHEN_COSTLY))
    }
}

/// A fifth of the time already waited, so that polling adds at most that much to any wait.
pub fn poll_delay(waited: Duration) -> Duration {
    (waited / 5).clamp(Duration::from_millis(50), Duration::from_secs(15))
}

pub fn after(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays(mut backoff: Backoff, jitter: f64) -> Vec<u64> {
        (0..40).map(|_| backoff.fail(None, jitter).as_secs()).collect()
    }

    #[test]
    fn doubles_from_a_second_to_five_minutes() {
        let delays = delays(Backoff::default(), 0.0);
        assert_eq!(delays[..10], [1, 2, 4, 8, 16, 32, 64, 128, 256, 300]);
        assert_eq!(delays[39], 300);
    }

    #[test]
    fn jitter_shortens_by_at_most_a_quarter() {
        let delays = delays(Backoff::default(), 1.0);
        assert_eq!((delays[0], delays[39]), (1, 225));
    }

    #[test]
    fn reaches_an_hour_once_a_gigabyte_is_wasted() {
        let mut backoff = Backoff::default();
        backoff.waste(COSTLY_BYTES);
        assert_eq!(delays(backoff, 0.0)[39], 3600);
    }

    #[test]
    fn honours_retry_after_up_to_an_hour() {
        for (asked, given) in [(0, 1), (90, 90), (1_000_000, 3600)] {
            assert_eq!(Backoff::default().fail(Some(Duration::from_secs(asked)), 0.0).as_secs(), given);
        }
    }
}
