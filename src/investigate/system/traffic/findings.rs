//! A flow's stretch of trouble as a finding: its figures, who is affected, its query and its sentence.

use std::{collections::BTreeMap, ops::Range};

use super::{CRITICAL_SHARE, FlowJudge, WHOLE};
use crate::investigate::system::{
    flows::{RequestCounts, RequestFlow},
    service::{FindingKind, HealthFinding, Impact, ImpactPart, Reading},
    sources::Quantity,
    words::{amount, listed, quoted},
};
use crate::{
    catalog::format::{Role, Seriousness, Unit},
    investigate::prelude::*,
    promql::query::among,
    series::stretches::{Stretch, Tolerance, slow_from},
};

impl<'f> FlowJudge<'f> {
    fn value(&self, kind: FindingKind, counts: &RequestCounts, steps: &Range<usize>) -> (f64, f64) {
        let part = if kind == FindingKind::Failing {
            &counts.failed
        } else {
            &counts.seconds
        };
        let requests = self.columns.sum(&counts.total, steps);
        (requests, self.columns.sum(part, steps) / requests)
    }

    /// Those that had requests, the worst first.
    fn parts(
        &self,
        kind: FindingKind,
        (parts, tolerance): (&BTreeMap<String, RequestCounts>, Tolerance),
        steps: &Range<usize>,
    ) -> Vec<ImpactPart> {
        let part = |(name, counts): (&String, &RequestCounts)| {
            let ((requests, value), usual) = (
                self.value(kind, counts, steps),
                self.of_counts(kind, counts, tolerance).usual.max(0.0),
            );
            let is_affected = match kind {
                FindingKind::Failing => {
                    let usual = usual.min(tolerance.most_usual);
                    value * requests >= 2.0
                        && value
                            > WHOLE
                                .least_share
                                .max((2.0 * usual).min(usual + 0.1).min(0.99))
                }
                _ => value > slow_from(usual),
            };
            // A replica that was replaced as the trouble began was not spared by it.
            let totals = &counts.total[self.columns.earlier..][steps.clone()];
            let is_gone = totals[totals.len() / 2..]
                .iter()
                .all(|total| total.is_nan());
            (requests >= 1.0 && (is_affected || !is_gone)).then(|| {
                (
                    ImpactPart {
                        name: name.clone(),
                        requests,
                        value,
                        is_affected,
                    },
                    value - usual,
                )
            })
        };
        let rises: Vec<(ImpactPart, f64)> = parts.iter().filter_map(part).collect();
        // One that is just under the bound, and rose nearly as much as one above it, was not spared.
        let affected = rises.iter().filter(|(part, _)| part.is_affected);
        let least_rise = affected
            .map(|(_, rise)| *rise)
            .fold(f64::INFINITY, f64::min);
        let with_the_like = |(mut part, rise): (ImpactPart, f64)| {
            part.is_affected |= least_rise > 0.0 && rise >= least_rise / 2.0;
            part
        };
        let mut all: Vec<ImpactPart> = rises.into_iter().map(with_the_like).collect();
        all.sort_by(|a, b| {
            b.is_affected
                .cmp(&a.is_affected)
                .then(b.value.total_cmp(&a.value))
        });
        all
    }

    fn query(&self, kind: FindingKind) -> Query {
        let rate = |quantity, more: Option<_>| {
            self.source.rate(
                self.frame,
                quantity,
                &Vec::from_iter(self.flow.matchers().into_iter().chain(more)),
            )
        };
        let all = rate(Quantity::Requests, None).sum();
        let failed = self.flow.failures.iter().map(|(label, values)| {
            rate(
                Quantity::Requests,
                Some(among(label, &Vec::from_iter(values))),
            )
        });
        match kind {
            FindingKind::Failing if self.source.spec.failures.is_some() => {
                rate(Quantity::Failures, None).sum().or_zero().op("/", all)
            }
            FindingKind::Failing => Query::union(failed).sum().or_zero().op("/", all),
            FindingKind::Slow => self
                .source
                .in_seconds(rate(Quantity::Seconds, None).sum().op("/", all)),
            _ => all,
        }
    }

    fn impact(&self, kind: FindingKind, steps: &Range<usize>) -> Impact {
        let RequestFlow { whole, number, .. } = self.flow;
        let [routes, instances, tenants] = self
            .kinds_of_part()
            .map(|parts| self.parts(kind, parts, steps));
        let [requests, failed] =
            [&whole.total, &whole.failed].map(|row| self.columns.sum(row, steps));
        Impact {
            requests,
            failed,
            routes,
            instances,
            tenants,
            flow: *number,
        }
    }

