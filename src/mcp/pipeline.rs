//! One tool call, from its name and arguments to its result.

use std::{panic::AssertUnwindSafe, pin::pin, sync::atomic::Ordering};

use futures::{
    FutureExt,
    future::{Either, select},
};
use rmcp::model::{CallToolResult, ContentBlock, ErrorData, JsonObject};
use serde_json::{Value, json};

use super::{Caller, Context, Effect, Server, arguments, catalog::Entry, record::Record, tool::Job};
use crate::{
    analysis::names::nearest,
    guard::{audit::Outcome, queue::Queue},
    platform::{Event, Platform},
    prometheus::{source::Source, time::Time},
    recovery::{CallFacts, Failure, Report},
    render::clip,
};

/// Why a host wants a call to stop.
pub enum Interrupt {
    Cancelled,
    ShuttingDown,
}

/// What the guards need to know of a call.
pub struct Call<'a> {
    pub tool: &'a str,
    pub arguments: &'a Value,
    /// The data source or server that it loads, if any.
    pub upstream: Option<&'a str>,
    pub queue: Option<&'a Queue>,
    /// For a call that changes something: how to tell whether it did.
    pub how_to_tell: Option<&'a str>,
}

impl Server {
    /// Runs a tool. Only an unknown name is a protocol error; every other failure is a result.
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: JsonObject,
        mut caller: Caller,
        interrupt: impl Future<Output = Interrupt> + Send,
    ) -> Result<CallToolResult, ErrorData> {
        if let Some(fixture) = super::fixtures::call(name) {
            return Ok(fixture);
        }
        let found = match self.catalog.find(name) {
            Some(entry) => Either::Left(entry),
            None => {
                Either::Right(Box::pin(self.find_proxied(name, &caller)).await.ok_or_else(|| self.unknown_tool(name))?)
            }
        };
        let name: &str = &if let Either::Right(found) = &found { found.name() } else { name.into() };
        let (started, span) =
            (self.clock.since_epoch(), self.tracer.as_ref().map(|tracer| tracer.start(name, &mut caller.trace)));
        let result = match found {
            Either::Left(entry) => self.call_own(entry, arguments, &caller, interrupt).await,
            Either::Right(found) => Box::pin(self.call_proxied(found, arguments, &caller, interrupt)).await,
        };
        let failed = result.is_error == Some(true);
        self.meter.record(Event::Tool { name, took: self.clock.elapsed(started), failed });
        if let Some(end) = span {
            end(failed).await;
        }
        Ok(result)
    }

    async fn call_own(
        &self,
        entry: &Entry,
        arguments: JsonObject,
        caller: &Caller,
        interrupt: impl Future<Output = Interrupt>,
    ) -> CallToolResult {
        let (spec, parsed) = (&entry.tool.spec, parse(entry, arguments, self.clock.now()));
        let named = parsed.as_ref().ok().and_then(|(_, arguments)| arguments["datasource"].as_str());
        let serves = |source: &&Source| {
            named.map_or(spec.needs.is_none_or(|api| source.config.has(api)), |name| name == source.config.name)
        };
        let cx = Context::new(self, caller, self.sources.iter().find(serves).unwrap_or(&self.sources[0]));
        let upstream = spec.needs.map(|_| cx.source.config.name.as_str());
        let call = Call {
            tool: &entry.name,
            arguments: &Value::Null,
            upstream,
            queue: upstream.map(|_| &self.queue),
            how_to_tell: None,
        };
        match parsed {
            Err(failure) => Box::pin(self.failed(&failure, &call, &cx)).await.0,
            Ok((job, arguments)) => {
                let how_to_tell = match spec.effect {
                    Effect::Changes { how_to_tell, .. } if arguments["dry_run"] != true => Some(how_to_tell),
                    _ => None,
                };
                self.guarded(&Call { arguments: &arguments, how_to_tell, ..call }, &cx, interrupt, run(job, &cx)).await
            }
        }
    }

    /// The layers around every call, outermost first.
    pub(crate) async fn guarded(
        &self,
        call: &Call<'_>,
        cx: &Context<'_>,
        interrupt: impl Future<Output = Interrupt>,
        work: impl Future<Output = Result<CallToolResult, Failure>>,
    ) -> CallToolResult {
        let record = Record::open(cx, call.tool, call.upstream, call.arguments);
        let outcome = contained(cx, interrupt, async {
            if let Some(limiter) = &self.limiter {
                limiter.admit(self, call.tool, cx.caller).await?;
            }
            if call.how_to_tell.is_some() && cx.caller.read_only {
                return Err(Failure::Forbidden("Your token lacks the scope for tools that change things."));
            }
            let _turn = match call.queue {
                Some(queue) => Some(queue.enter((self.config.platform == Platform::Edge).then(|| cx.clock())).await?),
                None => None,
            };
            if call.how_to_tell.is_some() {
                record.state_intent(call.arguments).await?;
            }
            work.await.and_then(|result| self.within_platform_limit(result))
        })
        .await;
        let (result, outcome, code) = match outcome {
            Ok(result) => (result, Outcome::Ok, None),
            Err(failure) => {
                let (result, code) = self.failed(&failure, call, cx).await;
                let limited = matches!(failure, Failure::RateLimited(_));
                (result, if limited { Outcome::RefusedRateLimit } else { Outcome::Error }, Some(code))
            }
        };
        record.close(outcome, code).await;
        result
    }

    pub fn changes_things(&self, tool: &str) -> bool {
        self.catalog.find(tool).is_some_and(|entry| entry.tool.spec.effect != Effect::Reads)
    }

    fn within_platform_limit(&self, result: CallToolResult) -> Result<CallToolResult, Failure> {
        match self.config.platform.reply_limit() {
            Some(limit) if crate::render::size_as_string(&result) > limit => {
                Err(Failure::TooLarge { limit, setting: "the platform's limit on a reply" })
            }
            _ => Ok(result),
        }
    }

    /// The result of a failure, and its code.
    async fn failed(&self, failure: &Failure, call: &Call<'_>, cx: &Context<'_>) -> (CallToolResult, String) {
        let (text, code) = if let Failure::RateLimited(wait) = failure {
            let (message, wait) =
                ("Rate limit exceeded; retry after retryAfterMs", wait.as_micros().div_ceil(1000) as u64);
            (json!({"error": message, "code": "RATE_LIMITED", "retryAfterMs": wait}).to_string(), "RATE_LIMITED".into())
        } else {
            let facts = CallFacts {
                tool: call.tool,
                upstream: call.upstream.unwrap_or("prometheus-mcp"),
                took: cx.elapsed(),
                how_to_tell: call.how_to_tell,
                write_sent: cx.write_sent.load(Ordering::Relaxed),
            };
            let report = Report::new(failure, &facts);
            tracing::debug!(tool = call.tool, trace_id = report.trace_id, code = ?report.error.code, "call failed");
            if let Some(traces) =
                self.traces.as_ref().filter(|_| !matches!(failure, Failure::Cancelled | Failure::Busy))
            {
                Box::pin(traces.write(cx, call, Some(&report))).await;
            }
            (report.text(self.config.output.budget), crate::render::word(&report.error.code))
        };
        (CallToolResult::error(vec![ContentBlock::text(text)]), code)
    }

    fn unknown_tool(&self, name: &str) -> ErrorData {
        let hint = nearest(name, self.catalog.names(), 1).pop().map(|meant| format!(" Did you mean {meant:?}?"));
        ErrorData::invalid_params(format!("Unknown tool {:?}.{}", clip(name, 100), hint.unwrap_or_default()), None)
    }
}

