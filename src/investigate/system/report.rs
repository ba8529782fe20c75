//! The system as answers show it.

use std::collections::BTreeMap;

use super::{
    System,
    look_up::NO_DATA,
    service::{FindingKind, HealthFinding, ServiceState, Viewpoint},
    throughput::Throughput,
    words::{period, quoted},
};
use crate::{
    catalog::format::Role,
    dashboard::link::PanelLink,
    investigate::{dashboards::AllDashboards, prelude::*},
    text::word,
};

/// Of one check. The rest are counted.
const MOST_ALIKE: usize = 3;
const MOST_ENDED: usize = 8;

#[derive(Clone, Serialize, JsonSchema)]
pub struct ServiceSummary {
    name: String,
    kind: String,
    labels: Labels,
    instances: usize,
    state: ServiceState,
    reason: String,
    #[serde(flatten)]
    throughput: Throughput,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct ServiceCall {
    from: String,
    to: String,
    query: Query,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct ServiceFinding {
    check: String,
    /// critical, warning or info
    severity: String,
    message: String,
    since: Time,
    /// True if it was so at the start of the range, and may be older
    is_older: Option<bool>,
    /// When it ended
    until: Option<Time>,
    query: Query,
    next_step: String,
    /// The Grafana panel that shows it
    panel: Option<PanelLink>,
}

impl ServiceSummary {
    pub fn in_words(&self, time: Time) -> String {
        let (name, state) = (quoted(&self.name), word(&self.state));
        let parts = [
            Some(format!("At {time}, the state of {name} is: {state}.")),
            (self.state == ServiceState::Unknown).then(|| self.reason.clone()),
            self.throughput.in_words(),
        ];
        sentences(parts).unwrap_or_default()
    }
}

impl ServiceFinding {
    pub fn in_words(&self) -> String {
        let when = period(self.since, self.is_older.is_some(), self.until);
        match self.until {
            Some(_) => format!("{when}: {}", self.message),
            None => format!(
                "{when} ({}): {} Next: {}",
                self.severity, self.message, self.next_step
            ),
        }
    }

    pub fn add_link(&mut self, dashboards: &AllDashboards, labels: &Labels, now: Time) {
        self.panel = dashboards.link(&self.query, labels, (self.since, self.until), now);
    }
}

impl System<'_> {
    /// The unhealthy first, and among those the ones with a reason of their own.
    pub fn in_order(&self) -> Vec<usize> {
        let mut ids: Vec<usize> = (0..self.services.len()).collect();
        let key = |id: &usize| {
            let service = &self.services[*id];
            let is_passed_on = service.ongoing().any(|finding| {
                finding.is_trouble() && matches!(finding.viewpoint, Viewpoint::Of(Some(_)))
            });
            let has_cause = service
                .ongoing()
                .any(|finding| finding.is_trouble() && finding.role == Role::Cause);
            let only_loses_traffic = service
                .ongoing()
                .all(|finding| !finding.is_trouble() || finding.kind == FindingKind::Drop);
            (
                service.state,
                !has_cause,
                only_loses_traffic,
                is_passed_on,
                service.watches_others() || service.is_external,
                &service.name,
            )
        };
        ids.sort_by_key(key);
        ids
    }

    pub fn summary(&self, id: usize, throughput: Throughput) -> ServiceSummary {
        let service = &self.services[id];
        let passed = || {
            format!(
                "Passed {} check{}.",
                service.passed.len(),
                if service.passed.len() == 1 { "" } else { "s" }
            )
        };
        let surge = || {
            service
                .ongoing()
                .find(|finding| finding.kind == FindingKind::Surge)
                .map(|finding| finding.message.as_str())
        };
        ServiceSummary {
            name: service.name.clone(),
            kind: service.kind().into(),
            labels: service
                .labels
                .iter()
                .map(|(label, value)| (label.clone(), clip(value, 200).into()))
                .collect(),
            instances: service
                .instances
                .values()
                .filter(|instance| instance.is_current)
                .count(),
            state: service.state,
            reason: service
                .reason()
                .or_else(surge)
                .map_or_else(passed, String::from),
            throughput,
        }
    }

    pub fn shown_calls(&self, is_wanted: impl Fn(usize, usize) -> bool) -> Vec<ServiceCall> {
        let wanted = self
            .calls
            .iter()
            .filter(|((from, to), _)| is_wanted(*from, *to));
        let name = |id: &usize| self.services[*id].name.clone();
        wanted
            .map(|((from, to), query)| ServiceCall {
                from: name(from),
                to: name(to),
                query: query.clone(),
            })
            .collect()
    }

    fn shown(&self, finding: &HealthFinding) -> ServiceFinding {
        ServiceFinding {
            check: finding.check.clone(),
            severity: word(&finding.severity),
            message: finding.message_with_end_of_data(),
            since: self.frame.since(&finding.stretch),
            is_older: (finding.stretch.steps.start <= self.first_step).then_some(true),
            until: finding.end(&self.frame),
            query: finding.reading.query.clone(),
            next_step: finding.next.clone(),
            panel: None,
        }
    }

    /// What goes on, or did when its metrics stopped, the most telling first. Those of its machines come last.
    pub fn findings(&self, id: usize) -> Vec<ServiceFinding> {
        let (mut all, mut alike) = (
            Vec::<ServiceFinding>::new(),
            BTreeMap::<&str, (usize, usize)>::new(),
        );
        for finding in self.services[id].not_ended() {
            let (count, last) = alike.entry(&finding.check).or_default();
            *count += 1;
            if *count <= MOST_ALIKE {
                *last = all.len();
                all.push(self.shown(finding));
            }
        }
        for (count, last) in alike.into_values().filter(|(count, _)| *count > MOST_ALIKE) {
            all[last].message += &format!(" There are {} more like it.", count - MOST_ALIKE);
        }
        let of_machines = self
            .machine_findings(id)
            .filter(|(_, finding)| !finding.is_over())
            .take(MOST_ALIKE);
        all.extend(of_machines.map(|(_, finding)| ServiceFinding {
            severity: "info".into(),
            message: format!(
                "Its machine has a finding. {}",
                finding.message_with_end_of_data()
            ),
            ..self.shown(finding)
        }));
        all
    }

    /// Each with the service that watches the machine.
    pub fn machine_findings(&self, id: usize) -> impl Iterator<Item = (usize, &HealthFinding)> {
        self.machines(id)
            .into_iter()
            .flat_map(|(machine, instance)| {
                let is_on_it = move |finding: &&HealthFinding| {
                    !finding.is_lack_of_data()
                        && (finding.instances.is_empty()
                            || finding.instances.iter().any(|name| name == instance))
                };
                self.services[machine]
                    .findings
                    .iter()
                    .filter(is_on_it)
                    .map(move |finding| (machine, finding))
            })
    }

    /// The troubles that are over: possible causes first, and then the latest first. Also how many more there are.
    pub fn past_findings(&self, id: usize) -> (Vec<ServiceFinding>, usize) {
        let mut past: Vec<&HealthFinding> = self.services[id]
            .findings
            .iter()
            .filter(|finding| finding.is_over() && finding.is_trouble())
            .collect();
        past.sort_by_key(|finding| {
            (
                finding.role != Role::Cause,
                std::cmp::Reverse(finding.stretch.steps.end),
            )
        });
        let shown = past.iter().take(MOST_ENDED).map(|one| self.shown(one));
        (shown.collect(), past.len().saturating_sub(MOST_ENDED))
    }

    /// What the answer rests on, and what it lacks.
    pub fn coverage(&self) -> Option<String> {
        let left_out = self.metrics_left_out;
        sentences([
            self.services.is_empty().then(|| NO_DATA.into()),
            (left_out > 0).then(|| format!("{left_out} more metrics may count requests, and were not read. Narrow it with matches.")),
        ])
    }
}
