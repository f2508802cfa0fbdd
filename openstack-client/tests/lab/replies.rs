//! Replies that are not Glance's.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use osimage_openstack::{ErrorKind::*, Query};
use osimage_testkit::proxy::{Fault, Rule};

use crate::*;

#[tokio::test]
async fn they_are_transient_and_never_shown() {
    let f = Fixture::new().await;
    let id = f.queued().await;
    let json = |status, body| Fault::answer(status, "application/json", body);
    let others = [json(404, r#"{"message": "Error: no route"}"#), json(200, "{}"), Fault::Reset];
    for fault in [200, 400, 403, 404, 409, 413, 502].map(Fault::html).into_iter().chain(others) {
        f.proxy.add(Rule::new("*", "**", fault));
        for result in [
            f.cloud.get_image(&id).await.map(drop),
            f.cloud.list_images(&Query::default()).await.map(drop),
            f.cloud.create_image(&id, "raw", "bare", &[]).await.map(drop),
            f.cloud.add_member(&id, "a").await,
            f.cloud.delete_image(&id).await,
            f.cloud.upload(&id, FILE, CHUNKED, pieces(1, 10)).await,
        ] {
            assert!(!assert_fails(result, Transient, "Glance").to_string().contains("Error"));
        }
        f.proxy.heal();
    }
}

#[tokio::test]
async fn a_connection_that_a_server_may_be_closing_as_idle_is_not_reused() {
    let f = Fixture::new().await;
    f.cloud.get_image(&new_id()).await.unwrap();
    // Idleness is the subject: this is just short of gunicorn's two seconds.
    tokio::time::sleep(Duration::from_millis(1900)).await;
    f.cloud.get_image(&new_id()).await.unwrap();
    assert_eq!(f.proxy.connections(), 2);
}

#[tokio::test]
async fn only_reads_are_repeated_on_a_broken_connection() {
    let f = Fixture::new().await;
    let id = new_id();
    f.proxy.add(Rule::new("*", "**", Fault::DropReply).times(2));
    assert_fails(f.cloud.create_image(&id, "raw", "bare", &[]).await, Transient, "broke");
    assert!(f.cloud.get_image(&id).await.unwrap().is_some());
    assert_eq!((f.proxy.count("POST", "**"), f.proxy.count("GET", "**")), (1, 2));
}

#[tokio::test]
async fn retry_after_is_passed_on_up_to_an_hour() {
    let f = Fixture::new().await;
    for (header, seconds) in [("7", Some(7)), ("Fri, 01 Jan 2100 00:00:00 GMT", Some(3600)), ("soon", None)] {
        f.proxy.add(Rule::new("*", "**", Fault::html(429).header("retry-after", header)).times(1));
        let error = assert_fails(f.cloud.get_image("a").await, Transient, "429");
        assert_eq!((error.status(), error.retry_after()), (Some(429), seconds.map(Duration::from_secs)));
    }
}

#[tokio::test]
async fn oversize_replies_are_refused() {
    let f = Fixture::new().await;
    for fault in [Fault::EndlessReply, Fault::answer(200, "application/json", "0,".repeat(600_000))] {
        f.proxy.add(Rule::new("*", "**", fault).times(1));
        assert_fails(f.cloud.get_image("a").await, Transient, "exceeds the limit of 16 MiB");
    }
}

#[tokio::test]
async fn redirects_stay_within_the_origin() {
    let f = Fixture::new().await;
    let (id, elsewhere) = (f.queued().await, Proxy::start(f.lab.glance_url()).await);
    let redirect = |base: &str| Fault::html(307).header("location", format!("{base}/v2/images/{id}"));
    f.keystone.add(Rule::new("*", "**", redirect(elsewhere.url())).times(1));
    assert_fails(connect(&f.clouds).scope().await, Transient, "redirect that is not followed");
    f.proxy.add(Rule::new("*", "**", redirect(elsewhere.url())).times(1));
    assert_fails(f.cloud.get_image(&id).await, Transient, "redirect that is not followed");
    assert_eq!(elsewhere.connections(), 0);

    f.proxy.add(Rule::new("*", "**", redirect(f.proxy.url())).times(1));
    assert!(f.cloud.get_image(&id).await.unwrap().is_some());
    let endless = f.proxy.add(Rule::new("*", "**", redirect(f.proxy.url())));
    assert_fails(f.cloud.get_image(&id).await, Transient, "redirect");
    assert_eq!(endless.hits(), 6);
}

#[tokio::test]
async fn each_request_is_reported() {
    let f = Fixture::new().await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let on_request = Arc::new(move |name, status, _| log.lock().unwrap().push((name, status)));
    let cloud = connect_with(&f.clouds, &[], &Options { on_request: Some(on_request), ..Options::default() }).unwrap();
    f.proxy.add(Rule::new("DELETE", "**", Fault::Reset));
    // Spawning also shows that the futures are Send.
    let calls = tokio::spawn(async move {
        cloud.get_image("a").await.unwrap();
        cloud.delete_image("a").await.unwrap_err();
        cloud.list_images(&Query { ids: vec![new_id()], ..Query::default() }).await.unwrap();
        cloud.upload("a", FILE, Length::Exact(0), pieces(0, 0)).await.unwrap_err();
    });
    calls.await.unwrap();
    let expected = [("login", Some(201)), ("get_image", Some(404)), ("delete_image", None), ("list_images", Some(200))];
    assert_eq!(*seen.lock().unwrap(), expected);
}
