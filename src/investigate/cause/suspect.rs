//! A suspect and its evidence, as an answer shows them.

use super::{measures::Measure, timeline::TimelineEvent, tracing::Lead};
use crate::{
    catalog::{Meaning, Signal},
    dashboard::link::PanelLink,
    investigate::{
        dashboards::AllDashboards,
        prelude::*,
        system::{
            System,
            service::{FindingKind, HealthFinding, Viewpoint},
            words::{listed, period, quoted},
        },
    },
    series::cause::EventKind,
    series::cause::{Clue, Confidence},
    text::{figure, figures, round},
};

pub const MOST_EVIDENCE: usize = 3;

#[derive(Clone, Serialize, JsonSchema)]
pub struct SuspectEvidence {
    metric: String,
    signal: Signal,
    /// What before and after are
    measure: &'static str,
    before: Option<f64>,
    after: f64,
    pub onset: Time,
    /// When it ended
    until: Option<Time>,
    /// When it ended, or else when its metrics stop.
    #[serde(skip)]
    last_seen: Option<Time>,
    saturated: Option<bool>,
    /// The finding of check_service that it is
    check: Option<String>,
    message: Option<String>,
    requests: Option<u64>,
    failed: Option<u64>,
    pub query: Query,
    /// The Grafana panel that shows it
    pub panel: Option<PanelLink>,
    #[serde(skip)]
    pub(super) score: f64,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Suspect {
    /// Its name in list_services
    pub service: Option<String>,
    pub labels: Labels,
    /// If it is only one
    pub replica: Option<String>,
    pub confidence: Confidence,
    pub onset: Time,
    pub score: f64,
    /// The services from the symptom to it
    pub path: Vec<String>,
    /// What makes it a cause or a symptom
    pub reasons: Vec<String>,
    pub evidence: Vec<SuspectEvidence>,
    pub next_steps: Vec<String>,
    /// The team's, for runbooks_read
    pub runbook: Option<String>,
    #[serde(skip)]
    pub name: String,
}

impl SuspectEvidence {
    pub fn add_link(&mut self, dashboards: &AllDashboards, labels: &Labels, now: Time) {
        self.panel = dashboards.link(&self.query, labels, (self.onset, self.until), now);
    }

    pub(super) fn new(clue: &Clue, measure: &Measure, query: Query, grid: Grid) -> Self {
        let (before, after) = figures(clue.moved.before, clue.moved.after);
        let until = clue.moved.end.map(|end| grid.time(end));
        Self {
            metric: clip(&measure.name, 200).into(),
            signal: clue.signal,
            measure: measure.gives(),
            before: Some(before),
            after,
            onset: grid.time(clue.moved.onset),
            until,
            last_seen: until,
            panel: None,
            saturated: clue.moved.is_saturated.then_some(true),
            check: None,
            message: None,
            requests: None,
            failed: None,
            query,
            score: clue.moved.score,
        }
    }

    pub(super) fn of(finding: &HealthFinding, system: &System) -> Self {
        let (reading, impact) = (&finding.reading, finding.impact.as_ref());
        let until = finding.end(&system.frame);
        Self {
            metric: clip(&reading.metric, 200).into(),
            signal: match finding.kind {
                FindingKind::Failing | FindingKind::Down | FindingKind::Unready => Signal::Errors,
                FindingKind::Slow => Signal::Latency,
                FindingKind::Surge | FindingKind::Drop => Signal::Traffic,
                FindingKind::Check | FindingKind::Unobserved | FindingKind::Removed => {
                    Meaning::of(&reading.metric).signal
                }
            },
            measure: reading.measure,
            before: reading
                .usual
                .is_finite()
                .then(|| figure(reading.usual + 0.0)),
            after: figure(reading.value),
            onset: system.frame.since(&finding.stretch),
            until,
            last_seen: until.or(finding.data_until),
            panel: None,
            saturated: None,
            check: Some(finding.check.clone()),
            message: Some(finding.message_with_end_of_data()),
            requests: impact.map(|impact| impact.requests.round() as u64),
            failed: impact
                .filter(|_| finding.kind == FindingKind::Failing)
                .map(|impact| impact.failed.round() as u64),
            query: reading.query.clone(),
            score: 0.0,
        }
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.signal == other.signal
    }

    pub fn check(&self) -> Option<&str> {
        self.check.as_deref()
    }

