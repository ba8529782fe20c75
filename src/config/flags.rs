//! Every setting, declared once. The command line, the environment and the reference page all follow from this.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// On or off, with a `--no-` form.
    Switch,
    One(&'static str),
    /// Repeatable. An environment variable separates values with commas or new lines.
    Many(&'static str),
}

pub struct Flag {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    /// A further environment variable for it.
    pub alias: Option<&'static str>,
    pub help: &'static str,
}

const fn switch(name: &'static str, default: bool, help: &'static str) -> Flag {
    Flag { name, kind: Kind::Switch, default: if default { "true" } else { "false" }, alias: None, help }
}

const fn one(name: &'static str, value: &'static str, default: &'static str, help: &'static str) -> Flag {
    Flag { name, kind: Kind::One(value), default, alias: None, help }
}

const fn many(name: &'static str, value: &'static str, default: &'static str, help: &'static str) -> Flag {
    Flag { name, kind: Kind::Many(value), default, alias: None, help }
}

pub const ENV_PREFIXES: [&str; 2] = ["PROMETHEUS_MCP_", "PROMETHEUS_MCP_SERVER_"];

impl Flag {
    /// Its name in the environment, after a prefix.
    pub fn env_suffix(&self) -> String {
        self.name.to_ascii_uppercase().replace(['.', '-'], "_")
    }
}

pub fn all() -> impl Iterator<Item = &'static Flag> {
    GROUPS.iter().flat_map(|(_, flags)| *flags)
}

#[rustfmt::skip]
pub const GROUPS: &[(&str, &[Flag])] = &[
    ("Prometheus", &[
        one("prometheus.url", "URL", "http://127.0.0.1:9090", "Where the API is, with any path prefix. A user and password in it are sent as basic auth."),
        one("prometheus.backend", "NAME", "prometheus", "The kind of server: prometheus or thanos. Only tools that it can serve are listed."),
        one("prometheus.timeout", "DURATION", "1m", "The deadline of one tool call."),
        one("prometheus.truncation-limit", "N", "0", "The most entries in a result, unless a call sets its own. 0 leaves it to the budget."),
        one("prometheus.max-response-bytes", "SIZE", "512MiB", "The largest query or series reply, after decompression. Replies that are decoded whole may be a quarter of this."),
        one("http.config", "FILE", "", "A Prometheus HTTP client file: credentials, TLS, proxy and headers."),
    ]),
    ("Tools and results", &[
        one("mcp.transport", "NAME", "stdio", "stdio or http."),
        many("mcp.tools", "NAME", "all", "all, core, or a tool to load beside the core."),
        switch("mcp.read-only", false, "Leave out every tool that changes anything."),
        switch("dangerous.enable-tsdb-admin-tools", false, "Load snapshot, clean_tombstones and delete_series."),
        one("mcp.max-response-bytes", "SIZE", "16384", "The budget of one result, for its text and its structured content alike. At least 1024."),
        one("mcp.max-raw-bytes", "SIZE", "4MiB", "The limit for detail=raw and truncation_limit=-1."),
        switch("mcp.enable-toon-output", false, "Write the text of results as TOON instead of JSON."),
        switch("mcp.enable-client-logging", false, "On stdio, send a log message for each call to clients that ask for logs."),
        one("mcp.keepalive-interval", "DURATION", "", "Accepted for the Go server's users. No effect: there are no sessions."),
        one("mcp.session-timeout", "DURATION", "", "Accepted for the Go server's users. No effect: there are no sessions."),
    ]),
    ("HTTP", &[
        many("web.listen-address", "ADDRESS", "", "Where to listen. Without it: every interface at $PORT if that is set, else 127.0.0.1:8080. On stdio, only this opens a port."),
        switch("web.systemd-socket", false, "Listen on the sockets that systemd passes."),
        one("web.config.file", "FILE", "", "A Prometheus web configuration file: TLS, basic auth and response headers."),
        many("web.allowed-host", "HOST", "", "A Host to serve. Without any, a loopback listener serves loopback names and any other serves all. * allows all."),
        many("web.allowed-origin", "ORIGIN", "", "A web origin that may call, with CORS. * allows all."),
        one("web.telemetry-path", "PATH", "/metrics", "Where our own metrics are served."),
        one("web.max-requests", "N", "40", "The most scrapes of those at once. 0 means no limit."),
        one("web.max-connections", "N", "4096", "The most open connections; further ones wait to be accepted."),
    ]),
    ("Callers", &[
        switch("auth.allow-anonymous", false, "Something in front checks callers, so serve them beyond loopback with our own credentials and all tools."),
    ]),
    ("Documentation", &[
        one("docs.index", "FILE", "", "An index to map instead of the built-in one, and where updates are written. By default, docs.index in the user's cache folder."),
        switch("docs.auto-update", false, "Rebuild the index from the newest official pages once a day."),
        one("docs.archive-url", "URL", "https://github.com/prometheus/{repository}/archive/HEAD.tar.gz", "Where updates come from."),
    ]),
    ("Logs", &[
        one("log.level", "LEVEL", "info", "debug, info, warn or error."),
        one("log.format", "FORMAT", "logfmt", "logfmt or json."),
        one("log.file", "FILE", "", "Append logs to this file instead of standard error."),
    ]),
];
