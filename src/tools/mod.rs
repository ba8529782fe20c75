//! The tools. A new one is a type that implements [`Tool`](crate::mcp::Tool), and a line here.

mod admin;
mod alerts;
mod analysis;
mod args;
pub mod connection;
mod datasources;
mod docs;
mod exemplars;
mod labels;
mod metadata;
mod query;
mod recovery;
pub mod rules;
mod silences;
mod status;
mod targets;

use crate::mcp::{Declaration, declare};

/// In the order that clients list them.
pub static ALL: &[Declaration] = &[
    declare::<analysis::health::HealthOverview>(),
    declare::<analysis::explain_alert::ExplainAlert>(),
    declare::<analysis::anomalies::FindAnomalies>(),
    declare::<analysis::discover::SearchMetrics>(),
    declare::<analysis::discover::DescribeMetric>(),
    declare::<analysis::check::CheckQuery>(),
    declare::<analysis::plot::Plot>(),
    declare::<analysis::backtest::BacktestAlert>(),
    declare::<analysis::cardinality::AnalyzeCardinality>(),
    declare::<query::Query>(),
    declare::<query::RangeQuery>(),
    declare::<exemplars::ExemplarQuery>(),
    declare::<labels::Series>(),
    declare::<labels::LabelNames>(),
    declare::<labels::LabelValues>(),
    declare::<metadata::MetricMetadata>(),
    declare::<metadata::TargetsMetadata>(),
    declare::<targets::ListTargets>(),
    declare::<rules::ListRules>(),
    declare::<alerts::ListAlerts>(),
    declare::<silences::ListSilences>(),
    declare::<silences::CreateSilence>(),
    declare::<silences::ExpireSilence>(),
    declare::<status::Alertmanagers>(),
    declare::<status::BuildInfo>(),
    declare::<status::Config>(),
    declare::<status::Flags>(),
    declare::<status::RuntimeInfo>(),
    declare::<status::TsdbStats>(),
    declare::<status::WalReplayStatus>(),
    declare::<status::ListStores>(),
    declare::<status::Healthy>(),
    declare::<status::Ready>(),
    declare::<connection::CheckConnection>(),
    declare::<datasources::ListDatasources>(),
    declare::<admin::Reload>(),
    declare::<admin::Quit>(),
    declare::<admin::Snapshot>(),
    declare::<admin::CleanTombstones>(),
    declare::<admin::DeleteSeries>(),
    declare::<docs::DocsList>(),
    declare::<docs::DocsRead>(),
    declare::<docs::DocsSearch>(),
    declare::<crate::recovery::Observed>(),
    declare::<recovery::RecommendRecovery>(),
    declare::<recovery::ReplayTrace>(),
    declare::<recovery::SummarizeFailures>(),
    declare::<recovery::GenerateAdapterRule>(),
    declare::<recovery::RulesTest>(),
];

/// What nearly every tool's file needs.
mod prelude {
    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};

    pub(crate) use crate::recovery::Failure;
    pub use crate::{
        mcp::{Context, Group, Outcome, Spec, Tool},
        prometheus::{
            backend::Api,
            model::{Labels, or_default},
            request::{Request, Scope},
            time::{Grid, Span, Time, When},
        },
        render::{
            Num, Reply,
            list::{Counts, Listing, Page, tally},
        },
    };
}
