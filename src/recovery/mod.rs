//! Failures, and what a model needs to recover from them.

mod failure;
pub mod model;
mod refusal;
mod report;

pub use failure::{Credential, Failure, Refusal};
pub use refusal::Cause;
pub use report::{CallFacts, Report, Summary, describe};
