//! One interface over four libraries, each decoding a single member.

use std::fmt;

use liblzma::stream as xz;
use zstd::stream::raw::Operation;

use crate::{Decompress, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gz,
    Xz,
    Bz2,
    Zstd,
}

impl Codec {
    /// Enough bytes for [`Codec::detect`].
    pub const MAGIC_LENGTH: usize = 6;

    pub fn detect(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gz),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bz2),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn named(decompress: Decompress) -> Option<Self> {
        [Self::Gz, Self::Xz, Self::Bz2, Self::Zstd].into_iter().find(|codec| codec.name() == decompress)
    }

    fn name(self) -> Decompress {
        match self {
            Self::Gz => Decompress::Gz,
            Self::Xz => Decompress::Xz,
            Self::Bz2 => Decompress::Bz2,
            Self::Zstd => Decompress::Zstd,
        }
    }

    pub fn truncated(self) -> Error {
        Error::damaged(&format!("the {self} stream is truncated"))
    }

    pub fn corrupt(self) -> Error {
        Error::damaged(&format!("the {self} stream is corrupt"))
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}

pub enum Member {
    Gz(flate2::Decompress),
    Xz(xz::Stream),
    Bz2(bzip2::Decompress),
    Zstd(zstd::stream::raw::Decoder<'static>),
}

pub struct Step {
    pub consumed: usize,
    pub produced: usize,
    pub state: State,
}

#[derive(PartialEq, Eq)]
pub enum State {
    Running,
    /// The end marker and the member's own checksum are good.
    Finished,
    /// An xz block has a larger dictionary than the first. Decoding can go on with a higher limit.
    OutOfMemory,
    Corrupt,
}

impl Member {
    /// `threads` and `memory` bind only xz. The others' needs are known from their headers.
    pub fn new(codec: Codec, threads: u32, memory: u64) -> Result<Self, Error> {
        let member = match codec {
            Codec::Gz => Some(Self::Gz(flate2::Decompress::new_gzip(15))),
            Codec::Bz2 => Some(Self::Bz2(bzip2::Decompress::new(false))),
            Codec::Zstd => zstd::stream::raw::Decoder::new().ok().map(Self::Zstd),
            Codec::Xz if threads == 1 => xz::Stream::new_stream_decoder(memory, 0).ok().map(Self::Xz),
            Codec::Xz => {
                let mut builder = xz::MtStreamBuilder::new();
                builder.threads(threads).memlimit_threading(memory).memlimit_stop(memory).decoder().ok().map(Self::Xz)
            }
        };
        member.ok_or_else(|| Error::transient(format!("there is no memory for a {codec} decoder")))
    }

    /// Returns whether the decoder accepted the limit.
    pub fn raise_memory_limit(&mut self, memory: u64) -> bool {
        match self {
            Self::Xz(stream) => stream.set_memlimit(memory).is_ok(),
            _ => false,
        }
    }

    /// An empty `input` means that no more will come.
    pub fn step(&mut self, input: &[u8], output: &mut [u8]) -> Step {
        let state = |finished: Option<bool>| match finished {
            Some(true) => State::Finished,
            Some(false) => State::Running,
            None => State::Corrupt,
        };
        let since = |before: (u64, u64), after: (u64, u64), state| Step {
            consumed: (after.0 - before.0) as usize,
            produced: (after.1 - before.1) as usize,
            state,
        };
        match self {
            Self::Gz(stream) => {
                let before = (stream.total_in(), stream.total_out());
                let status = stream.decompress(input, output, flate2::FlushDecompress::None).ok();
                let state = state(status.map(|status| status == flate2::Status::StreamEnd));
                since(before, (stream.total_in(), stream.total_out()), state)
            }
            Self::Bz2(stream) => {
                let before = (stream.total_in(), stream.total_out());
                let status = stream.decompress(input, output).ok();
                let state = state(status.map(|status| status == bzip2::Status::StreamEnd));
                since(before, (stream.total_in(), stream.total_out()), state)
            }
            Self::Xz(stream) => {
                let before = (stream.total_in(), stream.total_out());
                let action = if input.is_empty() { xz::Action::Finish } else { xz::Action::Run };
                let state = match stream.process(input, output, action) {
                    Err(xz::Error::MemLimit) => State::OutOfMemory,
                    status => state(status.ok().map(|status| status == xz::Status::StreamEnd)),
                };
                since(before, (stream.total_in(), stream.total_out()), state)
            }
            Self::Zstd(stream) => match stream.run_on_buffers(input, output) {
                Ok(status) => Step {
                    consumed: status.bytes_read,
                    produced: status.bytes_written,
                    state: state(Some(status.remaining == 0)),
                },
                Err(_) => Step { consumed: 0, produced: 0, state: State::Corrupt },
            },
        }
    }
}
