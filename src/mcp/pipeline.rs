//! One tool call, from its name and arguments to its result.

use std::{panic::AssertUnwindSafe, pin::pin, sync::atomic::Ordering};

use futures::{
    FutureExt,
    future::{Either, select},
};
use rmcp::model::{CallToolResult, ContentBlock, ErrorData, JsonObject};
use serde_json::json;
use tracing::{Instrument, field::Empty, instrument::WithSubscriber};

use super::{Server, record::Record};
use crate::{
    audit::Ending,
    caller::Caller,
    failure::Failure,
    platform::cpu_pool::offload_when_heavy,
    recovery::{CallFacts, Report},
    telemetry::Event,
    text::{clip, nearest},
    tool::{Call, Context, Effect, Prepared},
};

/// Why a host wants a call to stop.
pub enum Interrupt {
    Cancelled,
    ShuttingDown,
}

impl Server {
    /// Runs a tool. Only an unknown name is a protocol error; every other failure is a result.
    pub async fn call_tool(
        &self,
        name: &str,
        mut arguments: JsonObject,
        caller: Caller,
        interrupt: impl Future<Output = Interrupt> + Send,
    ) -> Result<CallToolResult, ErrorData> {
        for provider in self.providers() {
            if provider.would_connect(Some(name), &caller)
                && let Err(refusal) = Box::pin(self.admit_connection(&caller)).await
            {
                return Ok(refusal);
            }
            let Some(prepared) = provider
                .prepare(name, &mut arguments, &caller, &self.services)
                .await
            else {
                continue;
            };
            let run = self.in_span(prepared, caller, interrupt);
            // Boxed, since a future is copied whole into each one around it.
            let run = Box::pin(run);
            let Some(spans) = &self.spans else {
                return Ok(run.await);
            };
            let result = run.with_subscriber(spans.subscriber()).await;
            if self.platform.pauses_after_reply() {
                spans.flush().await;
            }
            return Ok(result);
        }
        Err(self.unknown_tool(name))
    }

    /// A connection to a proxied server passes the guards first, as the tool `connect`. The error is their refusal.
    pub(super) async fn admit_connection(&self, caller: &Caller) -> Result<(), CallToolResult> {
        let call = Call::local("connect", &self.services);
        let cx = Context::new(&self.services, caller, call.source, call.timeout);
        self.within_rate(&call, &cx, true).await
    }

    /// Counts work that reaches no tool. Only its refusal is audited.
    async fn within_rate(
        &self,
        call: &Call<'_>,
        cx: &Context<'_>,
        is_valid: bool,
    ) -> Result<(), CallToolResult> {
        let Some(limiter) = &self.limiter else {
            return Ok(());
        };
        let decision = match is_valid {
            true => limiter.admit(&call.tool, cx.caller).await,
            false => limiter.admit_invalid(&call.tool, cx.caller).await,
        };
        let Err(failure) = decision else {
            return Ok(());
        };
        Err(self
            .refused(&failure, call, cx, Record::open(self, cx, call))
            .await)
    }

    async fn refused(
        &self,
        failure: &Failure,
        call: &Call<'_>,
        cx: &Context<'_>,
        record: Record<'_>,
    ) -> CallToolResult {
        let (result, code) = self.failed(failure, call, cx).await;
        let ending = match failure {
            Failure::RateLimited(_) => Ending::RefusedRateLimit,
            _ => Ending::Error,
        };
        record.close(ending, Some(code)).await;
        result
    }

    /// Every log line and exported span of a call comes from this one.
    async fn in_span(
        &self,
        prepared: Prepared<'_>,
        mut caller: Caller,
        interrupt: impl Future<Output = Interrupt>,
    ) -> CallToolResult {
        let Prepared { mut call, job } = prepared;
        let consent = self.consent(&mut call, &caller);
        let tool: &str = &call.tool;
        // At this level it is there for the lines of every level.
        let span = tracing::error_span!(
            "call",
            tool,
            datasource = call.upstream_name(),
            trace_id = Empty,
            otel.name = %format_args!("tools/call {tool}"),
            otel.kind = "server",
            otel.status_code = Empty,
            mcp.method.name = "tools/call",
            gen_ai.tool.name = tool,
        );
        if let Some(spans) = &self.spans {
            spans.link(&span, &mut caller.trace_context);
        }
        let started = self.services.clock.since_epoch();
        let mut cx = Context::new(&self.services, &caller, call.source, call.timeout);
        cx.asked_at = call.asked_at;
        let run = async {
            match job {
                Ok(job) => {
                    self.guarded(&call, &cx, interrupt, self.run_with(consent, job, &cx))
                        .await
                }
                Err(failure) => match Box::pin(self.within_rate(&call, &cx, false)).await {
                    Ok(()) => Box::pin(self.failed(&failure, &call, &cx)).await.0,
                    Err(refusal) => refusal,
                },
            }
        };
        let result = run.instrument(span.clone()).await;
        let failed = result.is_error == Some(true);
        if failed {
            span.record("otel.status_code", "error");
        } else if call.always_traced {
            Box::pin(self.write_trace(&cx, &call, None))
                .instrument(span)
                .await;
        }
        self.services.meter.record(Event::Tool {
            name: tool,
            took: cx.clock().elapsed(started),
            failed,
        });
        result
    }

