//! Getting a file's bytes from a server, in order and all from one version.

mod download;
mod network;
mod reader;
mod reply;
mod session;

pub use download::Download;
pub use network::Network;
pub use reader::Reader;
pub use reply::{ContentRange, is_date, status_error, validator};
pub use session::Session;
