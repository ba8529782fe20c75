//! The services that are unhealthy, whether or not an alert says so.

use std::collections::{BTreeMap, BTreeSet};

use super::{HealthProblem, Rank, firing::FiringAlerts};
use crate::{
    catalog::address::stem,
    investigate::system::{
        System,
        service::{FindingKind, HealthFinding, ServiceState},
    },
    text::sentences,
};

const MOST_ALERTS: usize = 5;

/// The findings that are problems of a kind of their own.
fn own_kind(finding: &HealthFinding) -> Option<&'static str> {
    match finding.check.as_str() {
        "probe_fails" => Some("probe_failing"),
        "remote_write_behind" | "remote_write_fails" => Some("remote_write"),
        _ => None,
    }
}

/// Whether a finding says why the service is down, or what was wrong when its scrapes stopped.
fn adds_to(other: &HealthFinding, first: &HealthFinding) -> bool {
    other.says_why(first)
        || first.kind == FindingKind::Removed
            && other.data_until.is_some()
            && other.kind != FindingKind::Down
            && !other.is_lack_of_data()
}

/// `alerts` is None where they could not be read.
pub fn problems(system: &System, alerts: Option<&FiringAlerts>) -> Vec<HealthProblem> {
    let mut about: BTreeMap<usize, BTreeSet<&str>> = BTreeMap::new();
    let mut names = BTreeSet::new();
    for (name, labels) in alerts.into_iter().flat_map(FiringAlerts::subjects) {
        match system.owner_of(&labels) {
            Some(id) => _ = about.entry(id).or_default().insert(name),
            None => _ = names.insert(name),
        }
    }
    let (mut all, has_ended) = (Vec::new(), system.have_scrapes_ended());
    for id in system.in_order() {
        let service = &system.services[id];
        let troubles: Vec<&HealthFinding> = service
            .not_ended()
            .filter(|finding| {
                finding.is_trouble() && !(has_ended && finding.kind == FindingKind::Removed)
            })
            .collect();
        // An alert on a sum may have no label left, and only its name to go by.
        let own = stem(&service.name);
        let named = names
            .iter()
            .filter(|name| own.len() > 2 && name.to_lowercase().contains(&own));
        let covering = about.get(&id).into_iter().flatten().chain(named);
        let problem = |kind, finding: &HealthFinding| HealthProblem {
            kind,
            name: service.name.clone(),
            count: 1,
            since: Some(system.frame.since(&finding.stretch).to_string()),
            detail: sentences([
                Some(finding.message_with_end_of_data()),
                troubles
                    .iter()
                    .find(|other| adds_to(other, finding))
                    .map(|other| other.message_with_end_of_data()),
                (finding.stretch.steps.start <= system.first_step).then(|| {
                    "It may have begun earlier than shown; find_cause looks further back.".into()
                }),
            ]),
            state: Some(service.state),
            alerts: alerts.map(|_| {
                covering
                    .clone()
                    .take(MOST_ALERTS)
                    .map(|name| (*name).into())
                    .collect()
            }),
            rank: match service.state {
                ServiceState::Down => Rank::ServiceDown,
                ServiceState::Degraded => Rank::ServiceDegraded,
                _ => Rank::Monitoring,
            },
            ..HealthProblem::default()
        };
        let is_telling = |finding: &&&HealthFinding| {
            own_kind(finding).is_none()
                && (!finding.is_lack_of_data() || service.state == ServiceState::Unknown)
        };
        all.extend(
            troubles
                .iter()
                .find(is_telling)
                .map(|finding| problem("service", finding)),
        );
        all.extend(
            troubles
                .iter()
                .filter_map(|finding| Some(problem(own_kind(finding)?, finding))),
        );
    }
    all
}
