//! Following a source that names another version at every poll, on a cloud that is slower than the interval.

use std::time::Duration;

use super::world::{Fault, JobEnd, Naming, Wish, World, bytes_of};
use crate::plan::Kind;

const LONGER_THAN_THE_INTERVAL: Duration = Duration::from_secs(61);

#[test]
fn a_poll_never_overtakes_the_load_of_the_last_answer() {
    let wish = Wish { naming: Naming::Unmarked, version: 1, tag: 0, history_limit: 1 };
    let mut world = World::new(Kind::OpenStackImage, wish);
    for version in 1..=3 {
        world.wish.version = version;
        for _ in 0..100 {
            world.step(Fault::None);
            world.now += LONGER_THAN_THE_INTERVAL;
            world.end_jobs(JobEnd::Success);
        }
        let served = world.status.id.as_ref().and_then(|id| world.images[id].hash_value.clone());
        assert_eq!(served, Some(bytes_of(version)), "{:#?}", world.status);
    }
}
