use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Visibility, is_default, rules};

/// An existing image.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct Import {
    /// The image's id in Glance.
    #[schemars(length(max = 36), extend("format" = "uuid"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Finds the image. The object waits while nothing matches; several matches are an error unless `mostRecent` is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filter>,
}

/// What an existing image must match.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "x-kubernetes-validations" = rules::filter()))]
pub struct Filter {
    /// The image's exact name.
    #[schemars(length(min = 1, max = 255))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The image's visibility.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<Visibility>,
    /// Tags that the image must all have.
    #[schemars(length(max = 64), inner(length(min = 1, max = 255)), extend("x-kubernetes-list-type" = "set"))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// Glance properties that the image must have, with exactly these values. Glance's base fields are refused.
    #[schemars(extend("maxProperties" = 32, "x-kubernetes-validations" = rules::filter_properties()))]
    #[schemars(extend("additionalProperties" = {"type": "string", "maxLength": 255}))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub properties: BTreeMap<String, String>,
    /// Of several matches, takes the one created last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub most_recent: bool,
}
