//! Makes text from servers and files fit for a status message.

use std::collections::BTreeSet;

const MAX_CHARS: usize = 500;
const MAX_CHOICES: usize = 20;
const UUID_SHAPE: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
const MARKUP: [(&str, &str); 8] = [
    ("<br />", " "),
    ("<br>", " "),
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&quot;", "\""),
    ("&#x27;", "'"),
    ("&#39;", "'"),
    ("&amp;", "&"),
];

/// One short line without markup, the secret parts of URLs, or ids that differ between attempts.
pub(crate) fn tidy(text: &str) -> String {
    let plain = MARKUP.iter().fold(text.to_owned(), |text, (markup, plain)| text.replace(markup, plain));
    let words = plain.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    shorten(without_uuids(&words.map(without_url_secrets).collect::<Vec<_>>().join(" ")))
}

/// The distinct names, for a message that says what is available.
pub(crate) fn choices<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: BTreeSet<_> = names.into_iter().collect();
    let listed: Vec<_> = names.iter().take(MAX_CHOICES).map(|name| quoted(name)).collect();
    match names.len() {
        0 => "none".into(),
        1..=MAX_CHOICES => listed.join(", "),
        all => format!("{} and {} more", listed.join(", "), all - MAX_CHOICES),
    }
}

pub(crate) fn quoted(name: &str) -> String {
    format!("{:?}", name.chars().take(100).collect::<String>())
}

fn without_url_secrets(word: &str) -> String {
    let word = match word.split_once('?') {
        Some((before, query)) if !query.is_empty() => before,
        _ => word,
    };
    match word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1))) {
        Some((scheme, host_and_path)) => format!("{scheme}://{host_and_path}"),
        None => word.into(),
    }
}

fn without_uuids(mut text: &str) -> String {
    let fits = |(byte, shape): (&u8, &u8)| if *shape == b'-' { *byte == b'-' } else { byte.is_ascii_hexdigit() };
    let mut result = String::new();
    while let Some(at) = text.as_bytes().windows(UUID_SHAPE.len()).position(|w| w.iter().zip(UUID_SHAPE).all(fits)) {
        result.extend([&text[..at], "(id)"]);
        text = &text[at + UUID_SHAPE.len()..];
    }
    result + text
}

fn shorten(text: String) -> String {
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tidy_removes_markup_secrets_and_ids() {
        for (text, expected) in [
            ("Name &#x27;a&#x27; is bad.<br /><br />\n\n\n", "Name 'a' is bad."),
            ("fetch https://me:p@ss@mirror/a.img?sig=1&amp;x=2 failed", "fetch https://mirror/a.img failed"),
            ("with url: /a.img?sig=1 (refused)", "with url: /a.img (refused)"),
            ("Is it there? No.", "Is it there? No."),
            ("é b65ee14e-18d0-4af6-8bd0-5243ea41eb96é\u{1b}[0m", "é (id)é [0m"),
        ] {
            assert_eq!(tidy(text), expected);
        }
        assert_eq!(tidy(&"é".repeat(9999)).chars().count(), MAX_CHARS + 3);
    }

    #[test]
    fn choices_are_sorted_and_bounded() {
        assert_eq!(choices(["b", "a", "b"]), r#""a", "b""#);
        let many: Vec<_> = (0..25).map(|n| n.to_string()).collect();
        assert!(choices(many.iter().map(String::as_str)).ends_with(" and 5 more"));
    }
}
