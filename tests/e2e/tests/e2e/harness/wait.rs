use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_secs(90);

/// Polls until `attempt` succeeds. Its last error is printed if it never does.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(last) => assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}\n{last}"),
        }
        // Long waits poll less often, to leave the processor to the servers.
        tokio::time::sleep((start.elapsed() / 8).clamp(Duration::from_millis(25), Duration::from_millis(400))).await;
    }
}

/// Polls until `condition` holds.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually(what, async || condition().await.then_some(()).ok_or_else(String::new)).await;
}
