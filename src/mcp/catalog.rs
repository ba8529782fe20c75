//! The tools that this server offers, given its settings and its back ends.

use std::sync::OnceLock;

use serde_json::{Value, json};

use super::{Declaration, Effect, Group, schema};
use crate::{
    analysis::names::nearest,
    config::{Config, Role},
    tools,
};

pub struct Catalog {
    pub may_change: bool,
    entries: Vec<Entry>,
    /// Schemas are made when first asked for, which keeps them out of start-up.
    listing: OnceLock<Vec<rmcp::model::Tool>>,
}

pub struct Entry {
    pub name: String,
    pub tool: &'static Declaration,
    /// The data sources to choose from, where the server has several.
    sources: Vec<String>,
    input: OnceLock<Value>,
}

impl Catalog {
    /// `may_change` is false where callers are strangers, who get no tool that changes anything.
    pub fn new(config: &Config, may_change: bool) -> Self {
        let (selected, may_change) = (&config.tools.selected, may_change && !config.tools.read_only);
        let known = || tools::ALL.iter().map(|tool| tool.spec.name).chain(["all", "core", "recovery"]);
        for name in selected.iter().filter(|name| known().all(|known| known != *name)) {
            let hint =
                nearest(name, known(), 1).pop().map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            // The Go server also starts, so a list that names one of its newer tools still works here.
            tracing::warn!("--mcp.tools: no tool is called {name:?}{hint}");
        }
        let offered = |tool: &&Declaration| {
            let spec = &tool.spec;
            let is_named = |group: &str| selected.iter().any(|name| name == group || name == spec.name);
            // `recovery` adds to whatever else is loaded, which by default is all.
            let chosen = is_named("all") || selected.iter().all(|name| name == "recovery");
            let loaded = match spec.group {
                Group::Recovery => is_named("recovery") || config.tools.role == Role::Companion,
                _ if config.tools.role != Role::Server => false,
                Group::Core => true,
                Group::Standard => chosen,
                Group::Silencing => chosen && config.tools.silencing,
                Group::Several => config.sources.len() > 1,
                Group::Admin => chosen && config.tools.admin,
            };
            loaded
                && spec.needs.is_none_or(|api| config.sources.iter().any(|source| source.has(api)))
                && (spec.effect == Effect::Reads || may_change)
        };
        let entry = |tool: &'static Declaration| {
            let serving = config.sources.iter().filter(|source| tool.spec.needs.is_some_and(|api| source.has(api)));
            let sources = serving.filter(|_| config.sources.len() > 1).map(|source| source.name.clone()).collect();
            Entry { name: format!("{}{}", config.tools.prefix, tool.spec.name), sources, ..Entry::new(tool) }
        };
        Self { may_change, entries: tools::ALL.iter().filter(offered).map(entry).collect(), listing: OnceLock::new() }
    }

    pub fn find(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.name.as_str())
    }

    pub fn listing(&self) -> &[rmcp::model::Tool] {
        self.listing.get_or_init(|| {
            let typed =
                |entry: &Entry| serde_json::from_value(entry.describe()).expect("the snapshots cover every tool");
            self.entries.iter().map(typed).collect()
        })
    }
}

impl Entry {
    pub fn new(tool: &'static Declaration) -> Self {
        Self { name: tool.spec.name.into(), tool, sources: Vec::new(), input: OnceLock::new() }
    }

    pub fn input_schema(&self) -> &Value {
        self.input.get_or_init(|| {
            let mut schema = (self.tool.input)();
            if let Some(first) = self.sources.first() {
                schema["properties"]["datasource"] =
                    json!({"type": "string", "enum": self.sources, "description": format!("Default: {first}")});
            }
            schema
        })
    }

    /// The tool as `tools/list` gives it.
    pub fn describe(&self) -> Value {
        let spec = &self.tool.spec;
        let (destructive, idempotent) = match spec.effect {
            Effect::Reads => (false, true),
            Effect::Changes { destructive, idempotent, .. } => (destructive, idempotent),
        };
        json!({
            "name": self.name,
            "title": spec.title,
            "description": spec.description,
            "inputSchema": schema::publish(self.input_schema().clone()),
            "outputSchema": schema::publish(schema::with_common_output((self.tool.output)(), spec.raw)),
            "annotations": {
                "title": spec.title,
                "readOnlyHint": spec.effect == Effect::Reads,
                "destructiveHint": destructive,
                "idempotentHint": idempotent,
                "openWorldHint": spec.needs.is_some(),
            },
        })
    }
}
