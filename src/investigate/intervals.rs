//! At what pace the data comes.

use futures::future::join_all;

use super::{prelude::*, selector_set::SelectorSet};
use crate::series::{model::samples::LOOKBACK, stats::extent};

/// The seconds between the samples of a metric, by job. The oldest series has a sample at every scrape since its first.
pub fn query(selectors: &SelectorSet, name: &str, length: Span) -> Query {
    let length = length.clamp(Span::seconds(10), Span::minutes(30));
    let interval = |selector: &Selector| {
        let newest = selector.query().call("timestamp");
        let oldest = newest.subquery("min_over_time", length, length.round_step_for(30));
        newest
            .op("-", oldest)
            .op("/", selector.over("count_over_time", length).op("-", 1.0))
            .op(">", 0.0)
    };
    selectors.over(name, &[], interval).by("min", ["job"])
}

/// The interval that someone would have set, for a measured one. Missed scrapes make that a little longer.
pub fn rounded(seconds: f64) -> Span {
    match seconds.is_finite() {
        true => Span((850.0 * seconds) as i64).round_step_for(1),
        false => Span::minutes(1),
    }
}

/// The interval of a series that has this many samples in a window.
pub fn of_count(samples: f64, window: Span) -> Span {
    rounded(window.0 as f64 / 1000.0 / samples).min(LOOKBACK)
}

/// The shortest and the longest scrape interval, from the samples of `up` or of some other metrics.
pub async fn extremes(
    reader: Reader<'_>,
    selectors: &SelectorSet,
    names: &[String],
    start: Time,
    end: Time,
) -> (Span, Span) {
    let reader = reader.optional("scrape_intervals");
    let ask = async |name: &String| {
        reader
            .vector(&query(selectors, name, end - start), end)
            .await
            .data()
    };
    let asked: Vec<&String> = match names.iter().find(|name| *name == "up") {
        Some(up) => vec![up],
        None => names
            .iter()
            .step_by(names.len().div_ceil(3).max(1))
            .collect(),
    };
    let found = join_all(asked.into_iter().map(ask)).await;
    let seconds = found
        .iter()
        .flatten()
        .flat_map(|all| all.iter())
        .map(|(_, seconds)| *seconds);
    let (shortest, longest) = extent(
        &seconds
            .filter(|seconds| seconds.is_finite())
            .collect::<Vec<_>>(),
    );
    (rounded(shortest), rounded(longest))
}
