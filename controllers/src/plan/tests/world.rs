//! A model of what the planner acts on: Glance's records, an object, and a process that can die at any step.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use osimage_api::{OpenStackImageSpec, OpenStackImageStatus};
use osimage_openstack::{Change, Image, ImageStatus, Scope};
use osimage_transfer::{Algorithm, Digest, Summary};
use serde_json::{Value, json};

use crate::plan::*;

pub const PROJECT: &str = "project";
const LOCK: &str = "os_glance_import_task";
const FAILED: &str = "os_glance_failed_import";
const SIZE: u64 = 100;
const TIMEOUTS: Timeouts = Timeouts { upload: Duration::from_secs(60), import: Duration::from_secs(3600) };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// The call fails and has no effect.
    Refused,
    /// The call has its effect, and then fails.
    ReplyLost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobEnd {
    Success,
    SourceFails,
    ReplyLost,
    /// Glance rejects the bytes and leaves the image unusable.
    Spoiled,
    /// Glance dies and leaves the image as it was mid-transfer.
    GlanceKilled,
    /// Staging completes, and the import is never requested.
    OnlyStaged,
    /// A web-download is cut short, and Glance activates it.
    Truncated,
}

/// How a spec names its bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    Hash,
    Url,
    Followed,
    /// Followed, at a server that sends no validator.
    Unmarked,
}

#[derive(Clone, Debug)]
pub struct Wish {
    pub naming: Naming,
    pub version: u8,
    pub tag: u8,
    pub history_limit: u8,
}

pub struct World {
    pub images: BTreeMap<String, Image>,
    taken: BTreeSet<String>,
    /// The images whose upload this process broke off, and which Glance may yet reset.
    cut_off: BTreeSet<String>,
    pub now: Timestamp,
    pub owner: Owner,
    pub came_from: Option<String>,
    pub wish: Wish,
    pub leaving: Option<Leaving>,
    generation: i64,
    pub status: OpenStackImageStatus,
    scope: Option<String>,
    pub released: bool,
    pub memory: Memory,
    /// The pass under way: its view, and the object as it was when the pass began.
    pass: Option<(Observed, Desired, Record, i64)>,
    seen_generation: i64,
}

pub fn bytes_of(version: u8) -> String {
    format!("{version:0128x}")
}

fn digest_of(version: u8) -> Digest {
    Digest { algorithm: Algorithm::Sha256, value: format!("{version:064x}") }
}

impl Wish {
    pub fn spec(&self) -> OpenStackImageSpec {
        let url = format!("https://example.com/{}", self.version);
        let download: Value = match self.naming {
            Naming::Hash => {
                json!({"url": url, "hash": {"algorithm": "sha256", "value": digest_of(self.version).value}})
            }
            Naming::Url => json!({"url": url}),
            Naming::Followed => {
                json!({"url": "https://example.com/latest", "checksumURL": "https://example.com/SUMS", "pollInterval": "1m"})
            }
            Naming::Unmarked => json!({"url": "https://example.com/latest", "pollInterval": "1m"}),
        };
        serde_json::from_value(json!({
            "cloudCredentialsRef": {"secretName": "cloud", "cloudName": "openstack"},
            "revisionHistoryLimit": self.history_limit,
            "resource": {"name": "disk", "tags": [self.tag.to_string()], "content": {"diskFormat": "raw", "download": download}},
        }))
        .unwrap()
    }
}

impl World {
    pub fn new(kind: Kind, wish: Wish) -> Self {
        Self {
            images: BTreeMap::new(),
            taken: BTreeSet::new(),
            cut_off: BTreeSet::new(),
            now: Timestamp::UNIX_EPOCH + Duration::from_secs(1 << 30),
            owner: Owner { cluster: "here".into(), kind, namespace: "team".into(), name: "object".into() },
            came_from: None,
            wish,
            leaving: None,
            generation: 1,
            status: OpenStackImageStatus::default(),
            scope: None,
            released: false,
            memory: Memory::seeded(1),
            pass: None,
            seen_generation: 1,
        }
    }

