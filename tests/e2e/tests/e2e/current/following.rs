use futures::future::join_all;
use osimage_testkit::{
    origin::{Behaviour, Fault},
    samples,
};
use serde_json::json;

use super::{assert_serves, checksum_line, disk, hash, history_of, named};
use crate::harness::{Fixture, Kind, Object, SECRET};

/// A file that is replaced in place, and the object that follows it.
struct Feed<'a> {
    test: &'a Fixture,
    name: &'static str,
    /// What a poll asks for.
    polled: String,
    object: Object,
}

impl<'a> Feed<'a> {
    async fn follow(test: &'a Fixture, name: &'static str, with_checksum_file: bool) -> Self {
        let polled = if with_checksum_file { format!("{name}.sum") } else { name.to_owned() };
        let sums = with_checksum_file.then(|| test.origin.url(&polled).to_string());
        let feed = Self { test, name, polled, object: test.object(Kind::Ours, name) };
        feed.publish(&disk(1));
        let download = json!({"pollInterval": "1s", "checksumURL": sums});
        test.apply(Kind::Ours.load(name, test.origin.url(name)).method("file").download(download)).await;
        feed
    }

    fn publish(&self, data: &[u8]) {
        self.test.origin.put(self.name, data);
        self.test.origin.put(&format!("{}.sum", self.name), checksum_line(self.name, data));
    }

    /// The start of a poll shows that the one before it has been dealt with.
    async fn pass_a_poll(&self) {
        let seen = self.test.origin.requests(&self.polled).len();
        self.test.origin.wait_for(&self.polled, |requests| requests.len() >= seen + 2).await;
    }

    fn downloads(&self) -> usize {
        self.test.origin.downloads(self.name)
    }
}

#[tokio::test]
async fn only_new_content_rolls_over() {
    let test = Fixture::new().await;
    let proxy = test.proxy(SECRET).await;
    let _controller = test.run(&[]).await;
    test.origin.configure("date", |behaviour| behaviour.etag = false);
    join_all([("sums", true), ("etag", false), ("date", false)].map(async |(name, with_checksum_file)| {
        let feed = Feed::follow(&test, name, with_checksum_file).await;
        let old = feed.object.ready().await;
        feed.pass_a_poll().await;
        assert_eq!(feed.downloads(), 1, "{name}");
        let last_status = test.origin.requests(&feed.polled).pop().unwrap().status;
        assert_eq!(last_status, if with_checksum_file { 200 } else { 304 }, "{name}");

        feed.publish(&disk(2));
        let new = feed.object.replaced(&old).await;
        test.assert_holds(&new, &disk(2)).await;
        let object = feed.object.get().await;
        assert_eq!(history_of(&object), [old]);
        assert_eq!(object["status"]["source"]["hash"], hash("sha256", &disk(2)));
        assert_eq!((feed.downloads(), named(&test, name).await), (2, vec![new]), "{name}");
    }))
    .await;
    assert_eq!(proxy.count("POST", "/v2/images"), 6);
}

#[tokio::test]
async fn the_same_bytes_again_keep_their_id() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let touched = async {
        let feed = Feed::follow(&test, "touched", false).await;
        let id = feed.object.ready().await;
        feed.publish(&disk(1));
        test.origin.wait_for("touched", |_| feed.downloads() == 2).await;
        feed.pass_a_poll().await;
        assert_eq!((feed.object.ready().await, feed.downloads()), (id, 2));
        assert_eq!(test.images_of("touched").await.len(), 1);
    };
    let without_validators = async {
        test.origin
            .configure("mute", |it| *it = Behaviour { etag: false, last_modified: false, ..Behaviour::default() });
        let feed = Feed::follow(&test, "mute", false).await;
        let id = feed.object.available().await;
        feed.pass_a_poll().await;
        feed.pass_a_poll().await;
        assert_eq!(feed.object.available().await, id);
        feed.publish(&disk(2));
        let object = feed.object.wait("roll over", |object| !history_of(object).is_empty()).await;
        assert_eq!(history_of(&object), [id]);
        test.assert_holds(&feed.object.available().await, &disk(2)).await;
        feed.object.remove().await;
    };
    tokio::join!(touched, without_validators);
}

#[tokio::test]
async fn a_publisher_that_is_down_changes_nothing_even_across_a_restart() {
    let test = Fixture::new().await;
    let mut controller = test.run(&[]).await;
    let feeds = [Feed::follow(&test, "sums", true).await, Feed::follow(&test, "etag", false).await];
    let ids = join_all(feeds.iter().map(|feed| feed.object.ready())).await;

    for status in [503, 404] {
        for feed in &feeds {
            test.origin.heal(&feed.polled);
            test.origin.fail(&feed.polled, Fault::status(status, "away"));
        }
        for (feed, id) in feeds.iter().zip(&ids) {
            feed.object.reports("TransientError", &format!(" {status}")).await;
            assert_serves(&feed.object, id, true).await;
        }
        controller.restart().await;
    }

    feeds.iter().for_each(|feed| test.origin.heal(&feed.polled));
    join_all(feeds.iter().zip(&ids).map(async |(feed, id)| {
        assert_eq!((&feed.object.ready().await, feed.downloads()), (id, 1));
    }))
    .await;

    controller.kill();
    feeds.iter().for_each(|feed| feed.publish(&disk(2)));
    controller.restart().await;
    for (feed, id) in feeds.iter().zip(&ids) {
        test.assert_holds(&feed.object.replaced(id).await, &disk(2)).await;
    }
}

#[tokio::test]
async fn a_broken_release_is_never_final() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let feed = Feed::follow(&test, "disk", true).await;
    let old = feed.object.ready().await;

    feed.publish(&samples::qcow2(1));
    feed.object.reports("TransientError", "qcow2").await;
    assert_serves(&feed.object, &old, false).await;

    feed.publish(&disk(2));
    test.assert_holds(&feed.object.replaced(&old).await, &disk(2)).await;
    assert_eq!(test.images_of("disk").await.len(), 2);
}

#[tokio::test]
async fn without_an_interval_a_checksum_file_is_read_once() {
    let test = Fixture::new().await;
    let mut controller = test.run(&[]).await;
    let (url, sums) = (test.origin.put("disk", disk(1)), test.origin.put("SUMS", checksum_line("disk", &disk(1))));
    let object =
        test.apply(Kind::Ours.load("disk", url).method("file").download(json!({"checksumURL": sums.as_str()}))).await;
    let id = object.ready().await;

    test.origin.put("disk", disk(2));
    test.origin.put("SUMS", checksum_line("disk", &disk(2)));
    controller.restart().await;
    object.patch_resource(json!({"tags": ["edited"]})).await;
    assert_eq!((object.ready().await, test.origin.requests("SUMS").len()), (id, 1));
}
