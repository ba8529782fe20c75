//! `forecast`.

use std::collections::BTreeMap;

use futures::future::OptionFuture;

use super::{
    args::{Step, Window},
    empty,
    prelude::*,
    probe::Probe,
};
use crate::{
    series::forecast::{self, CONFIDENCE},
    text::{figure, round, sentences},
};

const HISTORY: Span = Span::hours(28 * 24);
const DAY: Span = Span::hours(24);
const POINTS: usize = 700;
/// A trend says nothing of a time this many times further ahead than it has been seen.
const FURTHEST: usize = 30;

#[derive(Deserialize, JsonSchema)]
pub struct Forecast {
    /// PromQL of a gauge, such as node_filesystem_avail_bytes
    query: String,
    /// Default: 0
    threshold: Option<f64>,
    /// Default: 30d
    horizon: Option<Step>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Estimate {
    value: f64,
    low: f64,
    high: f64,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Outlook {
    labels: Labels,
    /// reaches, may_reach, not_within_horizon, moving_away, too_short, too_erratic or ended
    status: &'static str,
    now: Option<f64>,
    trend_per_day: Option<f64>,
    /// Absent if not within the horizon
    reaches_at: Option<Time>,
    earliest: Option<Time>,
    /// Absent if it may be beyond the horizon
    latest: Option<Time>,
    at_horizon: Option<Estimate>,
    cycle: Option<Span>,
    /// The start of the history that counts
    fitted_since: Option<Time>,
    /// That is when it was cleaned up or resized
    restarted: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Forecasts {
    #[serde(flatten)]
    grid: Grid,
    /// When the data begins, if that is after start
    data_since: Option<Time>,
    threshold: f64,
    horizon: Span,
    /// How often earliest and latest, and low and high, hold
    confidence: f64,
    total: usize,
    by_status: Counts,
    /// Soonest first
    forecasts: Vec<Outlook>,
    queries: Vec<String>,
    truncated: bool,
    note: Option<String>,
}

impl Tool for Forecast {
    const SPEC: Spec = Spec::new(
        "forecast",
        "Forecast",
        Api::Core,
        "When each series will reach a threshold, such as a full disk, with an interval. It sees through cycles and clean-ups.",
    );
    type Output = Forecasts;

    async fn run(self, cx: &Context<'_>) -> Outcome<Forecasts> {
        let probe = Probe::new(cx);
        let (threshold, horizon) = (
            self.threshold.unwrap_or(0.0),
            self.horizon.map_or(Span::hours(30 * 24), |step| step.0),
        );
        if horizon > Span::hours(5 * 365 * 24) {
            return Err(Failure::invalid("horizon: at most 5y."));
        }
        let (start, end) = self.window.or_last(
            HISTORY.min(
                cx.config()
                    .policy
                    .max_range
                    .map_or(HISTORY, |most| Span(most.0 * 9 / 10)),
            ),
            cx.now,
        );
        let end = end.min(cx.now);
        let history = probe.history(&self.query, start, end).await;
        let from = history.since.unwrap_or(start).min(end);
        let step = (end - from).round_step_for(POINTS).max(Span::seconds(15));
        let grid = Grid::aligned((from + step).min(end), end, step);
        let mut outlooks = Vec::new();
        let table = probe.table(&self.query, grid).await?;
        // The last step may be an hour old.
        let latest: BTreeMap<Labels, f64> =
            probe.vector(&self.query, end).await?.into_iter().collect();
        for (labels, row) in table {
            let value = latest
                .get(&labels)
                .copied()
                .filter(|value| value.is_finite());
            outlooks.push(Outlook {
                labels,
                ..outlook(&row, grid, (end, value), threshold, horizon)
            });
            cx.breathe().await;
        }
        outlooks.sort_by_key(|one| {
            (
                one.reaches_at.is_none(),
                one.reaches_at,
                one.earliest.is_none(),
                one.earliest,
                !one.status.starts_with("too"),
            )
        });
        let has = |status: &str| outlooks.iter().any(|one| one.status == status);
        let caveats = sentences([
            history.caveat(start, end),
            OptionFuture::from(outlooks.is_empty().then(|| empty::in_words(cx, &self.query, grid))).await,
            outlooks.iter().any(|one| one.latest == Some(end)).then(|| format!("One whose latest is {end} has just reached the threshold: see now.")),
            has("too_short").then(|| "Some series have too short a history, since their start or their last clean-up, to tell.".into()),
            has("too_erratic").then(|| "Some series are too erratic to tell: they have no steady trend, yet could reach the threshold.".into()),
            has("moving_away").then(|| "One that is moving_away may be past the threshold already: see now.".into()),
        ]);
        let total = outlooks.len();
        Ok(cx.budget(None).fill(total.min(30), |shown| Forecasts {
            grid,
            data_since: history.since,
            threshold,
            horizon,
            confidence: CONFIDENCE,
            total,
            by_status: tally(outlooks.iter().map(|one| one.status), 7),
            forecasts: outlooks[..shown].to_vec(),
            queries: probe.queries(),
            truncated: shown < total,
            note: sentences([
                caveats.clone(),
                (shown < total).then(|| format!("The {shown} soonest of {total}.")),
            ]),
        }))
    }
}

/// Whether a series has been missing at the end for longer than it ever was before.
fn has_stopped(row: &[f64], last: usize) -> bool {
    let first = row.iter().position(|value| value.is_finite()).unwrap_or(0);
    let gaps = row[first..=last].split(|value| value.is_finite());
    row.len() - 1 - last > gaps.map(<[f64]>::len).max().unwrap_or(0)
}

/// `current` is the value at `end`, which is after the last step.
fn outlook(
    row: &[f64],
    grid: Grid,
    (end, current): (Time, Option<f64>),
    threshold: f64,
    horizon: Span,
) -> Outlook {
    let steps = |span: Span| (span.0 / grid.step.0) as usize;
    let Some(fit) = forecast::Forecast::of(row, steps(DAY)) else {
        return Outlook {
            status: "too_short",
            now: current
                .or(row.iter().copied().rfind(|value| value.is_finite()))
                .map(figure),
            ..Outlook::default()
        };
    };
    let (seen, ahead) = (fit.last + 1 - fit.from, steps(horizon).max(1));
    let [earliest, expected, latest] = fit.reaches(threshold, ahead.min(FURTHEST * seen));
    let is_beyond_sight = ahead > FURTHEST * seen;
    let has_crossed =
        current.is_some_and(|value| (value - threshold) * (fit.now - threshold) < 0.0);
    let status = match (earliest, expected) {
        _ if row.len() - fit.last > 3.max(row.len() / 50) => "ended",
        _ if current.is_none() && has_stopped(row, fit.last) => "ended",
        (Some(_), _)
            if !fit.has_trend()
                && (latest.is_none() || fit.period.is_none())
                && !(fit.now == threshold && expected == Some(0)) =>
        {
            "too_erratic"
        }
        _ if has_crossed || expected.is_some() => "reaches",
        _ if is_beyond_sight => "too_short",
        (Some(_), None) => "may_reach",
        _ if fit.has_trend() && fit.slope * (threshold - fit.now) < 0.0 => "moving_away",
        _ => "not_within_horizon",
    };
    let when = |ahead: Option<usize>| {
        ahead
            .filter(|_| ["reaches", "may_reach"].contains(&status))
            .map(|ahead| grid.time(fit.last + ahead).max(end + Span::seconds(1)))
    };
    let [earliest, reaches_at, latest] = match status == "reaches" && has_crossed {
        true => [grid.time(fit.last), end, end].map(Some),
        // What is reached by a step may be reached right after the one before.
        false => [
            earliest.map(|ahead| ahead.saturating_sub(1)),
            expected,
            latest,
        ]
        .map(when),
    };
    let (value, error) = fit.at(ahead);
    Outlook {
        labels: Labels::new(),
        status,
        now: Some(figure(current.unwrap_or(fit.now))),
        trend_per_day: Some(round(fit.slope * DAY.0 as f64 / grid.step.0 as f64, 3)),
        reaches_at,
        earliest,
        latest,
        at_horizon: (!is_beyond_sight && status != "ended").then(|| Estimate {
            value: round(value, 4),
            low: round(value - error, 4),
            high: round(value + error, 4),
        }),
        cycle: fit.period.map(|period| Span(grid.step.0 * period as i64)),
        fitted_since: Some(grid.time(fit.from)),
        restarted: fit.has_restarted.then_some(true),
    }
}
