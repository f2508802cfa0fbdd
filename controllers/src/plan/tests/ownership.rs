//! What a managed object without `status.id` does with an image that it finds.

use super::world::{Naming, PROJECT, Wish, World};
use crate::plan::{Kind, Owner, Stamp, Version};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Owned,
    Borrowed,
    History,
    Ignored,
}

#[derive(Clone, Copy, Debug)]
enum Whose {
    Own,
    FormerCluster,
    OtherObject,
    OtherCluster,
    Unstamped,
}

fn fate(kind: Kind, whose: Whose, same_bytes: Option<bool>, detached: bool) -> Fate {
    let mut world = World::new(kind, Wish { naming: Naming::Hash, version: 1, tag: 0, history_limit: 2 });
    world.came_from = Some("former".into());
    let content = world.desired().resource().unwrap().content.clone();
    let wanted = content.fingerprint(&Version::Digest(content.digest.clone().unwrap()));
    let own = world.owner.clone();
    let owner = match whose {
        Whose::Own => Some(own),
        Whose::FormerCluster => Some(Owner { cluster: "former".into(), ..own }),
        Whose::OtherObject => Some(Owner { name: "other".into(), ..own }),
        Whose::OtherCluster => Some(Owner { cluster: "there".into(), ..own }),
        Whose::Unstamped => None,
    };
    let fingerprint = same_bytes.map(|same| if same { wanted } else { "other".into() });
    let stamp = owner.map(|owner| Stamp { fingerprint, detached, revision: Some(1), ..Stamp::new(owner) });
    world.plant(
        "found",
        PROJECT,
        if same_bytes == Some(false) { 2 } else { 1 },
        stamp.as_ref().map(|it| (it, "found")),
    );
    let before = world.images["found"].clone();

    world.settle();

    let after = &world.images["found"];
    let is_ours = Stamp::of(after, PROJECT).is_some_and(|stamp| stamp.owner == world.owner && !stamp.detached);
    match (world.status.id.as_deref() == Some("found"), *after == before) {
        (true, _) if is_ours => Fate::Owned,
        (true, true) => Fate::Borrowed,
        (false, true) => Fate::Ignored,
        (false, false) if is_ours && after.hidden && world.status.history[0].id == "found" => Fate::History,
        _ => panic!("changed an image that is not ours: {after:#?}"),
    }
}

#[test]
fn each_kind_takes_only_what_it_may() {
    use {Fate::*, Whose::*};
    let (same, other, unknown) = (Some(true), Some(false), None);
    let table = [
        (Own, same, false, [Owned, Owned]),
        (Own, same, true, [Owned, Owned]),
        (Own, unknown, true, [Owned, Owned]),
        (Own, other, false, [History, Ignored]),
        (Own, other, true, [Ignored, Ignored]),
        (FormerCluster, same, false, [Owned, Owned]),
        (FormerCluster, other, false, [History, Ignored]),
        (Unstamped, unknown, false, [Ignored, Owned]),
        (OtherObject, same, true, [Ignored, Owned]),
        (OtherObject, other, true, [Ignored, Ignored]),
        (OtherObject, same, false, [Ignored, Borrowed]),
        (OtherCluster, same, false, [Ignored, Borrowed]),
        (OtherCluster, unknown, false, [Ignored, Borrowed]),
        (OtherCluster, other, false, [Ignored, Ignored]),
    ];
    for (whose, bytes, detached, expected) in table {
        let fates = [Kind::OpenStackImage, Kind::Image].map(|kind| fate(kind, whose, bytes, detached));
        assert_eq!(fates, expected, "{whose:?}, same bytes {bytes:?}, detached {detached}");
    }
}
