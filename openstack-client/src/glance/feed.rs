//! Passes a caller's stream to the connection, timing only the connection's side.

use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tokio::sync::mpsc;

use crate::transport::Operation;
use crate::{Error, ErrorKind, Length};

/// Glance reads this much at a time, and under gunicorn each read copies what is left of a larger chunk. uWSGI resets
/// the connection on chunks of 1 MiB.
const MAX_CHUNK: usize = 64 << 10;
/// Glance may copy or inspect the whole image before it answers.
const FINAL_REPLY_MINUTES: u64 = 30;

pub(super) struct Feeder {
    /// `None` ends the body cleanly.
    sender: mpsc::Sender<Option<Bytes>>,
    operation: Operation,
    stall_timeout: Duration,
}

impl Feeder {
    /// The body fails if the feeder is dropped before it has fed a whole stream.
    pub(super) fn new(operation: Operation, stall_timeout: Duration) -> (Self, reqwest::Body) {
        let (sender, mut receiver) = mpsc::channel::<Option<Bytes>>(1);
        let chunks = stream::poll_fn(move |context| {
            let aborted = || Some(Err(io::Error::other("the upload was aborted")));
            receiver.poll_recv(context).map(|message| message.map_or_else(aborted, |chunk| chunk.map(Ok)))
        });
        (Self { sender, operation, stall_timeout }, reqwest::Body::wrap_stream(chunks.fuse()))
    }

    /// Resolves only on failure; it is for the reply to end an upload that goes well.
    pub(super) async fn run(self, body: impl Stream<Item = io::Result<Bytes>>, length: Length) -> Error {
        match self.feed(body, length).await {
            Ok(()) => self.wait_for_reply().await,
            Err(error) => error,
        }
    }

    async fn wait_for_reply(&self) -> Error {
        tokio::time::sleep(Duration::from_secs(FINAL_REPLY_MINUTES * 60)).await;
        let cause = format!("Glance did not answer within {FINAL_REPLY_MINUTES} minutes of the last byte");
        self.operation.error(ErrorKind::Transient, cause)
    }

    async fn feed(&self, body: impl Stream<Item = io::Result<Bytes>>, length: Length) -> Result<(), Error> {
        let exact = if let Length::Exact(size) = length { Some(size) } else { None };
        let mut body = pin!(body);
        let (mut total, mut last) = (0, Bytes::new());
        while let Some(data) = body.next().await {
            let data = data.map_err(|error| Error::new(ErrorKind::Body, error.to_string()))?;
            total += data.len() as u64;
            match exact {
                _ if data.is_empty() => {}
                Some(size) if total > size => break,
                // Glance commits once it has the announced length, so these bytes wait for the stream's clean end.
                Some(size) if total == size => last = data,
                _ => self.send_data(data).await?,
            }
        }
        if let Some(size) = exact.filter(|size| *size != total) {
            return Err(self.operation.error(ErrorKind::Body, format!("it is not the announced {size} bytes long")));
        }
        self.send_data(last).await?;
        self.send(None).await
    }

    async fn send_data(&self, mut data: Bytes) -> Result<(), Error> {
        while !data.is_empty() {
            self.send(Some(data.split_to(data.len().min(MAX_CHUNK)))).await?;
        }
        Ok(())
    }

    async fn send(&self, message: Option<Bytes>) -> Result<(), Error> {
        match tokio::time::timeout(self.stall_timeout, self.sender.send(message)).await {
            Ok(Ok(())) => Ok(()),
            // The connection wants no more, and the request's own outcome is about to say why.
            Ok(Err(_)) => Err(self.wait_for_reply().await),
            Err(_) => {
                let cause = format!("Glance accepted no data for {:?}", self.stall_timeout);
                Err(self.operation.error(ErrorKind::Transient, cause))
            }
        }
    }
}
