//! The Kubernetes kinds of osimage: [`OpenStackImage`], and ORC's [`orc::Image`], which CAPO reads.
//!
//! [`wait_until_available`] waits on either kind, and [`validate`] checks a manifest with no cluster.
//!
//! Like every user of `k8s-openapi`, the final binary must enable one of that crate's version features.

pub mod conditions;
mod crd;
mod duration;
mod enums;
pub mod install;
pub mod names;
pub mod orc;
mod rules;
mod spec;
mod status;
mod validate;
mod wait;

pub use crd::crds;
pub use duration::{DurationError, parse_duration};
pub use enums::*;
pub use spec::*;
pub use status::*;
pub use validate::{InvalidManifest, Manifest, validate};
pub use wait::{ImageKind, WaitError, wait_until_available};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
