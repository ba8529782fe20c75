//! Our own log lines, with secrets masked, on the platform's console.

use std::{collections::BTreeMap, fmt::Write};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
};

pub fn start(variables: &BTreeMap<String, String>) {
    let level = variables.get("PROMETHEUS_MCP_LOG_LEVEL").and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(Console.with_filter(Targets::new().with_target("prometheus_mcp", level))),
    );
}

struct Console;

impl<S: Subscriber> Layer<S> for Console {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = String::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            _ = write!(line, " {field}={value:?}")
        });
        worker::console_warn!(
            "level={}{}",
            event.metadata().level(),
            prometheus_mcp::host::mask(&line).replace('\n', " ")
        );
    }
}
