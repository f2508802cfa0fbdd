use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::image::BASE_FIELDS;
use crate::message::quoted;
use crate::{Error, ErrorKind};

/// A field to set, on a new image or an existing one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Name(String),
    Visibility(String),
    Protected(bool),
    Hidden(bool),
    /// Replaces all tags.
    Tags(BTreeSet<String>),
    MinDisk(u32),
    MinRam(u32),
    SetProperty(String, String),
    /// A [conflict](ErrorKind::Conflict) if the image has no such property.
    RemoveProperty(String),
}

impl Change {
    /// Glance's name for the field, and its new value unless it is removed.
    pub(super) fn field(&self) -> Result<(&str, Option<Value>), Error> {
        let (name, value) = match self {
            Self::Name(name) => ("name", json!(name)),
            Self::Visibility(visibility) => ("visibility", json!(visibility)),
            Self::Protected(protected) => ("protected", json!(protected)),
            Self::Hidden(hidden) => ("os_hidden", json!(hidden)),
            Self::Tags(tags) => ("tags", json!(tags)),
            Self::MinDisk(gib) => ("min_disk", json!(gib)),
            Self::MinRam(mib) => ("min_ram", json!(mib)),
            Self::SetProperty(key, value) => (property(key)?, json!(value)),
            Self::RemoveProperty(key) => return Ok((property(key)?, None)),
        };
        Ok((name, Some(value)))
    }

    pub(super) fn patch_operation(&self) -> Result<Value, Error> {
        let (name, value) = self.field()?;
        let path = format!("/{}", name.replace('~', "~0").replace('/', "~1"));
        // `add` also overwrites, while `replace` fails on a missing property.
        Ok(match value {
            Some(value) => json!({"op": "add", "path": path, "value": value}),
            None => json!({"op": "remove", "path": path}),
        })
    }
}

/// A patch trims its paths, so a name with spaces around it would reach another field.
fn property(key: &str) -> Result<&str, Error> {
    let is_space = |c: char| c.is_whitespace() || c.is_control();
    let problem = if key.is_empty() || key.trim_matches(is_space) != key {
        "it is empty or has spaces around it"
    } else if BASE_FIELDS.contains(&key) || key == "stores" {
        "it is one of Glance's own fields"
    } else {
        return Ok(key);
    };
    Err(Error::new(ErrorKind::Rejected, format!("{} cannot name a property: {problem}", quoted(key))))
}
