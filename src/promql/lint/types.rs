//! Functions that do not suit a metric's type, its samples or its buckets.

use promql_parser::parser::{AggregateExpr, Expr, LabelModifier, VectorSelector};

use super::{Lint, OF_COUNTERS, OF_GAUGES, Severity, Use, needs_two_samples, window_for};
use crate::{promql, promql::is_named_as_counter, time::Span};

impl Lint<'_> {
    pub(super) fn raw_counter(&mut self, selector: &VectorSelector, used: Use) {
        let name = promql::name(selector).unwrap_or_default();
        let is_named_so =
            (name.ends_with("_total") || name.ends_with("_bucket")) && is_named_as_counter(name);
        let severity = match (self.type_of(selector), used) {
            (_, Use::Shown) if self.is_counter(selector) => Severity::Warning,
            (Some("" | "unknown"), Use::Shown) if is_named_so => Severity::Warning,
            _ if self.is_counter(selector) => Severity::Hint,
            (None, Use::Shown) if is_named_so => Severity::Hint,
            _ => return,
        };
        let message = format!(
            "{name:?} is a counter: its value is the total since its process started. Take its rate to see what happens now."
        );
        if used == Use::Compared {
            let message = format!(
                "{message} The threshold must then change too: compare increase({}) with a number of events.",
                promql::windowed(selector, Span::hours(1))
            );
            return self.report(severity, "raw_counter", message, None);
        }
        self.report(
            severity,
            "raw_counter",
            message,
            Some(format!(
                "rate({})",
                promql::windowed(selector, Span::minutes(5))
            )),
        );
    }

    pub(super) fn call(&mut self, function: &str, arguments: &[&Expr]) {
        match arguments
            .iter()
            .map(|argument| promql::unwrapped(argument))
            .collect::<Vec<_>>()[..]
        {
            [Expr::MatrixSelector(matrix), ref rest @ ..] => {
                let selector = &matrix.vs;
                let window = Span::from(matrix.range);
                let name = promql::name(&matrix.vs).unwrap_or_default();
                let per_second = function.ends_with("rate") || function == "deriv";
                if OF_COUNTERS[..3].contains(&function)
                    && self.type_of(selector) == Some("gauge")
                    && !is_named_as_counter(name)
                {
                    let message = format!(
                        "{name:?} is a gauge, and {function} takes each fall for a counter's reset."
                    );
                    let better = if per_second { "deriv" } else { "delta" };
                    self.report(
                        Severity::Warning,
                        "rate_of_gauge",
                        message,
                        Some(format!("{better}({matrix})")),
                    );
                }
                if OF_GAUGES[..3].contains(&function) && self.is_counter(selector) {
                    let message =
                        format!("{name:?} is a counter, and {function} goes wrong at each reset.");
                    let better = if per_second { "rate" } else { "increase" };
                    self.report(
                        Severity::Hint,
                        "delta_of_counter",
                        message,
                        Some(format!("{better}({matrix})")),
                    );
                }
                if let Some(interval) = self
                    .facts
                    .too_short
                    .get(&(promql::bare(selector), window))
                    .filter(|_| needs_two_samples(function))
                {
                    let message = format!(
                        "{function} needs two samples, and {name:?} has one about every {interval}, so [{window}] is too short."
                    );
                    let rest: String = rest
                        .iter()
                        .map(|argument| format!(", {argument}"))
                        .collect();
                    let better = format!(
                        "{function}({}{rest})",
                        promql::windowed(selector, window_for(*interval))
                    );
                    self.report(Severity::Error, "window_too_short", message, Some(better));
                }
            }
            [Expr::Subquery(subquery)] if OF_COUNTERS[..3].contains(&function) => {
                if let Expr::Aggregate(sum) = promql::unwrapped(&subquery.expr)
                    && let Expr::VectorSelector(selector) = promql::unwrapped(&sum.expr)
                    && sum.op.to_string() == "sum"
                {
                    let message = format!(
                        "{function} of a sum misreads every reset, and every series that comes or goes. Take it first, then sum."
                    );
                    let is_moved_twice = (subquery.offset.is_some() || subquery.at.is_some())
                        && (selector.offset.is_some() || selector.at.is_some());
                    let offset = subquery.offset.clone().or(selector.offset.clone());
                    let at = subquery.at.clone().or(selector.at.clone());
                    let moved = promql::windowed(
                        &VectorSelector {
                            offset,
                            at,
                            ..selector.clone()
                        },
                        subquery.range.into(),
                    );
                    let inner = promql::parse(&format!("{function}({moved})"));
                    let better = inner.ok().filter(|_| !is_moved_twice).map(|inner| {
                        AggregateExpr {
                            expr: Box::new(inner),
                            ..sum.clone()
                        }
                        .to_string()
                    });
                    self.report(
                        if self.is_counter(selector) {
                            Severity::Error
                        } else {
                            Severity::Warning
                        },
                        "rate_of_sum",
                        message,
                        better,
                    );
                }
            }
            [share, buckets] if function == "histogram_quantile" => {
                if let Expr::NumberLiteral(number) = share
                    && number.val > 1.0
                {
                    let better = (number.val <= 100.0).then(|| {
                        format!(
                            "{function}({}, {buckets})",
                            crate::text::round(number.val / 100.0, 9)
                        )
                    });
                    self.report(
                        Severity::Error,
                        "quantile_out_of_range",
                        "A quantile is from 0 to 1, as 0.95 is.".into(),
                        better,
                    );
                }
                self.without_le(share, buckets);
            }
            _ => {}
        }
    }

    fn without_le(&mut self, share: &Expr, buckets: &Expr) {
        let reads = promql::reads(buckets, Default::default(), Default::default());
        if let [only] = &reads[..]
            && let Some(name) = promql::name(only.selector)
            && (self.is_counter(only.selector)
                || matches!(self.type_of(only.selector), Some("" | "unknown")))
            && let Some(base) = name.strip_suffix("_count").or(name.strip_suffix("_sum"))
        {
            let better = format!(
                "histogram_quantile({share}, {})",
                buckets.to_string().replace(name, &format!("{base}_bucket"))
            );
            // Without metadata it might be a native histogram with such a name.
            return self.report(
                if self.is_counter(only.selector) {
                    Severity::Error
                } else {
                    Severity::Warning
                },
                "quantile_without_le",
                format!("{name:?} has no buckets; the _bucket series have."),
                Some(better),
            );
        }
        let Expr::Aggregate(sum) = buckets else {
            return;
        };
        // A native histogram has no such label.
        let is_classic = reads
            .iter()
            .all(|read| promql::name(read.selector).is_some_and(|name| name.ends_with("_bucket")));
        let mut kept = sum
            .modifier
            .clone()
            .unwrap_or(LabelModifier::include(Vec::new()));
        let is_bound = |label: &String| label == "le" || label == "vmrange";
        match &mut kept {
            _ if !is_classic || reads.is_empty() || sum.param.is_some() => return,
            LabelModifier::Include(by) if !by.labels.iter().any(is_bound) => {
                by.labels.insert(0, "le".into())
            }
            LabelModifier::Exclude(without) if without.labels.iter().any(is_bound) => {
                without.labels.retain(|label| !is_bound(label))
            }
            // An aggregation inside this one may have dropped it already.
            _ => return self.without_le(share, promql::unwrapped(&sum.expr)),
        }
        let better = format!(
            "histogram_quantile({share}, {})",
            AggregateExpr {
                modifier: Some(kept),
                ..sum.clone()
            }
        );
        let message =
            "The aggregation drops the label le, without which histogram_quantile gives nothing."
                .into();
        // The correction stands for the whole call, so it would lose an outer aggregation.
        let call = self
            .path
            .iter()
            .fold(self.query, |node, child| promql::children(node)[*child]);
        let is_outermost = promql::children(call)
            .last()
            .is_some_and(|last| std::ptr::eq(promql::unwrapped(last), buckets));
        self.report(
            Severity::Error,
            "quantile_without_le",
            message,
            is_outermost.then_some(better),
        );
    }
}