    pub fn in_words(&self) -> String {
        let figure = |value: f64| match self.measure {
            "share of errors" => format!("{}%", round(100.0 * value, 2)),
            _ => Num(value).to_string(),
        };
        let full = if self.saturated.is_some() {
            ", near its limit"
        } else {
            ""
        };
        let moved = || {
            format!(
                "{} ({}) went from {} to {}{full}.",
                self.metric,
                self.measure,
                figure(self.before.unwrap_or(f64::NAN)),
                figure(self.after)
            )
        };
        let when = period(self.onset, false, self.until);
        format!("{when}: {}", self.message.clone().unwrap_or_else(moved))
    }
}

/// How to look at a service more closely, at a time when it had the trouble. `end` is that of the search.
pub(super) fn check_step(service: &str, evidence: Option<&SuspectEvidence>, end: Time) -> String {
    let time = evidence.and_then(|best| {
        Some(best.onset + Span::seconds((best.last_seen? - best.onset).0 * 3 / 4000))
    });
    format!(
        "Confirm the suspect with check_service name={} time={}.",
        quoted(service),
        time.unwrap_or(end)
    )
}

impl Suspect {
    pub(super) fn of(lead: &Lead, system: &System, events: &[TimelineEvent]) -> Self {
        let (service, name) = (&system.services[lead.service], |id: &usize| {
            system.services[*id].name.clone()
        });
        let (best, event) = (
            lead.findings.first(),
            lead.event.map(|number| &events[number]),
        );
        let mut shown: Vec<&HealthFinding> = Vec::new();
        for finding in &lead.findings {
            shown.extend(
                shown
                    .iter()
                    .all(|other| other.check != finding.check)
                    .then_some(*finding),
            );
        }
        let evidence: Vec<_> = shown
            .iter()
            .take(MOST_EVIDENCE)
            .map(|finding| SuspectEvidence::of(finding, system))
            .collect();
        let alike = lead
            .findings
            .iter()
            .filter(|finding| best.is_some_and(|best| best.check == finding.check));
        let mut replicas: Vec<&String> = alike.flat_map(|finding| &finding.instances).collect();
        replicas.dedup();
        let replica = replicas
            .first()
            .filter(|_| replicas.len() == 1)
            .map(|only| (*only).clone());
        let hurt = lead.path.iter().rev().skip(1).map(|id| quoted(&name(id)));
        let reasons = [
            best.filter(|_| lead.has_reason)
                .and_then(|best| match best.kind {
                    FindingKind::Surge => {
                        Some("More requests came from outside. This service is where they enter the system.".into())
                    }
                    FindingKind::Unobserved => Some(
                        "Its metrics are missing. Nothing shows that the service itself is unhealthy."
                            .into(),
                    ),
                    _ => None,
                }),
            event.map(|event| format!("At {}: {}", event.time.clock(), event.message)),
            (lead.path.len() > 1).then(|| {
                format!(
                    "Services that depend on it are affected too: {}.",
                    listed(hurt)
                )
            }),
            lead.symptom_of.map(|cause| {
                format!(
                    "It depends on {}, so its own trouble is probably only a symptom.",
                    quoted(&name(&cause))
                )
            }),
            (!lead.has_reason
                && lead.symptom_of.is_none()
                && best.is_some_and(|best| {
                    best.viewpoint == Viewpoint::Own
                        && best.role == crate::catalog::format::Role::Symptom
                }))
            .then(|| match best.map(|best| best.kind) {
                Some(FindingKind::Drop) => "Fewer requests reach it, which often means that one of its callers has a problem.".into(),
                _ => format!("The metrics show no problem in any service that {} calls.", quoted(&service.name)),
            }),
            best.filter(|best| best.kind == FindingKind::Check && !best.is_trouble() && !lead.has_reason)
                .map(|_| "It is a weak suspect, because findings of this kind often do no harm.".into()),
        ];
        let undo = event
            .filter(|event| event.kind == EventKind::NewVersion && lead.has_reason)
            .map(|release| {
                let undoes = |later: &&TimelineEvent| {
                    later.kind == EventKind::Rollback
                        && later.time > release.time
                        && later.labels == release.labels
                };
                match events.iter().find(undoes) {
                    Some(back) => format!("The release was rolled back at {}.", back.time.clock()),
                    None => "Consider a rollback of the release.".into(),
                }
            });
        let own_step = lead
            .why_down()
            .or(best.copied())
            .filter(|best| best.check != "requests_fail" && best.check != "requests_slow")
            .map(|best| match best.is_over() {
                true => format!("If it happens again: {}", best.next),
                false => best.next.clone(),
            });
        let mut labels = service.labels.clone();
        let label = |replica: &String| {
            if service.instances.get(replica).is_some_and(|one| one.is_pod) {
                "pod"
            } else {
                "instance"
            }
        };
        labels.extend(
            replica
                .iter()
                .map(|replica| (label(replica).into(), replica.clone())),
        );
        Self {
            service: Some(service.name.clone()),
            labels,
            confidence: lead.confidence,
            onset: evidence
                .iter()
                .map(|one| one.onset)
                .min()
                .or(event.map(|event| event.time))
                .unwrap_or(system.frame.grid.end),
            score: round(lead.score, 2),
            path: lead.path.iter().map(name).collect(),
            reasons: reasons.into_iter().flatten().collect(),
            next_steps: [check_step(
                &service.name,
                evidence.first(),
                system.frame.grid.end,
            )]
            .into_iter()
            .chain(undo)
            .chain(own_step)
            .collect(),
            evidence,
            runbook: None,
            name: match (&replica, service.kind()) {
                (Some(replica), "machine") => format!("the machine {}", quoted(replica)),
                (Some(replica), _) => format!(
                    "{}, {} {}",
                    quoted(&service.name),
                    label(replica),
                    quoted(replica)
                ),
                (None, _) => quoted(&service.name),
            },
            replica,
        }
    }
}
