//! The checks between an image going active and becoming the one to boot.

use osimage_openstack::Image;
use osimage_transfer::{Digest, redact};

use super::inventory::{Held, Inventory};
use super::{Flow, Receipt, Removal, Stamp, Version};

impl<'a> Inventory<'a> {
    pub fn accept(&self, held: &Held<'_>, wanted: &str) -> Flow {
        if let Some(finding) = self.flaw(held) {
            return self.dispose(held, Removal::Corrupt { fingerprint: wanted.to_owned(), finding });
        }
        let content = &self.resource.content;
        let mut stamp = held.stamp.clone();
        let receipt = self.receipt(held);
        if stamp.fingerprint.is_some() {
            stamp.source = receipt.map(|receipt| redact(&receipt.url)).or(stamp.source);
            stamp.digest = self.loaded_digest(held);
        }
        // The same bytes again: keep the id that machines already use.
        let twin = self.revisions().find(|other| same_bytes(other.image, held.image));
        if let Some(twin) = twin {
            stamp = Stamp { source: stamp.source, digest: stamp.digest, ..twin.stamp.clone() };
        }
        // A later spec that names these bytes in another way then loads nothing.
        let validator = receipt.and_then(|receipt| receipt.validator.clone()).filter(|_| !content.has_digest());
        for version in [stamp.digest.clone().map(Version::Digest), validator.map(Version::Validator)] {
            version.into_iter().for_each(|version| stamp.add_alias(content.fingerprint(&version)));
        }
        self.promote(twin.unwrap_or(held), stamp, wanted)
    }

    /// What is wrong with an active image that has not been checked yet.
    pub fn flaw(&self, held: &Held<'_>) -> Option<String> {
        let image = held.image;
        if !self.has_our_formats(image) {
            return None; // The cloud converted it, so neither size nor hash can be compared.
        }
        let sent = self.receipt(held).and_then(|receipt| receipt.summary.as_ref());
        let size = image.size.unwrap_or(0);
        if let Some(expected) = sent.map(|sent| sent.size).or(held.stamp.expected_size).filter(|e| *e != size) {
            return Some(format!("Glance stored {size} bytes of {expected}, so the image was discarded"));
        }
        if size == 0 {
            return Some("Glance stored no bytes, so the image was discarded".to_owned());
        }
        let stored = image.hash_value.as_ref().filter(|_| image.hash_algorithm.as_deref() == Some("sha512"));
        let (stored, sent) = stored.zip(sent).filter(|(stored, sent)| **stored != sent.sha512)?;
        Some(format!("Glance stored bytes with SHA-512 {stored}, not {}, so the image was discarded", sent.sha512))
    }

    fn receipt(&self, held: &Held<'_>) -> Option<&'a Receipt> {
        self.at.memory.receipt.as_ref().filter(|receipt| receipt.id == held.id())
    }

    /// The digest of the download: as measured, else as verified, else as Glance has it if it stored the same bytes.
    fn loaded_digest(&self, held: &Held<'_>) -> Option<Digest> {
        let (content, image) = (&self.resource.content, held.image);
        let measured = self.receipt(held).and_then(|receipt| Some(receipt.summary.as_ref()?.digest.clone()));
        let verified = || match self.version() {
            Some(Version::Digest(digest)) => Some(digest),
            _ => None,
        };
        let stored = || {
            let digest = format!("{}:{}", image.hash_algorithm.as_ref()?, image.hash_value.as_ref()?);
            digest.parse().ok().filter(|_| !content.is_packed() && self.has_our_formats(image))
        };
        measured.or_else(verified).or_else(stored)
    }
}

fn same_bytes(a: &Image, b: &Image) -> bool {
    a.hash_value.is_some()
        && (&a.hash_algorithm, &a.hash_value, a.status) == (&b.hash_algorithm, &b.hash_value, b.status)
        && (&a.disk_format, &a.container_format) == (&b.disk_format, &b.container_format)
}
