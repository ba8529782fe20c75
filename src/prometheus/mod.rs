//! The Prometheus HTTP API, as its several implementations serve it.

pub mod backend;
pub mod client;
pub mod model;
pub mod quote;
pub mod request;
mod retry;
pub mod source;
pub(crate) mod split;
pub mod time;