fn parse(entry: &Entry, arguments: JsonObject, now: Time) -> Result<(Box<dyn Job>, Value), Failure> {
    let arguments = arguments::read(arguments, entry.input_schema(), now)?;
    Ok(((entry.tool.parse)(&arguments).map_err(|problem| Failure::invalid(problem.to_string()))?, arguments))
}

/// Ends the work at its deadline or when the host asks, and keeps a panic to this call. Ending it drops the
/// request to Prometheus, which closes that connection.
async fn contained<T>(
    cx: &Context<'_>,
    interrupt: impl Future<Output = Interrupt>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let work = cx.clock().within(cx.time_left(), AssertUnwindSafe(work).catch_unwind());
    match select(pin!(interrupt), pin!(work)).await {
        Either::Left((Interrupt::Cancelled, _)) => Err(Failure::Cancelled),
        Either::Left((Interrupt::ShuttingDown, _)) => Err(Failure::ShuttingDown),
        Either::Right((None, _)) => Err(Failure::Timeout(cx.allowed)),
        Either::Right((Some(Err(_)), _)) => Err(Failure::Internal("it panicked".into())),
        Either::Right((Some(Ok(outcome)), _)) => outcome,
    }
}

async fn run(job: Box<dyn Job>, cx: &Context<'_>) -> Result<CallToolResult, Failure> {
    let rendered = job.start(cx).await?;
    rendered.finish(&cx.notices(), &cx.config().output)
}
