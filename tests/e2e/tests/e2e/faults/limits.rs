//! Input past a limit is refused by name, in a controller that cannot get much memory.

use osimage_testkit::{
    origin,
    proxy::{Fault, Rule},
    samples::xz,
};
use serde_json::json;

use super::{INVALID, TRANSIENT, assert_loads};
use crate::harness::{Fixture, Kind::*};

/// Counts memory that is mapped and never touched, such as most of each thread's stack.
const DATA_CAP: u64 = 384 << 20;

/// Twelve levels of ten aliases each.
fn alias_bomb() -> String {
    let level = |n: u32| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(", "));
    format!("a0: &a0 [x]\n{}", (1..=12).map(level).collect::<String>())
}

#[tokio::test]
async fn each_limit_is_named_under_a_memory_cap() {
    let test = Fixture::new().await;
    let launch = test.controller().flags(&["--max-image-size", "4Mi"]).env("TOKIO_WORKER_THREADS", "2");
    let mut controller = launch.start().await;
    let cap = [format!("--pid={}", controller.pid()), format!("--data={DATA_CAP}")];
    assert!(std::process::Command::new("prlimit").args(cap).status().unwrap().success());

    let origin = &test.origin;
    let packed = |name, data: &[u8]| Ours.load(name, origin.put(name, data)).download(json!({"decompress": "auto"}));
    let with_secret = |name| Ours.load(name, test.serve(name).0).secret(name);
    let gigabyte_of_zeros = xz(&vec![0; 1 << 20]).repeat(1024);
    let zstd_with_2_gib_window = b"\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00x";
    let checksums = json!({"checksumURL": origin.put("sums", vec![b'#'; 5 << 20]).as_str()});
    test.put_secret("aliases", json!({"clouds.yaml": alias_bomb()})).await;
    let endless = test.proxy("reply").await;
    endless.add(Rule::new("GET", "/**", Fault::EndlessReply));
    let cases = [
        (Orc.load("size", origin.put("size", vec![0; 5 << 20])), INVALID, "--max-image-size"),
        (packed("unpacked", &gigabyte_of_zeros), INVALID, "unpacked download is larger than the limit"),
        (packed("window", zstd_with_2_gib_window), INVALID, "decoder memory limit of 128 MiB"),
        (Ours.load("loop", origin.fail("loop", origin::Fault::redirect("/loop"))), TRANSIENT, "limit of 10 times"),
        (Ours.load("sums", origin.url("disk")).download(checksums), TRANSIENT, "larger than the limit of 4 MiB"),
        (with_secret("aliases"), INVALID, "exceeds the limits of 1000 aliases"),
        (with_secret("reply"), TRANSIENT, "the reply exceeds the limit of 16 MiB"),
    ];
    let mut objects = Vec::new();
    for (manifest, reason, part) in cases {
        objects.push((test.apply(manifest).await, reason, part));
    }
    for (object, reason, part) in objects {
        object.reports(reason, part).await;
    }

    let (url, disk) = test.serve("good");
    assert_loads(&test, &test.apply(Ours.load("good", url).method("file")).await, &disk).await;
    assert_eq!(controller.exit_status(), None);
}
