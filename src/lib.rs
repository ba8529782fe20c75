//! The code of `prometheus-mcp`. Use it through that crate, which adds the built-in data.

// Without a host nothing calls into parts of the core.
#![cfg_attr(not(feature = "native"), allow(dead_code, unused_imports))]

mod alerting;
mod alertmanager;
mod audit;
mod built_in;
mod caller;
mod catalog;
#[cfg(feature = "native")]
mod cli;
mod config;
mod dashboard;
mod docs;
mod failure;
mod grafana;
mod hosts;
mod http;
mod input;
mod investigate;
mod mcp;
#[cfg(feature = "native")]
mod outbound;
mod platform;
mod prometheus;
mod promql;
mod proxy;
mod rate;
pub mod recovery;
mod redact;
mod relabel;
mod render;
mod series;
mod short_text;
mod telemetry;
mod text;
mod time;
mod tool;
mod tools;
mod traces;

#[cfg(feature = "native")]
pub use hosts::Service;
pub use input::ConfigError;

/// What this project's own binaries need. It is not part of the stable interface.
#[doc(hidden)]
pub mod host {
    pub use crate::{
        audit::{Audit, Entry},
        http::{Arrival, Front},
        platform::{Body, Clock, Fault, FaultKind, HttpSender, StoreError},
        rate::{Bucket, RateStore},
        redact::mask,
    };

    pub mod edge {
        pub use crate::hosts::edge::{Worker, start};
    }
    #[cfg(feature = "native")]
    pub use crate::cli::main;
    #[cfg(feature = "native")]
    pub use crate::hosts::start_lambda;
}

/// The parsers that we wrote, for the fuzz targets.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzz;
