use std::sync::atomic::{AtomicU64, Ordering};

/// Follows a connection's requests to read the sizes of their chunks, which hyper hides.
#[derive(Default)]
pub(super) struct ChunkMeter {
    line: Vec<u8>,
    /// Body bytes to pass over before the next line.
    skip: u64,
    content_length: u64,
    declared_chunked: bool,
    in_chunks: bool,
}

impl ChunkMeter {
    pub(super) fn feed(&mut self, mut bytes: &[u8], largest: &AtomicU64) {
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.skip > 0 {
                let skipped = self.skip.min(bytes.len() as u64);
                self.skip -= skipped;
                bytes = &bytes[skipped as usize..];
                continue;
            }
            bytes = rest;
            self.line.push(byte);
            if byte == b'\n' {
                let line = String::from_utf8_lossy(&std::mem::take(&mut self.line)).trim().to_ascii_lowercase();
                self.read_line(&line, largest);
            }
        }
    }

    fn read_line(&mut self, line: &str, largest: &AtomicU64) {
        if self.in_chunks {
            let size = u64::from_str_radix(line, 16).unwrap_or(0);
            largest.fetch_max(size, Ordering::Relaxed);
            self.skip = size + "\r\n".len() as u64;
            self.in_chunks = size > 0;
        } else if line.is_empty() {
            self.skip = std::mem::take(&mut self.content_length);
            self.in_chunks = std::mem::take(&mut self.declared_chunked);
        } else if let Some(length) = line.strip_prefix("content-length:") {
            self.content_length = length.trim().parse().unwrap_or(0);
        } else if line.starts_with("transfer-encoding:") {
            self.declared_chunked = true;
        }
    }
}
