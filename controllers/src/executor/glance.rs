//! The calls that the executor makes to a cloud.

use std::collections::BTreeMap;
use std::io;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use osimage_openstack::{Change, Cloud, Error, Image, ImportMethod, Length, Query, Scope, UploadTarget};

use super::batch::Batcher;
use crate::plan::{Owner, Stamp};

pub type Body = BoxStream<'static, io::Result<Bytes>>;

/// An image's bytes, on their way out of Glance.
pub struct Stored {
    pub size: Option<u64>,
    pub body: BoxStream<'static, Result<Bytes, Error>>,
}

/// Each method means what [`Cloud`]'s of the same name does. `simulation/contract.rs` holds every implementation
/// to that.
#[async_trait]
pub trait Glance: Send + Sync {
    async fn scope(&self) -> Result<Scope, Error>;
    async fn get_image(&self, id: &str) -> Result<Option<Image>, Error>;
    async fn list_images(&self, query: &Query) -> Result<Vec<Image>, Error>;
    async fn list_images_named(&self, owner: &str, names: &[String]) -> Result<Vec<Image>, Error>;
    async fn create_image(&self, id: &str, disk: &str, container: &str, fields: &[Change]) -> Result<Image, Error>;
    async fn update_image(&self, id: &str, changes: &[Change]) -> Result<Image, Error>;
    async fn delete_image(&self, id: &str) -> Result<(), Error>;
    async fn list_member_statuses(&self, id: &str) -> Result<BTreeMap<String, String>, Error>;
    async fn accept_for_member(&self, id: &str, project: &str) -> Result<(), Error>;
    async fn add_member(&self, id: &str, project: &str) -> Result<(), Error>;
    async fn remove_member(&self, id: &str, project: &str) -> Result<(), Error>;
    async fn remove_from_store(&self, id: &str, store: &str) -> Result<(), Error>;
    async fn stores(&self) -> Result<Option<Vec<String>>, Error>;
    async fn import_methods(&self) -> Result<Vec<String>, Error>;
    async fn import(&self, id: &str, method: ImportMethod, stores: &[String]) -> Result<(), Error>;
    async fn import_failure(&self, id: &str) -> Result<Option<String>, Error>;
    async fn upload(&self, id: &str, target: UploadTarget, length: Length, body: Body) -> Result<(), Error>;
    async fn download(&self, id: &str) -> Result<Stored, Error>;
    fn needs_content_length(&self) -> bool;
}

/// One login and one connection pool, for every object with the same credentials.
pub struct Connection {
    pub glance: Box<dyn Glance>,
    pub(super) batcher: Batcher,
}

impl Connection {
    pub fn new(glance: impl Glance + 'static) -> Self {
        Self { glance: Box::new(glance), batcher: Batcher::default() }
    }
}

/// Glance lists hidden images only apart from the rest.
pub async fn list_with_hidden(glance: &dyn Glance, query: Query) -> Result<Vec<Image>, Error> {
    let hidden = Query { hidden: true, ..query.clone() };
    let (mut images, hidden) = futures::try_join!(glance.list_images(&query), glance.list_images(&hidden))?;
    images.extend(hidden);
    Ok(images)
}

/// The project's images whose stamp has the owner's namespace and name, hidden ones included.
pub(super) async fn list_owned(glance: &dyn Glance, project: &str, owner: &Owner) -> Result<Vec<Image>, Error> {
    let properties = Stamp::search_by_object(owner);
    list_with_hidden(glance, Query { owner: Some(project.to_owned()), properties, ..Query::default() }).await
}

#[async_trait]
impl Glance for Cloud {
    async fn scope(&self) -> Result<Scope, Error> {
        Cloud::scope(self).await
    }

    async fn get_image(&self, id: &str) -> Result<Option<Image>, Error> {
        Cloud::get_image(self, id).await
    }

    async fn list_images(&self, query: &Query) -> Result<Vec<Image>, Error> {
        Cloud::list_images(self, query).await
    }

    async fn list_images_named(&self, owner: &str, names: &[String]) -> Result<Vec<Image>, Error> {
        Cloud::list_images_named(self, owner, names).await
    }

    async fn create_image(&self, id: &str, disk: &str, container: &str, fields: &[Change]) -> Result<Image, Error> {
        Cloud::create_image(self, id, disk, container, fields).await
    }

    async fn update_image(&self, id: &str, changes: &[Change]) -> Result<Image, Error> {
        Cloud::update_image(self, id, changes).await
    }

    async fn delete_image(&self, id: &str) -> Result<(), Error> {
        Cloud::delete_image(self, id).await
    }

    async fn list_member_statuses(&self, id: &str) -> Result<BTreeMap<String, String>, Error> {
        Cloud::list_member_statuses(self, id).await
    }

    async fn accept_for_member(&self, id: &str, project: &str) -> Result<(), Error> {
        Cloud::accept_for_member(self, id, project).await
    }

    async fn add_member(&self, id: &str, project: &str) -> Result<(), Error> {
        Cloud::add_member(self, id, project).await
    }

    async fn remove_member(&self, id: &str, project: &str) -> Result<(), Error> {
        Cloud::remove_member(self, id, project).await
    }

    async fn remove_from_store(&self, id: &str, store: &str) -> Result<(), Error> {
        Cloud::remove_from_store(self, id, store).await
    }

    async fn stores(&self) -> Result<Option<Vec<String>>, Error> {
        Cloud::stores(self).await
    }

    async fn import_methods(&self) -> Result<Vec<String>, Error> {
        Cloud::import_methods(self).await
    }

    async fn import(&self, id: &str, method: ImportMethod, stores: &[String]) -> Result<(), Error> {
        Cloud::import(self, id, method, stores).await
    }

    async fn import_failure(&self, id: &str) -> Result<Option<String>, Error> {
        Cloud::import_failure(self, id).await
    }

    async fn upload(&self, id: &str, target: UploadTarget, length: Length, body: Body) -> Result<(), Error> {
        Cloud::upload(self, id, target, length, body).await
    }

    async fn download(&self, id: &str) -> Result<Stored, Error> {
        let data = Cloud::download(self, id).await?;
        Ok(Stored { size: data.size, body: data.body })
    }

    fn needs_content_length(&self) -> bool {
        Cloud::needs_content_length(self)
    }
}
