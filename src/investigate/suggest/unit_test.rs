//! Cuts the samples for `promtool test rules` from an episode that a rule catches.

use std::collections::{BTreeMap, BTreeSet};

use promql_parser::parser::Expr;

use super::{Catch, Setting, backtest::TestedRule};
use crate::{
    investigate::{batch, prelude::*},
    promql,
};

/// A test that is longer than this is of no help to a reviewer, and takes the room of other suggestions.
const MOST_SERIES: usize = 24;
const MOST_POINTS: usize = 60;
/// The episodes that are tried, the latest first.
const MOST_TRIES: usize = 3;
/// A counter that starts near 0 is extrapolated differently.
const COUNTER_START: f64 = 1000.0;
/// A larger value is a time, in a rule that calls `time()`.
const EARLIEST_TIMESTAMP: f64 = 1e9;

/// Its times count from the first sample.
#[derive(Clone)]
pub struct UnitTest {
    /// When the first sample was taken.
    pub start: Time,
    /// Each with its name among its labels. NaN where it has no sample.
    pub series: Vec<(Labels, Vec<f64>)>,
    /// Before the trouble.
    pub quiet_at: Option<Span>,
    pub firing_at: Span,
    /// Of the alert's series.
    pub labels: Labels,
}

/// None if no episode gives a test that is short and sure to pass.
pub async fn cut(reader: Reader<'_>, setting: &Setting<'_>, rule: &TestedRule) -> Option<UnitTest> {
    let parsed = rule.expr.parsed()?;
    let is_simple = |part: &Expr| match part {
        Expr::VectorSelector(vs)
        | Expr::MatrixSelector(promql_parser::parser::MatrixSelector { vs, .. }) => {
            vs.offset.is_none() && vs.at.is_none()
        }
        Expr::Subquery(_) => false,
        // Native histograms and the calendar cannot be cut from plain values.
        Expr::Call(call) => ![
            "histogram_count",
            "histogram_sum",
            "hour",
            "day_of_week",
            "timestamp",
        ]
        .contains(&call.func.name),
        _ => true,
    };
    if !promql::all_parts(&parsed).into_iter().all(is_simple) {
        return None;
    }
    for (_, catch) in rule.catches.iter().rev().take(MOST_TRIES) {
        if let Some(test) = of_catch(reader, setting.interval, rule, &parsed, catch).await {
            return Some(test);
        }
    }
    None
}

/// The first time at which the alert has clearly held for longer than its `for`.
async fn clearly_firing(
    reader: Reader<'_>,
    interval: Span,
    rule: &TestedRule,
    catch: &Catch,
) -> Option<Time> {
    let condition = rule.condition.as_ref();
    let is_summed = condition.is_some_and(|one| one.summed_by.is_some());
    let mut clearly = condition.map_or(rule.expr.clone(), |one| one.expr_with_margin());
    if is_summed {
        // The test has one sample for each interval, so its rates miss the first interval of their window.
        let as_in_test = promql::with_longer_windows(&clearly.parsed()?, Span(-interval.0));
        clearly = clearly.op("and", Query::from(&as_in_test));
    }
    let end = catch
        .firing
        .1
        .min(catch.firing.0 + Span(interval.0 * MOST_POINTS as i64));
    let grid = Grid::aligned(catch.pending_since, end, interval);
    let answers = batch::over(reader, &[clearly], grid).await;
    let (_, row) = answers
        .rows(0)
        .iter()
        .find(|(labels, _)| *labels == catch.labels)?;
    // A rate of samples that are further apart begins later.
    let is_exact = is_summed || promql::longest_window(&rule.expr.parsed()?) == Span(0);
    let needed =
        (rule.hold.0 as u64).div_ceil(interval.0 as u64) as usize + if is_exact { 1 } else { 3 };
    let first = row
        .windows(needed)
        .position(|values| values.iter().all(|value| !value.is_nan()))?;
    Some(grid.time(first + needed - 1))
}

