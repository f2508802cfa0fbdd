//! Checks on opening bytes. Glance would activate most of what is refused here.

use crate::unpack::Codec;
use crate::{Decompress, Error, Source};

/// How many opening bytes the checks want.
pub const HEAD: usize = 1024;

/// Checks the start of the download and returns the codec to undo.
pub fn check_download(head: &[u8], source: &Source) -> Result<Option<Codec>, Error> {
    let found = Codec::detect(head);
    let is_wrapped = source.archive_member.is_some() || source.decompress.is_some_and(|d| d != Decompress::Auto);
    refuse_non_image("the server sent", head, is_wrapped || is_bare(source))?;
    let Some(declared) = source.decompress else {
        return match found {
            Some(codec) if is_bare(source) || is_wrapped => {
                Err(Error::invalid(format!("the download is {codec}-compressed; set decompress: {codec}")))
            }
            _ => Ok(None),
        };
    };
    match (Codec::named(declared), found) {
        (Some(declared), Some(found)) if declared != found => Err(Error::invalid(format!(
            "decompress is {declared} but the download is {found}-compressed; set decompress: {found}"
        ))),
        (Some(declared), None) if head.len() < Codec::MAGIC_LENGTH => Err(declared.truncated()),
        (Some(declared), None) => Err(Error::invalid(format!(
            "decompress is {declared} but the download is not compressed: it is {}; remove decompress",
            describe(head)
        ))),
        _ => Ok(found),
    }
}

/// Checks the start of what would be uploaded.
pub fn check_image(head: &[u8], source: &Source) -> Result<(), Error> {
    refuse_non_image("the download unpacks to", head, is_bare(source))?;
    if !is_bare(source) {
        return Ok(());
    }
    let declared = source.disk_format.as_str();
    let problem = if let Some(codec) = Codec::detect(head) {
        format!("the image is still {codec}-compressed after unpacking; only one layer of compression is undone")
    } else if is_tar(head) && source.archive_member.is_none() {
        "the download is a tar archive; set archiveMember to the image inside it".to_owned()
    } else if declared == "qcow2" && !is_qcow2(head) {
        format!("diskFormat is qcow2 but the image is {}; correct diskFormat", describe(head))
    } else if is_qcow2(head) && !matches!(declared, "qcow2" | "ami") {
        format!("diskFormat is {declared} but the image is qcow2; set diskFormat: qcow2")
    } else {
        return Ok(());
    };
    Err(Error::invalid(problem))
}

/// An OVF descriptor is XML, so not every container can refuse that.
fn refuse_non_image(subject: &str, head: &[u8], refuse_xml: bool) -> Result<(), Error> {
    let found = if head.is_empty() { Some("an empty body") } else { page(head) };
    match found.filter(|found| refuse_xml || *found != XML) {
        Some(found) => Err(Error::transient(format!("{subject} {found}, not an image; check the URL and credentials"))),
        None => Ok(()),
    }
}

const XML: &str = "an XML document";

/// Names the kind of web page that these bytes start, if any.
pub fn page(head: &[u8]) -> Option<&'static str> {
    const HTML_TAGS: [&str; 14] =
        ["!doctype", "!--", "html", "head", "body", "meta", "title", "script", "style", "div", "h1", "p>", "br", "a "];
    let text = crate::text::decode(&head[..head.len().min(HEAD)]).to_ascii_lowercase();
    let markup = text.trim_start().strip_prefix('<')?;
    if HTML_TAGS.iter().any(|tag| markup.starts_with(tag)) || markup.contains("<html") {
        Some("an HTML page")
    } else {
        (markup.starts_with("?xml") || markup.starts_with("error>")).then_some(XML)
    }
}

pub fn describe(head: &[u8]) -> &'static str {
    match head {
        _ if is_qcow2(head) => "qcow2",
        _ if is_tar(head) => "a tar archive",
        [b'K', b'D', b'M', b'V', ..] => "vmdk",
        [b'P', b'K', 3, 4, ..] => "a zip archive",
        _ if head.starts_with(b"vhdxfile") => "vhdx",
        _ if head.starts_with(b"conectix") => "vhd",
        _ => "raw or unknown data",
    }
}

pub fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

fn is_qcow2(head: &[u8]) -> bool {
    head.starts_with(b"QFI\xfb")
}

fn is_bare(source: &Source) -> bool {
    source.container_format == "bare"
}
