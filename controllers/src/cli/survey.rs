//! Lists a cloud's images once for all the manifests of a run, where each would otherwise make three calls.
//!
//! A manifest that has images and needs a change looks again by itself first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use osimage_openstack::{Error, Image, Query};

use crate::executor::{Connection, Found, Request, list_with_hidden};
use crate::plan::{Owner, Stamp};

/// For fewer, their own calls cost less than a list of all that other runs may have loaded.
const FEWEST_MANIFESTS: usize = 8;

/// What was found for each request, in order. If a list fails, the manifests' own calls will say why.
pub async fn take(requests: &[Request]) -> Vec<Option<Found>> {
    let mut by_cloud: BTreeMap<_, (&Connection, Vec<&Request>)> = BTreeMap::new();
    for request in requests.iter().filter(|request| request.desired.resource().is_some()) {
        if let Ok(cloud) = &request.connection {
            by_cloud.entry(Arc::as_ptr(cloud)).or_insert((cloud, Vec::new())).1.push(request);
        }
    }
    let large = by_cloud.into_values().filter(|(_, requests)| requests.len() >= FEWEST_MANIFESTS);
    let surveys = join_all(large.map(async |(cloud, requests)| of_cloud(cloud, &requests).await)).await;
    let mut found: BTreeMap<Owner, Found> = surveys.into_iter().flatten().flatten().collect();
    requests.iter().map(|request| found.remove(&request.desired.owner)).collect()
}

async fn of_cloud(cloud: &Connection, requests: &[&Request]) -> Result<Vec<(Owner, Found)>, Error> {
    let project = cloud.glance.scope().await?.project_id;
    let properties = Stamp::search_by_cluster(&requests[0].desired.owner.cluster);
    let names: Vec<String> = requests.iter().filter_map(|it| it.desired.unique_name()).map(str::to_owned).collect();
    let (stamped, named) = futures::try_join!(
        list_with_hidden(&*cloud.glance, Query { owner: Some(project.clone()), properties, ..Query::default() }),
        cloud.glance.list_images_named(&project, &names),
    )?;

    let mut by_owner: BTreeMap<Owner, Vec<Arc<Image>>> = BTreeMap::new();
    for image in stamped {
        if let Some(stamp) = Stamp::of(&image, &project) {
            by_owner.entry(stamp.owner).or_default().push(Arc::new(image));
        }
    }
    let mut ids_by_name: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for image in named {
        ids_by_name.entry(image.name.unwrap_or_default()).or_default().insert(image.id);
    }
    let part = |request: &&Request| {
        let desired = &request.desired;
        let visible_with_name = desired.unique_name().map(|name| ids_by_name.get(name).cloned().unwrap_or_default());
        let images = by_owner.remove(&desired.owner).unwrap_or_default();
        (desired.owner.clone(), Found::new(images, visible_with_name))
    };
    Ok(requests.iter().map(part).collect())
}
