//! Just enough HTTP/1.1, written by hand because a real server refuses to break the protocol.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Request;

/// Serves connections until dropped, which ends them all.
pub async fn accept<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).ok();
        connections.spawn(serve(socket));
        while connections.try_join_next().is_some() {}
    }
}

pub async fn read_request(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Request> {
    let mut lines = reader.lines();
    let first = lines.next_line().await?.unwrap_or_default();
    let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query.into())));
    let mut request = Request { method: method.into(), path: path.into(), query, ..Request::default() };
    while let Some((name, value)) = lines.next_line().await?.as_ref().and_then(|line| line.split_once(':')) {
        request.headers.insert(name.to_ascii_lowercase(), value.trim().into());
    }
    Ok(request)
}

pub fn head(status: u16, headers: &[(&str, String)]) -> String {
    let reason = http::StatusCode::from_u16(status).unwrap().canonical_reason().unwrap_or("Unknown");
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!("HTTP/1.1 {status} {reason}\r\nConnection: close\r\n{headers}\r\n")
}