    /// `whose` names the requests, as in "its requests".
    pub(super) fn trouble(
        &self,
        kind: FindingKind,
        usual: f64,
        stretch: &Stretch,
        whose: &str,
    ) -> HealthFinding {
        let ((requests, value), impact) = (
            self.value(kind, &self.flow.whole, &stretch.steps),
            self.impact(kind, &stretch.steps),
        );
        let unit = if kind == FindingKind::Failing {
            Unit::Ratio
        } else {
            Unit::Seconds
        };
        let [shown, usually] = [value, usual].map(|value| amount(value, unit));
        let mut message = match kind {
            FindingKind::Failing => format!(
                "{shown} of {whose} failed ({:.0} of {requests:.0}), usually {usually}.",
                impact.failed
            ),
            _ => format!(
                "On average, {whose} took {shown}, usually {usually}. This average is based on {requests:.0} requests."
            ),
        };
        let is_uneven = |parts: &[ImpactPart]| {
            parts.iter().any(|part| part.is_affected)
                && parts
                    .iter()
                    .any(|part| !part.is_affected && part.requests >= 5.0)
        };
        let affected = |parts: &[ImpactPart]| -> Vec<ImpactPart> {
            parts
                .iter()
                .filter(|part| part.is_affected && is_uneven(parts))
                .cloned()
                .collect()
        };
        for (what, parts) in [
            ("route", affected(&impact.routes)),
            ("instance", affected(&impact.instances)),
            ("tenant", affected(&impact.tenants)),
        ] {
            if !parts.is_empty() {
                let measured = if kind == FindingKind::Failing {
                    "of its requests failed"
                } else {
                    "on average"
                };
                let each = parts.iter().map(|part| {
                    format!(
                        "{} ({} {measured})",
                        quoted(&part.name),
                        amount(part.value, unit)
                    )
                });
                let plural = if parts.len() > 1 { "s" } else { "" };
                message += &format!(" This affects only the {what}{plural} {}.", listed(each));
            }
        }
        let is_critical = kind == FindingKind::Failing && value >= CRITICAL_SHARE;
        let measure = if kind == FindingKind::Failing {
            "share of errors"
        } else {
            "mean"
        };
        HealthFinding {
            severity: if is_critical {
                Seriousness::Critical
            } else {
                Seriousness::Warning
            },
            instances: affected(&impact.instances)
                .into_iter()
                .map(|part| part.name)
                .collect(),
            impact: Some(impact),
            ..self.finding(kind, stretch, message, (measure, usual, value))
        }
    }

    /// Where a service has callers, a change of its traffic is theirs to answer for.
    pub(super) fn change(
        &self,
        kind: FindingKind,
        usual: f64,
        stretch: &Stretch,
        has_callers: bool,
    ) -> HealthFinding {
        let seconds = self.columns.step.0 as f64 / 1000.0;
        let (usual, value) = (
            usual / seconds,
            self.columns.sum(&self.flow.whole.total, &stretch.steps)
                / stretch.steps.len() as f64
                / seconds,
        );
        let message = format!(
            "Its traffic {} to {} requests a second, usually {}.",
            if value > usual { "rose" } else { "fell" },
            amount(value, Unit::Count),
            amount(usual, Unit::Count)
        );
        let (check, next) = match kind {
            FindingKind::Surge => (
                "requests_surge",
                "Find who sends them, by route and caller. Add capacity or limit their rate.",
            ),
            _ => (
                "requests_drop",
                "Check what sends requests to it: its callers, a proxy or DNS.",
            ),
        };
        HealthFinding {
            check: check.into(),
            next: next.into(),
            severity: if kind == FindingKind::Drop && !has_callers {
                Seriousness::Warning
            } else {
                Seriousness::Info
            },
            ..self.finding(kind, stretch, message, ("rate a second", usual, value))
        }
    }

    fn finding(
        &self,
        kind: FindingKind,
        stretch: &Stretch,
        message: String,
        (measure, usual, value): (&'static str, f64, f64),
    ) -> HealthFinding {
        let reading = Reading {
            metric: self.source.spec.metric.clone(),
            measure,
            usual,
            value,
            query: self.query(kind),
        };
        HealthFinding {
            role: Role::Symptom,
            message,
            ..HealthFinding::new(kind, stretch.clone(), reading)
        }
    }
}
