//! Connections to other machines: HTTP with its credentials and TLS, cloud identities, and the stores' servers.

pub mod aws;
pub mod certificate;
pub mod client;
mod direct;
pub mod dynamodb;
pub mod google;
pub mod http_config;
mod oauth2;
pub mod redis;
pub mod tls;

use crate::{input::Invalid, platform::StoreError};
/// Why the server's own credentials could not be had.
#[derive(Debug, thiserror::Error)]
pub enum CredentialError {
    /// A file or a setting that they come from.
    #[error(transparent)]
    Setting(#[from] Invalid),
    /// Whoever issues them did not.
    #[error("{0}")]
    NotIssued(String),
}

impl CredentialError {
    fn not_issued(reason: impl ToString) -> Self {
        Self::NotIssued(reason.to_string())
    }
}

/// Lets an exchange finish after its caller has stopped waiting, so that a slow first connection is not begun again
/// and again, and a dead one is noticed.
pub async fn detached<T: Send + 'static>(
    exchange: impl Future<Output = Result<T, StoreError>> + Send + 'static,
) -> Result<T, StoreError> {
    tokio::spawn(exchange).await.map_err(StoreError::failed)?
}
