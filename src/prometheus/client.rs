//! Sends one call's requests to a data source, with that caller's credentials, and decodes the replies within bounds.

use std::{
    sync::atomic::Ordering,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures::StreamExt;
use http::{HeaderValue, Method, header};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;

use super::{
    model::{LabelPairs, QueryData, Series, or_default},
    request::{Request, Scope, Verb},
    source::Source,
    split::{List, Splitter, decode},
    time::{Span, Time},
};
use crate::{
    guard::policy,
    mcp::Context,
    platform::{Body, Count, Event, Fault, FaultKind, read_up_to},
    recovery::{Credential, Failure, Refusal},
    redact,
    render::clip,
};

pub const USER_AGENT: &str = concat!("prometheus-mcp/", env!("CARGO_PKG_VERSION"));

/// Proxies commonly refuse request lines above 4 or 8 KiB.
const LONGEST_GET: usize = 2000;
/// How much of a body that is not the API's is read, and shown.
const FOREIGN_BODY: (usize, usize) = (64 << 10, 400);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<T> {
    status: String,
    data: Option<T>,
    #[serde(default, deserialize_with = "or_default")]
    warnings: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    infos: Vec<String>,
    #[serde(default)]
    is_partial: bool,
}

/// A successful reply whose body has yet to be read.
struct Opened {
    status: u16,
    body: Body,
}

#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub cx: &'a Context<'a>,
    pub source: &'a Source,
}

