//! Why series that are there give nothing: their values fail a comparison, or are not what they seem.

use promql_parser::parser::{BinaryExpr, Expr};

use super::{EmptySearch, Reason, because, shown};
use crate::{
    investigate::{prelude::*, trends::extremes::Resolution},
    promql,
    series::stats::extent,
};

impl EmptySearch<'_> {
    /// The lowest and the highest value over the range, at a resolution or else at the steps.
    async fn extent(&self, value: &Query, resolution: Option<Resolution>) -> Option<(f64, f64)> {
        // The first step's window would reach before the range.
        let start = self.grid.start + resolution.map_or(Span(0), |_| self.grid.step);
        let grid = Grid {
            start: start.min(self.grid.end),
            ..self.grid
        };
        let mut all = Vec::new();
        for (of_series, over_time) in [("min", "min_over_time"), ("max", "max_over_time")] {
            let inner = resolution.map_or(value.clone(), |resolution| {
                resolution.over(over_time, value, grid.step)
            });
            all.extend(
                self.ask(&inner.call(of_series), grid)
                    .await?
                    .1
                    .iter()
                    .map(|sample| sample.1),
            );
        }
        Some(extent(&all))
    }

    /// The same as closely as it can be read, and how closely that was.
    async fn extremes(&self, value: &Query) -> Option<((f64, f64), String)> {
        if self.grid.start == self.grid.end {
            return Some((self.extent(value, None).await?, String::new()));
        }
        if let Some(resolution) = Resolution::of(value, self.grid, 50)
            && let Some(found) = self.extent(value, Some(resolution)).await
        {
            return Some((found, format!(", by {resolution}")));
        }
        Some((
            self.extent(value, None).await?,
            format!(", by the steps alone, one every {}", self.grid.step),
        ))
    }

    pub(super) async fn comparison(&self, binary: &BinaryExpr) -> Reason {
        let (value, op, limit) = promql::value_first(binary);
        let ((low, high), how) = self.extremes(&value.into()).await?;
        if low.is_nan() {
            return self.not_finite(value).await;
        }
        if high == 0.0
            && let Some(reason) = self.born_above_zero(value).await
        {
            return Some(reason);
        }
        let range = match (Num::about(low), Num::about(high)) {
            (only, _) if low == high => format!("{} is {only}{how}", shown(value)),
            (low, high) => format!("{} is from {low} to {high}{how}", shown(value)),
        };
        let passes = |threshold| {
            [low, high]
                .iter()
                .any(|value| promql::can_pass((*value, *value), &op, threshold))
        };
        if self.grid.start < self.grid.end && promql::constant(limit).is_some_and(passes) {
            let message = format!(
                "The comparison was true only between the steps: {range}. plot or \
                 backtest_alert shows when."
            );
            return because("between_steps", message);
        }
        because(
            "comparison_false",
            format!("The data is there, and the comparison is false: {range}."),
        )
    }

    /// A counter's first sample has nothing before it to rise from.
    pub(super) async fn born_above_zero(&self, value: &Expr) -> Reason {
        let is_rise = |part: &&Expr| matches!(part, Expr::Call(call) if ["increase", "rate"].contains(&call.func.name));
        let rises = promql::all_parts(value).into_iter().find(is_rise)?;
        let Expr::MatrixSelector(matrix) = promql::unwrapped(promql::children(rises).first()?)
        else {
            return None;
        };
        let (selector, window) = (Selector::bare(&matrix.vs), Span::from(matrix.range));
        let newborn = |window: Span| {
            selector
                .query()
                .op(">", 0.0)
                .op("unless", &selector.offset(window))
        };
        if matrix.vs.offset.is_some() || self.is_empty(newborn(window.max(self.grid.step))).await? {
            return None;
        }
        let message = format!(
            "{} began above zero. increase needs two samples, so it does not count those first events. Have the program start it at 0, or add: or {}.",
            shown(&selector),
            shown(&newborn(window).grouped())
        );
        let better = newborn(window).grouped().op("or", rises).grouped();
        self.advising(because("born_above_zero", message), rises, &better)
            .await
    }
}
