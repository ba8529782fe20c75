//! Reads the values of the catalog's checks: first the extremes of all series, and then the history of those that
//! were past their bound.

use std::collections::BTreeSet;

use promql_parser::label::Matcher;

use super::{
    batch::{self, Answers},
    checks::PlannedCheck,
    frame::SystemFrame,
    naming::first_of,
};
use crate::{
    investigate::prelude::*,
    promql::{events, query::among},
};

/// With more series past a bound that also asks for a change, only those that changed within the range are read.
const FEW: usize = 40;
/// More values of a label are not worth a matcher.
const MOST_NAMED: usize = 150;
/// The first reading of a large system has no more steps than this, and so may miss a short stretch that is over.
/// A check that counts events reads all the time between its steps.
const MOST_SCREENED_POINTS: usize = 60_000;

pub struct CheckData {
    extremes: Answers,
    histories: Answers,
    /// For each check, the numbers of its queries: that of its worst values, and that of its history.
    numbers: Vec<(usize, Option<usize>)>,
}

/// The history of one series.
pub struct CheckRow<'d> {
    pub labels: &'d Labels,
    pub values: &'d [f64],
    pub limits: Option<&'d [f64]>,
}

impl CheckData {
    /// The labels of every series of a check. None if it could not be read.
    pub fn seen(&self, check: usize) -> Option<impl Iterator<Item = &Labels>> {
        let (worst, history) = self.numbers[check];
        history.map_or(Some(()), |history| self.histories.get(history).map(drop))?;
        Some(self.extremes.get(worst)?.iter().map(|(labels, _)| labels))
    }

    pub fn suspicious(&self, check: usize, has_limit: bool) -> Vec<CheckRow<'_>> {
        let Some(number) = self.numbers[check].1 else {
            return Vec::new();
        };
        let limits: foldhash::HashMap<_, _> = self
            .histories
            .rows(number + 1)
            .iter()
            .filter(|_| has_limit)
            .map(|(labels, row)| (labels, row.as_slice()))
            .collect();
        let rows = self
            .histories
            .rows(number)
            .iter()
            .map(|(labels, values)| CheckRow {
                labels,
                values,
                limits: limits.get(labels).copied(),
            });
        rows.filter(|row| row.limits.is_some() == has_limit)
            .collect()
    }
}

pub async fn read(
    reader: Reader<'_>,
    frame: &SystemFrame,
    planned: &[PlannedCheck<'_>],
) -> CheckData {
    let (mut queries, mut numbers) = (Vec::new(), Vec::new());
    for check in planned {
        numbers.push((queries.len(), None));
        queries.extend(extremes(check, frame));
    }
    let extremes = batch::at(reader, &queries, frame.grid.end).await;
    queries.clear();
    for (check, (number, history)) in planned.iter().zip(&mut numbers) {
        let suspects = past_bound(check, &extremes, *number);
        if !suspects.is_empty() {
            *history = Some(queries.len());
            let more: Vec<Matcher> = narrowed(check, &suspects).into_iter().collect();
            queries.extend([&check.value].into_iter().chain(&check.limit).map(|query| {
                frame.scoped(query, &more, &check.kept, check.window, check.stale_after)
            }));
        }
    }
    CheckData {
        extremes,
        histories: frame.rows(reader, &queries).await,
        numbers,
    }
}

/// The worst value of each series, and its best if the check asks for a change.
fn extremes(check: &PlannedCheck, frame: &SystemFrame) -> Vec<Query> {
    let length = frame.grid.end - frame.grid.start;
    let step = length
        .round_step_for((MOST_SCREENED_POINTS / check.instances.max(1)).max(15))
        .max(frame.grid.step);
    // A single event, such as a kill for lack of memory, must not fall between the windows of two steps.
    let skipped = Span(step.0 - frame.grid.step.0);
    let is_about_events = check
        .spec
        .above
        .is_some_and(|bound| bound == 0.0 || events::counts_events(&check.value));
    let (value, window) = match is_about_events && skipped > Span(0) {
        true => (
            &events::looking_further_back(&check.value, skipped),
            Span(check.window.0 + skipped.0),
        ),
        false => (&check.value, check.window),
    };
    let scoped = |query| frame.scoped(query, &[], &check.kept, window, None);
    let value = scoped(value);
    let judged = check.limit.as_ref().map_or(value.clone(), |limit| {
        value.op("/", scoped(limit).op(">", 0.0))
    });
    let [worst, best] = match check.spec.above {
        Some(_) => [("max_over_time", ">"), ("min_over_time", "<")],
        None => [("min_over_time", "<"), ("max_over_time", ">")],
    };
    // A subquery's steps are round times, so the last moment is asked for by itself.
    let over_range = judged.subquery(worst.0, length, step);
    let with_the_end = match step > frame.grid.step {
        true => judged.op(worst.1, &over_range).op("or", &over_range),
        false => over_range,
    };
    [with_the_end]
        .into_iter()
        .chain(
            check
                .spec
                .times_usual
                .map(|_| judged.subquery(best.0, length, length.round_step_for(15).max(step))),
        )
        .collect()
}

fn past_bound<'a>(check: &PlannedCheck, extremes: &'a Answers, number: usize) -> Vec<&'a Labels> {
    let mut past: Vec<_> = extremes
        .rows(number)
        .iter()
        .filter(|(_, worst)| check.is_past_bound(worst[0]))
        .collect();
    if past.len() > FEW && check.spec.times_usual.is_some() {
        let best: foldhash::HashMap<_, _> = extremes
            .rows(number + 1)
            .iter()
            .map(|(labels, row)| (labels, row[0]))
            .collect();
        past.retain(|(labels, worst)| {
            best.get(labels)
                .is_none_or(|best| check.differs(worst[0], *best))
        });
    }
    past.into_iter().map(|(labels, _)| labels).collect()
}

fn narrowed(check: &PlannedCheck, suspects: &[&Labels]) -> Option<Matcher> {
    let by = |wanted: &str| {
        let (label, _) = first_of(suspects[0], [wanted])?;
        let values: BTreeSet<&str> = suspects
            .iter()
            .map(|labels| labels.get(label).map_or("", String::as_str))
            .collect();
        (values.len() <= MOST_NAMED).then(|| among(label, &Vec::from_iter(values)))
    };
    match check
        .spec
        .about
        .as_deref()
        .filter(|_| check.spec.creates_service)
    {
        Some(about) => by(about),
        None => by("instance").or_else(|| by("job")),
    }
}
