//! A service's requests now and as a rule: their rate, their share of failures, and their 99th percentile.

use super::{
    System, batch,
    flows::{Ends, RequestFlow},
    service::FindingKind,
    sources::Shape,
    traffic::CURRENT,
    words::amount,
};
use crate::{catalog::format::Unit, investigate::prelude::*, series::stats::median, text::round};

/// What is usual of a percentile is taken from this long before any trouble.
const USUAL_WINDOW: Span = Span::minutes(5);

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Figures {
    requests_per_second: Option<f64>,
    error_ratio: Option<f64>,
    p99_seconds: Option<f64>,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Throughput {
    #[serde(flatten)]
    now: Figures,
    usual: Option<Figures>,
    /// callers, if it counts no requests itself
    measured_by: Option<&'static str>,
}

impl Throughput {
    pub(super) fn in_words(&self) -> Option<String> {
        let usual = self.usual.clone().unwrap_or_default();
        let figure = |what: &str, unit: Unit, of: fn(&Figures) -> Option<f64>| {
            let usual = of(&usual).map(|usual| format!(", usually {}", amount(usual, unit)));
            let now = amount(of(&self.now)?, unit);
            Some(format!("{what}: {now}{}.", usual.unwrap_or_default()))
        };
        sentences([
            figure("Requests a second", Unit::Count, |of| {
                of.requests_per_second
            }),
            figure("Failed", Unit::Ratio, |of| of.error_ratio),
            figure("p99 latency", Unit::Seconds, |of| of.p99_seconds),
            self.measured_by
                .map(|_| "These figures come from the metrics of its callers.".into()),
        ])
    }
}

fn shown(value: f64) -> Option<f64> {
    value.is_finite().then(|| round(value, 3))
}

impl System<'_> {
    /// The flows that best count a service's requests: its own, or else those of its callers, from one metric each.
    fn counting(&self, id: usize, is_fit: impl Fn(&RequestFlow) -> bool) -> Vec<&RequestFlow> {
        let size = |flow: &RequestFlow| {
            flow.whole
                .total
                .iter()
                .filter(|count| !count.is_nan())
                .sum::<f64>()
        };
        let mut all: Vec<&RequestFlow> = self
            .flows
            .iter()
            .filter(|flow| is_fit(flow) && size(flow) > 0.0)
            .collect();
        all.sort_by(|a, b| {
            b.tells_failures
                .cmp(&a.tells_failures)
                .then(size(b).total_cmp(&size(a)))
        });
        if let Some(own) = all.iter().find(|flow| flow.ends == Ends::Server(id)) {
            return vec![own];
        }
        all.retain(|flow| matches!(flow.ends, Ends::Client { callee, .. } if callee == Some(id)));
        all.sort_by_key(|flow| flow.ends);
        all.dedup_by_key(|flow| flow.ends);
        all
    }

    fn is_about(flow: &RequestFlow, id: usize) -> bool {
        flow.ends == Ends::Server(id)
            || matches!(flow.ends, Ends::Client { callee, .. } if callee == Some(id))
    }

    /// The first step of the time that stands for now: since its trouble began, or else the last two minutes.
    fn current_from(&self, id: usize) -> usize {
        let lately = self
            .frame
            .grid
            .points()
            .saturating_sub(self.frame.steps_in(CURRENT));
        let ongoing = self.services[id].ongoing().filter(|finding| {
            finding.impact.is_some()
                || matches!(finding.kind, FindingKind::Drop | FindingKind::Surge)
        });
        let ended = self.services[id]
            .findings
            .iter()
            .filter(|finding| finding.impact.is_some() && !finding.stretch.is_ongoing);
        let changes = ongoing
            .map(|finding| finding.stretch.steps.start)
            .min()
            .or(ended.map(|finding| finding.stretch.steps.end).max());
        lately
            .max(changes.unwrap_or(0))
            .min(self.frame.grid.points() - 1)
    }

    fn is_calm(&self, id: usize, step: usize) -> bool {
        self.services[id].findings.iter().all(|finding| {
            !finding.is_trouble() && finding.impact.is_none()
                || !finding.stretch.steps.contains(&step)
        })
    }

    fn rates(&self, id: usize) -> Throughput {
        let flows = self.counting(id, |flow| Self::is_about(flow, id));
        let Some(first) = flows.first() else {
            return Throughput::default();
        };
        let columns = self.frame.columns(self.frame.grid.step);
        let sum = |step: usize, of: fn(&RequestFlow) -> &[f64]| {
            let known = flows
                .iter()
                .filter(|flow| !flow.whole.total[columns.earlier + step].is_nan());
            known
                .map(|flow| of(flow)[columns.earlier + step])
                .reduce(|a, b| a + b)
        };
        let figures = |steps: Vec<usize>, is_usual: bool| {
            let totals: Vec<f64> = steps
                .iter()
                .filter_map(|step| sum(*step, |flow| &flow.whole.total))
                .collect();
            let failed: f64 = steps
                .iter()
                .filter_map(|step| sum(*step, |flow| &flow.whole.failed))
                .sum();
            let total: f64 = totals.iter().sum();
            let each_step = Some(median(&totals))
                .filter(|usual| is_usual && *usual > 0.0)
                .unwrap_or(total / totals.len() as f64);
            Figures {
                requests_per_second: shown(each_step * 1000.0 / columns.step.0 as f64),
                error_ratio: shown(failed / total + 0.0).filter(|_| first.tells_failures),
                p99_seconds: None,
            }
        };
        let has_ended = (columns.steps.saturating_sub(2)..columns.steps)
            .all(|step| sum(step, |flow| &flow.whole.total).is_none());
        Throughput {
            now: figures(
                (self.current_from(id)..columns.steps)
                    .filter(|_| !has_ended)
                    .collect(),
                false,
            ),
            usual: Some(figures(
                (0..columns.steps)
                    .filter(|step| self.is_calm(id, *step))
                    .collect(),
                true,
            ))
            .filter(|usual| usual.requests_per_second.is_some()),
            measured_by: (first.ends != Ends::Server(id)).then_some("callers"),
        }
    }

    /// The queries of a service's percentile, now and at a calm time.
    fn percentiles(&self, id: usize) -> Vec<Query> {
        let has_buckets = |flow: &RequestFlow| {
            Self::is_about(flow, id)
                && matches!(
                    self.sources[flow.source].shape,
                    Shape::Histogram | Shape::Native
                )
        };
        let Some(flow) = self.counting(id, has_buckets).first().copied() else {
            return Vec::new();
        };
        let (source, grid) = (&self.sources[flow.source], self.frame.grid);
        let query = |from: usize, until: usize| {
            let (window, back) = (
                (grid.time(until) - grid.time(from) + grid.step).max(source.window),
                grid.end - grid.time(until),
            );
            let rate = |one: &Selector| {
                if back.0 > 0 {
                    one.offset(back).over("rate", window)
                } else {
                    one.over("rate", window)
                }
            };
            let name = source.finest();
            source.in_seconds(
                source
                    .over(&self.frame, &name, &flow.matchers(), rate)
                    .by("sum", ["le"])
                    .quantile_of_buckets(0.99),
            )
        };
        let (now, steps) = (self.current_from(id), self.frame.steps_in(USUAL_WINDOW));
        let earlier = self.frame.columns(grid.step).earlier;
        let is_usable = |step: usize| {
            flow.whole.total[earlier + step] > 0.0
                && (step..step + 3).all(|near| self.is_calm(id, near))
        };
        let until = (0..now).rev().find(|step| is_usable(*step));
        let calm = until.map(|until| {
            (
                (until.saturating_sub(steps)..=until)
                    .rev()
                    .take_while(|step| self.is_calm(id, step.saturating_sub(2)))
                    .last()
                    .unwrap_or(until),
                until,
            )
        });
        [(now, grid.points() - 1)]
            .into_iter()
            .chain(calm)
            .map(|(from, until)| query(from, until))
            .collect()
    }

    /// For each of these services.
    pub async fn throughput(&self, reader: Reader<'_>, ids: &[usize]) -> Vec<Throughput> {
        let queries: Vec<Vec<Query>> = ids.iter().map(|id| self.percentiles(*id)).collect();
        let answers = batch::at(
            reader.optional("percentiles").unlisted(),
            &queries.concat(),
            self.frame.grid.end,
        )
        .await;
        let mut numbers = 0..;
        let complete = |(id, queries): (&usize, &Vec<Query>)| {
            let mut all = self.rates(*id);
            let values: Vec<_> = queries
                .iter()
                .zip(&mut numbers)
                .map(|(_, number)| {
                    answers
                        .rows(number)
                        .first()
                        .and_then(|(_, row)| shown(row[0]))
                })
                .collect();
            all.now.p99_seconds = values.first().copied().flatten();
            if let Some(usual) = &mut all.usual {
                usual.p99_seconds = values.get(1).copied().flatten();
            }
            all
        };
        ids.iter().zip(&queries).map(complete).collect()
    }
}
