//! A streaming reverse proxy that logs requests to a real server and injects faults into chosen ones.
//!
//! ```no_run
//! # async fn example(glance_url: &str) {
//! use osimage_testkit::proxy::{Fault, Proxy, Rule};
//!
//! let proxy = Proxy::start(glance_url).await;
//! proxy.add(Rule::new("GET", "/v2/images", Fault::html(503)).times(2));
//! let create = proxy.add(Rule::new("POST", "/v2/images", Fault::HoldReply).times(1));
//! create.reached().await; // Glance has made the image, and the client does not know.
//! create.abandon();
//! assert_eq!(proxy.count("POST", "/v2/images"), 1);
//! # }
//! ```

mod chunks;
mod forward;
mod rule;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

pub use rule::{Fault, Rule, RuleHandle};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use crate::tls::TlsAcceptor;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Without the proxy's prefix.
    pub path: String,
    pub query: String,
    pub headers: http::HeaderMap,
    /// The forwarded body, if it is JSON.
    pub json: Vec<u8>,
    /// The size of the body forwarded so far.
    pub body_bytes: u64,
    /// What the server or the fault answered, once it has.
    pub status: Option<u16>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn is_chunked(&self) -> bool {
        self.headers.contains_key("transfer-encoding")
    }

    /// `methods` is `*`, or names joined by `|`. In `path`, `*` is one segment and a final `**` is any number.
    pub fn matches(&self, methods: &str, path: &str) -> bool {
        let mut segments = self.path.split('/');
        let same = |wanted| wanted == "**" || segments.next().is_some_and(|found| wanted == "*" || wanted == found);
        methods.split('|').any(|method| method == "*" || method == self.method)
            && path.split('/').all(same)
            && (path.ends_with("**") || segments.next().is_none())
    }
}

#[derive(Default)]
pub struct Settings {
    pub tls: Option<TlsAcceptor>,
    /// Such as `/image`. Other paths get an HTML 404.
    pub prefix: &'static str,
}

struct Shared {
    upstream: String,
    settings: Settings,
    rules: Mutex<Vec<RuleHandle>>,
    log: Mutex<Vec<Arc<Mutex<Request>>>>,
    largest_chunk: AtomicU64,
    connections: AtomicU64,
}

/// Stops, and closes its connections, when dropped.
pub struct Proxy {
    url: String,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Proxy {
    /// `upstream` is an `http://` URL without a path.
    pub async fn start(upstream: &str) -> Self {
        Self::start_with(upstream, Settings::default()).await
    }

    pub async fn start_with(upstream: &str, settings: Settings) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if settings.tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}{}", listener.local_addr().unwrap(), settings.prefix);
        let shared = Arc::new(Shared {
            upstream: upstream.strip_prefix("http://").expect("an http:// URL").into(),
            settings,
            rules: Mutex::default(),
            log: Mutex::default(),
            largest_chunk: AtomicU64::default(),
            connections: AtomicU64::default(),
        });
        Self { url, task: tokio::spawn(accept(listener, shared.clone())), shared }
    }

    /// With the prefix.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Of the rules that match a request, the oldest with uses left applies.
    pub fn add(&self, rule: Rule) -> RuleHandle {
        let handle = RuleHandle::new(rule);
        self.shared.rules.lock().unwrap().push(handle.clone());
        handle
    }

    /// Removes every rule and lets held requests go on.
    pub fn heal(&self) {
        self.shared.rules.lock().unwrap().drain(..).for_each(|rule| rule.release());
    }

    /// In order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.log.lock().unwrap().iter().map(|entry| entry.lock().unwrap().clone()).collect()
    }

    /// See [`Request::matches`].
    pub fn matching(&self, methods: &str, path: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.matches(methods, path)).collect()
    }

    pub fn count(&self, methods: &str, path: &str) -> usize {
        self.matching(methods, path).len()
    }

    /// Whether such a request still awaits the server's answer. One whose client has hung up does not.
    pub fn is_forwarding(&self, methods: &str, path: &str) -> bool {
        // Only the request's handler shares its entry with the log.
        self.shared.log.lock().unwrap().iter().filter(|entry| Arc::strong_count(entry) > 1).any(|entry| {
            let request = entry.lock().unwrap();
            request.status.is_none() && request.matches(methods, path)
        })
    }

    pub fn clear_log(&self) {
        self.shared.log.lock().unwrap().clear();
    }

    /// The largest chunk of any chunked request, as framed on the wire.
    pub fn largest_chunk(&self) -> u64 {
        self.shared.largest_chunk.load(Ordering::Relaxed)
    }

    /// How many connections were ever accepted.
    pub fn connections(&self) -> u64 {
        self.shared.connections.load(Ordering::Relaxed)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        shared.connections.fetch_add(1, Ordering::Relaxed);
        connections.spawn(forward::serve(socket, shared.clone()));
        while connections.try_join_next().is_some() {}
    }
}
