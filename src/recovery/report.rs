//! Turns a [`Failure`] into what the caller reads.

use std::time::Duration;

use serde::Serialize;

use super::refusal;
use crate::{
    failure::ServerKind,
    failure::{
        Failure,
        diagnosis::{Backoff, Category, Code, Diagnosis, Evidence, StateImpact},
    },
    platform::FaultKind,
    text::{clip, on_one_line},
    time::Span,
};

/// The operator's short list of codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Summary {
    Timeout,
    ConnectionError,
    QueryError,
    Authorization,
    Rejected,
    Busy,
}

/// The text of a failed call.
#[derive(Debug, Serialize)]
pub struct Report {
    pub ok: bool,
    pub code: Summary,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    pub trace_id: String,
    pub error: Diagnosis,
}

/// What is known of the call that failed.
pub struct CallFacts<'a> {
    pub tool: &'a str,
    pub upstream: &'a str,
    pub took: Duration,
    /// For a tool that changes something: how to tell whether it did.
    pub how_to_tell: Option<&'a str>,
    /// Whether the change was handed to the network.
    pub write_sent: bool,
}

pub const NARROW: &str = "Make the query cheaper: add label matchers, shorten the range or the \
                          windows, or use a recording rule.";

pub fn new_trace_id() -> String {
    format!("err_{}", uuid::Uuid::new_v4())
}

impl Report {
    pub fn new(failure: &Failure, call: &CallFacts) -> Self {
        let (code, message, mut error) = describe(failure);
        if let Some(how_to_tell) = call
            .how_to_tell
            .filter(|_| call.write_sent && leaves_outcome_open(failure))
        {
            error = Diagnosis::side_effect_unknown(how_to_tell);
        } else if call.how_to_tell.is_none()
            && matches!(
                failure,
                Failure::Refused(_)
                    | Failure::Timeout(_)
                    | Failure::NoAnswer { .. }
                    | Failure::Partial { .. }
            )
        {
            error.state_impact = StateImpact::ReadOnly;
        }
        error.evidence = Evidence {
            status: if let Failure::Refused(refusal) = failure {
                Some(refusal.status)
            } else {
                error.evidence.status
            },
            matched_text: clip(&message, 500).into(),
            upstream_server: call.upstream.into(),
            tool: call.tool.into(),
            duration_ms: call.took.as_millis() as u64,
            exception_name: None,
        };
        let reason = match failure {
            Failure::Argument { .. } => Some("invalid_argument"),
            Failure::Policy { reason, .. } => Some(*reason),
            _ => None,
        };
        let longest = if matches!(failure, Failure::Proxied { .. }) {
            12_000
        } else {
            1800
        };
        Self {
            ok: false,
            code,
            message: clip(&message, longest).into(),
            reason,
            trace_id: new_trace_id(),
            error,
        }
    }

    /// The report as JSON, with the quoted text cut down if the budget is small.
    pub fn text(&self, budget: usize) -> String {
        let mut value = serde_json::json!(self);
        let mut text = value.to_string();
        for longest in [300, 100] {
            if text.len() > budget {
                crate::redact::map_strings(&mut value, &|text| clip(text, longest).into());
                value["error"]["evidence"]["matched_text"] = "".into();
                text = value.to_string();
            }
        }
        text
    }

    /// What went wrong and what to do, for a person.
    pub fn in_words(&self) -> String {
        let lines = [format!("Error: {}", self.message)]
            .into_iter()
            .chain(
                self.error
                    .agent_next_steps
                    .iter()
                    .map(|step| format!("Next: {step}")),
            )
            .chain(self.error.do_not.iter().cloned());
        Vec::from_iter(lines.map(|line| on_one_line(&line))).join("\n")
    }
}

/// Whether a change may have been made in spite of the failure.
fn leaves_outcome_open(failure: &Failure) -> bool {
    match failure {
        Failure::Refused(refusal) => refusal::leaves_outcome_open(refusal),
        Failure::Network { kind, .. } => *kind == FaultKind::Broken,
        Failure::Proxied { .. } => false,
        _ => true,
    }
}

