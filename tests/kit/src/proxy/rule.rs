use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;

use super::Request;

#[derive(Clone, Debug)]
pub enum Fault {
    /// Answers without forwarding the request or reading its body.
    Answer { status: u16, headers: Vec<(&'static str, String)>, body: Bytes },
    /// Answers 200 with a JSON body that never ends.
    EndlessReply,
    /// Resets the connection without forwarding.
    Reset,
    /// Forwards, waits for the server's answer, and resets the connection.
    DropReply,
    /// Answers chunked requests with 411, as Apache's mod_proxy_uwsgi does. Matches no others.
    RefuseChunked,
    /// Holds the request before the server sees it.
    HoldRequest,
    /// Holds the request once about this much of its body has been forwarded.
    HoldBodyAfter(u64),
    /// Holds the server's answer.
    HoldReply,
}

impl Fault {
    pub fn answer(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self::Answer { status, headers: vec![("content-type", content_type.into())], body: body.into() }
    }

    /// A load balancer's error page.
    pub fn html(status: u16) -> Self {
        Self::answer(status, "text/html", format!("<html><body><h1>Error {status}</h1></body></html>"))
    }

    /// An error in Glance's own form.
    pub fn glance(status: u16, message: &str) -> Self {
        let title = http::StatusCode::from_u16(status).unwrap().canonical_reason().unwrap_or_default();
        let body = serde_json::json!({
            "message": format!("{message}<br /><br />\n\n\n"), "code": format!("{status} {title}"), "title": title,
        });
        Self::answer(status, "application/json", body.to_string())
    }

    /// Adds a header to an [`Answer`](Self::Answer).
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        let Self::Answer { headers, .. } = &mut self else { panic!("{self:?} has no headers") };
        headers.push((name, value.into()));
        self
    }
}

pub struct Rule {
    methods: String,
    path: String,
    fault: Fault,
    skip: usize,
    times: usize,
}

impl Rule {
    /// Applies to every request that [matches](Request::matches).
    pub fn new(methods: &str, path: &str, fault: Fault) -> Self {
        Self { methods: methods.into(), path: path.into(), fault, skip: 0, times: usize::MAX }
    }

    /// Lets the first `skip` matching requests pass.
    pub fn skip(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }
}

#[derive(Default)]
struct State {
    matched: usize,
    hits: usize,
    /// Set when the rule ends: whether held requests go on.
    proceed: Option<bool>,
}

/// Dropping it leaves the rule in force.
#[derive(Clone)]
pub struct RuleHandle {
    rule: Arc<Rule>,
    state: watch::Sender<State>,
}

impl RuleHandle {
    pub(super) fn new(rule: Rule) -> Self {
        Self { rule: Arc::new(rule), state: watch::Sender::default() }
    }

    /// How many requests have reached the fault.
    pub fn hits(&self) -> usize {
        self.state.borrow().hits
    }

    /// Waits until a request has reached the fault. Panics after a minute.
    pub async fn reached(&self) {
        self.reached_times(1).await;
    }

    pub async fn reached_times(&self, hits: usize) {
        let mut state = self.state.subscribe();
        let wait = tokio::time::timeout(Duration::from_secs(60), state.wait_for(|state| state.hits >= hits));
        let reached = wait.await.is_ok();
        assert!(reached, "{} of {hits} requests reached {} {}", self.hits(), self.rule.methods, self.rule.path);
    }

    /// Ends the rule, and lets the requests that it holds go on.
    pub fn release(&self) {
        self.end(true);
    }

    /// Ends the rule, and breaks off the requests that it holds.
    pub fn abandon(&self) {
        self.end(false);
    }

    fn end(&self, proceed: bool) {
        self.state.send_modify(|state| state.proceed = state.proceed.or(Some(proceed)));
    }

    pub(super) fn fault(&self) -> &Fault {
        &self.rule.fault
    }

    /// Counts a matching request, and says whether the fault applies to it.
    pub(super) fn claims(&self, request: &Request) -> bool {
        let rule = &self.rule;
        let exempt = matches!(rule.fault, Fault::RefuseChunked) && !request.is_chunked();
        let mut applies = false;
        if !exempt && request.matches(&rule.methods, &rule.path) {
            self.state.send_modify(|state| {
                applies =
                    state.proceed.is_none() && state.matched.checked_sub(rule.skip).is_some_and(|n| n < rule.times);
                state.matched += 1;
            });
        }
        applies
    }

    pub(super) fn hit(&self) {
        self.state.send_modify(|state| state.hits += 1);
    }

    /// Fails if the rule is abandoned.
    pub(super) async fn hold(&self) -> std::io::Result<()> {
        self.hit();
        let proceed = self.state.subscribe().wait_for(|state| state.proceed.is_some()).await.unwrap().proceed;
        if proceed == Some(true) { Ok(()) } else { Err(std::io::Error::other("abandoned")) }
    }
}
