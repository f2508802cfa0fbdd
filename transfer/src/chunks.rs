//! How bytes travel between stages.

use std::io::{self, Read};
use std::sync::mpsc as std_mpsc;

use bytes::{Buf, Bytes};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::error::from_io;
use crate::{Digest, Error};

/// Smaller chunks spend their time on waking the next stage, and larger ones only take memory.
pub const MIN_CHUNK: usize = 32 << 10;
pub const MAX_CHUNK: usize = 256 << 10;
const QUEUE_DEPTH: usize = 4;

/// The end is explicit, so a stage that dies cannot be taken for one that finished.
pub enum Piece<T> {
    Data(Bytes),
    End(T),
}

pub type Sender<T> = mpsc::Sender<Result<Piece<T>, Error>>;
pub type Receiver<T> = mpsc::Receiver<Result<Piece<T>, Error>>;

pub fn queue<T>() -> (Sender<T>, Receiver<T>) {
    mpsc::channel(QUEUE_DEPTH)
}

pub fn receive<T>(queue: &mut Receiver<T>) -> Result<Piece<T>, Error> {
    queue.blocking_recv().unwrap_or_else(|| Err(Error::stopped()))
}

/// Why a stage ended before it sent any data.
pub async fn failure<T>(queue: &mut Receiver<T>) -> Error {
    queue.recv().await.and_then(Result::err).unwrap_or_else(Error::stopped)
}

pub fn send<T>(queue: &Sender<T>, data: Bytes) -> Result<(), Error> {
    queue.blocking_send(Ok(Piece::Data(data))).map_err(|_| Error::stopped())
}

/// The hashed download, for a thread that may block.
pub struct Input {
    queue: Receiver<Digest>,
    current: Bytes,
    end: Option<Digest>,
    stop: CancellationToken,
}

impl Input {
    pub fn new(queue: Receiver<Digest>, stop: CancellationToken) -> Self {
        Self { queue, current: Bytes::new(), end: None, stop }
    }

    /// A little input can keep a decoder busy for long, without it ever touching a queue.
    pub fn check_stop(&self) -> Result<(), Error> {
        if self.stop.is_cancelled() { Err(Error::stopped()) } else { Ok(()) }
    }

    /// Whether more has arrived, so that peeking at a byte will not wait for the server.
    pub fn is_ready(&self) -> bool {
        !self.current.is_empty() || !self.queue.is_empty()
    }

    /// The bytes at hand: at least `wanted`, unless the download ends first.
    pub fn peek(&mut self, wanted: usize) -> Result<&[u8], Error> {
        self.check_stop()?;
        while self.current.len() < wanted && self.end.is_none() {
            match receive(&mut self.queue)? {
                Piece::Data(data) if self.current.is_empty() => self.current = data,
                Piece::Data(data) => self.current = [&self.current[..], &data].concat().into(),
                Piece::End(digest) => self.end = Some(digest),
            }
        }
        Ok(&self.current)
    }

    /// Consumes up to `limit` of the bytes at hand.
    pub fn split(&mut self, limit: usize) -> Bytes {
        self.current.split_to(limit.min(self.current.len()))
    }

    pub fn consume(&mut self, count: usize) {
        self.current.advance(count);
    }

    /// Skips to the end, and returns the digest of the whole download.
    pub fn finish(mut self) -> Result<Digest, Error> {
        loop {
            if let Some(digest) = self.end {
                return Ok(digest);
            }
            self.current.clear();
            self.peek(1)?;
        }
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.peek(1)?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

/// Cuts a reader's bytes into chunks, in buffers that come back for reuse once the consumer is done with them.
pub struct Chunker {
    home: std_mpsc::Sender<Vec<u8>>,
    returned: std_mpsc::Receiver<Vec<u8>>,
}

struct Loan {
    buffer: Vec<u8>,
    home: std_mpsc::Sender<Vec<u8>>,
}

impl Chunker {
    pub fn new() -> Self {
        let (home, returned) = std_mpsc::channel();
        Self { home, returned }
    }

    /// The next chunk. Only the last is shorter than [`MIN_CHUNK`].
    pub fn next(&self, reader: &mut dyn Read) -> Result<Option<Bytes>, Error> {
        let mut buffer = self.returned.try_recv().unwrap_or_else(|_| vec![0; MAX_CHUNK]);
        let mut filled = 0;
        while filled < MIN_CHUNK {
            match reader.read(&mut buffer[filled..]).map_err(from_io)? {
                0 => break,
                count => filled += count,
            }
        }
        Ok((filled > 0).then(|| Bytes::from_owner(Loan { buffer, home: self.home.clone() }).slice(..filled)))
    }

    pub fn send_all<T>(&self, reader: &mut dyn Read, output: &Sender<T>) -> Result<(), Error> {
        while let Some(chunk) = self.next(reader)? {
            send(output, chunk)?;
        }
        Ok(())
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.home.send(std::mem::take(&mut self.buffer)).ok();
    }
}
