//! Writes a call's trace, and keeps each caller to their own.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde_json::{Value, json};

use super::{Context, pipeline::Call};
use crate::{
    guard::{audit, rate::digest},
    recovery::{
        Report,
        trace::{Trace, TraceStore},
    },
    redact,
};

/// The reply waits for its trace, so that any instance can replay it at once.
const STORE_WITHIN: Duration = Duration::from_millis(500);
const QUERY_ARGUMENTS: [&str; 7] = ["query", "expr", "expression", "sql", "matches", "match_target", "matchers"];
pub const ANONYMOUS: &str = "anonymous";

pub struct Traces {
    pub store: Arc<dyn TraceStore>,
    key: OnceLock<String>,
}

impl Traces {
    pub fn new(store: Arc<dyn TraceStore>) -> Self {
        Self { store, key: OnceLock::new() }
    }

    pub async fn owner(&self, cx: &Context<'_>) -> Result<Option<String>, String> {
        Ok(match (&cx.caller.subject, &cx.caller.credential, &cx.config().auth.hash_key) {
            (Some(subject), ..) => Some(format!("user-{}", digest("", subject.as_bytes()))),
            (None, None, _) => cx.caller.remote.then(|| ANONYMOUS.into()),
            (None, Some(credential), Some(key)) => Some(digest(key.expose(), credential.as_bytes())),
            (None, Some(credential), None) => {
                if self.key.get().is_none() {
                    _ = self.key.set(self.store.hash_key(&uuid::Uuid::new_v4().to_string()).await?);
                }
                self.key.get().map(|key| digest(key, credential.as_bytes()))
            }
        })
    }

    /// Without a report, the call succeeded.
    pub async fn write(&self, cx: &Context<'_>, call: &Call<'_>, report: Option<&Report>) {
        let (mut arguments, mut error) = (call.arguments.clone(), json!(report));
        if !cx.config().audit.query_text {
            omit_queries(&mut arguments, &mut error);
        }
        let server = call.upstream.unwrap_or("prometheus-mcp");
        let trace = Trace {
            trace_id: report.map_or_else(|| format!("ok_{}", uuid::Uuid::new_v4()), |report| report.trace_id.clone()),
            timestamp: format!("{:.3}", cx.now.timestamp()),
            server_name: server.into(),
            tool_name: call.tool.strip_prefix(&format!("{server}__")).unwrap_or(call.tool).into(),
            duration_ms: cx.elapsed().as_millis() as f64,
            outcome: if report.is_some() { "error" } else { "success" }.into(),
            arguments: audit::recordable(&arguments),
            raw_error_summary: error["error"]["evidence"]["matched_text"].as_str().map(redact::mask),
            structured_error: redact::mask_value(error),
            owner: None,
        };
        let add = async { self.store.add(&Trace { owner: self.owner(cx).await?, ..trace }).await };
        if let Some(Err(problem)) = cx.clock().within(STORE_WITHIN, add).await {
            tracing::warn!("cannot store a trace: {problem}");
        }
    }
}

/// Errors quote pieces of the query, so its words go from them too.
fn omit_queries(arguments: &mut Value, error: &mut Value) {
    let is_part = |c: char| c.is_alphanumeric() || c == '_';
    let queries: String = QUERY_ARGUMENTS
        .iter()
        .filter_map(|name| Some(std::mem::replace(arguments.get_mut(name)?, "(omitted)".into()).to_string()))
        .collect();
    let words: BTreeSet<&str> = queries.split(|c| !is_part(c)).filter(|word| word.len() >= 3).collect();
    let omit = |text: &str| {
        let pieces = text.split_inclusive(|c| !is_part(c));
        pieces
            .map(|piece| {
                Some(piece.trim_end_matches(|c| !is_part(c)))
                    .filter(|word| words.contains(word))
                    .map_or(piece.into(), |word| piece.replacen(word, "…", 1))
            })
            .collect()
    };
    for place in ["/message", "/error/evidence/matched_text"] {
        error.pointer_mut(place).into_iter().for_each(|text| redact::map_strings(text, &omit));
    }
}
