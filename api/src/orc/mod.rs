//! ORC's `Image`, the kind that CAPO's `imageRef` reads. Its schema and rules are ORC's, so they do not grow with ours.

mod convert;
mod enums;

pub use enums::{Compression, Distro};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Architecture, CloudCredentialsRef, ContainerFormat, Devices, DiskFormat, Hash, HypervisorType, ManagedOptions,
    ManagementPolicy, ResourceStatus, Visibility, conditions::Condition, rules, status::conditions_schema,
};

/// The image that should exist.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "openstack.k-orc.cloud", version = "v1alpha1", kind = "Image", namespaced)]
#[kube(category = "openstack", status = "ImageStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A disk image in OpenStack Glance, in the form that Cluster API Provider OpenStack reads.")]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::spec()))]
pub struct ImageSpec {
    /// The cloud, and the credentials to use there.
    pub cloud_credentials_ref: CloudCredentialsRef,
    /// `managed` makes the image in `resource`; `unmanaged` only refers to the one in `import`. Immutable.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = rules::immutable("managementPolicy")))]
    pub management_policy: ManagementPolicy,
    /// Options for a managed image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub managed_options: Option<ManagedOptions>,
    /// How often to check the image in Glance, such as `10m`. `0s` turns that off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resync_period: Option<String>,
    /// The existing image that an unmanaged object refers to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import: Option<Import>,
    /// The image that a managed object makes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Resource>,
}

/// An existing image.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct Import {
    /// The image's id in Glance. Not together with `filter`.
    #[schemars(length(max = 36), extend("format" = "uuid"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Finds the image. The object waits while nothing matches; several matches are an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filter>,
}

/// What an existing image must match.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct Filter {
    /// The image's exact name.
    #[schemars(length(min = 1, max = 255), pattern("^[^,]+$"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The image's visibility.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<Visibility>,
    /// Tags that the image must all have.
    #[schemars(length(max = 64), inner(length(min = 1, max = 255)), extend("x-kubernetes-list-type" = "set"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
}

/// A managed image.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    /// The image's name in Glance. Defaults to the name of this object.
    #[schemars(length(min = 1, max = 255), pattern("^[^,]+$"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Who can see the image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<Visibility>,
    /// Makes Glance refuse to delete the image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protected: Option<bool>,
    /// The image's tags.
    #[schemars(length(max = 64), inner(length(min = 1, max = 255)), extend("x-kubernetes-list-type" = "set"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Glance properties. Immutable.
    #[schemars(extend("x-kubernetes-validations" = rules::immutable("properties")))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub properties: Option<Properties>,
    /// The image's bytes. Immutable.
    #[schemars(extend("x-kubernetes-validations" = rules::immutable("content")))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
}

/// An image's Glance properties.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Properties {
    /// The smallest root disk that can boot the image, in GiB (`min_disk`).
    #[schemars(range(min = 1))]
    #[serde(rename = "minDiskGB", default, skip_serializing_if = "Option::is_none")]
    pub min_disk_gb: Option<i32>,
    /// The least memory that can boot the image, in MiB (`min_ram`).
    #[schemars(range(min = 1))]
    #[serde(rename = "minMemoryMB", default, skip_serializing_if = "Option::is_none")]
    pub min_memory_mb: Option<i32>,
    /// The CPU architecture that the image needs (`architecture`).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub architecture: Option<Architecture>,
    /// The hypervisor that the image needs (`hypervisor_type`).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hypervisor_type: Option<HypervisorType>,
    /// The operating system in the image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operating_system: Option<OperatingSystem>,
    /// The virtual hardware of servers that boot the image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<Devices>,
}

/// An operating system.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperatingSystem {
    /// The distribution (`os_distro`).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distro: Option<Distro>,
    /// The distribution's version (`os_version`).
    #[schemars(length(max = 255))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

/// An image's bytes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    /// The format of the disk, after decompression.
    pub disk_format: DiskFormat,
    /// The format of what surrounds the disk. `bare` means nothing does.
    #[serde(default)]
    pub container_format: ContainerFormat,
    /// Where the bytes come from.
    pub download: Download,
}

/// A file on a web server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Download {
    /// The file's URL.
    #[schemars(url, length(max = 2048))]
    pub url: String,
    /// How the file is compressed. Without this field it is uploaded as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decompress: Option<Compression>,
    /// The digest of the file as downloaded, before decompression.
    #[schemars(extend("x-kubernetes-validations" = rules::immutable("hash")))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<Hash>,
}

/// What the controller last saw and did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageStatus {
    /// The object's state: `Available`, `Progressing` and `Downloading`.
    #[schemars(schema_with = "conditions_schema")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The id of the image to boot.
    #[schemars(length(max = 1024))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The image as Glance shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<ResourceStatus>,
    /// How many times loading the bytes has been started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub download_attempts: Option<i32>,
    /// When the image was last compared with Glance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_sync_time: Option<Time>,
}
