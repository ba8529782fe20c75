//! What is asked of each metric: counters as rates, histograms as latency, errors as a share, gauges as they are.

use std::collections::BTreeMap;

use promql_parser::label::{MatchOp, Matcher};

use super::{
    inventory::{Inventory, MetricLabels},
    owners::Owners,
};
use crate::investigate::selector_set::SelectorSet;
use crate::{
    catalog::{
        Catalog, EventSourceKind, Meaning, MetricInfo, MetricType, MetricUnit, Signal,
        is_point_in_time,
        labels::noun,
        outcomes::{is_failure, is_outcome},
        owners::is_callee,
    },
    investigate::prelude::*,
    promql::query::{among, any_of},
    series::{
        Table,
        cause::{
            Clue, OwnerId,
            load::RequestLoad,
            moves::{self, OnsetHint},
        },
        stats,
    },
};

/// Of one measure.
const MOST_CLUES: usize = 50;

enum Formula {
    Gauge,
    /// Of the series that this picks, or of all.
    Rate(Option<Matcher>),
    /// The share of a counter that this picks.
    Share(Matcher),
    Mean,
    NativeMean,
    Quantile,
}

pub struct Measure {
    /// Of the family.
    pub name: String,
    /// The metric that it rests on.
    pub reads: String,
    pub meaning: Meaning,
    formula: Formula,
    owner: String,
    namespace: Option<String>,
}

/// How every measure of a search is read.
#[derive(Clone, Copy)]
pub struct Timing {
    pub grid: Grid,
    pub hint: OnsetHint,
    /// Of rates.
    pub window: Span,
    /// The first steps, at which that window would reach before the range.
    pub skipped: usize,
}

/// The matcher of a counter's failures, if it has successes too.
fn failures(metric: &MetricLabels) -> Option<Matcher> {
    metric
        .values
        .iter()
        .filter(|(label, _)| is_outcome(label))
        .find_map(|(label, values)| {
            let failed: Vec<&String> = values
                .iter()
                .filter(|value| is_failure(label, value))
                .collect();
            // A success has no error_type.
            let has_successes = failed.len() < values.len() || label.ends_with("error_type");
            (!failed.is_empty() && has_successes).then(|| any_of(label, &failed))
        })
}

/// What can be worked out from the series of one name, each with its signal where the name's words do not decide that.
fn formulas(
    name: &str,
    info: &MetricInfo,
    metric: &MetricLabels,
) -> Vec<(Formula, Option<Signal>)> {
    let is_timed =
        info.unit().is_some_and(MetricUnit::is_time) && info.meaning().signal != Signal::Saturation;
    let latency = is_timed.then_some(Signal::Latency);
    let has_parts = matches!(info.kind(), MetricType::Histogram | MetricType::Summary);
    match info.kind() {
        _ if has_parts && name.ends_with("_sum") => vec![(Formula::Mean, latency)],
        _ if has_parts && name.ends_with("_bucket") => vec![(Formula::Quantile, latency)],
        _ if has_parts && !name.ends_with("_count") => Vec::new(),
        MetricType::Info => Vec::new(),
        _ if !has_parts && is_point_in_time(name) => Vec::new(),
        MetricType::NativeHistogram => vec![(Formula::NativeMean, latency)],
        MetricType::Counter | MetricType::Histogram | MetricType::Summary => {
            let idle = metric
                .values
                .iter()
                .find(|(_, values)| values.contains("idle"));
            let busy = idle.map(|(label, _)| Matcher::new(MatchOp::NotEqual, label, "idle"));
            let share =
                failures(metric).map(|failed| (Formula::Share(failed), Some(Signal::Errors)));
            [(Formula::Rate(busy), has_parts.then_some(Signal::Traffic))]
                .into_iter()
                .chain(share)
                .collect()
        }
        // A pushed native histogram has no metadata. One of the two gives no series.
        MetricType::Unknown if name.ends_with("_duration_seconds") => {
            vec![(Formula::Gauge, None), (Formula::NativeMean, latency)]
        }
        MetricType::Gauge | MetricType::Unknown => vec![(Formula::Gauge, None)],
    }
}

