//! When the trouble is thought to have begun.

use crate::{
    investigate::{
        alerts::{self, active, evaluations::runs_of},
        prelude::*,
    },
    prometheus::alerts::{Alert, severity_rank},
    series::nameless,
};

/// An alert that began longer ago is a standing one, unless it is asked for by name.
const RECENT: Span = Span::hours(6);
const SEARCHED: Span = Span::hours(48);
/// With more active alerts, their history is heavy for Prometheus to read, and one of them is the answer anyway.
const STORM: usize = 5000;

/// The start of one alert.
pub struct AlertStart {
    pub since: Time,
    pub labels: Labels,
    is_over: bool,
}

impl AlertStart {
    /// Lower is a better place to start from: active, urgent, and the first of its kind or else the latest.
    fn order(&self) -> (bool, u8, i64) {
        (
            self.is_over,
            severity_rank(&self.labels),
            if self.is_over {
                -self.since.0
            } else {
                self.since.0
            },
        )
    }

    fn offer_to(self, best: &mut Option<Self>, is_named: bool) {
        // Informational alerts, such as a watchdog, are no trouble.
        let counts = is_named || severity_rank(&self.labels) < 3;
        if counts && best.as_ref().is_none_or(|best| self.order() < best.order()) {
            *best = Some(self);
        }
    }
}

/// The latest start of the named alert, or of the most urgent of those that began lately.
pub async fn alert(
    reader: Reader<'_>,
    name: Option<&str>,
    from: Option<Time>,
    until: Time,
) -> Result<Option<AlertStart>, Failure> {
    let reach = reader.allowed(if name.is_some() { SEARCHED } else { RECENT });
    let step = (until - from.unwrap_or(until - reach))
        .round_step_for(3000)
        .max(Span::seconds(30));
    let grid = Grid::aligned(
        from.unwrap_or(until - reach + Span::minutes(1)),
        until,
        step,
    );
    let (mut best_stored, mut best_active, mut active_count) = (None, None, 0);
    let add_stored = |series: Series| {
        // One that was there all along has no start in the range.
        if let Some(run) = runs_of(&series, grid).pop().filter(|run| run.start > 0) {
            let start = AlertStart {
                since: grid.time(run.start),
                labels: nameless(&series.metric.to_labels()),
                is_over: run.end < grid.points(),
            };
            start.offer_to(&mut best_stored, name.is_some());
        }
    };
    let add_active = |alert: Alert| {
        let is_in_range = |since: &Time| {
            *since <= until && (*since > grid.start || name.is_some() && from.is_none())
        };
        let since = alert
            .active_at
            .as_deref()
            .and_then(Time::parse)
            .filter(is_in_range);
        if let Some(since) =
            since.filter(|_| name.is_none_or(|name| alert.name().eq_ignore_ascii_case(name)))
        {
            active_count += 1;
            AlertStart {
                since,
                labels: alert.labels,
                is_over: false,
            }
            .offer_to(&mut best_active, name.is_some());
        }
    };
    let active = active::each(reader.optional("alerts"), add_active).await;
    if active_count > STORM && until == reader.now() && best_active.is_some() {
        return Ok(best_active);
    }
    let series = alerts::series_of(name);
    let in_any_state =
        series
            .query()
            .without("max", ["alertstate"])
            .op_ignoring("and", &["alertstate"], &series);
    let stored = reader
        .optional("alert_history")
        .each_in_range(&in_any_state, grid, add_stored)
        .await;
    match (
        best_stored
            .into_iter()
            .chain(best_active)
            .min_by_key(AlertStart::order),
        name,
    ) {
        (None, Some(name)) => {
            stored.lacking(active.gap()).complete()?;
            Err(Failure::NotFound {
                message: format!(
                    "No alert called {:?} began between {} and {until}.",
                    clip(name, 200),
                    grid.start
                ),
                next: "Take a name from list_alerts, or give time instead.".into(),
            })
        }
        (best, _) => Ok(best),
    }
}