pub fn describe(failure: &Failure) -> (Summary, String, Diagnosis) {
    match failure {
        Failure::Argument { code, message } => (
            Summary::Rejected,
            crate::redact::mask(message),
            Diagnosis::of(*code).next("Correct the argument as the message says, and call again."),
        ),
        Failure::NotFound { message, next } => (
            Summary::QueryError,
            message.clone(),
            Diagnosis::of(Code::ResourceNotFound).next(next),
        ),
        Failure::Refused(refusal) => refusal::describe(refusal),
        Failure::Network {
            kind,
            detail,
            origin,
            server_kind,
        } => network(*kind, detail, origin, &crate::text::word(server_kind)),
        Failure::NoAnswer {
            server,
            waited,
            server_kind,
        } => no_answer(server, *waited, *server_kind),
        Failure::Partial { server, warning } => partial(server, warning),
        Failure::Timeout(limit) => (
            Summary::Timeout,
            format!("No answer within {}.", Span::from(*limit)),
            timed_out()
                .next("If simple queries time out too, the back end is overloaded or unreachable."),
        ),
        Failure::TooLarge { limit, setting } => (
            Summary::QueryError,
            format!("The result is larger than the limit of {limit} bytes ({setting})."),
            Diagnosis::of(Code::InputTooLarge)
                .next(
                    "Ask for less: add label matchers, aggregate, shorten the range or raise the \
                     step.",
                )
                .next(
                    "Without detail=raw or truncation_limit=-1, far larger results are summarised.",
                ),
        ),
        Failure::RateLimited(wait) => (
            Summary::Busy,
            "Rate limit exceeded.".into(),
            Diagnosis::of(Code::RateLimited).retry(
                wait.as_millis() as u64,
                2,
                Backoff::RespectRetryAfter,
            ),
        ),
        Failure::Busy => (
            Summary::Busy,
            "Too many calls are running and waiting (--prometheus.max-concurrent-queries).".into(),
            (Diagnosis::of(Code::ConcurrencyLimited).within(Category::Tool, Category::RateLimit))
                .retry(2000, 3, Backoff::Exponential)
                .next("Wait retry.after_ms, then send one call at a time."),
        ),
        Failure::Policy { message, next, .. } => (
            Summary::Rejected,
            message.clone(),
            (Diagnosis::of(Code::PreconditionFailed).within(Category::Tool, Category::Validation))
                .next(*next)
                .never("Do not split the query into many to get around the policy."),
        ),
        Failure::Proxied {
            message,
            timed_out,
            diagnosis,
        } => {
            let summary = match diagnosis.category {
                _ if *timed_out => Summary::Timeout,
                Category::Timeout => Summary::Timeout,
                Category::Transport | Category::Network => Summary::ConnectionError,
                Category::Auth | Category::Permission => Summary::Authorization,
                Category::RateLimit => Summary::Busy,
                Category::Validation | Category::UnsafeOperation => Summary::Rejected,
                _ => Summary::QueryError,
            };
            (summary, message.clone(), (**diagnosis).clone())
        }
        Failure::Forbidden(why) => (
            Summary::Authorization,
            (*why).into(),
            (Diagnosis::of(Code::PermissionDenied).within(Category::Auth, Category::Permission))
                .ask("Ask the user to get that access.")
                .never("Do not try other credentials or tenants."),
        ),
        Failure::Unavailable(what) => (
            Summary::ConnectionError,
            format!("{what} is unavailable, so the tool did not run."),
            (Diagnosis::of(Code::Upstream503).within(Category::Tool, Category::Tool))
                .retry(5000, 2, Backoff::Exponential)
                .ask("If it lasts, have whoever runs this server read its log."),
        ),
        Failure::Cancelled => (
            Summary::ConnectionError,
            "The call was cancelled.".into(),
            Diagnosis::of(Code::TransportClosed)
                .retry(0, 1, Backoff::None)
                .next("Call again if it is still needed."),
        ),
        Failure::ShuttingDown => (
            Summary::ConnectionError,
            "The server stopped before the call finished.".into(),
            Diagnosis::of(Code::TransportClosed)
                .retry(1000, 2, Backoff::Fixed)
                .next("Call again."),
        ),
        Failure::Internal(what) => (
            Summary::QueryError,
            format!("The tool failed inside prometheus-mcp: {what}."),
            (Diagnosis::of(Code::UnknownFailure).within(Category::Tool, Category::Tool))
                .next("Try another tool or other arguments; other calls are not affected.")
                .ask("Ask the user to report this, with the server's log."),
        ),
    }
}

