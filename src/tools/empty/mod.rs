//! Why a query gave no series. It follows the emptiness down from the top of the query to where it begins.

mod selector;
mod times;
mod values;

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use promql_parser::parser::{BinaryExpr, Expr, value::ValueType};

use super::{check::checker::too_short, prelude::*, probe::Probe};
use crate::{
    promql,
    promql::{lint, quote},
    text::clip,
};

const MOST_REQUESTS: usize = 24;
const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, JsonSchema)]
pub struct WhyEmpty {
    /// no_such_metric, matcher_excludes_all, series_ended, series_starts_later, gap_in_series, written_seldom,
    /// written_late, window_too_short, born_above_zero, not_a_number, labels_do_not_match, comparison_false,
    /// between_steps, filtered_out, in_the_future or unknown
    pub cause: &'static str,
    pub message: String,
    /// The nearest names, or the values that exist
    candidates: Option<Vec<String>>,
    /// It was run, and gave series
    corrected_query: Option<String>,
    queries: Vec<String>,
}

/// None where a request failed or the requests ran out: the empty result is still the answer.
type Found = Option<WhyEmpty>;

fn because(cause: &'static str, message: String, candidates: Option<Vec<&str>>) -> Found {
    let candidates =
        candidates.map(|all| all.into_iter().map(|one| clip(one, 200).into()).collect());
    Some(WhyEmpty {
        cause,
        message,
        candidates,
        corrected_query: None,
        queries: Vec::new(),
    })
}

fn shown(expr: &impl ToString) -> String {
    clip(&expr.to_string(), 300).into()
}

/// What a query gave in place of an answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Got {
    Nothing,
    OnlyNan,
    OnlyZeros,
}

/// An instant is a grid of one point. For values, there is an explanation only where they mislead.
pub async fn explain(cx: &Context<'_>, query: &str, grid: Grid, got: Got) -> Option<WhyEmpty> {
    let unknown = || {
        let message = "No reason could be proved. Check the time used against now, then the metric name and each matcher.";
        because("unknown", message.into(), None).filter(|_| got == Got::Nothing)
    };
    let Ok(parsed) = promql::parse(query) else {
        return unknown();
    };
    let search = Search {
        probe: Probe::new(cx),
        query: &parsed,
        grid,
        requests: AtomicUsize::new(0),
    };
    let why = async {
        match got {
            Got::Nothing => search.why(&parsed).await,
            Got::OnlyNan if query.contains("histogram_quantile") => {
                search.not_a_number(&parsed).await
            }
            Got::OnlyZeros if query.contains("increase") => search.born_above_zero(&parsed).await,
            Got::OnlyNan | Got::OnlyZeros => None,
        }
    };
    let found = search
        .probe
        .quietly(cx.clock().within(TIME_LIMIT.min(cx.time_left() / 2), why))
        .await;
    found.flatten().or_else(unknown).map(|found| WhyEmpty {
        queries: search.probe.queries(),
        ..found
    })
}

/// For an analysis whose query gave nothing at its steps.
pub async fn in_words(cx: &Context<'_>, query: &str, grid: Grid) -> String {
    let why = explain(cx, query, grid, Got::Nothing).await;
    format!(
        "The query gives no series at these steps. {}",
        why.map(|why| why.message).unwrap_or_default()
    )
}

struct Search<'a> {
    query: &'a Expr,
    probe: Probe<'a>,
    grid: Grid,
    requests: AtomicUsize,
}

