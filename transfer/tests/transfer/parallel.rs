//! Ranged requests beside the first connection.

use std::time::Duration;

use crate::support::*;

async fn slow_mirror(size: usize) -> (Origin, Vec<u8>, Source) {
    let (origin, image) = (Origin::start().await, samples::raw(1, size));
    origin.configure("a", |file| file.rate = Some(4 << 20));
    let source = raw(origin.put("a", &image));
    (origin, image, source)
}

/// With a budget of its own, so that other tests cannot take the window.
async fn assert_loads_alone(source: &Source, image: &[u8]) {
    assert!(load(&fetcher_with(settings()), source).await.unwrap() == image);
}

#[tokio::test]
async fn a_slow_mirror_is_read_in_parts_that_survive_cuts() {
    let (origin, image, source) = slow_mirror(20 * MIB + 5).await;
    origin.fail_first("a", 1, Fault::CutAt(u64::MAX));
    origin.fail_first("a", 3, Fault::CutAfter(70_000));
    assert_loads_alone(&source, &image).await;
    let requests = origin.requests("a");
    assert!(requests.len() > 8 && !requests[0].reached_end);
    assert!(requests[1..].iter().all(|request| request.status == 206 && request.header("if-range").is_some()));
}

#[tokio::test]
async fn parts_wait_in_a_bounded_window_behind_a_late_one() {
    let (origin, image, source) = slow_mirror(32 * MIB).await;
    let transfer = open(&fetcher_with(settings()), &source).await;
    let gate = osimage_testkit::origin::Gate::default();
    origin.fail_first("a", 1, Fault::Hold(0, gate.clone()));
    let watch = async {
        origin.wait_for("a", |requests| requests.iter().filter(|request| request.closed).count() >= 5).await;
        assert!(origin.requests("a").len() <= 12);
        gate.release();
    };
    assert!(tokio::join!(drain(transfer), watch).0.0 == image);
}

#[tokio::test]
async fn one_request_is_enough_without_ranges_a_validator_size_or_memory() {
    let check = async |size, memory_budget, change: fn(&mut osimage_testkit::origin::Behaviour)| {
        let (origin, image, source) = slow_mirror(size).await;
        origin.configure("a", change);
        assert!(load(&fetcher_with(Settings { memory_budget, ..settings() }), &source).await.unwrap() == image);
        assert_eq!(origin.requests("a").len(), 1);
    };
    tokio::join!(
        check(11 * MIB, 1 << 30, |file| file.accept_ranges = false),
        check(11 * MIB, 1 << 30, |file| (file.etag, file.last_modified) = (false, false)),
        check(4 * MIB, 1 << 30, |_| {}),
        check(11 * MIB, 1 << 20, |_| {}),
    );
}

#[tokio::test]
async fn the_first_connection_carries_on_when_others_are_refused_or_ignored() {
    for fault in [Fault::retry_after(429, "60"), Fault::status(200, "ranges ignored")] {
        let (origin, image, source) = slow_mirror(12 * MIB).await;
        let transfer = open(&fetcher_with(settings()), &source).await;
        origin.fail("a", fault);
        assert!(drain(transfer).await.0 == image);
        assert!(origin.requests("a").len() > 1 && origin.requests("a")[0].reached_end);
    }
}

#[tokio::test]
async fn parts_are_given_up_when_they_are_no_faster() {
    let (origin, image) = (Origin::start().await, samples::raw(2, 32 * MIB));
    // Slow enough that the mirror sets the pace even on a busy processor.
    origin.configure("a", |file| file.rate = Some(2 << 20));
    let transfer = open(&fetcher_with(settings()), &raw(origin.put("a", &image))).await;
    origin.configure("a", |file| (file.rate, file.delay) = (None, Duration::from_secs(4)));
    assert!(drain(transfer).await.0 == image);
    let last = origin.requests("a").pop().unwrap();
    assert!(last.reached_end && last.sent > 4 << 20, "{last:?}");
}
