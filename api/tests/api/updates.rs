//! What may change after creation.

use serde_json::json;

use crate::{
    admission::agrees,
    cases::{ID, OK, content, download, hash, import, properties, resource},
    cluster::{Cluster, Kind, merge},
};

#[tokio::test]
async fn only_orcs_kind_freezes_content_and_properties() {
    let cluster = Cluster::new().await;
    let md5 = download(json!({"hash": hash("md5", 32)}));
    let min_disk = |size: i32| properties(json!({"minDiskGB": size}));
    for (before, change, verdicts) in [
        (json!({}), resource(json!({"name": "b", "tags": ["b"], "visibility": "public", "protected": true})), [OK; 2]),
        (json!({}), json!({"managedOptions": {"onDelete": "detach"}, "resyncPeriod": "1m"}), [OK; 2]),
        (import(json!({"id": ID})), import(json!({"id": ID.replace('6', "7")})), [OK; 2]),
        (json!({}), import(json!({"id": ID})), ["managementPolicy is immutable"; 2]),
        (json!({}), content(json!({"diskFormat": "iso"})), [OK, "content is immutable"]),
        (json!({}), download(json!({"url": "https://example.com/new"})), [OK, "content is immutable"]),
        (md5, download(json!({"hash": hash("sha1", 40)})), [OK, "hash is immutable"]),
        (min_disk(1), min_disk(2), [OK, "properties is immutable"]),
        (json!({}), min_disk(2), [OK; 2]),
    ] {
        for (kind, verdict) in Kind::BOTH.into_iter().zip(verdicts) {
            let mut object = cluster.create(&kind.object(&before)).await;
            merge(&mut object["spec"], &change);
            let outcome = cluster.replace(&object, "").await;
            assert!(agrees(&outcome, verdict), "{kind:?} {change}: {outcome:?}");
        }
    }
}