    /// The layers around every call, outermost first.
    pub(crate) async fn guarded(
        &self,
        call: &Call<'_>,
        cx: &Context<'_>,
        interrupt: impl Future<Output = Interrupt>,
        work: impl Future<Output = Result<CallToolResult, Failure>>,
    ) -> CallToolResult {
        let record = Record::open(self, cx, call);
        // Pinned here, since a future that is passed by value is copied into each one around it.
        let outcome = contained(
            cx,
            interrupt,
            pin!(async {
                if let Some(limiter) = &self.limiter {
                    limiter.admit(&call.tool, cx.caller).await?;
                }
                if call.how_to_tell.is_some() && cx.caller.read_only {
                    return Err(Failure::Forbidden(
                        "Your token lacks the scope for tools that change things.",
                    ));
                }
                let _turn = match call.upstream {
                    Some((_, queue)) => Some(
                        queue
                            .enter(cx.caller)
                            .instrument(tracing::debug_span!("queue"))
                            .await?,
                    ),
                    None => None,
                };
                cx.make_room_for_arguments(call.longest_argument()).await;
                if call.how_to_tell.is_some() {
                    record.state_intent(&call.arguments).await?;
                }
                offload_when_heavy(self.services.cpu_pool.as_deref(), || cx.is_heavy(), work)
                    .await
                    .and_then(|result| self.within_platform_limit(result))
            }),
        )
        .await;
        match outcome {
            Ok(result) => {
                record.close(Ending::Ok, None).await;
                result
            }
            Err(failure) => Box::pin(self.refused(&failure, call, cx, record)).await,
        }
    }

    pub fn changes_things(&self, tool: &str) -> bool {
        self.toolset
            .find(tool)
            .is_some_and(|entry| entry.tool.spec.effect != Effect::Reads)
    }

    fn within_platform_limit(&self, result: CallToolResult) -> Result<CallToolResult, Failure> {
        match self.platform.reply_limit() {
            Some(limit) if crate::render::size_as_string(&result) > limit => {
                Err(Failure::TooLarge {
                    limit,
                    setting: "the platform's limit on a reply",
                })
            }
            _ => Ok(result),
        }
    }

    /// The result of a failure, and its code.
    async fn failed(
        &self,
        failure: &Failure,
        call: &Call<'_>,
        cx: &Context<'_>,
    ) -> (CallToolResult, String) {
        let (text, code) = if let Failure::RateLimited(wait) = failure {
            let message = "Rate limit exceeded; retry after retryAfterMs";
            let wait = wait.as_micros().div_ceil(1000) as u64;
            (
                json!({"error": message, "code": "RATE_LIMITED", "retryAfterMs": wait}).to_string(),
                "RATE_LIMITED".into(),
            )
        } else {
            let facts = CallFacts {
                tool: &call.tool,
                upstream: call.upstream_name().unwrap_or("prometheus-mcp"),
                took: cx.elapsed(),
                how_to_tell: call.how_to_tell.as_deref(),
                write_sent: cx.write_sent.load(Ordering::Relaxed),
            };
            let report = Report::new(failure, &facts);
            tracing::Span::current().record("trace_id", &report.trace_id);
            tracing::debug!(code = ?report.error.code, "call failed");
            if !matches!(failure, Failure::Cancelled | Failure::Busy) {
                Box::pin(self.write_trace(cx, call, Some(&report))).await;
            }
            let text = match cx.caller.wants_sentences {
                true => report.in_words(),
                false => report.text(self.services.output.budget),
            };
            (text, crate::text::word(&report.error.code))
        };
        (CallToolResult::error(vec![ContentBlock::text(text)]), code)
    }

    fn unknown_tool(&self, name: &str) -> ErrorData {
        let hint = nearest(name, self.toolset.names(), 1)
            .pop()
            .map(|meant| format!(" Did you mean {meant:?}?"));
        ErrorData::invalid_params(
            format!(
                "Unknown tool {:?}.{}",
                clip(name, 100),
                hint.unwrap_or_default()
            ),
            None,
        )
    }
}

/// Ends the work at its deadline or when the host asks, and keeps a panic to this call. Ending it drops the
/// request to Prometheus, which closes that connection.
async fn contained<T>(
    cx: &Context<'_>,
    interrupt: impl Future<Output = Interrupt>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let work = cx
        .clock()
        .within(cx.time_left(), AssertUnwindSafe(work).catch_unwind());
    match select(pin!(interrupt), pin!(work)).await {
        Either::Left((Interrupt::Cancelled, _)) => Err(Failure::Cancelled),
        Either::Left((Interrupt::ShuttingDown, _)) => Err(Failure::ShuttingDown),
        Either::Right((None, _)) => Err(Failure::Timeout(cx.allowed)),
        Either::Right((Some(Err(_)), _)) => Err(Failure::Internal("it panicked".into())),
        Either::Right((Some(Ok(outcome)), _)) => outcome,
    }
}
