//! Other MCP servers behind the same pipeline.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use rmcp::model::{CallToolResult, JsonObject, Tool};
use serde_json::Value;

use crate::{
    config::proxy::ServerConfig,
    guard::queue::Queue,
    mcp::{Call, Caller, Context, Interrupt, Server},
    recovery::{self, Code, Failure, Observed, SideEffect},
    redact,
    render::clip,
};

/// A connection to another server, which a host keeps up.
#[async_trait]
pub trait Remote: Send + Sync {
    /// Its tools as last listed, or why it has never listed any. It waits only briefly for a first connection.
    async fn tools(&self, caller: &Caller) -> Result<Arc<Vec<Tool>>, Box<Observed>>;

    /// Sends the call once. `sent` runs just before it leaves.
    async fn call(
        &self,
        tool: &str,
        arguments: JsonObject,
        caller: &Caller,
        sent: &(dyn Fn() + Sync),
    ) -> Result<CallToolResult, Box<Observed>>;
}

pub struct Proxied {
    pub config: ServerConfig,
    pub remote: Arc<dyn Remote>,
    /// Its own, so that a slow server holds up nobody else.
    pub queue: Queue,
}

/// A tool of a server, or the reason why that server's tools are unknown.
pub struct Found<'a> {
    server: &'a Proxied,
    listed: Result<(Arc<Vec<Tool>>, usize), Box<Observed>>,
}

fn reads(tool: &Tool) -> bool {
    tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true))
}

impl Server {
    fn offers(&self, tool: &Tool) -> bool {
        self.catalog.may_change || reads(tool)
    }

    /// As each server describes them, but for the name. Where names clash, the first wins.
    pub(crate) async fn add_proxied_tools(&self, tools: &mut Vec<Tool>, caller: &Caller) {
        let lists = futures::future::join_all(self.proxied.iter().map(|server| server.remote.tools(caller))).await;
        let mut names: std::collections::HashSet<_> = tools.iter().map(|tool| tool.name.clone()).collect();
        for (server, list) in self.proxied.iter().zip(lists) {
            for mut tool in list.iter().flat_map(|list| list.iter()).filter(|tool| self.offers(tool)).cloned() {
                tool.name = format!("{}{}", server.config.prefix, tool.name).into();
                tools.extend(names.insert(tool.name.clone()).then_some(tool));
            }
        }
    }

    pub(crate) async fn find_proxied(&self, name: &str, caller: &Caller) -> Option<Found<'_>> {
        for server in &self.proxied {
            let Some(own_name) = name.strip_prefix(&server.config.prefix) else { continue };
            let listed = match server.remote.tools(caller).await {
                Ok(tools) => {
                    tools.iter().position(|tool| tool.name == own_name && self.offers(tool)).map(|at| Ok((tools, at)))
                }
                Err(unknown) => (!server.config.prefix.is_empty()).then_some(Err(unknown)),
            };
            if let Some(listed) = listed {
                return Some(Found { server, listed });
            }
        }
        None
    }

    pub(crate) async fn call_proxied(
        &self,
        found: Found<'_>,
        arguments: JsonObject,
        caller: &Caller,
        interrupt: impl Future<Output = Interrupt>,
    ) -> CallToolResult {
        let (name, Found { server, listed }) = (found.name(), found);
        let cx = Context::within(self, caller, &self.sources[0], server.config.timeout);
        let tool = listed.as_ref().ok().map(|(tools, at)| &tools[*at]);
        let readers: Vec<String> = listed
            .iter()
            .flat_map(|(tools, _)| tools.iter())
            .filter(|tool| reads(tool))
            .map(|tool| format!("{}{}", server.config.prefix, tool.name))
            .collect();
        let how_to_tell = tool.filter(|tool| !reads(tool)).map(|_| how_to_tell(&name, &readers));
        let call = Call {
            tool: &name,
            arguments: &Value::Object(arguments.clone()),
            upstream: Some(&server.config.name),
            queue: Some(&server.queue),
            how_to_tell: how_to_tell.as_deref(),
        };
        let work = async {
            let seen = match (&listed, tool) {
                (_, Some(tool)) => match send(&cx, server, tool, arguments).await {
                    Ok(result) => return Ok(result),
                    Err(seen) => *seen,
                },
                (unknown, _) => *unknown.clone().err().unwrap_or_default(),
            };
            Err(failure(&cx, server, &call, seen))
        };
        let result = self.guarded(&call, &cx, interrupt, work).await;
        if let Some(traces) = self.traces.as_ref().filter(|_| result.is_error != Some(true)) {
            traces.write(&cx, &call, None).await;
        }
        result
    }
}

