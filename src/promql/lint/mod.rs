//! Mistakes in a query that parses, each with the query corrected.

mod bounds;
mod labels;
mod types;

use std::{cell::LazyCell, collections::BTreeMap};

use promql_parser::parser::{Expr, VectorSelector};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{promql, promql::is_named_as_counter, time::Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Hint,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Finding {
    /// error is surely wrong
    pub severity: Severity,
    pub code: &'static str,
    pub message: String,
    /// The whole query, with this and the other mistakes corrected
    pub corrected_query: Option<String>,
    /// The series that the corrected query gave when it was run
    pub corrected_series: Option<usize>,
}

impl Finding {
    pub fn new(severity: Severity, code: &'static str, message: String) -> Self {
        Self {
            severity,
            code,
            message,
            corrected_query: None,
            corrected_series: None,
        }
    }
}

/// What the back end knows of a query's metrics.
#[derive(Default)]
pub struct Facts {
    /// The type in the metadata, by name, of each metric that exists; empty without metadata.
    pub types: BTreeMap<String, String>,
    /// The scrape interval of each selector whose window was seen to hold fewer than two samples.
    pub too_short: BTreeMap<(String, Span), Span>,
    pub seen: promql::flow::Sightings,
    /// Those of the [`proofs_wanted`] that gave a series.
    pub proved: std::collections::BTreeSet<String>,
}

const MOST_FINDINGS: usize = 20;
const OF_COUNTERS: [&str; 4] = ["rate", "irate", "increase", "resets"];
const OF_GAUGES: [&str; 4] = ["delta", "idelta", "deriv", "predict_linear"];

pub fn needs_two_samples(function: &str) -> bool {
    function != "resets"
        && OF_COUNTERS
            .iter()
            .chain(&OF_GAUGES)
            .any(|name| *name == function)
}

/// A window that holds four samples, in whole minutes.
pub fn window_for(interval: Span) -> Span {
    Span::minutes((interval.0 * 4 + 59_999) / 60_000)
}

/// One mistake mended alone can make a query worse, as a rate on one side of a ratio does, so a correction mends all.
/// What is only a hint may be meant, and is left alone in the correction of anything graver.
pub fn check(query: &Expr, facts: &Facts) -> Vec<Finding> {
    let corrections = [Severity::Warning, Severity::Hint]
        .map(|down_to| LazyCell::new(move || correct(query, facts, down_to)));
    let finish = |mistake: Mistake| {
        let correction = &corrections[usize::from(mistake.severity == Severity::Hint)];
        let corrected_query = mistake.replacement().map(|_| String::clone(correction));
        Finding {
            corrected_query,
            ..Finding::new(mistake.severity, mistake.code, mistake.message)
        }
    };
    mistakes(query, facts)
        .into_iter()
        .take(MOST_FINDINGS)
        .map(finish)
        .collect()
}

/// Queries that must give a series before a mistake that rests on names alone is reported.
pub fn proofs_wanted(query: &Expr, facts: &Facts) -> Vec<String> {
    suspected(query, facts)
        .into_iter()
        .filter_map(|mistake| mistake.proof)
        .collect()
}

fn mistakes(query: &Expr, facts: &Facts) -> Vec<Mistake> {
    let mut all = suspected(query, facts);
    all.retain(|mistake| {
        mistake
            .proof
            .as_ref()
            .is_none_or(|proof| facts.proved.contains(proof))
    });
    all
}

fn shown(expr: &impl ToString) -> String {
    crate::text::clip(&expr.to_string(), 200).into()
}

fn suspected(query: &Expr, facts: &Facts) -> Vec<Mistake> {
    let mut lint = Lint {
        query,
        facts,
        path: Vec::new(),
        mistakes: Vec::new(),
    };
    lint.visit(query, Use::Shown);
    lint.mistakes.sort_by_key(|mistake| mistake.severity);
    lint.mistakes
}

/// One replacement at a time, since each may hold the place of another.
fn correct(query: &Expr, facts: &Facts, down_to: Severity) -> String {
    let mut query = query.clone();
    for _ in 0..2 * MOST_FINDINGS {
        let mut grave = mistakes(&query, facts)
            .into_iter()
            .filter(|mistake| mistake.severity <= down_to);
        let Some((instead, path)) =
            grave.find_map(|mistake| Some((mistake.replacement()?, mistake.path)))
        else {
            break;
        };
        *path.iter().fold(&mut query, |node, child| {
            promql::children_mut(node).swap_remove(*child)
        }) = instead;
    }
    query.to_string()
}

struct Mistake {
    severity: Severity,
    code: &'static str,
    message: String,
    path: Vec<usize>,
    instead: Option<String>,
    proof: Option<String>,
}

impl Mistake {
    fn replacement(&self) -> Option<Expr> {
        promql::parse(self.instead.as_ref()?).ok()
    }
}

/// What becomes of an expression's value.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Shown,
    /// Combined, as careful rules do with raw counters too.
    Computed,
    /// Held to a number that is in the value's own unit.
    Compared,
    /// Only its presence matters, or a function over time takes it.
    Other,
}