pub fn timed_out() -> Diagnosis {
    Diagnosis::of(Code::NetworkTimeout)
        .retry(1000, 1, Backoff::Fixed)
        .next(NARROW)
}

fn no_answer(server: &str, waited: Duration, kind: ServerKind) -> (Summary, String, Diagnosis) {
    let diagnosis = match kind {
        ServerKind::Prometheus => timed_out(),
        _ => Diagnosis::of(Code::NetworkTimeout)
            .retry(1000, 1, Backoff::Fixed)
            .ask(format!(
                "Have someone check that {kind:?} is running, and --{}.url.",
                crate::text::word(&kind)
            )),
    };
    (
        Summary::Timeout,
        format!("{server} gave no answer within {}.", Span::from(waited)),
        diagnosis,
    )
}

fn partial(server: &str, warning: &str) -> (Summary, String, Diagnosis) {
    let diagnosis = Diagnosis::of(Code::Upstream503)
        .retry(5000, 2, Backoff::Exponential)
        .next("Call again. If the warning stays, a store behind the back end is down.")
        .never("Do not take what is missing from a partial response for absent.");
    (
        Summary::ConnectionError,
        format!("{server} gave a partial response: {:?}", clip(warning, 600)),
        diagnosis,
    )
}

/// `flags` is how the names of the server's flags begin.
fn network(
    kind: FaultKind,
    detail: &str,
    origin: &str,
    flags: &str,
) -> (Summary, String, Diagnosis) {
    let diagnosis = match kind {
        FaultKind::Dns => Diagnosis::of(Code::DnsFailure)
            .retry(1000, 1, Backoff::Fixed)
            .ask(format!(
                "Have the host name in --{flags}.url checked: it must resolve where this server \
                 runs."
            )),
        FaultKind::Connect => {
            let diagnosis = (Diagnosis::of(Code::McpServerUnreachable)
                .within(Category::Network, Category::Network))
            .retry(1000, 2, Backoff::Exponential)
            .ask(format!(
                "Have someone check that the server is running, and the host and port in \
                 --{flags}.url."
            ));
            if ["//localhost", "//127.", "//[::1]"]
                .iter()
                .any(|host| origin.contains(host))
            {
                diagnosis.next(
                    "In a container, localhost is the container itself: use the service's name or \
                     host.docker.internal.",
                )
            } else {
                diagnosis
            }
        }
        FaultKind::Tls => Diagnosis::of(Code::TlsFailure)
            .ask(
                "Have tls_config in --http.config checked (ca_file, cert_file, server_name), and \
                 that the port speaks https.",
            )
            .never("Do not turn certificate checks off to get past this."),
        FaultKind::Credentials => {
            let message =
                format!("The server could not get its own credentials for {origin}: {detail}");
            let next = "Have whoever runs this server check its credential files, OAuth2 client \
                        or cloud identity.";
            return (
                Summary::Authorization,
                message,
                Diagnosis::of(Code::AuthMissing).ask(next),
            );
        }
        FaultKind::Broken => (Diagnosis::of(Code::TransportClosed)
            .within(Category::Network, Category::Network))
        .retry(1000, 2, Backoff::Exponential)
        .next(
            "Call again. If one query always ends this way, it may exhaust the back end or a \
             proxy: ask for less.",
        ),
    };
    (
        Summary::ConnectionError,
        format!("The request to {origin} failed: {detail}"),
        diagnosis,
    )
}
