//! Fetches what the planner asks to see.

use osimage_openstack::{Cloud, Error, Image, Query};

use super::Host;
use super::pass::Pass;
use crate::plan::{Failure, Intent, Look, Stamp};

/// Glance lists hidden images only apart from the rest.
pub async fn list_with_hidden(cloud: &Cloud, query: Query) -> Result<Vec<Image>, Error> {
    let hidden = Query { hidden: true, ..query.clone() };
    let (mut images, hidden) = tokio::try_join!(cloud.list_images(&query), cloud.list_images(&hidden))?;
    images.extend(hidden);
    Ok(images)
}

impl<H: Host> Pass<'_, H> {
    pub(super) async fn look(&mut self, look: &Look) -> Result<(), Failure> {
        let (cloud, desired, engine) = (&self.connection.cloud, self.desired, &self.worker.engine);
        let in_project = Query { owner: Some(self.observed.project.clone()), ..Query::default() };
        let mut images = Vec::new();
        match look {
            Look::Image(id) => images.extend(cloud.get_image(id).await?),
            Look::Owned => {
                let properties = Stamp::search_by_object(&desired.owner);
                images = list_with_hidden(cloud, Query { properties, ..in_project }).await?;
            }
            Look::Namesakes(name) => {
                images = list_with_hidden(cloud, Query { name: Some(name.clone()), ..in_project }).await?;
                let ids = images.iter().map(|image| image.id.clone());
                self.observed.loading = ids.filter(|id| engine.loading.get(id).is_some()).collect();
            }
            Look::Matches => {
                if let Intent::ImportFilter(filter) = desired.intent.clone() {
                    let (name, visibility, tags) = (filter.name, filter.visibility, filter.tags);
                    let query = Query { name, visibility, tags, properties: filter.properties, ..Query::default() };
                    images = cloud.list_images(&query).await?;
                }
                self.observed.matches = images.iter().map(|image| image.id.clone()).collect();
            }
            Look::ImportMethods => self.observed.import_methods = cloud.import_methods().await?,
            Look::Members(id) => self.observed.members = cloud.list_members(id).await?.into_iter().collect(),
            Look::Borrowers(id) => {
                if engine.holdings.is_held_by_other_than(id, &desired.uid) || self.host.is_borrowed(id).await? {
                    self.observed.borrowed.insert(id.clone());
                }
            }
        }
        self.observed.saw(look.clone(), images);
        Ok(())
    }
}
