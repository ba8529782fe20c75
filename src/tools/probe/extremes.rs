//! The lowest and highest values between the steps of a range.

use promql_parser::parser::{Expr, value::ValueType};

use super::Probe;
use crate::{promql, series::Table, tools::prelude::*};

/// Few targets are scraped more often.
const FINEST: Span = Span::seconds(15);
/// The values that the back end is asked to work out for the extremes of an expression.
const MOST_EVALUATED: usize = 5_000_000;

/// VictoriaMetrics refuses a subquery of more than 30,000 points.
const MOST_POINTS: usize = 25_000;

/// How closely a query is read between its steps.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    EverySample,
    Every(Span),
}

impl Reading {
    /// None where the steps are as close as anything could be read.
    pub fn of(query: &str, grid: Grid, series: usize) -> Option<Self> {
        let parsed = promql::parse(query).ok();
        match parsed.as_ref().map(promql::unwrapped) {
            Some(Expr::VectorSelector(selector))
                if promql::name(selector).is_some() && selector.at.is_none() =>
            {
                (grid.step > FINEST).then_some(Self::EverySample)
            }
            Some(other) if other.value_type() != ValueType::Vector => None,
            other => {
                // A rate changes little within a fifth of its window.
                let smooth = other
                    .and_then(promql::rate_window)
                    .map_or(FINEST, |window| {
                        window.round_step_for(5).min(Span::minutes(5))
                    });
                let affordable = (grid.end - grid.start)
                    .round_step_for((MOST_EVALUATED / series.max(1)).min(MOST_POINTS));
                Some(FINEST.max(smooth).max(affordable))
                    .filter(|every| *every < grid.step)
                    .map(Self::Every)
            }
        }
    }

    /// The query under a function over time, such as `max_over_time`.
    pub fn over(self, function: &str, query: &str, window: Span) -> String {
        match (self, promql::parse(query).as_ref().map(promql::unwrapped)) {
            (Self::EverySample, Ok(Expr::VectorSelector(selector))) => {
                format!("{function}({})", promql::windowed(selector, window))
            }
            (Self::Every(every), _) => format!("{function}(({query}\n)[{window}:{every}])"),
            _ => format!("{function}(({query}\n)[{window}:{FINEST}])"),
        }
    }
}

impl std::fmt::Display for Reading {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::EverySample => f.write_str("every sample"),
            Self::Every(span) => write!(f, "a value every {span}"),
        }
    }
}

impl Probe<'_> {
    /// The lows and the highs of the time up to each step, by labels without the name. A failure becomes a warning.
    pub async fn extremes(
        &self,
        query: &str,
        grid: Grid,
        end: Time,
        reading: Reading,
    ) -> Option<(Table, Table)> {
        let table = async |function| {
            // VictoriaMetrics keeps the name.
            let table = self
                .table_until(|window| reading.over(function, query, window), grid, end)
                .await?;
            Ok(table
                .into_iter()
                .map(|(labels, row)| (super::nameless(&labels), row))
                .collect())
        };
        let both = futures::future::try_join(table("min_over_time"), table("max_over_time"));
        self.optional("The extremes between steps", self.quietly(both).await)
    }
}
