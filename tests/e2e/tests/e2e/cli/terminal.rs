use std::{process::Stdio, time::Duration};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Home, Output, documents};
use crate::harness::{DISK_SIZE, Fixture, Kind, binary};

const CONTROL_C: u8 = 3;

#[tokio::test]
async fn a_terminal_shows_a_bar_for_each_image_and_control_c_cleans_up() {
    let test = Fixture::new().await;
    let home = Home::with(&test.project.clouds());
    let load = |name, path| Kind::Ours.load(name, test.serve(path).0).method("file");
    let serving = home.load(&[load("rolling", "old")], &[]).await.id("rolling");
    let manifests = [load("rolling", "new"), load("fresh", "fresh").method("glance-direct")];
    home.write("images.yaml", documents(&manifests));
    let gates = ["new", "fresh"].map(|path| test.origin.hold(path, DISK_SIZE as u64 / 2));

    // `script` gives the command a pseudo-terminal, and relays keys and screen.
    let mut script = home.command("script");
    script.args(["-qefc", r#"stty cols 160 rows 40 && exec "$OSIMAGE" load -f images.yaml"#, "/dev/null"]);
    script.env("OSIMAGE", binary()).env("TERM", "xterm").env("PATH", std::env::var_os("PATH").unwrap());
    let mut child = script.stdin(Stdio::piped()).spawn().unwrap();
    let (mut keys, mut screen) = (child.stdin.take().unwrap(), Vec::new());
    let shows_bars = |screen: &[u8]| {
        let screen = String::from_utf8_lossy(screen);
        // Lines are padded to the screen's width, not ended, so one reaches as far as the next name's colon.
        let is_bar = |rest: &str| rest.split(": ").next().unwrap().contains("256.00 KiB");
        let has_bar = |prefix| screen.split(prefix).skip(1).any(is_bar);
        has_bar("rolling: ") && has_bar("fresh: ") && screen.contains("\u{1b}[2K")
    };
    let watched = tokio::time::timeout(Duration::from_secs(90), async {
        while !shows_bars(&screen) && child.stdout.as_mut().unwrap().read_buf(&mut screen).await.unwrap() > 0 {}
    });
    assert!(watched.await.is_ok() && shows_bars(&screen), "{:?}", String::from_utf8_lossy(&screen));
    assert_eq!(test.glance.list().await.len(), 3);

    keys.write_all(&[CONTROL_C]).await.unwrap();
    let interrupted = Output::at_exit(child).await;
    assert!(interrupted.code == Some(130) && interrupted.stdout.contains("fresh: interrupted"), "{interrupted:#?}");
    let left = test.glance.list().await;
    assert!(matches!(&left[..], [image] if image["id"] == serving && image["os_hidden"] == false), "{left:#?}");

    gates.iter().for_each(|gate| gate.release());
    test.assert_holds(&home.load(&manifests, &[]).await.id("fresh"), &test.serve("fresh").1).await;
}
