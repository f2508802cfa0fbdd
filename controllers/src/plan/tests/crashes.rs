//! Thousands of seeded interleavings of faults, edits and restarts.

use std::collections::BTreeSet;
use std::time::Duration;

use osimage_api::conditions::{AVAILABLE, READY};
use osimage_openstack::{Image, ImageStatus};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::world::{Fault, JobEnd, Naming, PROJECT, Wish, World, bytes_of};
use crate::plan::{Kind, Leaving, Owner, Stamp};

#[derive(Clone, Debug)]
enum Happening {
    /// Some steps that work, and then one with this fault.
    Steps(u8, Fault),
    JobsEnd(JobEnd),
    Crash,
    TimePasses(u64),
    NewVersion(u8),
    NewNaming(Naming),
    NewTag(u8),
    Leave(Leaving),
}

const BYSTANDERS: [&str; 3] = ["other-project", "snapshot", "other-cluster"];

fn naming() -> impl Strategy<Value = Naming> {
    select(&[Naming::Hash, Naming::Url, Naming::Followed][..])
}

fn happening() -> impl Strategy<Value = Happening> {
    use JobEnd::*;
    let ends =
        &[Success, Success, Success, Success, SourceFails, ReplyLost, Spoiled, GlanceKilled, OnlyStaged, Truncated];
    let faults = &[Fault::None, Fault::None, Fault::Refused, Fault::ReplyLost];
    prop_oneof![
        40 => (0..8u8, select(&faults[..])).prop_map(|(count, fault)| Happening::Steps(count, fault)),
        24 => select(&ends[..]).prop_map(Happening::JobsEnd),
        10 => Just(Happening::Crash),
        12 => select(&[1, 100, 4000][..]).prop_map(Happening::TimePasses),
        10 => (1..5u8).prop_map(Happening::NewVersion),
        2 => naming().prop_map(Happening::NewNaming),
        3 => (0..3u8).prop_map(Happening::NewTag),
        1 => select(&[Leaving::Delete, Leaving::Detach][..]).prop_map(Happening::Leave),
    ]
}

fn ours(world: &World) -> Vec<&Image> {
    world.images.values().filter(|image| !BYSTANDERS.contains(&image.id.as_str())).collect()
}

/// Images that look like the object's own in every way but one.
fn plant_bystanders(world: &mut World) {
    let mut stamp = Stamp { revision: Some(9), ..Stamp::new(world.owner.clone()) };
    world.plant(BYSTANDERS[0], "elsewhere", 99, Some((&stamp, BYSTANDERS[0])));
    world.plant(BYSTANDERS[1], PROJECT, 99, Some((&stamp, "the-image-it-was-taken-from")));
    (stamp.owner, stamp.fingerprint) = (Owner { cluster: "there".into(), ..stamp.owner }, Some("other".into()));
    world.plant(BYSTANDERS[2], PROJECT, 99, Some((&stamp, BYSTANDERS[2])));
}

/// Holds after every single step.
fn check_always(world: &World, asked_for: &BTreeSet<String>, was_available: &mut bool) {
    if world.leaving.is_some() {
        return;
    }
    let available = world.status.is_true(AVAILABLE);
    assert!(available || !*was_available, "Available was taken away");
    *was_available = available;
    if available {
        let image = &world.images[world.status.id.as_ref().unwrap()];
        assert_eq!(image.status, ImageStatus::Active);
        assert!(asked_for.contains(image.hash_value.as_ref().unwrap()), "wrong bytes are available");
    }
}

fn check_at_rest(world: &World) {
    let images = ours(world);
    match world.leaving {
        Some(Leaving::Delete) => assert_eq!(images, Vec::<&Image>::new()),
        Some(_) => {
            assert!(
                images.iter().all(|it| it.status == ImageStatus::Active && Stamp::of(it, PROJECT).unwrap().detached)
            );
            assert!(world.status.id.as_ref().is_none_or(|id| world.images.contains_key(id)));
        }
        None => {
            let visible: Vec<_> = images.iter().filter(|image| !image.hidden).collect();
            let [image] = visible[..] else { panic!("not exactly one visible image: {images:#?}") };
            assert_eq!(world.status.id.as_ref(), Some(&image.id));
            assert_eq!(image.hash_value, Some(bytes_of(world.wish.version)));
            assert_eq!(image.tags, [world.wish.tag.to_string()].into());
            assert!(world.status.is_true(READY));
            let history: BTreeSet<_> = world.status.history.iter().map(|revision| &revision.id).collect();
            assert_eq!(history, images.iter().filter(|image| image.hidden).map(|image| &image.id).collect());
            assert!(history.len() <= world.wish.history_limit.into());
            let distinct: BTreeSet<_> = images.iter().map(|image| &image.hash_value).collect();
            assert_eq!(distinct.len(), images.len(), "the same bytes twice");
        }
    }
    assert_eq!(world.released, world.leaving.is_some(), "the finalizer is stuck");
}

fn play(kind: Kind, wish: Wish, happenings: Vec<Happening>) {
    let mut world = World::new(kind, wish);
    plant_bystanders(&mut world);
    let bystanders = world.images.clone();
    let (mut asked_for, mut was_available) = (BTreeSet::new(), false);
    let can_change = kind == Kind::OpenStackImage;
    for happening in happenings {
        asked_for.insert(bytes_of(world.wish.version));
        match happening {
            Happening::Steps(count, last) => {
                for fault in std::iter::repeat_n(Fault::None, count.into()).chain([last]) {
                    let pass_ended = world.step(fault).is_some();
                    check_always(&world, &asked_for, &mut was_available);
                    if pass_ended {
                        break;
                    }
                }
            }
            Happening::JobsEnd(end) => world.end_jobs(end),
            Happening::Crash => world.crash(),
            Happening::TimePasses(seconds) => world.now += Duration::from_secs(seconds),
            Happening::NewVersion(version) if world.wish.naming == Naming::Followed => world.wish.version = version,
            Happening::NewVersion(version) if can_change => world.edit(|world| world.wish.version = version),
            Happening::NewNaming(naming) if can_change => world.edit(|world| world.wish.naming = naming),
            Happening::NewTag(tag) => world.edit(|world| world.wish.tag = tag),
            Happening::Leave(leaving) if world.leaving.is_none() => world.edit(|world| world.leaving = Some(leaving)),
            _ => {}
        }
    }
    world.settle();
    check_at_rest(&world);
    assert!(bystanders.iter().all(|(id, before)| world.images.get(id) == Some(before)), "touched someone else's image");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(0x051_3a6e),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_openstack_image_is_never_wrong_lost_or_duplicated(
        naming in naming(),
        history_limit in 0..3u8,
        happenings in prop::collection::vec(happening(), 0..80),
    ) {
        play(Kind::OpenStackImage, Wish { naming, version: 1, tag: 0, history_limit }, happenings);
    }

    #[test]
    fn an_orc_image_is_never_wrong_lost_or_duplicated(
        naming in select(&[Naming::Hash, Naming::Url][..]),
        happenings in prop::collection::vec(happening(), 0..40),
    ) {
        play(Kind::Image, Wish { naming, version: 1, tag: 0, history_limit: 0 }, happenings);
    }
}