    pub fn desired(&self) -> Desired {
        let desired = Desired::new(self.owner.clone(), "uid".into(), &self.wish.spec()).unwrap();
        Desired { leaving: self.leaving, came_from: self.came_from.clone(), ..desired }
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        self.generation += 1;
    }

    /// Adds an active image that someone else made, with the object's name and tag.
    pub fn plant(&mut self, id: &str, project: &str, version: u8, stamp: Option<(&Stamp, &str)>) {
        let mut image = self.blank(id);
        (image.name, image.owner) = (Some("disk".into()), Some(project.into()));
        image.tags.insert(self.wish.tag.to_string());
        let properties = stamp.map(|(stamp, stamped_id)| stamp.properties(stamped_id)).unwrap_or_default();
        image.properties = properties.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        activate(&mut image, version, SIZE);
        self.images.insert(id.into(), image);
    }

    /// A dropped upload goes back to `queued`; an import runs on and finishes without us.
    pub fn crash(&mut self) {
        if let Some(load) = self.memory.load.clone() {
            self.drop_connection(&load);
        }
        self.cut_off.clear();
        (self.memory, self.pass) = (Memory::seeded(self.generation as u64), None);
    }

    /// Performs one step, and returns the state if it ended a pass.
    pub fn step(&mut self, fault: Fault) -> Option<State> {
        if self.released {
            return Some(State::Released);
        }
        let (mut observed, desired, mut record, generation) = self.pass.take().unwrap_or_else(|| self.begin_pass());
        let at = Situation {
            desired: &desired,
            record: &record,
            observed: &observed,
            memory: &self.memory,
            timeouts: TIMEOUTS,
            now: self.now,
        };
        let step = at.next_step();
        if let Step::Rest(rest) = step {
            let outcome = at.outcome(rest.state.clone());
            self.report(&outcome, generation, fault);
            return Some(rest.state);
        }
        let failure = Failure::transient("injected");
        let failed = at.outcome(State::Failed(failure.clone()));
        let is_call = !matches!(step, Step::StartLoad(_) | Step::ReadSource | Step::CancelLoad);
        self.memory.beginning(&step, &desired.resource().unwrap().content);
        if fault == Fault::None || !is_call {
            self.take_effect(&step);
            self.take_note(&step, &mut observed, &mut record);
        } else {
            if fault == Fault::ReplyLost {
                self.take_effect(&step);
            }
            match &step {
                Step::Create { .. } => self.memory.create_failed(failure, self.now),
                Step::Delete { id, why } if why.can_wait() => self.memory.delete_refused(id, self.now),
                _ => {
                    self.report(&failed, generation, Fault::None);
                    return Some(failed.state);
                }
            }
        }
        self.pass = Some((observed, desired, record, generation));
        None
    }