/// Every measure that the inventory allows.
pub fn all(inventory: &Inventory, catalog: &Catalog) -> Vec<Measure> {
    let mut measures = Vec::new();
    let quantities = inventory
        .owner_labels()
        .into_iter()
        .filter(|(name, _)| EventSourceKind::of(name).is_none());
    for (name, owner) in quantities {
        let (metric, info) = (&inventory.metrics[name], catalog.describe(name, None));
        for (formula, signal) in formulas(name, &info, metric) {
            let mut meaning = info.meaning();
            if let Some(signal) = signal {
                let whole = matches!(formula, Formula::Share(_)).then_some(1.0);
                meaning = Meaning {
                    signal,
                    whole,
                    falls_when_bad: false,
                    ..meaning
                };
            }
            // What a caller measures of a callee that it names is evidence on the callee.
            let is_passed_up = matches!(meaning.signal, Signal::Errors | Signal::Latency);
            let callee = metric
                .values
                .keys()
                .find(|label| is_passed_up && is_callee(label));
            meaning.is_client_side &= callee.is_none();
            measures.push(Measure {
                name: if matches!(formula, Formula::Mean | Formula::Quantile) {
                    info.name
                } else {
                    name
                }
                .into(),
                reads: name.into(),
                meaning,
                formula,
                owner: callee.unwrap_or(&owner).clone(),
                namespace: metric
                    .values
                    .keys()
                    .find(|label| noun(label) == "namespace" && callee.is_none())
                    .cloned(),
            });
        }
    }
    measures
}

/// The values of all of an owner's series, combined.
pub struct OwnerRow<'t> {
    owner: OwnerId,
    series: Vec<&'t Labels>,
    values: Vec<f64>,
}

