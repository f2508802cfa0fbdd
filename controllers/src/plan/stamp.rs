//! The `osimage_*` properties that say whose an image is and what it holds. This is stored format.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use osimage_openstack::Image;
use osimage_transfer::Digest;

use super::{Kind, Owner};

const PREFIX: &str = Stamp::PREFIX;
const FORMAT: &str = "1";
const MOST_ALIASES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    pub owner: Owner,
    /// Absent for bytes that we did not load.
    pub fingerprint: Option<String>,
    /// Other fingerprints known to name the same bytes, newest last.
    pub aliases: Vec<String>,
    pub origin: Option<String>,
    /// Set once the image has passed every check. The highest is the newest.
    pub revision: Option<u64>,
    pub replaced_at: Option<Timestamp>,
    /// The properties and members that came from the spec, so that they go when it drops them.
    pub keys: BTreeSet<String>,
    pub members: BTreeSet<String>,
    pub source: Option<String>,
    pub digest: Option<Digest>,
    /// The size that a web-download must end with.
    pub expected_size: Option<u64>,
    pub detached: bool,
}

/// What an image's properties amount to, seen from one project.
pub enum Marking {
    Stamped(Box<Stamp>),
    Unstamped,
    /// Stamped in a format that this release does not know.
    Newer,
    /// Another project's image, or a snapshot that inherited a stamp.
    Foreign,
}

impl Stamp {
    pub const PREFIX: &str = "osimage_";
    pub const EXPECTED_SIZE: &str = "osimage_expected_size";

    pub fn new(owner: Owner) -> Self {
        Self {
            owner,
            fingerprint: None,
            aliases: Vec::new(),
            origin: None,
            revision: None,
            replaced_at: None,
            keys: BTreeSet::new(),
            members: BTreeSet::new(),
            source: None,
            digest: None,
            expected_size: None,
            detached: false,
        }
    }

    /// The stamp of one of `project`'s images, if it has one that counts.
    pub fn of(image: &Image, project: &str) -> Option<Self> {
        match Self::read(image, project) {
            Marking::Stamped(stamp) => Some(*stamp),
            _ => None,
        }
    }

    pub(super) fn read(image: &Image, project: &str) -> Marking {
        let text = |key: &str| image.properties.get(&format!("{PREFIX}{key}")).cloned();
        if image.owner.as_deref() != Some(project) || text("id").is_some_and(|id| id != image.id) {
            return Marking::Foreign;
        }
        if text("format").is_some_and(|format| format != FORMAT) {
            return Marking::Newer;
        }
        let owner = || {
            text("id")?;
            let kind = Kind::parse(&text("kind")?)?;
            Some(Owner { cluster: text("cluster")?, kind, namespace: text("namespace")?, name: text("name")? })
        };
        let Some(owner) = owner() else { return Marking::Unstamped };
        let list = |key: &str| -> Vec<String> {
            text(key).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
        };
        Marking::Stamped(Box::new(Self {
            owner,
            fingerprint: text("fingerprint"),
            aliases: list("aliases"),
            origin: text("origin"),
            revision: text("revision").and_then(|number| number.parse().ok()),
            replaced_at: text("replaced_at").and_then(|time| time.parse().ok()),
            keys: list("keys").into_iter().collect(),
            members: list("members").into_iter().collect(),
            source: text("source"),
            digest: text("digest").and_then(|digest| digest.parse().ok()),
            expected_size: text("expected_size").and_then(|number| number.parse().ok()),
            detached: text("detached").as_deref() == Some("true"),
        }))
    }

    /// Every property of the stamp; `None` for those that must be absent.
    pub fn properties(&self, image_id: &str) -> BTreeMap<String, Option<String>> {
        fn list<'a>(items: impl IntoIterator<Item = &'a String>) -> Option<String> {
            let items: Vec<_> = items.into_iter().collect();
            (!items.is_empty()).then(|| serde_json::json!(items).to_string())
        }
        [
            ("format", Some(FORMAT.to_owned())),
            ("id", Some(image_id.to_owned())),
            ("cluster", Some(self.owner.cluster.clone())),
            ("kind", Some(self.owner.kind.as_str().to_owned())),
            ("namespace", Some(self.owner.namespace.clone())),
            ("name", Some(self.owner.name.clone())),
            ("fingerprint", self.fingerprint.clone()),
            ("aliases", list(&self.aliases)),
            ("origin", self.origin.clone()),
            ("revision", self.revision.map(|number| number.to_string())),
            ("replaced_at", self.replaced_at.map(|time| format!("{time:.0}"))),
            ("keys", list(&self.keys)),
            ("members", list(&self.members)),
            ("source", self.source.clone()),
            ("digest", self.digest.as_ref().map(Digest::to_string)),
            ("expected_size", self.expected_size.map(|size| size.to_string())),
            ("detached", self.detached.then(|| "true".to_owned())),
        ]
        .into_iter()
        .map(|(key, value)| (format!("{PREFIX}{key}"), value))
        .collect()
    }

    /// The properties that find an object's images, whichever cluster stamped them.
    pub fn search_by_object(owner: &Owner) -> BTreeMap<String, String> {
        [("namespace", &owner.namespace), ("name", &owner.name)]
            .map(|(key, value)| (format!("{PREFIX}{key}"), value.clone()))
            .into()
    }

    pub fn search_by_cluster(cluster: &str) -> BTreeMap<String, String> {
        [(format!("{PREFIX}cluster"), cluster.to_owned())].into()
    }

    pub fn is_accepted(&self) -> bool {
        self.revision.is_some()
    }

    /// True unless the image is known to hold other bytes.
    pub fn may_hold(&self, fingerprint: &str) -> bool {
        self.fingerprint.as_ref().is_none_or(|own| own == fingerprint) || self.aliases.iter().any(|a| a == fingerprint)
    }

    pub fn add_alias(&mut self, fingerprint: String) {
        if !self.may_hold(&fingerprint) {
            self.aliases.push(fingerprint);
            self.aliases.drain(..self.aliases.len().saturating_sub(MOST_ALIASES));
        }
    }

    /// The same bytes under a new owner, who did not set the last one's properties and members.
    pub fn claimed_by(&self, owner: &Owner) -> Self {
        let (keys, members) = Default::default();
        Self { owner: owner.clone(), detached: false, keys, members, ..self.clone() }
    }
}
