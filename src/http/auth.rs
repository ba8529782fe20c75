//! Who may call, and which of their credentials goes on to Prometheus.

use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderValue, StatusCode, header, request::Parts};

use super::{
    Arrival,
    reply::{self, Response},
};
use crate::mcp::Caller;

/// Where a caller puts their Prometheus credential when `Authorization` is for us.
const PROMETHEUS_AUTHORIZATION: &str = "x-prometheus-authorization";

/// A way of checking callers.
#[async_trait]
pub trait Authenticator: Send + Sync {
    /// The caller's verified name, or none if this authenticator has nothing to check just now.
    async fn check(&self, parts: &Parts) -> Result<Option<String>, Denial>;
}

pub struct Denial {
    pub status: StatusCode,
    pub challenge: Option<String>,
    pub message: String,
}

impl Denial {
    pub fn into_response(self) -> Response {
        let mut response = reply::text(self.status, self.message);
        let challenge = self.challenge.and_then(|challenge| HeaderValue::try_from(challenge).ok());
        response.headers_mut().extend(challenge.map(|challenge| (header::WWW_AUTHENTICATE, challenge)));
        response
    }
}

pub struct Inbound {
    pub authenticator: Option<Arc<dyn Authenticator>>,
}

impl Inbound {
    pub async fn caller(&self, parts: &Parts, arrival: &Arrival) -> Result<Caller, Denial> {
        let verified = match &self.authenticator {
            Some(authenticator) => authenticator.check(parts).await?,
            None => None,
        };
        // A credential that we consumed is never forwarded.
        let unconsumed = parts.headers.get(header::AUTHORIZATION).filter(|_| verified.is_none());
        let mut credential =
            parts.headers.get(PROMETHEUS_AUTHORIZATION).or(unconsumed).filter(|value| !value.is_empty()).cloned();
        credential.iter_mut().for_each(|credential| credential.set_sensitive(true));
        let mut caller = Caller { credential, subject: verified, deadline: arrival.deadline, ..Caller::default() };
        let text = |name| parts.headers.get(name).and_then(|value| value.to_str().ok());
        caller.follow_trace(text("traceparent"), text("tracestate"));
        Ok(caller)
    }
}
