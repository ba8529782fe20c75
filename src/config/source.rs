//! One data source's settings.

use std::path::PathBuf;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderValue, header};
use url::Url;

use super::{ConfigError, Settings, settings};
use crate::{prometheus::backend::Backend, redact::Secret};

#[derive(Clone, Debug)]
pub struct SourceConfig {
    pub name: String,
    /// Without a user or password, which become a header.
    pub url: Url,
    pub backend: &'static Backend,
    /// Sent with every request. A caller's `Authorization` replaces the one here.
    pub headers: HeaderMap,
    pub forward_authorization: bool,
    pub http_config: Option<PathBuf>,
}

impl SourceConfig {
    pub fn new(name: &str, mut url: Url, backend: &'static Backend) -> Self {
        let mut headers = HeaderMap::new();
        if !url.username().is_empty() || url.password().is_some() {
            let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy();
            let value = basic(&decode(url.username()), &decode(url.password().unwrap_or_default()));
            headers.extend(secret_header(&value).map(|value| (header::AUTHORIZATION, value)));
            _ = (url.set_username(""), url.set_password(None));
        }
        Self { name: name.into(), url, backend, headers, forward_authorization: true, http_config: None }
    }

    pub fn from_flags(given: &Settings) -> Result<Self, ConfigError> {
        let url = given.get("prometheus.url", settings::http_url)?;
        let backend = given.optional("prometheus.backend", Backend::named)?;
        let source = Self::new("prometheus", url, backend.unwrap_or(&crate::prometheus::backend::PROMETHEUS));
        Ok(Self { http_config: given.optional("http.config", str::parse)?, ..source })
    }

    /// A query string counts, since that is where some gateways take their key.
    pub fn holds_credentials(&self) -> bool {
        !self.headers.is_empty() || self.url.query().is_some()
    }
}

/// The value of an `Authorization` header for basic auth.
pub fn basic(user: &str, password: &str) -> Secret {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).into()
}

pub fn secret_header(secret: &Secret) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::from_str(secret.expose()).map_err(|_| "holds a line break or a control character")?;
    value.set_sensitive(true);
    Ok(value)
}
