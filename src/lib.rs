//! An MCP server through which an AI assistant investigates Prometheus.
//!
//! [`Service`] is the whole server as one stateless HTTP handler, to mount in a program of your own.
//! [`recovery`] classifies any tool's failure, and says what to do next.

// Without a host nothing calls into parts of the core.
#![cfg_attr(not(feature = "native"), allow(dead_code, unused_imports))]

mod analysis;
#[cfg(feature = "native")]
mod cli;
mod config;
mod docs;
mod edge;
mod guard;
mod http;
mod mcp;
#[cfg(feature = "native")]
mod native;
mod platform;
mod prometheus;
mod proxy;
pub mod recovery;
mod redact;
mod render;
mod tools;

pub use config::ConfigError;
#[cfg(feature = "native")]
pub use native::Service;

/// What this project's own binaries need. It is not part of the stable interface.
#[doc(hidden)]
pub mod host {
    pub use crate::{
        guard::{
            audit::{Audit, Entry},
            bucket::{Bucket, RateStore},
        },
        http::{Arrival, Front},
        platform::{Body, Clock, Fault, FaultKind, Transport},
        redact::mask,
    };

    pub mod edge {
        pub use crate::edge::{Worker, start};
    }
    #[cfg(feature = "native")]
    pub use crate::{cli::main, native::start_lambda};
}

/// The parsers that we wrote, for the fuzz targets.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz;
