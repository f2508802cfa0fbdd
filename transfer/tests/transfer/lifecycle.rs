//! Consumers that give up, or need a size.

use futures::StreamExt;
use osimage_transfer::Transfer;

use crate::support::*;

#[tokio::test]
async fn a_consumer_that_gives_up_gets_no_verdict_and_the_connection_closes() {
    let origin = Origin::start().await;
    let source = raw(origin.put("a", samples::raw(1, MIB)));
    origin.hold("a", 500_000);
    let all_closed = || origin.wait_for("a", |requests| requests.iter().all(|request| request.closed));

    let Transfer { body, verdict, .. } = open(&fetcher(), &source).await;
    drop(body);
    all_closed().await;
    assert!(verdict.wait().await.is_none());

    let Transfer { mut body, verdict, .. } = open(&fetcher(), &source).await;
    body.next().await.unwrap().unwrap();
    let still_reading = tokio::spawn(async move { while body.next().await.unwrap().is_ok() {} });
    tokio::task::yield_now().await;
    assert!(verdict.wait().await.is_none());
    still_reading.await.unwrap();
    all_closed().await;
}

#[tokio::test]
async fn an_unknown_size_becomes_known_only_for_verified_bytes() {
    let (origin, image) = (Origin::start().await, samples::raw(2, MIB + 7));
    let source = packed(origin.put("a", samples::gz(&image)));
    let transfer = open(&fetcher(), &source).await;
    assert_eq!(transfer.size, None);
    let transfer = transfer.with_known_size().await.unwrap();
    assert_eq!((transfer.size, transfer.validator.as_deref()), (Some(image.len() as u64), Some("\"v1\"")));
    assert!(drain(transfer).await.0 == image);

    let small = fetcher_with(Settings { max_image_size: 1 << 20, ..settings() });
    assert_error(open(&small, &source).await.with_known_size().await, Invalid, &["--max-image-size"]);
    let wrong = Source { digest: Some(digest("sha1", b"other")), ..source };
    assert_error(open(&fetcher(), &wrong).await.with_known_size().await, DigestMismatch, &[]);
}