struct Lint<'a> {
    query: &'a Expr,
    facts: &'a Facts,
    /// Which child leads from each level to the next.
    path: Vec<usize>,
    mistakes: Vec<Mistake>,
}

impl Lint<'_> {
    /// `instead` is what should stand where the visit is now.
    fn report(
        &mut self,
        severity: Severity,
        code: &'static str,
        message: String,
        instead: Option<String>,
    ) {
        self.mistakes.push(Mistake {
            severity,
            code,
            message,
            path: self.path.clone(),
            instead,
            proof: None,
        });
    }

    fn type_of(&self, selector: &VectorSelector) -> Option<&str> {
        self.facts
            .types
            .get(promql::name(selector)?)
            .map(String::as_str)
    }

    fn is_counter(&self, selector: &VectorSelector) -> bool {
        let name = promql::name(selector).unwrap_or_default();
        match self.type_of(selector) {
            Some("histogram" | "summary") => is_named_as_counter(name),
            other => other == Some("counter"),
        }
    }

    fn visit(&mut self, expr: &Expr, used: Use) {
        match expr {
            Expr::VectorSelector(selector) => self.matchers(expr, selector),
            Expr::MatrixSelector(matrix) => self.matchers(expr, &matrix.vs),
            Expr::Aggregate(node) => self.grouping(node),
            Expr::Binary(node) => {
                self.pairing(node);
                if node.op.is_comparison_operator() {
                    self.comparison(node);
                }
            }
            _ => {}
        }
        let inner = match expr {
            Expr::VectorSelector(selector) if used != Use::Other => {
                self.raw_counter(selector, used);
                used
            }
            Expr::Call(call) => {
                self.call(call.func.name, &promql::children(expr));
                let ignores_value = ["absent", "timestamp"].contains(&call.func.name);
                if ignores_value { Use::Other } else { used }
            }
            Expr::Aggregate(node)
                if ["count", "group", "count_values"].contains(&node.op.to_string().as_str()) =>
            {
                Use::Other
            }
            Expr::Binary(node) if node.op.is_set_operator() || node.op.to_string() == "-" => {
                Use::Other
            }
            Expr::Binary(node) if used != Use::Other => {
                let has_number = promql::constant(&node.lhs)
                    .or(promql::constant(&node.rhs))
                    .is_some();
                match has_number && (node.op.is_comparison_operator() || used == Use::Compared) {
                    true => Use::Compared,
                    false => Use::Computed,
                }
            }
            Expr::Subquery(_) => Use::Other,
            _ => used,
        };
        for (at, child) in promql::children(expr).into_iter().enumerate() {
            self.path.push(at);
            self.visit(child, inner);
            self.path.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(query: &str) -> Vec<(&'static str, Option<String>)> {
        let types = [
            ("hits_total", "counter"),
            ("depth", "gauge"),
            ("t_bucket", "histogram"),
            ("t_count", "histogram"),
        ];
        let mut facts = Facts::default();
        facts
            .types
            .extend(types.map(|(name, kind)| (name.to_owned(), kind.to_owned())));
        facts
            .too_short
            .insert(("hits_total".into(), Span::seconds(10)), Span::seconds(30));
        let findings = check(&promql::parse(query).unwrap(), &facts);
        let grave = findings
            .into_iter()
            .filter(|one| one.severity < Severity::Hint);
        grave.map(|one| (one.code, one.corrected_query)).collect()
    }

    #[test]
    fn each_mistake_has_a_correction_that_is_clean() {
        for (query, code, corrected) in [
            ("increase(depth[1h])", "rate_of_gauge", "delta(depth[1h])"),
            (
                "max(hits_total)",
                "raw_counter",
                "max(rate(hits_total[5m]))",
            ),
            (
                "irate(hits_total[10s])",
                "window_too_short",
                "irate(hits_total[2m])",
            ),
            (
                "increase(sum(hits_total)[1h:])",
                "rate_of_sum",
                "sum(increase(hits_total[1h]))",
            ),
            (
                "histogram_quantile(99, rate(t_bucket[5m]))",
                "quantile_out_of_range",
                "histogram_quantile(0.99, rate(t_bucket[5m]))",
            ),
            (
                "histogram_quantile(0.5, sum without (le, a) (rate(t_bucket[5m])))",
                "quantile_without_le",
                "histogram_quantile(0.5, sum without (a) (rate(t_bucket[5m])))",
            ),
            (
                "histogram_quantile(0.5, rate(t_count[5m]))",
                "quantile_without_le",
                "histogram_quantile(0.5, rate(t_bucket[5m]))",
            ),
        ] {
            assert_eq!(found(query), [(code, Some(corrected.into()))], "{query}");
            assert_eq!(found(corrected), []);
        }
    }

    #[test]
    fn careful_uses_of_a_raw_counter_pass() {
        for query in [
            "count(hits_total)",
            "hits_total > 0",
            "absent(hits_total)",
            "hits_total - hits_total offset 1h",
        ] {
            assert_eq!(found(query), [], "{query}");
        }
    }
}
