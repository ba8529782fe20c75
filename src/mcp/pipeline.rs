//! One tool call, from its name and arguments to its result.

use std::{panic::AssertUnwindSafe, pin::pin, sync::atomic::Ordering};

use futures::{
    FutureExt,
    future::{Either, select},
};
use rmcp::model::{CallToolResult, ContentBlock, ErrorData, JsonObject};

use super::{Caller, Context, Effect, Server, arguments, catalog::Entry, tool::Job};
use crate::{
    analysis::names::nearest,
    platform::Event,
    recovery::{CallFacts, Failure, Report},
    render::clip,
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
        arguments: JsonObject,
        caller: &Caller,
        interrupt: impl Future<Output = Interrupt> + Send,
    ) -> Result<CallToolResult, ErrorData> {
        let entry = self.catalog.find(name).ok_or_else(|| self.unknown_tool(name))?;
        let cx = Context::new(self, caller, &self.sources[0]);
        let outcome = match parse(entry, arguments, &cx) {
            Ok(job) => contained(&cx, interrupt, run(job, &cx)).await,
            Err(failure) => Err(failure),
        };
        self.meter.record(Event::Tool { name, took: cx.elapsed(), failed: outcome.is_err() });
        Ok(outcome.unwrap_or_else(|failure| {
            let report = report(&failure, entry, &cx);
            tracing::debug!(tool = name, trace_id = report.trace_id, code = ?report.error.code, "call failed");
            CallToolResult::error(vec![ContentBlock::text(report.text(self.config.output.budget))])
        }))
    }

    fn unknown_tool(&self, name: &str) -> ErrorData {
        let hint = nearest(name, self.catalog.names(), 1).pop().map(|meant| format!(" Did you mean {meant:?}?"));
        ErrorData::invalid_params(format!("Unknown tool {:?}.{}", clip(name, 100), hint.unwrap_or_default()), None)
    }
}

fn parse(entry: &Entry, arguments: JsonObject, cx: &Context) -> Result<Box<dyn Job>, Failure> {
    let arguments = arguments::read(arguments, entry.input_schema(), cx.now)?;
    (entry.tool.parse)(&arguments).map_err(|problem| Failure::invalid(problem.to_string()))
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
    let result = rendered.finish(&cx.notices(), &cx.config().output)?;
    match cx.config().platform.reply_limit() {
        Some(limit) if crate::render::size_as_string(&result) > limit => {
            Err(Failure::TooLarge { limit, setting: "the platform's limit on a reply" })
        }
        _ => Ok(result),
    }
}

fn report(failure: &Failure, entry: &Entry, cx: &Context) -> Report {
    let how_to_tell = match entry.tool.spec.effect {
        Effect::Reads => None,
        Effect::Changes { how_to_tell, .. } => Some(how_to_tell),
    };
    let (tool, upstream, write_sent) = (&entry.name, &cx.source.config.name, cx.write_sent.load(Ordering::Relaxed));
    Report::new(failure, &CallFacts { tool, upstream, took: cx.elapsed(), how_to_tell, write_sent })
}
