//! What one pass has seen of the cloud and of its neighbours.

use std::collections::{BTreeMap, BTreeSet};

use osimage_openstack::{Image, ImageStatus, Scope};

/// Something that the planner wants to see before it decides.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Look {
    Image(String),
    /// The project's images whose stamp names this object, hidden ones included.
    Owned,
    /// The project's images of this name, hidden ones included, and which of them a job is loading.
    Namesakes(String),
    /// What the import filter finds.
    Matches,
    ImportMethods,
    Members(String),
    /// Whether another object in this cluster uses the image.
    Borrowers(String),
}

#[derive(Debug, Default)]
pub struct Observed {
    pub project: String,
    pub scope: String,
    pub images: BTreeMap<String, Image>,
    pub matches: BTreeSet<String>,
    pub import_methods: Vec<String>,
    pub members: BTreeSet<String>,
    pub borrowed: BTreeSet<String>,
    pub loading: BTreeSet<String>,
    looks: BTreeSet<Look>,
}

/// The value of the scope annotation.
pub fn scope_name(scope: &Scope) -> String {
    format!("{}/{}", scope.project_id, scope.region)
}

impl Observed {
    pub fn new(scope: &Scope) -> Self {
        Self { project: scope.project_id.clone(), scope: scope_name(scope), ..Self::default() }
    }

    pub fn has(&self, look: &Look) -> bool {
        self.looks.contains(look)
    }

    pub fn saw(&mut self, look: Look, images: impl IntoIterator<Item = Image>) {
        self.looks.insert(look);
        images.into_iter().for_each(|image| self.update(image));
    }

    pub fn update(&mut self, image: Image) {
        if matches!(image.status, ImageStatus::Deleted | ImageStatus::PendingDelete) {
            self.deleted(&image.id);
        } else {
            self.images.insert(image.id.clone(), image);
        }
    }

    /// Another process may have created a namesake at the same moment, so they are listed again.
    pub fn created(&mut self, image: Image) {
        self.looks.retain(|look| !matches!(look, Look::Namesakes(_)));
        self.update(image);
    }

    pub fn deleted(&mut self, id: &str) {
        self.images.remove(id);
        self.looks.insert(Look::Image(id.to_owned()));
    }

    /// Makes the planner fetch the image again before it relies on it.
    pub fn forget(&mut self, id: &str) {
        self.images.remove(id);
        self.looks.remove(&Look::Image(id.to_owned()));
        self.looks.remove(&Look::Owned);
    }
}
