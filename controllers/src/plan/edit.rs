//! The changes that take an image from what it is to what it should be.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};

use osimage_openstack::{Change, Image};

use super::{Edit, Flow, Resource, Stamp, Step};

const MIN_DISK: &str = "min_disk";
const MIN_RAM: &str = "min_ram";

pub fn patch(image: &Image, changes: Vec<Change>, why: Edit) -> Flow {
    if changes.is_empty() { Continue(()) } else { Break(Step::Patch { id: image.id.clone(), changes, why }) }
}

pub fn restamp(image: &Image, stamp: &Stamp, why: Edit) -> Flow {
    patch(image, stamp_changes(image, stamp), why)
}

pub fn stamp_changes(image: &Image, stamp: &Stamp) -> Vec<Change> {
    stamp.properties(&image.id).iter().filter_map(|(key, value)| property(image, key, value.as_ref())).collect()
}

/// What the spec asks of the image. `managed` names the keys that an earlier spec set.
pub fn metadata_changes(image: &Image, resource: &Resource, managed: &BTreeSet<String>) -> Vec<Change> {
    let number = |key: &str, wanted: Option<u32>, current: u32| {
        wanted.or(managed.contains(key).then_some(0)).filter(|wanted| *wanted != current)
    };
    let base = [
        (image.name.as_ref() != Some(&resource.name)).then(|| Change::Name(resource.name.clone())),
        resource.visibility.clone().filter(|wanted| *wanted != image.visibility).map(Change::Visibility),
        Some(resource.protected == Some(true)).filter(|wanted| *wanted != image.protected).map(Change::Protected),
        resource.hidden.filter(|wanted| *wanted != image.hidden).map(Change::Hidden),
        (image.tags != resource.tags).then(|| Change::Tags(resource.tags.clone())),
        number(MIN_DISK, resource.min_disk, image.min_disk).map(Change::MinDisk),
        number(MIN_RAM, resource.min_ram, image.min_ram).map(Change::MinRam),
    ];
    let keys: BTreeSet<_> = managed.iter().chain(resource.properties.keys()).collect();
    let properties = keys.into_iter().map(|key| property(image, key, resource.properties.get(key)));
    base.into_iter().chain(properties).flatten().collect()
}

pub fn managed_keys(resource: &Resource) -> BTreeSet<String> {
    let numbers = [resource.min_disk.map(|_| MIN_DISK), resource.min_ram.map(|_| MIN_RAM)];
    resource.properties.keys().cloned().chain(numbers.into_iter().flatten().map(str::to_owned)).collect()
}

fn property(image: &Image, key: &str, wanted: Option<&String>) -> Option<Change> {
    (image.properties.get(key) != wanted).then(|| match wanted {
        Some(value) => Change::SetProperty(key.to_owned(), value.clone()),
        None => Change::RemoveProperty(key.to_owned()),
    })
}