impl Search<'_> {
    fn spend(&self) -> Option<()> {
        (self.requests.fetch_add(1, Ordering::Relaxed) < MOST_REQUESTS).then_some(())
    }

    /// The first series' labels, and the samples of all. None if they could not be had, or are too many.
    async fn ask(&self, query: String, grid: Grid) -> Option<(Labels, Vec<(Time, f64)>)> {
        self.spend()?;
        let (mut labels, mut samples) = (None, Vec::new());
        let mut held = super::probe::Held::new(self.probe.cx);
        let keep = |series: crate::prometheus::model::Series| {
            labels.get_or_insert_with(|| series.metric.to_labels());
            if !held.admit_bytes(series.samples().len() * size_of::<(Time, f64)>()) {
                return;
            }
            samples.extend(
                series
                    .samples()
                    .iter()
                    .map(|sample| (sample.time, sample.value)),
            );
        };
        let request = if grid.start == grid.end {
            Request::instant(&query, grid.end)
        } else {
            Request::range(&query, grid)
        };
        self.probe.each(request, keep).await.ok()?;
        held.check().ok()?;
        Some((labels.unwrap_or_default(), samples))
    }

    async fn is_empty(&self, expr: &impl std::fmt::Display) -> Option<bool> {
        Some(
            self.ask(format!("count({expr})"), self.grid)
                .await?
                .1
                .is_empty(),
        )
    }

    /// Adds the query with `better` in the place of `old`, if that gives series.
    async fn advising(&self, found: Found, old: &Expr, better: &str) -> Found {
        let mut found = found?;
        if let Ok(better) = promql::parse(better) {
            let corrected = promql::replaced(self.query, old, &better);
            let has_series = self.is_empty(&promql::unfiltered(&corrected)).await == Some(false);
            found.corrected_query = has_series.then(|| corrected.to_string());
        }
        Some(found)
    }

    /// `expr` is known to be empty.
    fn why<'b>(&'b self, expr: &'b Expr) -> BoxFuture<'b, Found> {
        async move {
            let input = promql::children(expr)
                .into_iter()
                .rfind(|child| matches!(child.value_type(), ValueType::Vector | ValueType::Matrix));
            match (expr, input.map(promql::unwrapped)) {
                (Expr::VectorSelector(_) | Expr::MatrixSelector(_), _) => self.selector(expr).await,
                (Expr::Binary(binary), _) => self.binary(binary).await,
                (Expr::Call(call), Some(input)) if call.func.name.starts_with("absent") => {
                    let message = format!("{} gives nothing because {} has series.", call.func.name, shown(input));
                    because("filtered_out", message, None)
                }
                (Expr::Call(call), Some(input @ Expr::MatrixSelector(_))) => self.window(call.func.name, input).await,
                (Expr::Call(call), Some(input))
                    if call.func.name.starts_with("histogram_") && !self.is_empty(input).await? =>
                {
                    let message = format!(
                        "{} has series, but they are not buckets: keep the label le, and use the \
                         _bucket series.",
                        shown(input)
                    );
                    because("labels_do_not_match", message, None)
                }
                (_, Some(Expr::Subquery(subquery))) if !self.is_empty(&subquery.expr).await? => {
                    let message = format!(
                        "The subquery {} has too few steps. Lengthen its range, or shorten its step.",
                        shown(subquery)
                    );
                    because("window_too_short", message, None)
                }
                (Expr::Aggregate(node), Some(input)) if node.param.is_some() && !self.is_empty(input).await? => {
                    let message = format!("{} has series, and {} keeps none of them.", shown(input), node.op);
                    because("filtered_out", message, None)
                }
                (_, input) => self.why(input?).await,
            }
        }
        .boxed()
    }

    async fn window(&self, function: &str, input: &Expr) -> Found {
        self.requests.fetch_add(3, Ordering::Relaxed);
        let read = promql::reads(input, self.grid.start, self.grid.end).pop()?;
        match too_short(&self.probe, &read).await.ok()? {
            Some(interval)
                if interval <= crate::series::model::samples::LOOKBACK
                    && !self.is_empty(&promql::bare(read.selector)).await?
                    || read.window < Some(interval) && interval <= Span::minutes(2) =>
            {
                let needed = if lint::needs_two_samples(function) {
                    "two samples"
                } else {
                    "a sample"
                };
                let message = format!(
                    "{function} needs {needed} in its window, and these series have one about every {interval}. \
                     Use [{}].",
                    lint::window_for(interval)
                );
                let better = promql::windowed(read.selector, lint::window_for(interval));
                self.advising(because("window_too_short", message, None), input, &better)
                    .await
            }
            _ => self.selector(input).await,
        }
    }

    /// Those of the labels that both sides have in which some of their series agree. None where they agree in none.
    async fn agreeing(&self, binary: &BinaryExpr, both: &[String]) -> Option<Option<String>> {
        let agree = async |labels: &str| {
            let (left, right) = (&binary.lhs, &binary.rhs);
            let paired = format!("count by ({labels}) ({left}) and count by ({labels}) ({right})");
            Some(!self.is_empty(&paired).await?)
        };
        if agree(&both.join(", ")).await? {
            return Some(Some(both.join(", ")));
        }
        let mut kept: Vec<&str> = Vec::new();
        for label in both {
            kept.push(label);
            if !agree(&kept.join(", ")).await? {
                kept.pop();
            }
        }
        Some((!kept.is_empty()).then(|| kept.join(", ")))
    }

    /// How to match two sides on labels that both have, which depends on which has several series for each match.
    async fn pairing(&self, binary: &BinaryExpr, shared: &[String]) -> Option<String> {
        let Some(both) = self.agreeing(binary, shared).await? else {
            return Some(format!(
                "They have no value of ({}) in common, so those labels cannot pair them.",
                shared.join(", ")
            ));
        };
        let has_several = async |side: &Expr| {
            Some(
                !binary.op.is_set_operator()
                    && !self
                        .is_empty(&format!("count by ({both}) ({side}) > 1"))
                        .await?,
            )
        };
        Some(
            match (
                has_several(&binary.lhs).await?,
                has_several(&binary.rhs).await?,
            ) {
                (false, false) => format!("Pair them with on ({both})."),
                (true, false) => format!("Pair them with on ({both}) group_left ()."),
                (false, true) => format!("Pair them with on ({both}) group_right ()."),
                (true, true) => format!(
                    "Each has several series for a match, so wrap both in sum by ({both}) (...)."
                ),
            },
        )
    }

    async fn binary(&self, binary: &BinaryExpr) -> Found {
        let sides: Vec<&Expr> = [&*binary.lhs, &*binary.rhs]
            .into_iter()
            .filter(|side| side.value_type() == ValueType::Vector)
            .collect();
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
        if binary.op.is_comparison_operator()
            && (sides.len() == 1 || !self.is_empty(&paired).await?)
        {
            return self.comparison(binary).await;
        }
        if let [left, right] = sides[..] {
            let [left, right] = [left, right].map(|side| Box::new(promql::unfiltered(side)));
            let unfiltered = BinaryExpr {
                lhs: left,
                rhs: right,
                ..binary.clone()
            };
            if unfiltered != *binary
                && !binary.op.is_comparison_operator()
                && !self.is_empty(&unfiltered).await?
            {
                let message = format!(
                    "The labels on the two sides of {op} match, but no series passes the conditions of both at one time."
                );
                return because("filtered_out", message, None);
            }
            if self.grid.start < self.grid.end
                && self
                    .is_empty(&format!("count({}) and count({})", sides[0], sides[1]))
                    .await?
            {
                return because(
                    "filtered_out",
                    format!("The two sides of {op} never have series at the same step."),
                    None,
                );
            }
        }
        examples
            .iter_mut()
            .for_each(|labels| _ = labels.remove("__name__"));
        let [left, right] = &examples[..] else {
            return None;
        };
        let both: Vec<_> = left
            .keys()
            .filter(|name| right.contains_key(*name))
            .map(|name| quote::label(name).to_string())
            .collect();
        let advice = match left.keys().eq(right.keys())
            || binary.modifier.as_ref().is_some_and(|modifier| modifier.matching.is_some())
        {
            true => "Their values differ: leave such labels out with ignoring(...), or aggregate them away.".into(),
            false => self.pairing(binary, &both).await.unwrap_or_default(),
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
}
