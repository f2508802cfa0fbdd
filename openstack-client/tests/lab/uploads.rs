use std::time::Duration;

use futures::{StreamExt, stream};
use osimage_openstack::{ErrorKind::*, ImageStatus};
use osimage_testkit::proxy::{Fault, Rule};
use serde_json::json;
use sha2::{Digest, Sha512};

use crate::*;

/// More than the sockets on the way can hold, so the client is still writing when the server gives up.
fn endless() -> impl Stream<Item = io::Result<Bytes>> + Send + 'static {
    pieces(usize::MAX, 1 << 20)
}

#[tokio::test]
async fn bytes_arrive_whole_in_chunks_that_uwsgi_accepts() {
    let f = Fixture::new().await;
    let uwsgi = f.lab.extra_glance(&["uwsgi"]).await;
    let under_uwsgi = connect(&f.clouds.clone().glance_at(uwsgi.url()));
    let digest: String = Sha512::digest(vec![7; 3 << 20]).iter().map(|byte| format!("{byte:02x}")).collect();
    for cloud in [&f.cloud, &under_uwsgi] {
        for length in [CHUNKED, Length::Chunked { size_hint: Some(3 << 20) }, Length::Exact(3 << 20)] {
            let id = f.queued().await;
            let body = pieces(1, 0).chain(pieces(2, 3 << 19)).chain(pieces(1, 0));
            cloud.upload(&id, UploadTarget::File { store: Some("cheap".into()) }, length, body).await.unwrap();
            let image = cloud.get_image(&id).await.unwrap().unwrap();
            assert_eq!((image.status, image.hash_value.as_ref()), (ImageStatus::Active, Some(&digest)));
            assert_eq!(image.stores, ["cheap"]);
        }
    }
    assert!((1..=64 << 10).contains(&f.proxy.largest_chunk()));
    let chunked: Vec<_> = f.proxy.matching("PUT", "**").iter().map(|request| request.is_chunked()).collect();
    assert_eq!(chunked, [true, true, false]);
}

#[tokio::test]
async fn a_stream_that_does_not_end_well_commits_nothing() {
    let f = Fixture::new().await;
    let cloud = connect(&f.project.clouds());
    let hinted = Length::Chunked { size_hint: Some(2000) };
    let failure = || Some(Err(io::Error::other("wrong digest")));
    for (target, length, ending, cause) in [
        (FILE, CHUNKED, failure(), "wrong digest"),
        (FILE, hinted, failure(), "wrong digest"),
        (UploadTarget::Stage, hinted, failure(), "wrong digest"),
        (FILE, Length::Exact(2000), failure(), "wrong digest"),
        (FILE, Length::Exact(2000), Some(Ok(Bytes::from("more"))), "announced 2000 bytes"),
        (FILE, Length::Exact(2001), None, "announced 2001 bytes"),
    ] {
        let (id, glance) = (f.queued().await, f.glance.clone());
        let image = id.clone();
        let once_glance_reads = stream::once(async move {
            glance.wait_for(&image, |image| image["status"] != "queued").await;
            stream::iter(ending)
        });
        let body = pieces(2, 1000).chain(once_glance_reads.flatten());
        assert_fails(cloud.upload(&id, target, length, body).await, Body, cause);
        assert!(f.glance.wait_for(&id, |image| image["status"] == "queued").await["size"].is_null());
    }
}

#[tokio::test]
async fn dropping_an_upload_aborts_it() {
    let f = Fixture::new().await;
    let id = f.queued().await;
    tokio::select! {
        result = f.cloud.upload(&id, FILE, CHUNKED, pieces(1, 1000).chain(stream::pending())) => panic!("{result:?}"),
        _ = f.glance.wait_for(&id, |image| image["status"] == "saving") => {}
    }
    f.glance.wait_for(&id, |image| image["status"] == "queued").await;
}

