//! The server's parts, and what it says about itself.

use std::sync::Arc;

use rmcp::model::{CacheScope, DiscoverResult, Implementation, InitializeResult, ListToolsResult, ProtocolVersion};
use serde_json::json;

use super::{Caller, catalog::Catalog, traces::Traces};
use crate::{
    config::{Config, ConfigError, Role},
    docs::Library,
    guard::{audit::Audit, bucket::RateStore, queue::Queue, rate::Limiter},
    platform::{Clock, Meter, Tracer},
    prometheus::source::Source,
    proxy::{Proxied, Remote},
    recovery::trace::TraceStore,
};

/// How long a client may keep a list. They change only with a new deployment.
pub(super) const LIST_TTL_MS: u64 = 300_000;

/// What a host supplies.
pub struct Parts {
    pub clock: Arc<dyn Clock>,
    pub meter: Arc<dyn Meter>,
    /// One for each of the configuration's sources, in order.
    pub sources: Vec<Source>,
    pub docs: Arc<Library>,
    /// One for each of the configuration's proxied servers, in order.
    pub remotes: Vec<Arc<dyn Remote>>,
    pub trace_store: Option<Arc<dyn TraceStore>>,
    pub rate_store: Option<Arc<dyn RateStore>>,
    pub audit: Option<Arc<dyn Audit>>,
    pub tracer: Option<Arc<dyn Tracer>>,
    /// Whether unchecked callers beyond this machine can reach the server.
    pub open_to_strangers: bool,
}

pub struct Server {
    pub(crate) config: Config,
    pub(crate) catalog: Catalog,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) meter: Arc<dyn Meter>,
    pub(crate) sources: Vec<Source>,
    pub(crate) docs: Arc<Library>,
    pub(crate) limiter: Option<Limiter>,
    pub(crate) queue: Queue,
    pub(crate) proxied: Vec<Proxied>,
    pub(crate) traces: Option<Traces>,
    pub(crate) audit: Option<Arc<dyn Audit>>,
    pub(crate) tracer: Option<Arc<dyn Tracer>>,
}

impl Server {
    pub fn new(config: Config, parts: Parts) -> Result<Self, ConfigError> {
        let Parts { clock, meter, sources, docs, remotes, trace_store, rate_store, audit, tracer, open_to_strangers } =
            parts;
        let exposed = open_to_strangers && !config.auth.allow_anonymous;
        let lends = |source: &&Source| {
            source.holds_credentials() || source.alertmanager.as_deref().is_some_and(Source::holds_credentials)
        };
        let proxied =
            config.proxy.servers.iter().filter(|server| server.holds_credentials()).map(|server| &server.name);
        if let Some(name) =
            sources.iter().filter(lends).map(|source| &source.config.name).chain(proxied).next().filter(|_| exposed)
        {
            return Err(ConfigError::new(
                "--auth.allow-anonymous",
                format_args!(
                    "this server holds credentials for {:?} and would lend them to anyone who can reach it. Listen on \
                     loopback, check callers (--auth.mode, or basic auth in --web.config.file), or set this flag if \
                     something in front checks them",
                    name
                ),
            ));
        }
        let catalog = Catalog::new(&config, !exposed);
        let limiter = config.rate.clone().map(|rate| Limiter::new(rate, rate_store));
        let queue = || Queue::new(config.limits.running, config.limits.waiting);
        let proxied = config
            .proxy
            .servers
            .iter()
            .zip(remotes)
            .map(|(config, remote)| Proxied { config: config.clone(), remote, queue: queue() })
            .collect();
        let (queue, traces) = (queue(), trace_store.map(Traces::new));
        Ok(Self { catalog, config, clock, meter, sources, docs, limiter, queue, proxied, traces, audit, tracer })
    }

    /// The answer to `initialize`, from which that to `server/discover` is made too.
    pub fn info(&self) -> InitializeResult {
        let mut capabilities = json!({"tools": {}, "resources": {}, "prompts": {}, "completions": {}});
        if self.announces_tool_changes() {
            capabilities["tools"]["listChanged"] = true.into();
        }
        if self.config.tools.client_logging {
            capabilities["logging"] = json!({});
        }
        let mut instructions = match self.config.tools.role {
            Role::Server => include_str!("instructions.md").to_owned(),
            _ => "A failed call's text is JSON. Follow error.agent_next_steps, and repeat a call only if \
                  error.retry.safe is true.\n"
                .into(),
        };
        if self.sources.iter().any(|source| source.config.backend.name != "prometheus") {
            instructions += "- The resource prometheus://dialect says how this back end's PromQL differs.\n";
        }
        if !self.config.tools.prefix.is_empty() {
            instructions +=
                &format!("- Here and in results, tools are named without their prefix {}.\n", self.config.tools.prefix);
        }
        InitializeResult::new(serde_json::from_value(capabilities).unwrap_or_default())
            .with_server_info(Self::implementation())
            .with_instructions(instructions)
    }

    pub fn discover(&self) -> DiscoverResult {
        DiscoverResult::from_server_info(ProtocolVersion::KNOWN_VERSIONS.to_vec(), self.info())
    }

    pub fn implementation() -> Implementation {
        Implementation::new("prometheus-mcp", env!("CARGO_PKG_VERSION"))
    }

    /// Only proxied tools change, and only stdio can say so unasked.
    pub fn announces_tool_changes(&self) -> bool {
        !self.proxied.is_empty() && self.config.platform == crate::platform::Platform::Stdio
    }

    pub async fn list_tools(&self, caller: &Caller) -> ListToolsResult {
        let mut tools = self.catalog.listing().to_vec();
        tools.extend(super::fixtures::tools());
        self.add_proxied_tools(&mut tools, caller).await;
        let (life, scope) =
            if self.proxied.is_empty() { (LIST_TTL_MS, CacheScope::Public) } else { (0, CacheScope::Private) };
        ListToolsResult::with_all_items(tools).with_ttl_ms(life).with_cache_scope(scope)
    }
}
