//! Promises about a whole process: its environment, threads and memory. Each test runs a copy of this binary.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, future::join_all};
use osimage_testkit::{origin::ForwardProxy, tls::Ca};
use osimage_transfer::Access;

use crate::policy::policy;
use crate::support::*;

const INPUT: &str = "OSIMAGE_TEST_INPUT";

/// Runs the calling test again in a child, where [`child_input`] returns `input`. Gives its peak memory in MiB.
async fn run_child(input: &str, environment: &[(&str, &str)]) -> usize {
    let mut child = tokio::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).kill_on_drop(true);
    let output = child.env_clear().env(INPUT, input).envs(environment.iter().copied()).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report = String::from_utf8(output.stdout).unwrap();
    let peak = report.split_once("VmHWM:").expect("the child did not finish its part").1;
    peak.split_whitespace().next().unwrap().parse::<usize>().unwrap() / KIB
}

fn child_input() -> Option<String> {
    std::env::var(INPUT).ok()
}

fn finish_child() {
    println!("{}", std::fs::read_to_string("/proc/self/status").unwrap());
}

async fn discard(fetcher: &Fetcher, source: &Source) {
    open(fetcher, source).await.body.for_each(async |chunk| drop(chunk.unwrap())).await;
}

#[tokio::test]
async fn a_proxy_is_exempt_from_the_policy_and_no_system_roots_are_needed() {
    if let Some(input) = child_input() {
        let (port, ca_pem) = input.split_once(' ').unwrap();
        let access = Access { credentials: None, ca_pem: Some(ca_pem.into()) };
        let on = |host| Source { access: access.clone(), ..raw(format!("https://{host}:{port}/a").parse().unwrap()) };
        if std::env::var("NO_PROXY").is_ok() {
            discard(&fetcher(), &on("127.0.0.1")).await;
        } else {
            let fetcher = fetcher_with(Settings { policy: policy("127.0.0.2/32", ""), ..settings() });
            discard(&fetcher, &on("127.0.0.2")).await;
            assert_error(load(&fetcher, &on("127.0.0.1")).await, Denied, &[]);
            assert_error(load(&fetcher, &on("localhost")).await, Denied, &[]);
        }
        return finish_child();
    }
    let (ca, no_roots) = (Ca::new(), tempfile::NamedTempFile::new().unwrap());
    let origin = Origin::start_tls(&ca).await;
    origin.put("a", samples::raw(1, 8 * KIB));
    let proxy = ForwardProxy::start(origin.address()).await;
    let (port, proxy_url) = (origin.address().port(), format!("http://localhost:{}", proxy.address().port()));
    let environment = [
        ("SSL_CERT_FILE", no_roots.path().to_str().unwrap()),
        ("HTTPS_PROXY", &proxy_url),
        ("NO_PROXY", "127.0.0.0/8"),
    ];
    run_child(&format!("{port} {}", ca.pem()), &environment[..2]).await;
    run_child(&format!("{port} {}", ca.pem()), &environment).await;
    assert_eq!((proxy.targets(), origin.downloads("a")), (vec![format!("127.0.0.2:{port}")], 2));
}

#[tokio::test]
async fn dropping_ends_every_thread_whatever_it_is_doing() {
    if child_input().is_none() {
        run_child("", &[]).await;
        return;
    }
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let (idle, origin) = (threads(), Origin::start().await);
    let fetcher = fetcher_with(Settings { memory_budget: 30 << 20, ..settings() });
    origin.hold("silent", 5000);
    let silent = open(&fetcher, &raw(origin.put("silent", samples::raw(2, MIB)))).await;
    let endless = origin.put("endless", samples::xz_blocks(&vec![0; 4 * MIB], 1, 1 << 20).repeat(1000));
    let unread = open(&fetcher, &packed(endless)).await;
    let hungry = packed(origin.put("hungry", b"\x28\xb5\x2f\xfd\x00\x76\x09\x00\x00x"));
    let waiting = tokio::time::timeout(Duration::from_millis(300), fetcher.open(&hungry, Arc::default())).await;
    assert!(waiting.is_err(), "a 28 MiB window must wait for memory");
    assert!(threads() >= idle + 6);

    drop((silent, unread));
    origin.wait_for("silent", |requests| requests[0].closed && threads() == idle).await;
    assert_eq!(load(&fetcher, &hungry).await.unwrap(), b"x");
    finish_child();
}

#[tokio::test]
async fn eight_xz_transfers_stay_under_256_mib() {
    if let Some(input) = child_input() {
        let sources: Vec<_> = input.split(' ').map(|url| packed(url.parse().unwrap())).collect();
        let (fetcher, sources) = (&fetcher(), &sources);
        // Several rounds, because the allocator may keep what earlier transfers freed.
        let slot = async |slot: usize| {
            for round in 0..6 {
                discard(fetcher, &sources[[0, 1, 2, 0, 1, 2, 1, 3][(slot + round) % 8]]).await;
            }
        };
        join_all((0..8).map(slot)).await;
        return finish_child();
    }
    let (origin, image) = (Origin::start().await, samples::raw(3, 64 * KIB).repeat(16 * 72));
    let urls = [(3, 12), (6, 24), (7, 28), (9, 192)].map(|(preset, block)| {
        origin.put(&preset.to_string(), samples::xz_blocks(&image, preset, block << 20)).to_string()
    });
    let peak = run_child(&urls.join(" "), &[]).await;
    println!("peak: {peak} MiB");
    assert!(peak < 256 - 32, "{peak} MiB leaves the controller too little");
}

#[tokio::test]
async fn memory_does_not_grow_with_the_image() {
    if let Some(url) = child_input() {
        discard(&fetcher(), &packed(url.parse().unwrap())).await;
        return finish_child();
    }
    let (origin, member) = (Origin::start().await, samples::zstd(&vec![0; 8 * MIB]));
    let small = run_child(origin.put("small", member.repeat(8)).as_str(), &[]).await;
    let large = run_child(origin.put("large", member.repeat(128)).as_str(), &[]).await;
    println!("peaks: {small} and {large} MiB");
    assert!(large <= small + 3, "{small} MiB for 64 MiB, but {large} MiB for 1 GiB");
}
