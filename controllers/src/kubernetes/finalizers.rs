//! Finalizers go on by apply, and come off by a guarded patch, which works whichever field manager owns them.

use serde_json::{Value, json};

use super::Cluster;
use super::object::Latest;

pub async fn add(cluster: &Cluster, latest: &Latest) -> kube::Result<()> {
    let object = latest.get();
    if !object.has_our_finalizer() && !object.deleting {
        let fields = json!({"metadata": {"finalizers": [object.kind.finalizer()]}});
        latest.wrote(Box::pin(cluster.apply(&object, object.kind.managers().finalizer, fields)).await?);
    }
    Ok(())
}

pub async fn remove(cluster: &Cluster, latest: &Latest) -> kube::Result<()> {
    let object = latest.get();
    if object.has_our_finalizer() {
        let patch = without(&object.finalizers, object.kind.finalizer());
        latest.wrote(cluster.patch_unchanged(&object, patch).await?);
    }
    Ok(())
}

/// The merge patch that drops one finalizer. It needs a `resourceVersion`, since it replaces the whole list.
pub fn without(finalizers: &[String], finalizer: &str) -> Value {
    let rest: Vec<_> = finalizers.iter().filter(|name| *name != finalizer).collect();
    json!({"metadata": {"finalizers": rest}})
}