impl Measure {
    /// What its figures are.
    pub fn gives(&self) -> &'static str {
        match self.formula {
            Formula::Gauge => match self.combines() {
                "sum" => "sum of its series",
                "avg" => "mean of its series",
                "min" => "lowest of its series",
                _ => "highest of its series",
            },
            Formula::Rate(_) => "rate a second",
            Formula::Share(_) => "share of errors",
            Formula::Mean | Formula::NativeMean => "mean",
            Formula::Quantile => "95th percentile",
        }
    }

    /// One replica that is saturated or slow is enough, while traffic adds up.
    fn combines(&self) -> &'static str {
        match (&self.formula, self.meaning.signal) {
            (Formula::Rate(_), signal) if !signal.is_resource() => "sum",
            (Formula::Gauge, Signal::Traffic | Signal::Other)
                if MetricUnit::named_in(&self.name)
                    .is_none_or(|unit| unit == MetricUnit::Bytes) =>
            {
                "sum"
            }
            (_, Signal::Traffic | Signal::Other) => "avg",
            _ if self.meaning.falls_when_bad => "min",
            _ => "max",
        }
    }

    /// `more` narrows it to one owner.
    pub fn query(&self, selectors: &SelectorSet, window: Span, more: &[Matcher]) -> Query {
        let by: Vec<&str> = [&self.owner]
            .into_iter()
            .chain(&self.namespace)
            .map(String::as_str)
            .collect();
        let rate = |ending: &str, also: Option<&Matcher>| {
            let more: Vec<Matcher> = more.iter().chain(also).cloned().collect();
            selectors.over(&[&self.name, ending].concat(), &more, |selector| {
                selector.over("rate", window)
            })
        };
        let sum = |ending, also| rate(ending, also).by("sum", &by);
        match &self.formula {
            Formula::Gauge => selectors
                .over(&self.name, more, Selector::query)
                .by(self.combines(), &by),
            Formula::Rate(busy) => sum("", busy.as_ref()),
            Formula::Share(failed) => sum("", Some(failed))
                .op("or", Query::from(0.0).op("*", sum("", None)))
                .op("/", sum("", None)),
            Formula::Mean => sum("_sum", None).op("/", sum("_count", None)),
            Formula::NativeMean => sum("", None)
                .call("histogram_sum")
                .op("/", sum("", None).call("histogram_count")),
            Formula::Quantile => rate("_bucket", None)
                .by("sum", [&["le"], &by[..]].concat())
                .quantile_of_buckets(0.95),
        }
    }

    /// The series of one owner as one row, since the pods after a rollout have no past of their own.
    fn combined(&self, rows: &[(&Labels, &Vec<f64>)], timing: Timing) -> Vec<f64> {
        let at = |step: usize| {
            let present: Vec<f64> = rows
                .iter()
                .map(|(_, row)| row[step])
                .filter(|value| value.is_finite())
                .collect();
            let is_early = step < timing.skipped && !matches!(self.formula, Formula::Gauge);
            match self.combines() {
                _ if present.is_empty() || is_early => f64::NAN,
                "sum" => present.iter().sum(),
                "avg" => present.iter().sum::<f64>() / present.len() as f64,
                "min" => stats::extent(&present).0,
                _ => stats::extent(&present).1,
            }
        };
        (0..timing.hint.steps).map(at).collect()
    }

    /// A table of this measure as one row for each owner.
    pub fn by_owner<'t>(
        &self,
        table: &'t Table,
        owners: &mut Owners,
        timing: Timing,
    ) -> Vec<OwnerRow<'t>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (labels, row) in table {
            if let Some(id) = owners.id(&self.owner, labels) {
                groups.entry(id).or_default().push((labels, row));
            }
        }
        let row_of = |(owner, series): (OwnerId, Vec<_>)| OwnerRow {
            owner,
            values: self.combined(&series, timing),
            series: series.into_iter().map(|(labels, _)| labels).collect(),
        };
        groups.into_iter().map(row_of).collect()
    }

    /// Each owner's load, if this measure is a rate of requests.
    pub fn loads(&self, rows: &[OwnerRow], timing: Timing) -> Vec<(OwnerId, RequestLoad)> {
        if !self.meaning.counts_requests() {
            return Vec::new();
        }
        rows.iter()
            .filter_map(|row| Some((row.owner, RequestLoad::of(&row.values, timing.hint)?)))
            .collect()
    }

    /// The clues in the rows of this measure, each with the query that shows it.
    pub fn clues(
        &self,
        rows: &[OwnerRow],
        selectors: &SelectorSet,
        timing: Timing,
    ) -> Vec<(Clue, Query)> {
        let mut found = moves::find(
            &rows
                .iter()
                .map(|row| row.values.as_slice())
                .collect::<Vec<_>>(),
            self.meaning,
            timing.hint,
        );
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        let clue = |moved: moves::Moved| {
            let OwnerRow { owner, series, .. } = &rows[moved.row];
            let values: Vec<&String> = series
                .iter()
                .filter_map(|labels| labels.get(&self.owner))
                .take(20)
                .collect();
            let query = self.query(selectors, timing.window, &[among(&self.owner, &values)]);
            let query = if values.len() == 1 {
                query
            } else {
                query.call(self.combines())
            };
            (
                Clue {
                    owner: *owner,
                    signal: self.meaning.signal,
                    moved,
                },
                query,
            )
        };
        found.into_iter().take(MOST_CLUES).map(clue).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_with_failures_and_successes_also_gives_a_share_of_errors() {
        let catalog = Catalog::default();
        let signals = |codes: &[&str]| {
            let values = [(
                "code".to_owned(),
                codes.iter().map(|code| (*code).into()).collect(),
            )]
            .into();
            let found = formulas(
                "hits_total",
                &catalog.describe("hits_total", None),
                &MetricLabels {
                    values,
                    ..Default::default()
                },
            );
            found
                .into_iter()
                .map(|(_, signal)| signal)
                .collect::<Vec<_>>()
        };
        assert_eq!(signals(&["200", "503"]), [None, Some(Signal::Errors)]);
        assert_eq!(signals(&["200", "404"]), [None]);
    }
}
