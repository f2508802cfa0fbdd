//! The object that an `image://` URL names, which is its follower's source.

use osimage_api::conditions::AVAILABLE;
use osimage_api::latest::{OpenStackImageSpec, OpenStackImageStatus};
use osimage_openstack::Scope;
use osimage_transfer::Digest;

use super::content::digest;
use super::{Failure, ObjectState, Stamp, Wait, scope_name};

const URL_PREFIX: &str = "image://";
/// Each object in a chain is read whenever its followers are reconciled.
const LONGEST_CHAIN: usize = 16;

#[derive(Clone, Debug)]
pub struct Leader {
    pub name: String,
    /// What it serves, once whoever hosts the follower has looked it up.
    pub image: Option<LeaderImage>,
}

/// A leader's serving image, as its status describes it. Candidates and unchecked images never show there.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct LeaderImage {
    pub id: String,
    /// Its project and region.
    pub scope: String,
    /// Glance's hash of the bytes that it holds.
    pub stored: Digest,
    /// The publisher's digest, which differs from `stored` after unpacking or converting.
    pub published: Digest,
    url: Option<String>,
    version: Option<String>,
    date: Option<String>,
    signed_by: Option<String>,
}

impl Leader {
    pub fn name_in_url(url: &str) -> Option<&str> {
        url.strip_prefix(URL_PREFIX)
    }

    pub fn name_in_spec(spec: &OpenStackImageSpec) -> Option<&str> {
        Self::name_in_url(&spec.resource.as_ref()?.content.as_ref()?.download.url)
    }
}

/// The names of an object, its leader, that one's leader and so on.
pub struct Chain(Vec<String>);

impl Chain {
    pub fn from(follower: &str) -> Self {
        Self(vec![follower.to_owned()])
    }

    /// Adds the leader of the last object, unless that closes a cycle.
    pub fn extend(&mut self, leader: &str) -> Result<(), Failure> {
        let is_cycle = self.0.iter().any(|name| name == leader);
        self.0.push(leader.to_owned());
        if is_cycle {
            let path = self.0.join(" -> ");
            return Err(Failure::invalid(format!(
                "The image:// URLs form a cycle: {path}. One of these needs a publisher"
            )));
        }
        if self.0.len() > LONGEST_CHAIN {
            return Err(Failure::invalid(format!("A chain of image:// URLs may have at most {LONGEST_CHAIN} objects")));
        }
        Ok(())
    }
}

impl LeaderImage {
    /// Gives the state that a follower is in if the object called `name` has nothing to follow.
    pub fn of(name: &str, status: &OpenStackImageStatus) -> Result<Self, ObjectState> {
        let (Some(id), Some(resource), true) = (&status.id, &status.resource, status.is_true(AVAILABLE)) else {
            return Err(ObjectState::Waiting(Wait::LeaderImage(name.to_owned())));
        };
        let Some(stored) = resource.common.hash.as_ref().map(digest) else {
            return Err(ObjectState::Failed(Failure::invalid(format!(
                "Glance has no hash of image {id}, which OpenStackImage {name} serves, so a copy could not be checked"
            ))));
        };
        let (cloud, source) = (status.cloud.clone().unwrap_or_default(), status.source.clone().unwrap_or_default());
        Ok(Self {
            id: id.clone(),
            scope: scope_name(&Scope { project_id: cloud.project, region: cloud.region.unwrap_or_default() }),
            // An imported image has no publisher.
            published: source.hash.as_ref().map_or_else(|| stored.clone(), digest),
            stored,
            url: source.url,
            version: source.version,
            date: source.date,
            signed_by: source.signed_by,
        })
    }

    /// Makes the stamp of a copy tell of the publisher, as the original's does.
    pub fn describe_in(&self, stamp: &mut Stamp) {
        stamp.digest = Some(self.published.clone());
        stamp.source = self.url.clone().or(stamp.source.take());
        stamp.extra.version = self.version.clone();
        stamp.extra.date = self.date.clone();
        stamp.extra.signed_by = self.signed_by.clone();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_is_refused_if_it_is_a_cycle_or_too_long() {
        let walk = |names: &str| {
            let mut chain = Chain::from("a");
            names.chars().try_for_each(|name| chain.extend(&name.to_string())).map_err(|failure| failure.message)
        };
        assert_eq!(walk("bcdefghijklmnop"), Ok(()));
        for (names, expected) in
            [("a", "cycle: a -> a."), ("bcb", "cycle: a -> b -> c -> b."), ("bcdefghijklmnopq", "at most 16 objects")]
        {
            assert!(walk(names).unwrap_err().contains(expected), "{names}");
        }
    }
}
