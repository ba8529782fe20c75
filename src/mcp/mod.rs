//! The core that every host shares: the catalog, the call pipeline and the resources.

mod arguments;
mod caller;
pub mod catalog;
mod context;
mod fixtures;
mod pipeline;
mod prompts;
mod record;
mod resources;
mod schema;
mod server;
#[cfg(test)]
mod tests;
mod tool;
pub mod traces;

pub use caller::{Caller, unchecked_claims};
pub use context::Context;
pub use pipeline::{Call, Interrupt};
pub use server::{Parts, Server};
pub use tool::{Declaration, Effect, Group, Outcome, Spec, Tool, declare};
