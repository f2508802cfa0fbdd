//! What a reply's status and headers say.

use std::time::Duration;

use http::header::{CONTENT_RANGE, ETAG, HeaderName, LAST_MODIFIED, RETRY_AFTER};
use jiff::Timestamp;
use reqwest::Response;

use crate::Error;

const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub fn header(response: &Response, name: HeaderName) -> Option<&str> {
    str::from_utf8(response.headers().get(name)?.as_bytes()).ok().filter(|value| !value.is_empty())
}

/// Names the version of the file.
pub fn validator(response: &Response) -> Option<String> {
    header(response, ETAG).or(header(response, LAST_MODIFIED)).map(str::to_owned)
}

pub fn is_date(value: &str) -> bool {
    date(value).is_some()
}

fn date(value: &str) -> Option<Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true).parse_timestamp(value).ok()
}

/// Has the standard reason, not the server's, and nothing of the body.
pub fn status_error(response: &Response) -> Error {
    let status = response.status();
    let remedy = match status.as_u16() {
        401 | 403 => "check the URL and credentials",
        408 | 429 | 500.. => "wait for the server to recover",
        _ => "check the URL",
    };
    let reason = status.canonical_reason().map(|reason| format!(" {reason}")).unwrap_or_default();
    Error::transient(format!("the server answered {}{reason}; {remedy}", status.as_u16()))
        .with_retry_after(header(response, RETRY_AFTER).and_then(retry_after))
}

fn retry_after(value: &str) -> Option<Duration> {
    let wait = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => date(value)?.duration_since(Timestamp::now()).try_into().unwrap_or_default(),
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

pub struct ContentRange {
    pub start: u64,
    pub total: Option<u64>,
}

impl ContentRange {
    /// `None` unless the reply is a well-formed part of a file.
    pub fn of(response: &Response) -> Option<Self> {
        let value = header(response, CONTENT_RANGE).filter(|_| response.status() == 206)?;
        let (range, total) = value.strip_prefix("bytes ")?.split_once('/')?;
        Some(Self { start: range.split_once('-')?.0.parse().ok()?, total: total.parse().ok() })
    }
}
