//! What is stored in Glance must mean the same in every release. A failure here calls for a migration, not a new value.

use std::collections::BTreeMap;

use osimage_openstack::Image;
use serde_json::json;

use super::world::{Naming, PROJECT, Wish, World};
use crate::plan::content::derive_id;
use crate::plan::stamp::Marking;
use crate::plan::{Kind, Stamp, Version};

const FINGERPRINT: &str = "v1-dddbc379cb72155a9da6764bb8e6d497cacaf7de87346e39a767615ecd2bb649";

#[test]
fn fingerprints_and_ids_never_change() {
    let world = World::new(Kind::OpenStackImage, Wish { naming: Naming::Hash, version: 1, tag: 0, history_limit: 0 });
    let mut content = world.desired().resource().unwrap().content.clone();
    content.url.set_password(Some("is no part of it")).unwrap();
    let table = [
        (Version::Digest(content.digest.clone().unwrap()), FINGERPRINT),
        (Version::Any, "v1-5715b918d604ed6802d85160a23e4614e8493f1de09c4119a17226c5bea4872d"),
        (Version::Validator("etag".into()), "v1-f354a1ecbd1498f37cdcd90c07cfc20708ae59c1f5762f27df6cb96ec18ba564"),
    ];
    for (version, expected) in table {
        assert_eq!(content.fingerprint(&version), expected, "{version:?}");
    }
    assert_eq!(content.origin(), "v1-b4849a696afd6b105670ec27f8821ac85f1d0cb5a16cb492f76ab5800bd9e190");
    assert_eq!(derive_id("uid", FINGERPRINT, 0), "583be12b-db17-43b6-b8c5-7e0c2c9e3d31");
}

#[test]
fn a_stamp_of_format_1_opens_whole() {
    let properties: BTreeMap<String, String> = serde_json::from_value(json!({
        "osimage_format": "1",
        "osimage_id": "id",
        "osimage_cluster": "cluster",
        "osimage_kind": "OpenStackImage",
        "osimage_namespace": "team",
        "osimage_name": "ubuntu",
        "osimage_fingerprint": FINGERPRINT,
        "osimage_aliases": r#"["v1-b","v1-a"]"#,
        "osimage_origin": "v1-c",
        "osimage_revision": "3",
        "osimage_replaced_at": "2026-01-02T03:04:05Z",
        "osimage_keys": r#"["a,b","min_disk"]"#,
        "osimage_members": r#"["project-b"]"#,
        "osimage_source": "https://example.com/disk.img",
        "osimage_digest": "md5:d41d8cd98f00b204e9800998ecf8427e",
        "osimage_expected_size": "100",
        "osimage_detached": "true",
    }))
    .unwrap();
    let mut image = Image { id: "id".into(), owner: Some(PROJECT.into()), properties, ..Image::default() };

    let written = Stamp::of(&image, PROJECT).unwrap().properties("id");
    assert_eq!(written, image.properties.iter().map(|(key, value)| (key.clone(), Some(value.clone()))).collect());

    image.properties.insert("osimage_format".into(), "2".into());
    assert!(matches!(Stamp::read(&image, PROJECT), Marking::Newer));
}
