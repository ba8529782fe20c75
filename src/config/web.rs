//! Where HTTP is served, and to whom.

use std::{
    net::{IpAddr, Ipv6Addr},
    path::PathBuf,
};

use super::{ConfigError, Settings, settings};
use crate::platform::Platform;

#[derive(Clone, Debug)]
pub struct WebConfig {
    pub listen: Vec<ListenAddress>,
    pub systemd_socket: bool,
    pub config_file: Option<PathBuf>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    /// Without a last slash.
    pub mcp_path: String,
    pub telemetry_path: String,
    pub telemetry_open: bool,
    pub max_scrapes: usize,
    pub max_connections: usize,
}

#[derive(Clone, Debug)]
pub struct ListenAddress {
    /// Empty for every interface.
    pub host: String,
    pub port: u16,
}

impl WebConfig {
    pub fn read(given: &Settings, platform: Platform) -> Result<Self, ConfigError> {
        let mut listen = given.list("web.listen-address", address)?;
        let systemd_socket = given.switch("web.systemd-socket")?;
        if listen.is_empty() && !systemd_socket && matches!(platform, Platform::Container | Platform::CloudRun) {
            let default = given.env("PORT").map_or("127.0.0.1:8080".into(), |port| format!(":{port}"));
            listen.push(address(&default).map_err(|problem| ConfigError::new("PORT", problem))?);
        }
        let mcp_path = given.get("web.mcp-path", |text| {
            text.starts_with('/').then(|| text.trim_end_matches('/').to_owned()).ok_or("must start with /")
        })?;
        let path = |text: &str| match text {
            _ if ["", &mcp_path].contains(&text.trim_end_matches('/')) => Err("is in use for something else"),
            _ if text.starts_with('/') => Ok(text.to_owned()),
            _ => Err("must start with /"),
        };
        Ok(Self {
            listen,
            systemd_socket,
            config_file: given.optional("web.config.file", str::parse)?,
            allowed_hosts: given.list("web.allowed-host", host)?,
            allowed_origins: given.list("web.allowed-origin", origin)?,
            telemetry_path: given.get("web.telemetry-path", path)?,
            telemetry_open: given.switch("web.telemetry-open")?,
            max_scrapes: given.get("web.max-requests", settings::count)?,
            max_connections: given.get("web.max-connections", settings::positive)?,
            mcp_path,
        })
    }
}

fn address(text: &str) -> Result<ListenAddress, String> {
    let parsed =
        text.rsplit_once(':').and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)));
    let parsed = parsed.filter(|(host, _)| !host.contains([':', '/']) || host.parse::<Ipv6Addr>().is_ok());
    let (host, port) = parsed.ok_or_else(|| format!("{text:?} is not an address such as 127.0.0.1:8080 or :8080"))?;
    Ok(ListenAddress { host: host.into(), port })
}

fn host(text: &str) -> Result<String, String> {
    let valid = text == "*" || text.parse::<http::uri::Authority>().is_ok();
    valid
        .then(|| text.to_ascii_lowercase())
        .ok_or_else(|| format!("{text:?} is not a host name, with or without a port"))
}

fn origin(text: &str) -> Result<String, String> {
    match url::Url::parse(text).ok().filter(|url| url.has_host() && matches!(url.path(), "" | "/")) {
        Some(url) => Ok(url.as_str().trim_end_matches('/').to_ascii_lowercase()),
        None if text == "*" => Ok(text.into()),
        None => Err(format!("{text:?} is not an origin such as https://app.example.org")),
    }
}

pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
