//! Fetches what the planner asks to see.

use futures::future::OptionFuture;
use osimage_openstack::Query;

use super::glance::list_owned;
use super::pass::Pass;
use super::{Host, list_with_hidden};
use crate::plan::{Failure, Intent, Observe, Share};

impl<H: Host> Pass<'_, H> {
    pub(super) async fn observe(&mut self, what: &Observe) -> Result<(), Failure> {
        let (glance, desired, services) = (&*self.connection.glance, &self.request.desired, &self.work.services);
        let in_project = Query { owner: Some(self.observed.project.clone()), ..Query::default() };
        let mut images = Vec::new();
        match what {
            Observe::Image(id) => images.extend(glance.get_image(id).await?),
            Observe::Owned => {
                let by_name = desired.unique_name().map(|name| Query { name: Some(name.to_owned()), ..in_project });
                let named = OptionFuture::from(by_name.as_ref().map(|query| glance.list_images(query)));
                let (owned, named) = futures::join!(list_owned(glance, &self.observed.project, &desired.owner), named);
                images = owned?;
                if let Some(named) = named.transpose()? {
                    self.observed.visible_with_name = Some(named.into_iter().map(|image| image.id).collect());
                }
            }
            Observe::SameName(name) => {
                images = list_with_hidden(glance, Query { name: Some(name.clone()), ..in_project }).await?;
                let ids = images.iter().map(|image| image.id.clone());
                self.observed.uploading = ids.filter(|id| services.uploading.get(id).is_some()).collect();
                if let Some(fingerprint) = self.work.memory.attempts().fingerprint() {
                    let key = ((self.observed.scope.clone(), name.clone()), fingerprint.to_owned());
                    self.observed.is_connecting = services.connecting.get(&key).is_some();
                }
            }
            Observe::Matches => {
                if let Intent::ImportFilter(filter) = desired.intent.clone() {
                    let (name, visibility, tags) = (filter.name, filter.visibility, filter.tags);
                    let query = Query { name, visibility, tags, properties: filter.properties, ..Query::default() };
                    images = glance.list_images(&query).await?;
                }
                self.observed.matches = images.iter().map(|image| image.id.clone()).collect();
            }
            Observe::ImportMethods => self.observed.offer_import_methods(glance.import_methods().await?),
            Observe::Members(id) => {
                let members = glance.list_member_statuses(id).await?.into_iter();
                let members = members.map(|(project, status)| (project, Share::parse(&status))).collect();
                self.observed.members.insert(id.clone(), members);
            }
            Observe::Servers(id) => {
                let server = self.host.server_using(id).await?;
                self.observed.servers.extend(server.map(|server| (id.clone(), server)));
            }
            Observe::Object(owner) => {
                if self.host.exists(owner).await? {
                    self.observed.live_objects.insert(owner.clone());
                }
            }
            Observe::OtherUsers(id) => {
                if services.image_users.has_other_than(id, &desired.uid) || self.host.is_used_by_others(id).await? {
                    self.observed.used_by_others.insert(id.clone());
                }
            }
        }
        self.observed.saw(what.clone(), images);
        Ok(())
    }
}
