//! What one pass has seen of the cloud and of other objects.

use std::collections::{BTreeMap, BTreeSet};

use osimage_openstack::{Image, ImageStatus, Scope};

use super::{Method, Owner, scope_name};

/// Something that the planner wants to see before it decides.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Observe {
    Image(String),
    /// The project's images whose stamp has this object's namespace and name, hidden ones included.
    Owned,
    /// The project's images of this name, hidden ones included, and what this process is loading under it.
    SameName(String),
    /// What the import filter finds.
    Matches,
    ImportMethods,
    Members(String),
    /// Whether another object in this cluster uses the image.
    OtherUsers(String),
    /// Which of CAPO's servers has resolved the image.
    Servers(String),
    /// Whether this object exists.
    Object(Owner),
}

/// What a project has made of an image that is shared with it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Share {
    Pending,
    Accepted,
    Rejected,
}

impl Share {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Accepted => "accepted",
            Self::Rejected => "rejected",
        }
    }

    pub fn parse(status: &str) -> Self {
        [Self::Accepted, Self::Rejected].into_iter().find(|share| share.as_str() == status).unwrap_or(Self::Pending)
    }
}

#[derive(Debug, Default)]
pub struct Observed {
    pub project: String,
    pub region: String,
    pub scope: String,
    pub images: BTreeMap<String, Image>,
    pub matches: BTreeSet<String>,
    pub import_methods: Vec<Method>,
    /// The names of all import methods, also those that we do not use, for messages.
    pub import_method_names: Vec<String>,
    /// The ids of the project's visible images that have the spec's name, if they were listed.
    pub visible_with_name: Option<BTreeSet<String>>,
    /// By image id, and then by project.
    pub members: BTreeMap<String, BTreeMap<String, Share>>,
    /// The projects for which we were not allowed to accept a share.
    pub must_accept: BTreeSet<String>,
    /// By image id: the namespace and name of a server.
    pub servers: BTreeMap<String, String>,
    pub live_objects: BTreeSet<Owner>,
    pub used_by_others: BTreeSet<String>,
    /// The images that a job in this process is uploading to.
    pub uploading: BTreeSet<String>,
    /// A job in this process is about to get an image of the spec's name, for the wanted bytes.
    pub is_connecting: bool,
    seen: BTreeSet<Observe>,
}

impl Observed {
    pub fn new(scope: &Scope) -> Self {
        Self {
            project: scope.project_id.clone(),
            region: scope.region.clone(),
            scope: scope_name(scope),
            ..Self::default()
        }
    }

    pub fn has(&self, what: &Observe) -> bool {
        self.seen.contains(what)
    }

    pub fn saw(&mut self, what: Observe, images: impl IntoIterator<Item = Image>) {
        self.seen.insert(what);
        for image in images {
            self.update(image);
        }
    }

    pub fn offer_import_methods(&mut self, names: Vec<String>) {
        let offered = |method: &Method| names.iter().any(|name| name == method.as_str());
        self.import_methods = [Method::WebDownload, Method::GlanceDirect].into_iter().filter(offered).collect();
        self.import_method_names = names;
    }

    pub fn update(&mut self, image: Image) {
        if matches!(image.status, ImageStatus::Deleted | ImageStatus::PendingDelete) {
            self.deleted(&image.id);
        } else {
            self.images.insert(image.id.clone(), image);
        }
    }

    /// Another process may have created an image of the same name at the same moment, so those are listed again.
    pub fn created(&mut self, image: Image) {
        self.seen.retain(|what| !matches!(what, Observe::SameName(_)));
        self.update(image);
    }

    pub fn deleted(&mut self, id: &str) {
        self.images.remove(id);
        self.seen.insert(Observe::Image(id.to_owned()));
    }

    /// Makes the planner fetch the image again before it relies on it.
    pub fn forget(&mut self, id: &str) {
        self.images.remove(id);
        self.seen.remove(&Observe::Image(id.to_owned()));
        self.seen.remove(&Observe::Owned);
    }
}
