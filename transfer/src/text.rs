//! Text files as editors on any system save them.

/// Decodes UTF-8, UTF-16 or Latin-1, without a byte order mark.
pub fn decode(bytes: &[u8]) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let mut text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, ..] => String::from_utf8_lossy(bytes).into_owned(),
        _ => str::from_utf8(bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), str::to_owned),
    };
    // Files that were joined have a mark at each seam.
    text.retain(|character| character != '\u{feff}');
    text
}

/// The lines that hold something, trimmed, whatever ends them.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let is_padding = |character: char| character.is_whitespace() || character.is_control();
    text.split(['\n', '\r']).map(move |line| line.trim_matches(is_padding)).filter(|line| !line.is_empty())
}
