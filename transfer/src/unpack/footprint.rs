//! How much memory a member needs, read from its header because the libraries tell only after allocating.

use super::Codec;
use crate::MIB;

/// Covers xz's stream header and its largest block header.
pub const HEADER_LENGTH: usize = 12 + 1024;
/// A decoder's needs besides its dictionary.
pub const OVERHEAD: u64 = MIB;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    pub dictionary: u64,
    /// The unpacked size of the first block, if blocks can go to separate threads.
    pub block: Option<u64>,
}

impl Footprint {
    /// A header that makes no sense needs nothing: the decoder will refuse it.
    pub fn of(codec: Codec, header: &[u8]) -> Self {
        let single = |dictionary| Self { dictionary, block: None };
        match codec {
            Codec::Gz => Self::default(),
            Codec::Bz2 => single(3 * MIB),
            Codec::Zstd => single(zstd_window(header).unwrap_or(0)),
            Codec::Xz => xz_first_block(header).unwrap_or_default(),
        }
    }
}

/// RFC 8878, section 3.1.1.1.
fn zstd_window(header: &[u8]) -> Option<u64> {
    let [0x28, 0xb5, 0x2f, 0xfd, descriptor, rest @ ..] = header else { return None };
    let is_single_segment = descriptor & 0x20 != 0;
    if is_single_segment {
        let content_size = rest.get([0, 1, 2, 4][usize::from(descriptor & 3)]..)?.get(..1 << (descriptor >> 6))?;
        return Some(content_size.iter().rfold(0, |size, byte| size << 8 | u64::from(*byte)));
    }
    let window = rest.first()?;
    let base = 1u64 << (10 + (window >> 3));
    Some(base + base / 8 * u64::from(window & 7))
}

/// The .xz file format, sections 3.1 and 5.3.1.
fn xz_first_block(header: &[u8]) -> Option<Footprint> {
    const LZMA2: u64 = 0x21;
    let [1..=255, flags, rest @ ..] = header.get(12..)? else { return None };
    let mut rest = rest;
    let packed = if flags & 0x40 != 0 { Some(varint(&mut rest)?) } else { None };
    let unpacked = if flags & 0x80 != 0 { Some(varint(&mut rest)?) } else { None };
    for _ in 0..=flags & 3 {
        let filter = varint(&mut rest)?;
        let length = usize::try_from(varint(&mut rest)?).ok()?;
        if let (LZMA2, [bits @ 0..=40]) = (filter, rest.split_off(..length)?) {
            return Some(Footprint {
                dictionary: u64::from(2 | bits & 1) << (bits / 2 + 11),
                block: packed.and(unpacked),
            });
        }
    }
    None
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(9).position(|byte| byte & 0x80 == 0)? + 1;
    Some(bytes.split_off(..length)?.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use osimage_testkit::samples;

    use super::*;

    #[test]
    fn reads_what_the_encoders_wrote() {
        let data = vec![0; 300_000];
        for (codec, packed, dictionary, block) in [
            (Codec::Xz, samples::xz(&data), 256 << 10, None),
            (Codec::Xz, samples::xz_blocks(&data, 1, 100_000), MIB, Some(100_000)),
            (Codec::Xz, samples::xz(b""), 0, None),
            (Codec::Zstd, samples::zstd(&data), 512 << 10, None),
            (Codec::Zstd, zstd::bulk::compress(&data, 1).unwrap(), 300_000, None),
        ] {
            assert_eq!(Footprint::of(codec, &packed), Footprint { dictionary, block });
        }
    }
}
