//! The steps that a person cares about, in words.

use osimage_openstack::Change;
use osimage_transfer::redact;

use crate::plan::{Edit, Removal, Stamp, Step};

#[derive(Clone, Debug)]
pub struct Notice {
    pub reason: &'static str,
    pub message: String,
    pub is_warning: bool,
}

impl Notice {
    pub fn normal(reason: &'static str, message: String) -> Self {
        Self { reason, message, is_warning: false }
    }

    pub fn warning(reason: &'static str, message: String) -> Self {
        Self { reason, message, is_warning: true }
    }

    /// What to say once a step is done.
    pub fn of(step: &Step) -> Option<Self> {
        let (reason, message) = match step {
            Step::Create { id, .. } => ("Created", format!("Created image {id}")),
            Step::StartLoad(load) => {
                ("Loading", format!("Loading {} into image {} by {}", redact(&load.url), load.id, load.method))
            }
            Step::CancelLoad => ("Cancelled", "Stopped a load that is no longer wanted".to_owned()),
            Step::Patch { id, changes, why } => match why {
                Edit::Adopt => ("Adopted", format!("Took over image {id}")),
                Edit::Promote => ("Available", format!("Image {id} passed every check and is the one to boot")),
                Edit::Update => ("Updated", format!("Set {} of image {id}", fields(changes))),
                Edit::Retire => ("Replaced", format!("Hid image {id}, which is now an earlier revision")),
                Edit::Detach => ("Detached", format!("Left image {id} in Glance")),
                Edit::Prepare => return None,
            },
            Step::Delete { id, why } => match why {
                Removal::Corrupt { finding, .. } => return Some(Self::warning("Discarded", finding.clone())),
                Removal::Unfinished => ("Discarded", format!("Deleted image {id}, which could not be finished")),
                Removal::Unwanted => ("Discarded", format!("Deleted image {id}, which is not needed")),
                Removal::Expired => ("Pruned", format!("Deleted image {id}, which is past the history limit")),
                Removal::Released => ("Deleted", format!("Deleted image {id}")),
            },
            Step::AddMember { id, project } => ("Updated", format!("Shared image {id} with project {project}")),
            Step::RemoveMember { id, project } => ("Updated", format!("Stopped sharing image {id} with {project}")),
            Step::CopyToStores { id, stores } => ("Updated", format!("Copying image {id} to {}", stores.join(", "))),
            Step::RemoveFromStore { id, store } => ("Updated", format!("Removed image {id} from store {store}")),
            Step::Look(_) | Step::RecordScope(_) | Step::ReadSource | Step::Rest(_) => return None,
        };
        Some(Self::normal(reason, message))
    }
}

/// Names only: a property's value may be anything.
fn fields(changes: &[Change]) -> String {
    let names = changes.iter().map(|change| match change {
        Change::Name(_) => "name",
        Change::Visibility(_) => "visibility",
        Change::Protected(_) => "protected",
        Change::Hidden(_) => "hidden",
        Change::Tags(_) => "tags",
        Change::MinDisk(_) => "min_disk",
        Change::MinRam(_) => "min_ram",
        Change::SetProperty(key, _) | Change::RemoveProperty(key) => key,
    });
    names.filter(|name| !name.starts_with(Stamp::PREFIX)).collect::<Vec<_>>().join(", ")
}