impl Client<'_> {
    /// The reply's `data`.
    pub async fn data<T: DeserializeOwned + Default>(self, request: Request) -> Result<T, Failure> {
        let limit = self.cx.config().limits.whole_reply;
        self.measured(&request, async {
            let (status, bytes) = self.read(&request, limit, "--prometheus.max-response-bytes").await?;
            self.unwrap(&request, status, &bytes)
        })
        .await
    }

    /// A reply that has no envelope, as Alertmanager's have not.
    pub async fn json<T: DeserializeOwned>(self, request: Request) -> Result<T, Failure> {
        self.measured(&request, async {
            let (status, bytes) =
                self.read(&request, self.cx.config().limits.whole_reply, "--prometheus.max-response-bytes").await?;
            serde_json::from_slice(&bytes).map_err(|_| self.foreign(&request, status, &bytes))
        })
        .await
    }

    /// The reply's `data` as it came, within the raw limit.
    pub async fn raw(self, request: Request) -> Result<Value, Failure> {
        self.measured(&request, async {
            let (status, bytes) = self.read(&request, self.cx.config().output.raw, "--mcp.max-raw-bytes").await?;
            self.unwrap(&request, status, &bytes)
        })
        .await
    }

    /// The body of an endpoint that answers in plain text, or not at all.
    pub async fn text(self, request: Request) -> Result<String, Failure> {
        self.measured(&request, async {
            let Opened { status, body } = self.open(&request).await?;
            let bytes = read_up_to(body, FOREIGN_BODY.0).await.map_err(|fault| self.network(fault))?;
            if bytes.trim_ascii_start().starts_with(b"<") {
                return Err(self.foreign(&request, status, &bytes));
            }
            Ok(self.excerpt(&bytes))
        })
        .await
    }

    /// Shows `each` the series of a query's result as they arrive.
    pub async fn each_series(
        self,
        request: Request,
        mut each: impl FnMut(Series<'_>) + Send,
    ) -> Result<QueryData, Failure> {
        self.stream(request, List::Result, |bytes| decode(bytes, &mut each)).await
    }

    /// Shows `each` the label sets of a `series` request as they arrive.
    pub async fn each_label_set(
        self,
        request: Request,
        mut each: impl FnMut(LabelPairs<'_>) + Send,
    ) -> Result<(), Failure> {
        self.stream::<Value>(request, List::Data, |bytes| decode(bytes, &mut each)).await.map(drop)
    }

    async fn stream<T: DeserializeOwned + Default>(
        self,
        request: Request,
        list: List,
        mut lift: impl FnMut(&[u8]) -> Option<usize> + Send,
    ) -> Result<T, Failure> {
        let limits = &self.cx.config().limits;
        self.measured(&request, async {
            let Opened { status, mut body } = self.open(&request).await?;
            let (mut splitter, mut received) = (Splitter::new(list), 0);
            while let Some(chunk) = body.next().await {
                let chunk = chunk.map_err(|fault| self.network(fault))?;
                received += chunk.len();
                splitter.feed(&chunk, &mut lift).map_err(|element| self.foreign(&request, status, &element))?;
                for (size, limit) in [(received, limits.streamed_reply), (splitter.held(), limits.whole_reply)] {
                    if size > limit {
                        return Err(Failure::TooLarge { limit, setting: "--prometheus.max-response-bytes" });
                    }
                }
            }
            self.unwrap(&request, status, &splitter.into_envelope())
        })
        .await
    }

    /// Applies the query policy, then runs the exchange and times it.
    async fn measured<T>(
        self,
        request: &Request,
        exchange: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let policy = &self.cx.config().policy;
        if let (Some(scope), Some(most)) = (policy.check(request, self.cx.now)?, policy.max_series)
            && Box::pin(self.count_series(&scope, most + 1)).await? > most
        {
            return policy::too_many_series(most);
        }
        let started = self.cx.clock().since_epoch();
        let outcome = exchange.await;
        let took = self.cx.clock().elapsed(started);
        self.cx.server.meter.record(Event::Api { path: request.route, took, failed: outcome.is_err() });
        outcome
    }

    /// Counts series up to `most`, and reads no further: older back ends ignore `limit`.
    async fn count_series(self, scope: &Scope, most: usize) -> Result<usize, Failure> {
        let request = Request::series(scope).with("limit", most.to_string());
        let Opened { status, mut body } = self.open(&request).await?;
        let (mut splitter, mut count) = (Splitter::new(List::Data), 0);
        while count < most
            && splitter.held() <= self.cx.config().limits.whole_reply
            && let Some(chunk) = body.next().await
        {
            let tally = |bytes: &[u8]| decode(bytes, |_: IgnoredAny| count += 1);
            let chunk = chunk.map_err(|fault| self.network(fault))?;
            splitter.feed(&chunk, tally).map_err(|element| self.foreign(&request, status, &element))?;
        }
        Ok(count)
    }

    async fn read(self, request: &Request, limit: usize, setting: &'static str) -> Result<(u16, Vec<u8>), Failure> {
        let Opened { status, body } = self.open(request).await?;
        let bytes = read_up_to(body, limit).await.map_err(|fault| self.network(fault))?;
        if bytes.len() > limit { Err(Failure::TooLarge { limit, setting }) } else { Ok((status, bytes)) }
    }

    async fn open(self, request: &Request) -> Result<Opened, Failure> {
        for retry in 0..self.cx.config().limits.retries {
            let outcome = self.open_once(request).await;
            let wait = outcome.as_ref().err().and_then(|failure| super::retry::wait(request, failure, retry));
            // A retry that the deadline would cut short is worth less than this failure's reason.
            match wait.filter(|wait| *wait < self.cx.time_left().saturating_sub(self.cx.allowed / 10)) {
                Some(wait) => self.cx.clock().sleep(wait).await,
                None => return outcome,
            }
            self.cx.server.meter.record(Event::Count(Count::Retries, 1));
        }
        self.open_once(request).await
    }

    async fn open_once(self, request: &Request) -> Result<Opened, Failure> {
        let outgoing = self.build(request)?;
        self.cx.write_sent.fetch_or(request.verb.changes(), Ordering::Relaxed);
        let (head, body) = self.source.transport.send(outgoing).await.map_err(|f| self.network(f))?.into_parts();
        let status = head.status.as_u16();
        if head.status.is_success() {
            return Ok(Opened { status, body });
        }
        let bytes = read_up_to(body, FOREIGN_BODY.0).await.unwrap_or_default();
        let mut refusal = self.refusal(request, status, &bytes);
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        refusal.retry_after = header(header::RETRY_AFTER).and_then(|value| self.wait(value));
        refusal.location = header(header::LOCATION).map(|url| clip(url.split('?').next().unwrap_or(url), 200).into());
        Err(Failure::Refused(Box::new(refusal)))
    }

    fn build(self, request: &Request) -> Result<http::Request<Bytes>, Failure> {
        let source = &self.source.config;
        let mut params = url::form_urlencoded::Serializer::new(source.url.query().unwrap_or_default().to_owned());
        params.extend_pairs(&request.params);
        // With no start, these endpoints would read the whole index.
        let unbounded = request.reads_series() && request.param("start").or(request.param("time")).is_none();
        if let Some(most) = self.cx.config().policy.max_range.filter(|_| unbounded) {
            let end = request.param("end").and_then(|end| end.parse().ok()).map_or(self.cx.now, Time::from_seconds);
            params.append_pair("start", &(end - most).param());
            self.cx.notices().add(Vec::new(), vec![format!("The query policy limits this to {most} of data.")]);
        }
        if request.evaluates() {
            params.extend_pairs(source.backend.query_params);
            params.append_pair("timeout", &Span::from(self.cx.time_left()).max(Span(1)).param());
        }
        // A `+` means a space to Prometheus and a plus sign to SigV4; `%20` means the same to both.
        let params = params.finish().replace('+', "%20");
        let may_post = request.verb == Verb::Search && (source.backend.searches_by_post || request.evaluates());
        let in_body = may_post && params.len() > LONGEST_GET;
        let path = source.backend.path(source.url.path().trim_end_matches('/'), &request.path);
        let mut uri = format!("{}{path}", &source.url[..url::Position::BeforePath]);
        if !in_body && !params.is_empty() {
            uri = format!("{uri}?{params}");
        }
        let method = match request.verb {
            Verb::Delete => Method::DELETE,
            verb if in_body || verb == Verb::Write => Method::POST,
            _ => Method::GET,
        };
        let mut outgoing = (http::Request::builder().method(method).uri(uri))
            .body(if in_body { params } else { request.body.clone().unwrap_or_default() }.into())
            .map_err(|_| Failure::too_long("the arguments do not fit in a URL of 64 KiB"))?;
        let headers = outgoing.headers_mut();
        headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
        if in_body || request.body.is_some() {
            let kind = if in_body { "application/x-www-form-urlencoded" } else { "application/json" };
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
        }
        headers.extend(self.source.headers(self.cx.caller, &self.cx.config().auth)?);
        Ok(outgoing)
    }

    /// Takes `data` out of the API's envelope, and notes the warnings for the caller.
    fn unwrap<T: DeserializeOwned + Default>(self, request: &Request, status: u16, bytes: &[u8]) -> Result<T, Failure> {
        match serde_json::from_slice::<Envelope<T>>(bytes) {
            Ok(mut reply) if reply.status == "success" => {
                if reply.is_partial {
                    reply.warnings.push("partial response: some storage nodes did not answer".into());
                }
                let masked = |texts: Vec<String>| texts.into_iter().map(|text| self.mask(&text)).collect();
                self.cx.notices().add(masked(reply.warnings), masked(reply.infos));
                Ok(reply.data.unwrap_or_default())
            }
            Err(error) if error.is_eof() && bytes.starts_with(b"{") => {
                Err(self.network(Fault::new(FaultKind::Broken, "the reply was cut short")))
            }
            _ => Err(self.foreign(request, status, bytes)),
        }
    }

    fn foreign(self, request: &Request, status: u16, bytes: &[u8]) -> Failure {
        Failure::Refused(Box::new(self.refusal(request, status, bytes)))
    }

    /// Reads the error out of whichever body a back end, or something in front of it, sent.
    fn refusal(self, request: &Request, status: u16, bytes: &[u8]) -> Refusal {
        let json: Value = serde_json::from_slice(bytes).unwrap_or_default();
        let said =
            ["/error", "/error/message", "/message", "/Message"].iter().find_map(|at| json.pointer(at)?.as_str());

        Refusal {
            status,
            error_type: json["errorType"].as_str().map(|kind| clip(kind, 40).into()),
            message: said.map_or_else(|| self.excerpt(bytes), |said| clip(&self.mask(said), 1500).into()),
            is_html: bytes.trim_ascii_start().starts_with(b"<"),
            retry_after: None,
            location: None,
            request: request.clone(),
            backend: self.source.config.backend.name,
            credential: match self.source.callers_credential(self.cx.caller) {
                Some(_) => Credential::Callers,
                None if self.source.holds_credentials() => Credential::Own,
                None => Credential::None,
            },
        }
    }

    fn excerpt(self, bytes: &[u8]) -> String {
        let text = self.mask(&String::from_utf8_lossy(&bytes[..bytes.len().min(FOREIGN_BODY.0)]));
        clip(&text.split_whitespace().collect::<Vec<_>>().join(" "), FOREIGN_BODY.1).into()
    }

    fn mask(self, text: &str) -> String {
        redact::mask_with(
            text,
            self.cx
                .caller
                .credential
                .iter()
                .chain(self.cx.caller.headers.values())
                .filter_map(|value| value.to_str().ok()),
        )
    }

    fn network(self, fault: Fault) -> Failure {
        let origin = self.source.config.url.origin().ascii_serialization();
        Failure::Network { kind: fault.kind, detail: self.mask(&fault.detail), origin }
    }

    /// Reads `Retry-After`, which is seconds or a date.
    fn wait(self, value: &str) -> Option<Duration> {
        let until = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok();
        let seconds = value.trim().parse().ok().map(Duration::from_secs);
        seconds.or_else(|| Some(until()?.saturating_sub(self.cx.clock().since_epoch())))
    }
}
