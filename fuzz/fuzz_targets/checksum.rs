//! Run with `cargo +nightly fuzz run checksum -- -dict=fuzz/checksum.dict`.
#![no_main]

use osimage_transfer::{Digest, find_checksum};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let found = find_checksum(file, "a.img").ok();
    if let Some(digest) = &found {
        assert_eq!(digest.to_string().parse::<Digest>().ok().as_ref(), Some(digest), "a malformed digest");
    }
    if let Some(text) = str::from_utf8(file).ok().filter(|text| !text.contains('\0')) {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let windows: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(find_checksum(&windows, "a.img").ok(), found, "saving on Windows changed the result");
    }
});
