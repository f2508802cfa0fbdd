use osimage_transfer::AddressPolicy;

use crate::support::*;

pub fn policy(allow: &str, deny: &str) -> AddressPolicy {
    let parse = |list: &str| list.split_whitespace().map(|net| net.parse().unwrap()).collect();
    AddressPolicy::new(parse(allow), parse(deny))
}

#[test]
fn the_longest_prefix_decides() {
    for (allow, deny, permitted, denied) in [
        ("", "", "192.0.2.1 10.0.0.1 2001:db8::1 ::ffff:10.0.0.1", "127.0.0.1 127.9.9.9 169.254.1.1 ::1 fe80::1"),
        ("", "", "64:ff9b::192.0.2.1", "0.0.0.0 0.1.2.3 :: ::ffff:127.0.0.1 ::ffff:0.0.0.0 64:ff9b::169.254.1.1"),
        ("127.0.0.0/8", "", "127.0.0.1 ::ffff:127.0.0.1", "::1 169.254.1.1 0.0.0.0"),
        ("0.0.0.0/0", "", "192.0.2.1", "127.0.0.1 169.254.1.1"),
        ("10.1.0.0/16", "10.0.0.0/8 10.1.2.0/24", "10.1.1.1 192.0.2.1", "10.2.0.1 10.1.2.3"),
        ("10.0.0.0/8", "10.0.0.0/8", "192.0.2.1", "10.0.0.1"),
        ("", "::ffff:10.0.0.0/104", "192.0.2.1", "10.0.0.1 ::ffff:10.0.0.1"),
    ] {
        for (addresses, expected) in [(permitted, true), (denied, false)] {
            for address in addresses.split(' ') {
                let actual = policy(allow, deny).permits(address.parse().unwrap());
                assert_eq!(actual, expected, "{address} with allow {allow:?} and deny {deny:?}");
            }
        }
    }
}

#[tokio::test]
async fn no_spelling_of_a_denied_address_is_contacted() {
    let (origin, fetcher) = (Origin::start().await, fetcher_with(Settings::default()));
    origin.put("a", samples::raw(1, 8 * KIB));
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let source = raw(format!("http://{host}:{}/a", origin.address().port()).parse().unwrap());
        assert_error(load(&fetcher, &source).await, Denied, &["127.0.0.1", "--allow-source-cidr"]);
        assert_error(fetcher.probe(&source).await, Denied, &[]);
        assert_error(fetcher.validator(&source.url, &source.access, None).await, Denied, &[]);
        assert_error(fetcher.checksum(&source.url, &source.url, &source.access).await, Denied, &[]);
    }
    assert!(origin.requests("a").is_empty());
}

#[tokio::test]
async fn an_allowed_server_loads_but_cannot_redirect_to_a_denied_one() {
    let (origin, image) = (Origin::start().await, samples::raw(2, 8 * KIB));
    let fetcher = fetcher_with(Settings { policy: policy("127.0.0.1/32", ""), ..settings() });
    let on = |host| {
        let mut url = origin.put("a", &image);
        url.set_host(Some(host)).unwrap();
        url
    };
    assert!(load(&fetcher, &raw(on("localhost"))).await.unwrap() == image);
    let source = raw(origin.fail("moved", Fault::redirect(on("127.0.0.2"))));
    assert_error(load(&fetcher, &source).await, Denied, &["denies 127.0.0.2"]);
}