impl Found<'_> {
    /// A name that the caller made up is not repeated, so that it cannot add keys or series.
    pub fn name(&self) -> String {
        format!(
            "{}{}",
            self.server.config.prefix,
            self.listed.as_ref().map_or("unknown", |(tools, at)| &tools[*at].name)
        )
    }
}

fn how_to_tell(tool: &str, readers: &[String]) -> String {
    let mut doubt = recovery::Diagnosis::side_effect_unknown("");
    doubt.evidence.tool = tool.rsplit("__").next().unwrap_or(tool).into();
    let suggested = recovery::recommend(&doubt, readers).suggested_alternative_tools;
    match if suggested.is_empty() { &readers[..readers.len().min(3)] } else { &suggested } {
        [] => "Ask the user to look whether the change was made: this server has no read-only tool.".into(),
        tools => format!("See whether the change was made with a read-only tool: {}.", tools.join(", ")),
    }
}

async fn send(
    cx: &Context<'_>,
    server: &Proxied,
    tool: &Tool,
    arguments: JsonObject,
) -> Result<CallToolResult, Box<Observed>> {
    use std::sync::atomic::Ordering::Relaxed;
    // Just inside the pipeline's deadline, so that a timeout meets the server's rules like any other failure.
    let (limit, sent) =
        (cx.time_left().saturating_sub(Duration::from_millis(10)), || cx.write_sent.store(true, Relaxed));
    let Some(answer) = cx.clock().within(limit, server.remote.call(&tool.name, arguments, cx.caller, &sent)).await
    else {
        let raw_error = Some(format!("The call timed out after {} ms.", cx.allowed.as_millis()));
        return Err(Box::new(Observed {
            raw_error,
            timed_out: Some(true),
            never_sent: !cx.write_sent.load(Relaxed),
            ..Observed::default()
        }));
    };
    let result = answer?;
    if result.is_error != Some(true) {
        return Ok(result);
    }
    let texts: Vec<&str> = result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str())).collect();
    let text = Some(texts.join("\n"))
        .filter(|text| !text.is_empty())
        .or(result.structured_content.as_ref().map(Value::to_string));
    Err(Box::new(Observed { raw_error: text, ..Observed::default() }))
}

fn failure(cx: &Context, server: &Proxied, call: &Call, seen: Observed) -> Failure {
    let credential = cx.caller.credential.iter().filter_map(|value| value.to_str().ok());
    let said = redact::mask_with(
        &clip(seen.raw_error.as_deref().unwrap_or("The tool failed, and gave no reason."), 64 << 10),
        credential,
    );
    let seen = Observed {
        server_name: Some(server.config.name.clone()),
        raw_error: Some(clip(&said, server.config.error_chars).into()),
        tool_side_effect_type: Some(if call.how_to_tell.is_some() { SideEffect::Write } else { SideEffect::Read }),
        ..seen
    };
    let mut diagnosis = recovery::classify(&seen, &server.config.rules);
    if let Some(how_to_tell) = call.how_to_tell.filter(|_| diagnosis.code == Code::SideEffectUnknown) {
        diagnosis.agent_next_steps.insert(0, how_to_tell.into());
    }
    Failure::Proxied {
        message: seen.raw_error.unwrap_or_default(),
        timed_out: seen.timed_out == Some(true),
        diagnosis: Box::new(diagnosis),
    }
}