async fn of_catch(
    reader: Reader<'_>,
    interval: Span,
    rule: &TestedRule,
    parsed: &Expr,
    catch: &Catch,
) -> Option<UnitTest> {
    let firing = clearly_firing(reader, interval, rule, catch).await?;
    let lead = promql::longest_window(parsed) + interval;
    // The samples of the time before are left out where they would make it too long.
    let quiet = catch.pending_since - interval - interval;
    let whole = Grid::aligned(quiet - lead, firing, interval);
    let has_quiet = whole.points() <= MOST_POINTS && rule.hold > Span(0);
    let grid = if has_quiet {
        whole
    } else {
        Grid::aligned(
            firing - rule.hold - lead - interval - interval,
            firing,
            interval,
        )
    };
    let mut series = read(
        reader,
        rule,
        parsed,
        Some(grid).filter(|grid| grid.points() <= MOST_POINTS)?,
    )
    .await?;
    series.retain(|(labels, _)| {
        labels
            .iter()
            .all(|(label, value)| catch.labels.get(label).is_none_or(|own| own == value))
    });
    if rule.expr.as_str().contains("time()") {
        let times = series
            .iter_mut()
            .flat_map(|(_, values)| values)
            .filter(|value| **value > EARLIEST_TIMESTAMP);
        times.for_each(|value| *value -= grid.start.0 as f64 / 1000.0);
    }
    (1..=MOST_SERIES).contains(&series.len()).then(|| UnitTest {
        start: grid.start,
        series,
        quiet_at: has_quiet.then(|| grid.time(grid.nearest(quiet)) - grid.start),
        firing_at: grid.end - grid.start,
        labels: catch.labels.clone(),
    })
}

/// The series that a rule reads. Counters that it sums are summed here too, by the labels that it looks at.
async fn read(
    reader: Reader<'_>,
    rule: &TestedRule,
    parsed: &Expr,
    grid: Grid,
) -> Option<Vec<(Labels, Vec<f64>)>> {
    let mut by_name: BTreeMap<&str, BTreeMap<String, Selector>> = BTreeMap::new();
    let mut looked_at = BTreeSet::new();
    for read in promql::reads(parsed, grid.start, grid.end) {
        by_name
            .entry(promql::name(read.selector)?)
            .or_default()
            .insert(promql::bare(read.selector), Selector::bare(read.selector));
        looked_at.extend(
            read.selector
                .matchers
                .matchers
                .iter()
                .map(|matcher| &matcher.name)
                .filter(|label| *label != "__name__"),
        );
    }
    let summed_by = rule
        .condition
        .as_ref()
        .and_then(|condition| condition.summed_by.as_ref());
    looked_at.extend(summed_by.into_iter().flatten());
    let window = Span::seconds((grid.step.0 + rule.scrape_interval.0 * 3 / 2) / 1000);
    let query = |selectors: &BTreeMap<String, Selector>| match summed_by {
        Some(_) => Query::union(selectors.values().map(|one| one.over("rate", window)))
            .by("sum", &looked_at),
        None => Query::union(selectors.values().map(Selector::query)),
    };
    let answers = batch::over(reader, &Vec::from_iter(by_name.values().map(query)), grid).await;
    let counted = |rates: &Vec<f64>| {
        let counts = rates.iter().scan(COUNTER_START, |count, rate| {
            *count += rate.max(0.0) * grid.step.0 as f64 / 1000.0;
            Some((*count * 10.0).round() / 10.0)
        });
        counts.collect()
    };
    let mut all = Vec::new();
    for (at, name) in by_name.into_keys().enumerate() {
        for (labels, values) in answers
            .get(at)?
            .iter()
            .filter(|(_, values)| summed_by.is_none() || values.iter().any(|rate| *rate > 0.0))
        {
            let named = labels
                .clone()
                .into_iter()
                .chain([("__name__".into(), name.into())]);
            all.push((
                named.collect(),
                if summed_by.is_some() {
                    counted(values)
                } else {
                    values.clone()
                },
            ));
        }
    }
    Some(all)
}
