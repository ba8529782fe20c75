//! Why a query gave no series. It follows the emptiness down from the top of the query to where it begins.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use promql_parser::{
    label::Matchers,
    parser::{BinaryExpr, Expr, VectorSelector, value::ValueType},
};

use super::{check::too_short, probe::Probe};
use crate::{
    analysis::{lint, names::nearest, promql},
    prometheus::quote,
    render::clip,
    tools::prelude::*,
};

const MOST_REQUESTS: usize = 16;
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// How far from the query's times its series are looked for.
const SEARCHED: Span = Span::hours(30 * 24);

#[derive(Clone, Serialize, JsonSchema)]
pub struct WhyEmpty {
    /// no_such_metric, matcher_excludes_all, series_ended, series_starts_later, window_too_short, labels_do_not_match,
    /// comparison_false or filtered_out
    cause: &'static str,
    pub message: String,
    /// The nearest names, or the values that exist
    candidates: Option<Vec<String>>,
    queries: Vec<String>,
}

/// None where a request failed or the requests ran out: the empty result is still the answer.
type Found = Option<WhyEmpty>;

fn because(cause: &'static str, message: String, candidates: Option<Vec<&str>>) -> Found {
    let candidates = candidates.map(|all| all.into_iter().map(|one| clip(one, 200).into()).collect());
    Some(WhyEmpty { cause, message, candidates, queries: Vec::new() })
}

fn shown(expr: &impl ToString) -> String {
    clip(&expr.to_string(), 300).into()
}

/// An instant is a grid of one point.
pub async fn explain(cx: &Context<'_>, query: &str, grid: Grid) -> Found {
    let (parsed, search) =
        (promql::parse(query).ok()?, Search { probe: Probe::new(cx), grid, requests: AtomicUsize::new(0) });
    // What the back end says of our queries is not about the caller's.
    let notices = std::mem::take(&mut *cx.notices());
    let found = cx.clock().within(TIME_LIMIT.min(cx.time_left() / 2), search.why(&parsed)).await.flatten();
    *cx.notices() = notices;
    found.map(|found| WhyEmpty { queries: search.probe.queries(), ..found })
}

struct Search<'a> {
    probe: Probe<'a>,
    grid: Grid,
    requests: AtomicUsize,
}

