//! Who makes a request, as far as the host could tell.

use http::HeaderValue;

#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// What goes to Prometheus as `Authorization`, for this request alone.
    pub credential: Option<HeaderValue>,
    /// When the platform will end the request, as time since the epoch.
    pub deadline: Option<std::time::Duration>,
}
