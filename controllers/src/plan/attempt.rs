//! What a job reports when it ends.

use std::time::Duration;

use osimage_transfer::Summary;
use url::Url;

use super::Failure;

/// What a job put into an image.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub id: String,
    pub url: Url,
    pub validator: Option<String>,
    /// `None` when Glance fetched the bytes itself.
    pub summary: Option<Summary>,
}

/// How a job ended. A lost reply gives both a receipt and an error.
#[derive(Debug, Default)]
pub struct Attempt {
    pub receipt: Option<Receipt>,
    pub error: Option<LoadError>,
    /// Glance may still be at work on the upload, or have kept part of it.
    pub left_in_doubt: bool,
    pub moved: u64,
    pub took: Duration,
}

#[derive(Debug)]
pub struct LoadError {
    pub failure: Failure,
    pub blame: Blame,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blame {
    Source,
    Unreachable,
    /// The file with this validator contradicts its checksum file.
    Mismatch(Option<String>),
    /// The cloud refused or failed the method.
    Method,
    /// The cloud failed in a way that may or may not be the method's fault.
    Cloud,
    /// A login or a quota, which no other method would get past.
    Account,
    /// The attempt taught us something, and the next will go differently.
    Nobody,
}
