//! Tools that answer an on-call question in one call. They fetch; the arithmetic is in [`crate::analysis`].

pub mod anomalies;
pub mod backtest;
pub mod cardinality;
pub mod check;
pub mod discover;
pub mod empty;
pub mod explain_alert;
pub mod health;
pub mod plot;
mod probe;
