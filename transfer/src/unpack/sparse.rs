//! Readers for the bytes of a tar member.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

use super::archive::{MAX_HEADER, header_too_large};
use crate::Error;
use crate::error::from_io;

const BLOCK: u64 = 512;

/// Like [`io::Take`], but an early end is an error.
pub struct Exact<R>(io::Take<R>);

impl<R: Read> Exact<R> {
    pub fn new(reader: R, size: u64) -> Self {
        Self(reader.take(size))
    }
}

impl<R: Read> Read for Exact<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(count),
        }
    }
}

/// A member in the PAX sparse format 1.0, which bsdtar writes unasked, with its holes filled in.
///
/// The member starts with decimal lines: the number of extents, then each one's offset and length.
pub struct Expanded<R> {
    stored: R,
    extents: VecDeque<Range<u64>>,
    position: u64,
    size: u64,
}

impl<R: Read> Expanded<R> {
    pub fn new(mut stored: R, size: u64) -> Result<Self, Error> {
        let corrupt = || Error::damaged("the tar archive's sparse map is corrupt");
        let mut map_length = 0;
        let mut number = || {
            let mut value = 0u64;
            loop {
                let mut byte = [0];
                stored.read_exact(&mut byte).map_err(from_io)?;
                map_length += 1;
                value = match byte[0] {
                    _ if map_length > MAX_HEADER => return Err(header_too_large()),
                    b'\n' => return Ok(value),
                    digit @ b'0'..=b'9' => value.saturating_mul(10).saturating_add(u64::from(digit - b'0')),
                    _ => return Err(corrupt()),
                };
            }
        };
        let (mut extents, mut end) = (VecDeque::new(), 0);
        for _ in 0..number()? {
            let (start, length) = (number()?, number()?);
            end = start.checked_add(length).filter(|next| start >= end && *next <= size).ok_or_else(corrupt)?;
            extents.extend((length > 0).then_some(start..end));
        }
        let padding = map_length.next_multiple_of(BLOCK) - map_length;
        stored.read_exact(&mut vec![0; padding as usize]).map_err(from_io)?;
        Ok(Self { stored, extents, position: 0, size })
    }
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let extent = self.extents.front().cloned().unwrap_or(self.size..self.size);
        let count = if self.position < extent.start {
            io::repeat(0).take(extent.start - self.position).read(buffer)?
        } else {
            Exact::new(&mut self.stored, extent.end - self.position).read(buffer)?
        };
        self.position += count as u64;
        if self.position == extent.end {
            self.extents.pop_front();
        }
        Ok(count)
    }
}
