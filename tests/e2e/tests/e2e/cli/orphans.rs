use osimage_testkit::proxy::Proxy;
use serde_json::json;

use super::Home;
use crate::harness::{DISK_SIZE, Fixture, Kind, text};

#[tokio::test]
async fn lists_this_clusters_images_that_have_no_object() {
    let test = Fixture::new().await;
    let controller = test.run(&[]).await;
    let load = |kind: Kind, name, path| kind.load(name, test.serve(path).0).method("file");
    let loaded = async |manifest| test.apply(manifest).await.ready().await;
    let (_, old, detached) = tokio::join!(
        loaded(load(Kind::Ours, "alive", "1")),
        loaded(load(Kind::Ours, "lost", "2")),
        loaded(Kind::Orc.load("left", test.serve("3").0).detach()),
    );
    let (_, lost) = tokio::join!(loaded(load(Kind::Ours, "alive", "4")), loaded(load(Kind::Ours, "lost", "5")));
    test.object(Kind::Orc, "left").remove().await;
    drop(controller);
    let object = test.object(Kind::Ours, "lost");
    object.patch(json!({"metadata": {"finalizers": null}})).await;
    object.remove().await;
    // The published Image names the id until the garbage collector takes it.
    test.object(Kind::Orc, "lost").gone().await;

    let proxy = Proxy::start(test.lab.glance_url()).await;
    let home = Home::with(&test.project.clouds().glance_at(proxy.url()));
    let from_a_file = home.load(&[load(Kind::Ours, "local", "6")], &[]).await.id("local");
    let mut inherited = test.image(&lost).await;
    inherited.as_object_mut().unwrap().retain(|key, _| key.starts_with("osimage_"));
    let _snapshot = test.glance.create(inherited).await;

    proxy.clear_log();
    let kubeconfig = test.lab.kubeconfig();
    let command = ["orphans", "--os-cloud", "openstack", "--kubeconfig", kubeconfig.to_str().unwrap()];
    let orphans = async |flags: &[&str]| home.run(&[&command[..], flags].concat()).await;
    let ids = orphans(&["-o", "id"]).await;
    let (mut found, mut expected) = (ids.success().lines().collect::<Vec<_>>(), [&*old, &lost, &detached]);
    found.sort();
    expected.sort();
    assert_eq!(found, expected);

    let (entries, table) = (orphans(&["-o", "json"]).await.json(), orphans(&[]).await);
    for (id, kind, name, on_purpose) in [(&old, "OpenStackImage", "lost", "no"), (&detached, "Image", "left", "yes")] {
        let object = format!("{}/{name}", test.name);
        let expected = json!({
            "id": id, "name": name, "object": format!("{kind} {object}"), "sizeB": DISK_SIZE,
            "createdAt": text(&test.image(id).await["created_at"]), "detached": on_purpose == "yes",
        });
        assert!(entries.as_array().unwrap().contains(&expected), "{expected:#} in {entries:#}");
        let mut row: Vec<_> =
            table.success().lines().find(|row| row.contains(id)).unwrap().split_whitespace().collect();
        let age = row.remove(4);
        assert!(age.trim_end_matches(['s', 'm']).parse::<u8>().is_ok(), "{age}");
        assert_eq!(row, [id, name, kind, &object, "256.00", "KiB", on_purpose]);
    }
    assert_eq!(orphans(&["-o", "id", "--cluster-id", "local"]).await.success(), format!("{from_a_file}\n"));
    assert_eq!(orphans(&["-o", "json", "--cluster-id", "unknown"]).await.json(), json!([]));
    assert_eq!(proxy.count("GET", "/**"), proxy.requests().len());
}
