use osimage_testkit::samples::{pack, xz_blocks};

use crate::support::*;

/// Every codec, and xz once more in the form that is decoded on several threads.
fn packings(data: &[u8]) -> Vec<Vec<u8>> {
    samples::CODECS.iter().map(|codec| pack(codec, data)).chain([xz_blocks(data, 0, data.len() as u64 / 3)]).collect()
}

#[tokio::test]
async fn each_codec_loads_by_name() {
    let (origin, image) = (Origin::start().await, samples::raw(1, MIB + 1));
    for (codec, decompress) in CODECS {
        assert_loads(&Source { decompress: Some(decompress), ..raw(origin.put(codec, pack(codec, &image))) }, &image)
            .await;
    }
}

#[tokio::test]
async fn several_members_and_zero_padding_give_the_whole_image() {
    let (origin, half) = (Origin::start().await, samples::raw(2, 400 * KIB));
    for member in packings(&half) {
        for (between, after) in [(0, 0), (0, 3), (4, 1024), (0, 600 * KIB)] {
            let file = [&member[..], &vec![0; between], &member, &vec![0; after]].concat();
            let source = Source { digest: Some(digest("sha256", &file)), ..packed(origin.put("a", &file)) };
            assert_loads(&source, &half.repeat(2)).await;
        }
    }
}

#[tokio::test]
async fn zstd_may_start_with_a_skippable_frame() {
    let (origin, image) = (Origin::start().await, samples::raw(3, 8 * KIB));
    let file = [b"\x50\x2a\x4d\x18\x04\0\0\0size".to_vec(), samples::zstd(&image)].concat();
    assert_loads(&packed(origin.put("a", file)), &image).await;
}

#[tokio::test]
async fn a_stream_cut_anywhere_fails() {
    let (origin, image) = (Origin::start().await, [vec![0; 3000], b"tail".repeat(300)].concat());
    for member in packings(&image) {
        let file = member.repeat(2);
        for length in (6..file.len()).filter(|length| *length != member.len()) {
            assert_fails(&packed(origin.put("a", &file[..length])), Transient, &["is truncated"]).await;
        }
    }
}

#[tokio::test]
async fn damage_is_blamed_on_the_digest_when_that_differs_too() {
    let (origin, image) = (Origin::start().await, samples::raw(4, MIB));
    for good in packings(&image) {
        let mut flipped = good.clone();
        flipped[good.len() / 2] ^= 0x10;
        let followed_by_junk = [&good[..], &[b'x'; 100]].concat();
        for bad in [flipped, followed_by_junk, good[..good.len() - 4].to_vec()] {
            let source = |digest| Source { digest, ..packed(origin.put("a", &bad)) };
            assert_fails(&source(None), Transient, &["stream is"]).await;
            assert_fails(&source(Some(digest("md5", &bad))), Transient, &["stream is"]).await;
            assert_fails(&source(Some(digest("md5", &good))), DigestMismatch, &[]).await;
        }
    }
}

#[tokio::test]
async fn a_dictionary_over_the_limit_is_refused_by_name() {
    let origin = Origin::start().await;
    let zstd_with_2_gib_window = b"\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00x";
    assert_fails(&packed(origin.put("a", zstd_with_2_gib_window)), Invalid, &["memory limit of 128 MiB"]).await;
    let small = fetcher_with(Settings { memory_budget: 5 << 20, ..settings() });
    let source = packed(origin.put("a", xz_blocks(&[0; 9000], 6, 9000)));
    assert_error(load(&small, &source).await, Invalid, &["xz", "memory limit of 4 MiB"]);
}

#[tokio::test]
async fn a_later_xz_block_may_have_a_larger_dictionary() {
    let (origin, image) = (Origin::start().await, samples::raw(5, 64 * KIB));
    let with_second_dictionary = |bits| {
        let mut file = xz_blocks(&image, 0, 32 << 10);
        let lzma2_filter = (0..file.len()).filter(|at| file[*at..].starts_with(&[0x21, 1, 12])).nth(1).unwrap();
        let start = (0..lzma2_filter).rfind(|at| at % 4 == 0 && file[at + 1] == 0xc0).unwrap();
        let end = start + usize::from(file[start]) * 4;
        file[lzma2_filter + 2] = bits;
        let mut crc = flate2::Crc::new();
        crc.update(&file[start..end]);
        file[end..end + 4].copy_from_slice(&crc.sum().to_le_bytes());
        packed(origin.put("a", file))
    };
    let (mib_32, gib_1) = (26, 36);
    assert_loads(&with_second_dictionary(mib_32), &image).await;
    let result = load(&fetcher_with(settings()), &with_second_dictionary(gib_1)).await;
    assert_error(result, Invalid, &["memory limit of 128 MiB"]);
}

#[tokio::test]
async fn transfers_take_turns_when_the_budget_fits_one() {
    let (origin, image) = (Origin::start().await, samples::raw(6, MIB));
    let source = packed(origin.put("a", xz_blocks(&image, 6, 256 << 10)));
    let fetcher = fetcher_with(Settings { memory_budget: 10 << 20, ..settings() });
    for loaded in futures::future::join_all((0..8).map(|_| load(&fetcher, &source))).await {
        assert!(loaded.unwrap() == image);
    }
}
