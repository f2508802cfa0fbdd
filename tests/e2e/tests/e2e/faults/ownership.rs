//! Images that look like an object's own, and are not.

use osimage_testkit::{
    lab::Glance,
    proxy::{Fault, Rule},
    samples::raw,
};
use serde_json::{Value, json};

use super::{IMAGES, TRANSIENT};
use crate::harness::{Fixture, Kind, Kind::*, SECRET, text};

/// An active image with the name and stamp of `original`, and then `changes`. Its stamp names its own id unless
/// `changes` says otherwise.
async fn imitate(glance: &Glance, original: &Value, changes: Value) -> String {
    let mut fields = original.as_object().unwrap().clone();
    fields.retain(|key, _| key == "name" || key.starts_with("osimage_"));
    let id = json!(uuid::Uuid::new_v4().to_string());
    fields.extend([("id".into(), id.clone()), ("osimage_id".into(), id)]);
    fields.extend(changes.as_object().unwrap().clone());
    glance.create_active(fields.into(), raw(1, 1024)).await
}

#[tokio::test]
async fn only_its_own_image_is_adopted_edited_or_deleted() {
    let test = Fixture::new().await;
    let _controller = test.run(&[]).await;
    let theirs = test.lab.project().await.glance().await;
    for kind in Kind::BOTH {
        let name = kind.name("disk");
        let (url, disk) = test.serve(&name);
        let manifest = kind.load(&name, url);
        let object = test.apply(manifest.clone()).await;
        let original = test.image(&object.ready().await).await;
        object.remove().await;

        // Once shared and accepted, another project's images are listed like public ones.
        let mut others = vec![
            imitate(&theirs, &original, json!({})).await,
            theirs.create_active(json!({"name": name}), raw(1, 1024)).await,
        ];
        for id in &others {
            let (members, project) = (format!("{IMAGES}/{id}/members"), &test.project.id);
            theirs.call("POST", &members, json!({"member": project})).await;
            test.glance.call("PUT", &format!("{members}/{project}"), json!({"status": "accepted"})).await;
        }
        // An `Image` would borrow another object's image of its own name.
        let lent = if kind == Orc { "lent" } else { &name };
        for changes in [
            json!({"osimage_id": original["id"]}),
            json!({"osimage_cluster": "another", "name": lent}),
            json!({"osimage_namespace": "another", "name": lent}),
        ] {
            others.push(imitate(&test.glance, &original, changes).await);
        }
        let look = async || futures::future::join_all(others.iter().map(|id| test.image(id))).await;
        let before = look().await;

        test.apply(manifest).await;
        test.assert_holds(&object.ready().await, &disk).await;
        object.patch_resource(json!({"tags": ["edited"]})).await;
        object.ready().await;
        object.remove().await;
        assert_eq!(look().await, before, "{name}");
    }
}

#[tokio::test]
async fn a_failed_list_is_an_error_and_never_no_match() {
    let test = Fixture::new().await;
    let glance = test.proxy(SECRET).await;
    let _controller = test.run(&[]).await;
    let leaving = test.apply(Ours.load("leaving", test.serve("leaving").0)).await;
    let leaving_id = leaving.ready().await;
    let (url, disk) = test.serve("present");
    let present = test.glance.create_active(json!({"name": "present"}), disk).await;

    glance.add(Rule::new("GET", IMAGES, Fault::answer(200, "text/html", "<html>Down for maintenance</html>")));
    glance.clear_log();
    leaving.delete().await;
    let claiming = test.apply(Orc.load("present", url)).await;
    let importing = test.apply(Ours.import("importing", json!({"filter": {"name": "present"}}))).await;
    for object in [&leaving, &claiming, &importing] {
        object.reports(TRANSIENT, "cannot list images").await;
    }
    assert_eq!(glance.count("POST", IMAGES), 0);

    glance.heal();
    assert_eq!([claiming.ready().await, importing.ready().await], [&*present; 2]);
    leaving.gone().await;
    assert_eq!(test.glance.get(&leaving_id).await, None);
    assert_eq!(text(&test.image(&present).await["osimage_name"]), "present");
}