    /// Ends whatever jobs are running. As in the worker, that is noticed only between passes.
    pub fn end_jobs(&mut self, end: JobEnd) {
        if self.pass.is_some() {
            return;
        }
        if self.memory.source.asking {
            let version = match self.wish.naming {
                Naming::Unmarked => Version::Polled(self.now.as_second()),
                _ => Version::Digest(digest_of(self.wish.version)),
            };
            let answer = if end == JobEnd::Success { Ok(version) } else { Err(Failure::transient("publisher down")) };
            self.memory.source_answered(answer, self.now);
        }
        let Some(load) = self.memory.load.clone() else { return };
        let (version, is_web) = (self.version_in(&load), load.method == Method::WebDownload);
        let summary = Summary { size: SIZE, sha512: bytes_of(version), digest: digest_of(version) };
        let summary = (!is_web && !load.staged).then_some(summary);
        let receipt = Some(Receipt { id: load.id.clone(), url: load.url.clone(), validator: None, summary });
        let (receipt, blame) = match (self.images.get_mut(&load.id), end) {
            (None, _) => (None, Some(Blame::Account)),
            (Some(image), JobEnd::Truncated) if is_web => {
                activate(image, u8::MAX, SIZE / 2);
                (receipt, None)
            }
            (Some(image), JobEnd::Success | JobEnd::ReplyLost | JobEnd::Truncated) => {
                activate(image, version, SIZE);
                (receipt, (end == JobEnd::ReplyLost).then_some(Blame::Cloud))
            }
            (Some(image), JobEnd::Spoiled) => {
                image.properties.remove(LOCK);
                image.properties.insert(FAILED.into(), "store".into());
                image.status =
                    if load.method == Method::GlanceDirect { ImageStatus::Importing } else { ImageStatus::Queued };
                (None, Some(Blame::Method))
            }
            (Some(image), JobEnd::OnlyStaged) if load.method == Method::GlanceDirect => {
                image.size = Some(SIZE);
                (receipt, Some(Blame::Cloud))
            }
            (Some(_), JobEnd::GlanceKilled | JobEnd::OnlyStaged) => (None, Some(Blame::Cloud)),
            (Some(_), JobEnd::SourceFails) => {
                self.drop_connection(&load);
                (None, Some(Blame::Source))
            }
        };
        let error = blame.map(|blame| LoadError { failure: Failure::transient("injected"), blame });
        let left_in_doubt = self.cut_off.contains(&load.id);
        self.memory.load_ended(Attempt { receipt, error, left_in_doubt, ..Attempt::default() }, self.now);
    }

    /// Runs without faults until the object is at peace, and panics if it never is.
    pub fn settle(&mut self) -> State {
        let mut calm = 0;
        for _ in 0..2000 {
            let Some(state) = self.step(Fault::None) else { continue };
            calm = if matches!(state, State::Settled | State::Released) { calm + 1 } else { 0 };
            // Several rounds, so that a poll has been made and acted on since the last change.
            if calm == 6 {
                return state;
            }
            self.end_jobs(JobEnd::Success);
            self.now += Duration::from_secs(if calm % 2 == 0 { 400 } else { 1 });
        }
        panic!("never settled: {:#?}\n{:#?}", self.status, self.images);
    }

    fn begin_pass(&mut self) -> (Observed, Desired, Record, i64) {
        if std::mem::replace(&mut self.seen_generation, self.generation) != self.generation {
            self.memory.start_over();
        }
        let observed = Observed::new(&Scope { project_id: PROJECT.into(), region: "region".into() });
        let record = Record::new(&self.status, self.generation, self.scope.clone());
        // The reconciler lets such an object go without a look at the cloud.
        self.released = self.leaving.is_some() && !record.may_have_images();
        (observed, self.desired(), record, self.generation)
    }

    fn report(&mut self, outcome: &Outcome, generation: i64, fault: Fault) {
        if fault != Fault::Refused {
            let mut report = Report::new(self.status.clone(), generation, self.now);
            report.describe(outcome, None);
            self.status = report.status;
            self.released |= outcome.state == State::Released;
        }
    }

    fn take_effect(&mut self, step: &Step) {
        match step {
            Step::RecordScope(scope) => self.scope = scope.clone(),
            Step::Create { id, fields, .. } if self.taken.insert(id.clone()) => {
                let mut image = self.blank(id);
                fields.iter().for_each(|field| apply(&mut image, field));
                self.images.insert(id.clone(), image);
            }
            Step::Patch { id, changes, .. } => {
                let image = self.images.get_mut(id).expect("patched an image that does not exist");
                assert_ne!(Phase::of(image), Phase::Receiving, "the end of the upload would undo this patch");
                changes.iter().for_each(|change| apply(image, change));
            }
            Step::Delete { id, why } => {
                assert!(*why == Removal::Released || self.status.id.as_ref() != Some(id), "deleted the image to boot");
                self.images.remove(id);
            }
            Step::StartLoad(load) => {
                let image = self.images.get_mut(&load.id).unwrap();
                assert_eq!(Phase::of(image), if load.staged { Phase::Staged } else { Phase::Empty });
                assert!(!self.cut_off.contains(&load.id), "the end of an earlier upload could undo this one");
                image.updated_at = self.now;
                image.status = match load.method {
                    Method::File => ImageStatus::Saving,
                    Method::GlanceDirect => ImageStatus::Uploading,
                    Method::WebDownload => {
                        image.properties.insert(Stamp::EXPECTED_SIZE.into(), SIZE.to_string());
                        image.properties.insert(LOCK.into(), "task".into());
                        ImageStatus::Importing
                    }
                };
            }
            Step::CancelLoad => {
                self.drop_connection(&self.memory.load.clone().unwrap());
                self.memory.load_cancelled();
            }
            _ => {}
        }
    }

