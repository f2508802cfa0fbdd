//! What the engine needs from the cluster during a pass.

use osimage_api::names::annotation;
use serde_json::{Value, json};

use super::object::{Latest, Object};
use super::{Context, OrcMode};
use crate::image::{Host, Notice};
use crate::plan::{Failure, Kind};

pub struct ObjectHost<'a> {
    pub context: &'a Context,
    pub latest: &'a Latest,
}

impl ObjectHost<'_> {
    /// Call once no image carries another cluster's stamp.
    pub async fn record_cluster(&self) -> kube::Result<()> {
        let cluster = &self.context.controller.cluster_id;
        if self.latest.get().annotations.get(annotation::CLUSTER) == Some(cluster) {
            return Ok(());
        }
        self.annotate(json!({annotation::CLUSTER: cluster})).await
    }

    async fn annotate(&self, annotations: Value) -> kube::Result<()> {
        let patch = json!({"metadata": {"annotations": annotations}});
        self.latest.wrote(self.context.cluster().merge(&self.latest.get(), patch).await?);
        Ok(())
    }
}

impl Host for ObjectHost<'_> {
    async fn record_scope(&self, scope: Option<&str>) -> Result<(), Failure> {
        let object = self.latest.get();
        let cluster = object.annotations.get(annotation::CLUSTER).unwrap_or(&self.context.controller.cluster_id);
        let written = self.annotate(json!({annotation::SCOPE: scope, annotation::CLUSTER: cluster})).await;
        written.map_err(|error| Failure::transient(format!("Cannot annotate the object: {error}")))
    }

    async fn is_borrowed(&self, id: &str) -> Result<bool, Failure> {
        let (controller, own_uid) = (&self.context.controller, self.latest.get().uid.clone());
        let borrows = |other: &Object| other.relies_on(id) && other.uid != own_uid;
        if self.context.objects.any(Kind::Image, borrows) {
            return Ok(true);
        }
        // The cache holds only this shard's objects.
        if controller.shard.is_some() && self.context.mode == OrcMode::Serve {
            for namespace in controller.scopes() {
                let found = controller.cluster.any(Kind::Image, namespace, borrows).await;
                if found.map_err(|error| Failure::transient(format!("Cannot list Images: {error}")))? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn notice(&self, notice: Notice) {
        self.context.events.record(&self.latest.get(), notice);
    }
}
