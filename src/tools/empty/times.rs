//! Why series that exist have no sample at the time asked for.

use promql_parser::{
    label::{MatchOp, Matcher},
    parser::{Expr, Offset, VectorSelector},
};

use super::{Found, Search, because, shown};
use crate::{
    promql,
    promql::{Read, quote},
    series::{model::samples::LOOKBACK, stats::median},
    tools::prelude::*,
};

/// Cloud exporters stamp their samples up to this long ago.
const LATE: Span = Span::minutes(20);
/// The same for one whose target is known to be up.
const LATEST: Span = Span::hours(3);

impl Search<'_> {
    /// `start` and `end` bound the search. A coarse look finds the nearest samples, and a close one the last before.
    pub(super) async fn out_of_time(
        &self,
        expr: &Expr,
        read: &Read<'_>,
        start: Time,
        end: Time,
    ) -> Found {
        let (selector, now) = (promql::bare(read.selector), self.probe.cx.now);
        if read.start + Span::minutes(1) > now && read.end > now + Span::minutes(1) {
            let message = format!(
                "{} is read at {}, which is in the future: the time now is {now}. Check the time zone.",
                shown(&selector),
                read.end
            );
            return because("in_the_future", message, None);
        }
        let step = (end - start).round_step_for(300).max(Span::minutes(1));
        let coarse = Grid::aligned(start + step + step, end + step, step);
        let seen = self
            .ask(format!("count(last_over_time({selector}[{step}]))"), coarse)
            .await?
            .1;
        // The part that holds the asked time may have samples on either side of it.
        for (until, _) in seen
            .iter()
            .rev()
            .filter(|(until, _)| *until - step < read.end)
            .take(2)
        {
            let mut stamps = self
                .stamps(&selector, *until - step, (*until + LOOKBACK).min(read.end))
                .await?;
            if let Some(last) = stamps.pop() {
                let has_later = seen
                    .last()
                    .is_some_and(|(latest, _)| *latest - step >= read.end)
                    || self.resumes_within(&selector, read.end, step).await?;
                return self.after_the_last(expr, read, last, has_later).await;
            }
        }
        let first = seen.first()?.0;
        let message = format!(
            "{} has no samples until between {} and {}.",
            shown(&selector),
            (first - step).max(read.end),
            first.min(now)
        );
        because("series_starts_later", message, None)
    }

    /// Whether there is a sample soon after a time, which the coarse look cannot tell from one before it.
    async fn resumes_within(&self, selector: &str, time: Time, step: Span) -> Option<bool> {
        let until = (time + step).min(self.probe.cx.now);
        if until - time < Span::seconds(2) {
            return Some(false);
        }
        let window = Span::seconds((until - time).0 / 1000 - 1);
        let at = Grid {
            start: until,
            end: until,
            step: Span(1),
        };
        Some(
            !self
                .ask(format!("count(last_over_time({selector}[{window}]))"), at)
                .await?
                .1
                .is_empty(),
        )
    }

    /// The times of the newest samples of a selector, to a minute.
    async fn stamps(&self, selector: &str, start: Time, end: Time) -> Option<Vec<Time>> {
        let step = (end - start).round_step_for(9000).max(Span::minutes(1));
        let seen = self
            .ask(
                format!("max(timestamp({selector}))"),
                Grid::aligned(start, end, step),
            )
            .await?
            .1;
        let mut stamps: Vec<Time> = seen
            .iter()
            .map(|(_, seconds)| Time::from_seconds(seconds.floor()))
            .collect();
        stamps.dedup();
        Some(stamps)
    }

    async fn after_the_last(
        &self,
        expr: &Expr,
        read: &Read<'_>,
        last: Time,
        has_later: bool,
    ) -> Found {
        let (selector, age) = (promql::bare(read.selector), (read.end - last).rough());
        let said = format!(
            "The last sample of {} before the time asked for was at {last}, {age} earlier.",
            shown(&selector)
        );
        let before = Span(age.0.saturating_mul(6)).clamp(Span::hours(6), Span::hours(7 * 24));
        let before = before.min(self.probe.cx.config().policy.max_range.unwrap_or(before));
        let stamps = self
            .stamps(&selector, last - before + LOOKBACK, last + Span::minutes(1))
            .await?;
        let pauses: Vec<f64> = stamps
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).0 as f64)
            .collect();
        let interval = Span((median(&pauses) / 60_000.0).round() as i64 * 60_000);
        let moved = |selector: &VectorSelector| {
            read.window.map_or(selector.to_string(), |window| {
                promql::windowed(selector, window)
            })
        };

        if interval > LOOKBACK && age <= interval + interval {
            let better = match read.window {
                Some(_) => promql::windowed(read.selector, Span(4 * interval.0)),
                None => format!(
                    "last_over_time({})",
                    promql::windowed(read.selector, interval + interval)
                ),
            };
            let message = format!(
                "{said} It has not ended: it is written about every {interval}, and a query looks back only {}. Use {}.",
                read.window.unwrap_or(LOOKBACK),
                shown(&better)
            );
            return self
                .advising(because("written_seldom", message, None), expr, &better)
                .await;
        }
        let looks_back = read.window.unwrap_or(LOOKBACK);
        if last >= read.start && self.grid.start < self.grid.end && self.grid.step > looks_back {
            let message = format!(
                "{said} Its samples fall between the steps, each of which looks back only {looks_back}. plot shows them."
            );
            return because("between_steps", message, None);
        }
        if last >= read.start - Span::minutes(1) {
            return because("window_too_short", said, None);
        }
        if has_later {
            return because(
                "gap_in_series",
                format!("{said} It has samples again later."),
                None,
            );
        }
        // A scraped series that ends gets a staleness marker, which takes it away at once.
        let soon_after = last + LOOKBACK - Span::seconds(30);
        let (labels, lingers) = self
            .ask(
                format!("topk(1, {selector})"),
                Grid {
                    start: soon_after,
                    end: soon_after,
                    step: Span(1),
                },
            )
            .await?;
        let since = self.probe.cx.now - last;
        let job = labels
            .get("job")
            .map(|job| format!("up{{job={}}} == 1", quote::string(job)));
        let is_late = !lingers.is_empty()
            && (since <= LATE
                || since <= LATEST && job.is_some() && self.is_empty(&job?).await == Some(false));
        // An exporter is as late with one series of a metric as with the others.
        let others_are_on_time = async || {
            let own = Matcher::new(MatchOp::Equal, "job", labels.get("job")?);
            let others = quote::metric(promql::name(read.selector)?, &[own]);
            let now = self.probe.cx.now;
            self.spend()?;
            self.probe.any(others, now).await.ok()
        };
        if !is_late || others_are_on_time().await == Some(true) {
            return because("series_ended", said, None);
        }
        let by = Span::minutes(since.0 / 300_000 * 5 + 5);
        let better = moved(&VectorSelector {
            offset: Some(Offset::Pos(by.duration())),
            ..read.selector.clone()
        });
        let message = format!(
            "{said} Nothing marked it as stale, so its samples may be stamped late, as cloud exporters' are: use {}. If \
             that time does not advance when you ask again, its writer has stopped.",
            shown(&better)
        );
        self.advising(because("written_late", message, None), expr, &better)
            .await
    }
}
