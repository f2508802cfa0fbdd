//! What to do about ORC's `Image` kind.

use std::time::Duration;

use anyhow::{Context as _, bail};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};
use osimage_api::names::{APP, ORC_IMAGE_CRD, label};

use super::Cluster;
use super::cluster::has_code;
use crate::plan::Kind;

/// How long two controllers can both serve `Image` after ORC is installed beside us.
const RECHECK: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum OrcImages {
    /// `serve` if osimage installed the Image CRD and ORC is absent, `off` without that CRD, otherwise `publish`
    Auto,
    /// Reconcile Image objects in ORC's place, and publish one for each OpenStackImage
    Serve,
    /// ORC runs in this cluster: only publish
    Publish,
    /// Neither serve nor publish
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrcMode {
    Serve,
    Publish,
    Off,
}

impl OrcImages {
    pub async fn decide(self, cluster: &Cluster) -> anyhow::Result<OrcMode> {
        if self == Self::Off {
            return Ok(OrcMode::Off);
        }
        let image = Kind::Image.api_resource();
        let kinds = match cluster.call(cluster.client.list_api_group_resources(&image.api_version)).await {
            Err(error) if has_code(&error, 404) => Vec::new(),
            listed => listed.context("cannot ask the API server about ORC's kinds")?.resources,
        };
        let has_image = kinds.iter().any(|resource| resource.kind == image.kind);
        Ok(match self {
            Self::Auto | Self::Off if !has_image => OrcMode::Off,
            _ if !has_image => bail!("the CRD {ORC_IMAGE_CRD} is not installed; install it, or pass --orc-images=off"),
            Self::Serve => OrcMode::Serve,
            Self::Auto if kinds.iter().all(|it| it.kind == image.kind) && crd_is_ours(cluster).await? => OrcMode::Serve,
            _ => OrcMode::Publish,
        })
    }

    /// Returns once `auto` comes out differently.
    pub(super) async fn change_from(self, mode: OrcMode, cluster: &Cluster) -> OrcMode {
        if self != Self::Auto {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(RECHECK).await;
            // An API server that is starting may not list every kind yet, so a change has to be seen twice.
            if let Ok(next) = self.decide(cluster).await
                && next != mode
            {
                tokio::time::sleep(RECHECK / 10).await;
                if self.decide(cluster).await.is_ok_and(|again| again == next) {
                    return next;
                }
            }
        }
    }
}

async fn crd_is_ours(cluster: &Cluster) -> anyhow::Result<bool> {
    let api = Api::<CustomResourceDefinition>::all(cluster.client.clone());
    let crd = cluster.call(api.get_metadata(ORC_IMAGE_CRD)).await;
    let crd = crd.with_context(|| format!("cannot read the CRD {ORC_IMAGE_CRD}; allow it, or set --orc-images"))?;
    Ok(crd.labels().get(label::PART_OF).is_some_and(|value| value == APP))
}
