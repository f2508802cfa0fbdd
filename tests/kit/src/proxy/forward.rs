//! Serves one connection. A request that fails for any reason resets it.

use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::Response;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Empty, Full, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::chunks::ChunkMeter;
use super::{Fault, Request, RuleHandle, Shared};

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Entry = Arc<Mutex<Request>>;

pub(super) async fn serve(mut socket: TcpStream, shared: Arc<Shared>) {
    let _ = socket.set_nodelay(true);
    let served = match &shared.settings.tls {
        None => serve_http(&mut socket, &shared).await,
        Some(acceptor) => match acceptor.accept(&mut socket).await {
            Ok(stream) => serve_http(stream, &shared).await,
            Err(_) => return,
        },
    };
    if served.is_err() {
        let _ = socket.set_zero_linger();
    }
}

async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin, shared: &Arc<Shared>) -> hyper::Result<()> {
    let (reader, writer) = tokio::io::split(stream);
    let mut meter = ChunkMeter::default();
    let reader = tokio_util::io::InspectReader::new(reader, |bytes| meter.feed(bytes, &shared.largest_chunk));
    let service = hyper::service::service_fn(|request| handle(request, shared.clone()));
    let io = TokioIo::new(tokio::io::join(reader, writer));
    hyper::server::conn::http1::Builder::new().serve_connection(io, service).await
}

async fn handle(mut request: http::Request<Incoming>, shared: Arc<Shared>) -> io::Result<Response<Body>> {
    let uri = request.uri().clone();
    let inner_path = uri.path().strip_prefix(shared.settings.prefix);
    let logged = Request {
        method: request.method().to_string(),
        path: inner_path.unwrap_or(uri.path()).into(),
        query: uri.query().unwrap_or_default().into(),
        headers: request.headers().clone(),
        json: Vec::new(),
        body_bytes: 0,
        status: None,
    };
    let rule = shared.rules.lock().unwrap().iter().find(|rule| rule.claims(&logged)).cloned();
    let rule = rule.as_ref();
    let entry = Arc::new(Mutex::new(logged));
    shared.log.lock().unwrap().push(entry.clone());

    let fault = if inner_path.is_some() { rule.map(|rule| rule.fault().clone()) } else { Some(Fault::html(404)) };
    if let Some(reply) = fault.as_ref().and_then(local_reply) {
        rule.inspect(|rule| rule.hit());
        entry.lock().unwrap().status = reply.as_ref().ok().map(|reply| reply.status().as_u16());
        return reply;
    }
    if let (Some(Fault::HoldRequest), Some(rule)) = (&fault, rule) {
        rule.hold().await?;
    }

    let target = uri.path_and_query().map_or("/", |target| &target.as_str()[shared.settings.prefix.len()..]);
    *request.uri_mut() = target.parse().map_err(io::Error::other)?;
    let reply = send(&shared.upstream, request.map(|body| watched(body, entry.clone(), rule.cloned()))).await?;
    entry.lock().unwrap().status = Some(reply.status().as_u16());

    match (&fault, rule) {
        (Some(Fault::HoldReply), Some(rule)) => rule.hold().await?,
        (Some(Fault::DropReply), Some(rule)) => {
            rule.hit();
            return Err(io::Error::other("reply dropped"));
        }
        _ => {}
    }
    Ok(reply.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}

/// The outcome of a fault that keeps the request from the server.
fn local_reply(fault: &Fault) -> Option<io::Result<Response<Body>>> {
    let reply = match fault {
        Fault::Answer { status, headers, body } => headers
            .iter()
            .fold(Response::builder().status(*status), |reply, (name, value)| reply.header(*name, value))
            .body(Full::new(body.clone()).map_err(io::Error::other).boxed_unsync()),
        Fault::EndlessReply => {
            let spaces = stream::repeat(Bytes::from(vec![b' '; 64 << 10])).map(|data| Ok(Frame::data(data)));
            Response::builder().header("content-type", "application/json").body(StreamBody::new(spaces).boxed_unsync())
        }
        Fault::RefuseChunked => return local_reply(&Fault::html(411)),
        Fault::Reset => return Some(Err(io::Error::other("reset"))),
        Fault::DropReply | Fault::HoldRequest | Fault::HoldBodyAfter(_) | Fault::HoldReply => return None,
    };
    Some(reply.map_err(io::Error::other))
}

/// Logs the body as it passes, and holds it where the rule says.
fn watched(body: Incoming, entry: Entry, rule: Option<RuleHandle>) -> Body {
    if body.is_end_stream() {
        return Empty::new().map_err(io::Error::other).boxed_unsync();
    }
    let mut pending = rule;
    let frames = body.into_data_stream().map_err(io::Error::other).and_then(move |data| {
        let mut entry = entry.lock().unwrap();
        let due = pending.take_if(|rule| matches!(rule.fault(), Fault::HoldBodyAfter(n) if entry.body_bytes >= *n));
        entry.body_bytes += data.len() as u64;
        if entry.header("content-type").is_some_and(|kind| kind.contains("json")) {
            entry.json.extend_from_slice(&data);
        }
        async move {
            if let Some(rule) = due {
                rule.hold().await?;
            }
            Ok(Frame::data(data))
        }
    });
    StreamBody::new(frames).boxed_unsync()
}

async fn send(upstream: &str, request: http::Request<Body>) -> io::Result<Response<Incoming>> {
    let socket = TcpStream::connect(upstream).await?;
    socket.set_nodelay(true)?;
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(socket));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    sender.send_request(request).await.map_err(io::Error::other)
}