#[tokio::test]
async fn only_glances_silence_is_a_stall() {
    let f = Fixture::new().await;
    let stall_timeout = Duration::from_secs(1);
    let cloud = connect_with(&f.clouds, &[], &Options { stall_timeout, ..Options::default() }).unwrap();
    let pause = move || tokio::time::sleep(stall_timeout * 3 / 2);

    let reply = f.proxy.add(Rule::new("PUT", "**", Fault::HoldReply).times(1));
    let slow_reply = async {
        reply.reached().await;
        pause().await;
        reply.release();
    };
    let slow_source = pieces(1, 10).chain(stream::once(pause()).flat_map(|()| pieces(1, 10)));
    let id = f.queued().await;
    tokio::join!(cloud.upload(&id, FILE, CHUNKED, slow_source), slow_reply).0.unwrap();

    f.proxy.add(Rule::new("PUT", "**", Fault::HoldBodyAfter(1000)).times(1));
    assert_fails(cloud.upload(&f.queued().await, FILE, CHUNKED, endless()).await, Transient, "accepted no data for 1s");
}

#[tokio::test]
async fn a_411_is_noticed_even_as_a_broken_connection() {
    let f = Fixture::new().await;
    let id = f.queued().await;
    f.proxy.add(Rule::new("PUT", "**", Fault::Reset).times(1));
    assert_fails(f.cloud.upload(&id, FILE, CHUNKED, endless()).await, Transient, "broke");
    assert!(!f.cloud.needs_content_length());

    f.proxy.add(Rule::new("PUT", "**", Fault::Reset).times(1));
    f.proxy.add(Rule::new("PUT", "**", Fault::RefuseChunked));
    for cloud in [&f.cloud, &connect(&f.clouds)] {
        assert_fails(cloud.upload(&id, FILE, CHUNKED, endless()).await, LengthRequired, "411");
        assert!(cloud.needs_content_length());
    }
    f.cloud.upload(&id, FILE, Length::Exact(10), pieces(1, 10)).await.unwrap();
}

#[tokio::test]
async fn refusals_are_told_apart() {
    let f = Fixture::new().await;
    let qcow2 = f.glance.create(json!({"disk_format": "qcow2"})).await;
    let format =
        assert_fails(f.cloud.upload(&qcow2, FILE, CHUNKED, pieces(1, 1 << 20)).await, Rejected, "does not match");
    assert!(!format.to_string().contains("application/octet-stream"), "{format}");

    let limited = f.lab.extra_glance(&["size-cap=100000", "quota=1000000", "import-methods="]).await;
    let cloud = connect(&f.clouds.clone().glance_at(limited.url()));
    let id = f.queued().await;
    for _ in 0..10 {
        assert_fails(cloud.upload(&id, FILE, CHUNKED, endless()).await, Rejected, "image is too large");
    }
    assert_fails(cloud.upload(&id, UploadTarget::Stage, CHUNKED, endless()).await, Rejected, "not available");
    let active = f.glance.create_active(json!({}), vec![7; 1_000_000]).await;
    assert_fails(cloud.upload(&id, FILE, CHUNKED, pieces(1, 1000)).await, Quota, "storage quota");
    assert_fails(cloud.upload(&active, FILE, CHUNKED, endless()).await, Conflict, "409");
    assert_fails(cloud.upload(&new_id(), FILE, CHUNKED, endless()).await, Gone, "404");

    let kill = async {
        f.glance.wait_for(&id, |image| image["status"] == "saving").await;
        limited.kill().await;
    };
    f.glance.delete(&active).await;
    let (result, ()) = tokio::join!(cloud.upload(&id, FILE, CHUNKED, pieces(1, 10).chain(stream::pending())), kill);
    assert_fails(result, Transient, "broke");
    assert_fails(cloud.get_image(&id).await, Transient, "no connection to Glance");
    limited.restart().await;
    assert_eq!(cloud.get_image(&id).await.unwrap().unwrap().status, ImageStatus::Saving);
}