    fn take_note(&mut self, step: &Step, observed: &mut Observed, record: &mut Record) {
        let get = |id: &String| self.images.get(id).cloned();
        match step {
            Step::Look(look) => {
                observed.import_methods = vec!["web-download".into(), "glance-direct".into()];
                let named = |image: &&Image| match look {
                    Look::Image(id) => image.id == *id,
                    Look::Owned => image.properties.get("osimage_name") == Some(&self.owner.name),
                    Look::Namesakes(name) => image.name.as_ref() == Some(name),
                    _ => false,
                };
                observed.saw(look.clone(), self.images.values().filter(named).cloned());
            }
            Step::RecordScope(scope) => record.scope = scope.clone(),
            Step::Create { id, .. } => {
                get(id).into_iter().for_each(|image| observed.created(image));
                self.memory.id_taken();
            }
            Step::Patch { id, why, .. } => {
                observed.update(get(id).unwrap());
                if *why == Edit::Promote {
                    self.memory.promoted();
                }
            }
            Step::Delete { id, why } => {
                observed.deleted(id);
                self.memory.deleted(id, why, self.now);
            }
            _ => {}
        }
    }

    fn drop_connection(&mut self, load: &Load) {
        let version = self.version_in(load);
        match self.images.get_mut(&load.id) {
            Some(image) if load.method == Method::WebDownload => activate(image, version, SIZE),
            Some(image) if !load.staged => {
                image.status = ImageStatus::Queued;
                self.cut_off.insert(load.id.clone());
            }
            _ => {}
        }
    }

    fn version_in(&self, load: &Load) -> u8 {
        match &load.version {
            Version::Digest(digest) => u8::from_str_radix(&digest.value, 16).unwrap(),
            Version::Polled(_) => self.wish.version,
            _ => load.url.path()[1..].parse().unwrap(),
        }
    }

    fn blank(&self, id: &str) -> Image {
        let (disk_format, container_format) = (Some("raw".into()), Some("bare".into()));
        let (id, owner, visibility) = (id.into(), Some(PROJECT.into()), "shared".into());
        let (created_at, updated_at) = (self.now, self.now);
        Image { id, owner, visibility, disk_format, container_format, created_at, updated_at, ..Image::default() }
    }
}

fn activate(image: &mut Image, version: u8, size: u64) {
    (image.status, image.size) = (ImageStatus::Active, Some(size));
    (image.hash_algorithm, image.hash_value) = (Some("sha512".into()), Some(bytes_of(version)));
    image.properties.remove(LOCK);
}

fn apply(image: &mut Image, change: &Change) {
    match change.clone() {
        Change::Name(name) => image.name = Some(name),
        Change::Visibility(visibility) => image.visibility = visibility,
        Change::Protected(protected) => image.protected = protected,
        Change::Hidden(hidden) => image.hidden = hidden,
        Change::Tags(tags) => image.tags = tags,
        Change::MinDisk(size) => image.min_disk = size,
        Change::MinRam(size) => image.min_ram = size,
        Change::SetProperty(key, value) => drop(image.properties.insert(key, value)),
        Change::RemoveProperty(key) => assert!(image.properties.remove(&key).is_some(), "Glance answers 409"),
    }
}
