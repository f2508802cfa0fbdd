use std::fmt;

use secrecy::SecretString;
use url::Url;

use crate::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Decompress {
    Gz,
    Xz,
    Bz2,
    Zstd,
    /// Whichever the magic bytes name, or none.
    Auto,
}

impl fmt::Display for Decompress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gz => "gz",
            Self::Xz => "xz",
            Self::Bz2 => "bz2",
            Self::Zstd => "zstd",
            Self::Auto => "auto",
        })
    }
}

#[derive(Clone, Debug)]
pub enum Credentials {
    Basic { username: String, password: SecretString },
    Bearer(SecretString),
}

/// How to get into a server.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Sent only to the origin of the URL that they come with, in place of that URL's user info.
    pub credentials: Option<Credentials>,
    /// Trusted besides the roots.
    pub ca_pem: Option<Vec<u8>>,
}

/// Where an image is and what it should turn out to be. Not `Debug`, because the URL may hold secrets.
#[derive(Clone)]
pub struct Source {
    pub url: Url,
    pub access: Access,
    /// Of the bytes as downloaded.
    pub digest: Option<Digest>,
    pub decompress: Option<Decompress>,
    /// The file to take out of a tar archive.
    pub archive_member: Option<String>,
    /// In Glance's spelling.
    pub disk_format: String,
    /// In Glance's spelling.
    pub container_format: String,
}
