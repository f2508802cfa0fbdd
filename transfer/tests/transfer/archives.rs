use std::os::unix::fs::FileExt;
use std::process::Command;

use osimage_testkit::samples::tar;
use url::Url;

use crate::support::*;

fn member(url: Url, name: &str) -> Source {
    Source { archive_member: Some(name.into()), ..packed(url) }
}

#[tokio::test]
async fn a_member_streams_and_the_hash_covers_the_whole_download() {
    let (origin, image, other) = (Origin::start().await, samples::qcow2(1), samples::raw(1, 2 * MIB));
    let long = "directory/".repeat(20) + "disk";
    for (stored, asked) in [("disk", "disk"), ("./disk", "disk"), ("disk", "./disk"), (&long, &long)] {
        let archive = tar(&[("disk.txt", &other), (stored, &image), ("after", &other)]);
        for file in [samples::zstd(&archive), archive] {
            let source = Source { disk_format: "qcow2".into(), ..member(origin.put("a", &file), asked) };
            let transfer = open(&fetcher(), &source).await;
            assert_eq!(transfer.size, Some(image.len() as u64));
            let (bytes, summary) = drain(transfer).await;
            assert!(bytes == image);
            assert_eq!(summary.unwrap().digest, digest("sha256", &file));
        }
    }
}

#[tokio::test]
async fn a_missing_member_lists_some_of_those_present() {
    let origin = Origin::start().await;
    let names: Vec<_> = (0..500).map(|index| format!("./file\n{index}")).collect();
    let archive = tar(&names.iter().map(|name| (name.as_str(), &b"x"[..])).collect::<Vec<_>>());
    let source = member(origin.put("a", samples::xz(&archive)), "disk");
    assert_fails(&source, Invalid, &[r#"no file "disk""#, r#""file\n0", "file\n1""#, "and 480 more"]).await;
    assert_fails(&Source { decompress: None, ..source }, Invalid, &["set decompress: xz"]).await;
    for file in [samples::raw(2, 8 * KIB), samples::qcow2(2), b"s3cret".repeat(200)] {
        assert_fails(&member(origin.put("a", file), "disk"), Invalid, &["not a tar archive"]).await;
    }
}

#[tokio::test]
async fn a_cut_archive_fails_wherever_it_is_cut() {
    let (origin, image) = (Origin::start().await, samples::raw(3, 4 * KIB));
    let archive = tar(&[("first", &image), ("disk", &image)]);
    for length in [300, 2000, 4608, 4700, 5120, 9215] {
        assert_fails(&member(origin.put("a", &archive[..length]), "disk"), Transient, &["truncated"]).await;
    }
    let file = samples::xz(&archive);
    assert_fails(&member(origin.put("a", &file[..file.len() - 4]), "first"), Transient, &["truncated"]).await;
}

#[tokio::test]
async fn an_endless_name_is_refused() {
    let origin = Origin::start().await;
    let file = samples::gz(&tar(&[(&"n".repeat(2 * MIB), b"x")]));
    assert_fails(&member(origin.put("a", file), "disk"), Invalid, &["limit of 1 MiB"]).await;
}

#[tokio::test]
async fn sparse_members_and_links_as_gnu_tar_writes_them() {
    let (origin, directory) = (Origin::start().await, tempfile::tempdir().unwrap());
    let disk = std::fs::File::create(directory.path().join("disk.raw")).unwrap();
    disk.set_len(4 << 20).unwrap();
    for extent in 1..60 {
        disk.write_all_at(&samples::raw(extent, 3000), extent << 16).unwrap();
    }
    std::os::unix::fs::symlink("disk.raw", directory.path().join("latest")).unwrap();
    let image = std::fs::read(directory.path().join("disk.raw")).unwrap();
    let publish = |format: &[&str]| {
        let archive = Command::new("tar").args(format).args(["-cSf-", "."]).current_dir(&directory).output().unwrap();
        assert!(archive.status.success() && archive.stdout.len() < MIB, "tar found no holes");
        origin.put("a", archive.stdout)
    };
    let small = fetcher_with(Settings { max_image_size: 2 << 20, ..settings() });
    for format in ["--format=gnu", "--format=posix"] {
        let source = member(publish(&[format]), "disk.raw");
        assert_loads(&source, &image).await;
        assert_error(load(&small, &source).await, Invalid, &["archive member is larger"]);
        assert_fails(&member(source.url, "latest"), Invalid, &[r#"a link to "disk.raw""#]).await;
    }
    for version in ["--sparse-version=0.0", "--sparse-version=0.1"] {
        assert_fails(&member(publish(&["--format=posix", version]), "disk.raw"), Invalid, &["before 1.0"]).await;
    }
}
