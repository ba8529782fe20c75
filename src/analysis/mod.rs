//! Pure functions over series, names and PromQL.

pub mod names;

pub mod promql;