impl Search<'_> {
    fn spend(&self) -> Option<()> {
        (self.requests.fetch_add(1, Ordering::Relaxed) < MOST_REQUESTS).then_some(())
    }

    /// The first series' labels, and the samples of all.
    async fn ask(&self, query: String, grid: Grid) -> Option<(Labels, Vec<(Time, f64)>)> {
        self.spend()?;
        let (mut labels, mut samples) = (None, Vec::new());
        let keep = |series: crate::prometheus::model::Series| {
            labels.get_or_insert_with(|| series.metric.to_labels());
            samples.extend(series.samples().iter().map(|sample| (sample.time, sample.value)));
        };
        let request =
            if grid.start == grid.end { Request::instant(&query, grid.end) } else { Request::range(&query, grid) };
        self.probe.each(request, keep).await.ok()?;
        Some((labels.unwrap_or_default(), samples))
    }

    async fn is_empty(&self, expr: &impl std::fmt::Display) -> Option<bool> {
        Some(self.ask(format!("count({expr})"), self.grid).await?.1.is_empty())
    }

    /// `expr` is known to be empty.
    fn why<'b>(&'b self, expr: &'b Expr) -> BoxFuture<'b, Found> {
        async move {
            let input = promql::children(expr).into_iter().rfind(|child| matches!(child.value_type(), ValueType::Vector | ValueType::Matrix));
            match (expr, input.map(promql::unwrapped)) {
                (Expr::VectorSelector(_) | Expr::MatrixSelector(_), _) => self.selector(expr).await,
                (Expr::Binary(binary), _) => self.binary(binary).await,
                (Expr::Call(call), Some(input)) if call.func.name.starts_with("absent") => {
                    because("filtered_out", format!("{} gives nothing because {} has series.", call.func.name, shown(input)), None)
                }
                (Expr::Call(call), Some(input @ Expr::MatrixSelector(_))) => {
                    self.requests.fetch_add(3, Ordering::Relaxed);
                    let read = promql::reads(input, self.grid.start, self.grid.end).pop()?;
                    match too_short(&self.probe, &read).await.ok()?{
                        Some(interval) if !self.is_empty(&promql::bare(read.selector)).await? || read.window < Some(interval) => {
                            let message = format!(
                                "{} needs {} in its window, and these series have one about every {interval}. Use [{}].", call.func.name,
if lint::needs_two_samples(call.func.name) { "two samples" } else { "a sample" },
                                lint::window_for(interval)
                            );
                            because("window_too_short", message, None)
                        }
                        _ => self.selector(input).await,
                    }
                }
                (Expr::Call(call), Some(input)) if call.func.name.starts_with("histogram_") && !self.is_empty(input).await? => {
                    let message = format!("{} has series, but they are not buckets: keep the label le, and use the _bucket series.", shown(input));
                    because("labels_do_not_match", message, None)
                }
                (_, Some(Expr::Subquery(subquery))) if !self.is_empty(&subquery.expr).await? => {
    because("window_too_short", format!("The subquery {} has too few steps. Lengthen its range, or shorten its step.", shown(subquery)), None)
}
(Expr::Aggregate(node), Some(input)) if node.param.is_some() && !self.is_empty(input).await? => {
    because("filtered_out", format!("{} has series, and {} keeps none of them.", shown(input), node.op), None)
}
(_, input) => self.why(input?).await,
            }
        }
        .boxed()
    }

    async fn binary(&self, binary: &BinaryExpr) -> Found {
        let sides: Vec<&Expr> =
            [&*binary.lhs, &*binary.rhs].into_iter().filter(|side| side.value_type() == ValueType::Vector).collect();
        let (op, mut examples) = (binary.op.to_string(), Vec::new());
        for side in &sides {
            match self.ask(format!("topk(1, {side})"), self.grid).await? {
                (_, samples) if samples.is_empty() => return self.why(side).await,
                _ if op == "unless" => {
                    return because(
                        "filtered_out",
                        "Every series on the left of unless has a match on its right.".into(),
                        None,
                    );
                }
                (labels, _) => examples.push(labels),
            }
        }
        let mut paired = binary.clone();
        paired.modifier.get_or_insert_default().return_bool = true;
        if binary.op.is_comparison_operator() && (sides.len() == 1 || !self.is_empty(&paired).await?) {
            let extreme = async |function, pick: fn(f64, f64) -> f64| {
                Some(Num::about(
                    self.ask(format!("{function}({})", sides.first()?), self.grid)
                        .await?
                        .1
                        .iter()
                        .map(|sample| sample.1)
                        .fold(f64::NAN, pick),
                ))
            };
            let (low, high) = (extreme("min", f64::min).await?, extreme("max", f64::max).await?);
            return because(
                "comparison_false",
                format!("The data is there, and the comparison is false: {} is from {low} to {high}.", shown(sides[0])),
                None,
            );
        }
        examples.iter_mut().for_each(|labels| _ = labels.remove("__name__"));
        let [left, right] = &examples[..] else { return None };
        let both: Vec<_> =
            left.keys().filter(|name| right.contains_key(*name)).map(|name| quote::label(name)).collect();
        let advice = match left.keys().eq(right.keys())
            || binary.modifier.as_ref().is_some_and(|modifier| modifier.matching.is_some())
        {
            true => "Their values differ: leave such labels out with ignoring(...), or aggregate them away.".into(),
            false => {
                format!("Pair them with on ({}), and group_left if the left has several for each.", both.join(", "))
            }
        };
        let [left, right] = [left, right].map(|labels| shown(&serde_json::json!(labels)));
        because(
            "labels_do_not_match",
            format!(
                "Both sides of {op} have series, but no labels match: the left has {left}, the right {right}. {advice}"
            ),
            None,
        )
    }

    async fn selector(&self, expr: &Expr) -> Found {
        let read = promql::reads(expr, self.grid.start, self.grid.end).pop()?;
        let (cx, selector) = (self.probe.cx, read.selector);
        let end =
            if read.end + SEARCHED < cx.now || read.end > cx.now { cx.now } else { cx.now.min(read.end + SEARCHED) };
        let start = (read.start.min(end) - SEARCHED)
            .max(end - cx.config().policy.max_range.unwrap_or(Span(i64::MAX)))
            .max(Time(0));
        let values = async |label: &str, selector: Option<&VectorSelector>| {
            self.spend()?;
            self.probe
                .values(
                    label,
                    &Scope {
                        matches: selector.map(promql::bare).into_iter().collect(),
                        start: Some(start),
                        end: Some(end),
                    },
                )
                .await
                .ok()
        };
        if !values("__name__", Some(selector)).await?.is_empty() {
            return self.out_of_time(&promql::bare(selector), (read.start, read.end), start, end).await;
        }
        let mut matchers: Vec<_> = selector.matchers.matchers.iter().collect();
        matchers.sort_by_key(|matcher| matcher.name != "__name__");
        let mut so_far = VectorSelector { matchers: Matchers::empty(), ..selector.clone() };
        if let Some(name) = promql::name(selector) {
            let all = values("__name__", None).await?;
            if !all.iter().any(|other| other == name) {
                let close = nearest(name, all.iter().map(String::as_str), 5);
                let hint = close
                    .first()
                    .map_or("search_metrics finds names.".into(), |meant| format!("Did you mean {meant:?}?"));
                return because(
                    "no_such_metric",
                    format!("There is no metric {:?}. {hint}", clip(name, 200)),
                    Some(close),
                );
            }
        }
        for matcher in matchers {
            let before =
                Some(so_far.clone()).filter(|so_far| so_far.name.is_some() || !so_far.matchers.matchers.is_empty());
            so_far.matchers.matchers.push(matcher.clone());
            if values("__name__", Some(&so_far)).await?.is_empty() {
                let existing = values(&matcher.name, before.as_ref()).await?;
                let mut close = nearest(&matcher.value, existing.iter().map(String::as_str), 5);
                close.extend(
                    existing
                        .iter()
                        .map(String::as_str)
                        .filter(|value| !close.contains(value))
                        .take(15)
                        .collect::<Vec<_>>(),
                );
                let mut message = format!(
                    "The matcher {} removes every series; the label has {} values there.",
                    shown(matcher),
                    existing.len()
                );
                if existing.is_empty() {
                    let scope = Scope {
                        matches: before.iter().map(promql::bare).collect(),
                        start: Some(start),
                        end: Some(end),
                    };
                    let labels: Vec<String> = cx.api().data(Request::label_names(&scope)).await.ok()?;
                    message = format!(
                        "The matcher {} removes every series: their labels are {}.",
                        shown(matcher),
                        shown(&format!("{labels:?}"))
                    );
                }
                return because("matcher_excludes_all", message, Some(close));
            }
        }
        None
    }

    /// The series exist at other times. A coarse look finds the nearest, and a close one the last sample before.
    async fn out_of_time(&self, selector: &str, asked: (Time, Time), start: Time, end: Time) -> Found {
        let step = (end - start).step_for(300);
        let seen = self
            .ask(
                format!("count(last_over_time({selector}[{step}]))"),
                Grid { start: end - Span(step.0 * 298), end, step },
            )
            .await?
            .1;
        // The part that holds the asked time may have samples on either side of it.
        for (until, _) in seen.iter().rev().filter(|(until, _)| *until - step < asked.1).take(2) {
            let close = Grid {
                start: *until - step,
                end: (*until + Span::minutes(4)).min(asked.1),
                step: Span::minutes(1).max(step.step_for(9000)),
            };
            if let Some(last) = self.ask(format!("max(timestamp({selector}))"), close).await?.1.last() {
                let last = Time::from_seconds(last.1.floor());
                let message = format!(
                    "The last sample of {} before the time asked for was at {last}, {} earlier.",
                    shown(&selector),
                    Span((asked.1 - last).0 / 1000 * 1000)
                );
                return because(
                    if last < asked.0 - Span::minutes(1) { "series_ended" } else { "window_too_short" },
                    message,
                    None,
                );
            }
        }
        let first = seen.first()?.0;
        because(
            "series_starts_later",
            format!("{} has no samples until between {} and {first}.", shown(&selector), (first - step).max(asked.1)),
            None,
        )
    }
}
