//! Failures, and what a model needs to recover from them.

mod advice;
mod classify;
mod failure;
pub(crate) mod model;
mod refusal;
mod report;
pub(crate) mod rules;
pub(crate) mod trace;

pub use advice::{Recovery, recommend};
pub use classify::{Observed, SideEffect, classify};
pub(crate) use failure::{Credential, Failure, Refusal};
pub use model::{Backoff, Category, Code, Diagnosis, Evidence, Permanence, Retry, StateImpact};
pub(crate) use refusal::Cause;
pub(crate) use report::{CallFacts, Report, Summary, describe, new_trace_id};
pub use rules::Rules;
