//! A service, and what was found of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use super::frame::SystemFrame;
use super::naming::ServicePlace;
use crate::{
    catalog::format::{Exporter, Role, Seriousness},
    investigate::prelude::*,
    series::stretches::Stretch,
};

/// The worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServiceState {
    Down,
    Degraded,
    #[default]
    Unknown,
    Ok,
}

#[derive(Default)]
pub struct MonitoredService<'a> {
    /// No other service has it.
    pub name: String,
    pub(super) place: ServicePlace,
    /// They select its series.
    pub labels: Labels,
    pub(super) exporters: Vec<&'a Exporter>,
    /// By pod, or else by `instance`.
    pub instances: BTreeMap<String, ServiceInstance>,
    /// In lower case: its workloads and its Kubernetes service.
    pub(super) aliases: BTreeSet<String>,
    /// In lower case: its databases.
    pub(super) contents: BTreeSet<String>,
    /// Of its scrapes.
    pub(super) interval: Span,
    /// Only its callers or a probe know it.
    pub is_external: bool,
    /// Those that are over too.
    pub findings: Vec<HealthFinding>,
    pub passed: BTreeSet<String>,
    /// By check, why it has no verdict.
    pub unknown: BTreeMap<String, String>,
    /// The checks by which a probe, a proxy or Kubernetes would find that it does not answer.
    pub(super) answer_checks: BTreeSet<String>,
    pub state: ServiceState,
}

#[derive(Default)]
pub struct ServiceInstance {
    pub is_pod: bool,
    pub machine: Option<String>,
    /// Its metrics come from an exporter beside it.
    pub(super) has_separate_exporter: bool,
    pub(super) is_recognised: bool,
    /// None if its metrics are pushed.
    pub last_scrape: Option<Time>,
    /// Whether it is among the service's instances now.
    pub is_current: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    Failing,
    Slow,
    Surge,
    Drop,
    /// A check of the catalog.
    Check,
    /// A probe, a proxy or Kubernetes finds that it does not answer.
    Unready,
    Down,
    /// Its metrics are missing, and it may be well.
    Unobserved,
    /// It is no longer scraped, which someone may have meant.
    Removed,
}

/// Whose metrics show a finding, and whom it is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Viewpoint {
    Own,
    /// That service's metrics, of this one.
    SeenBy(usize),
    /// This one's metrics, of another one if that is known.
    Of(Option<usize>),
}

#[derive(Clone)]
pub struct HealthFinding {
    pub check: String,
    pub kind: FindingKind,
    pub severity: Seriousness,
    pub role: Role,
    pub viewpoint: Viewpoint,
    pub stretch: Stretch,
    /// When the metrics that show it stop, if it lasted until then. Nothing shows that it is over.
    pub data_until: Option<Time>,
    pub message: String,
    pub next: String,
    pub reading: Reading,
    /// The instances that have it, if others do not.
    pub instances: Vec<String>,
    /// The service as a whole gives no answers.
    pub is_total: bool,
    pub impact: Option<Impact>,
}

/// The figures of a finding, and the query that gives them.
#[derive(Clone)]
pub struct Reading {
    pub metric: String,
    pub measure: &'static str,
    pub usual: f64,
    pub value: f64,
    pub query: Query,
}

/// The requests in a stretch of failures or slowness.
#[derive(Clone)]
pub struct Impact {
    pub requests: f64,
    pub failed: f64,
    /// In each, the worst first.
    pub routes: Vec<ImpactPart>,
    pub instances: Vec<ImpactPart>,
    pub tenants: Vec<ImpactPart>,
    /// The place of its flow among the system's.
    pub(super) flow: usize,
}

#[derive(Clone)]
pub struct ImpactPart {
    pub name: String,
    pub requests: f64,
    /// The share that failed, or the mean time.
    pub value: f64,
    pub is_affected: bool,
}

pub fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

impl HealthFinding {
    pub fn is_over(&self) -> bool {
        !self.stretch.is_ongoing && self.data_until.is_none()
    }

    pub fn end(&self, frame: &SystemFrame) -> Option<Time> {
        frame.until(&self.stretch).filter(|_| self.is_over())
    }

    /// The message, for an answer that gives the finding's times.
    pub fn message_with_end_of_data(&self) -> String {
        let stop = self
            .data_until
            .map(|last| format!("The metrics stop at {last}, so it may still be going on."));
        sentences([Some(self.message.clone()), stop]).unwrap_or_default()
    }

    /// A warning about the service itself, yet without its words.
    pub(super) fn new(kind: FindingKind, stretch: Stretch, reading: Reading) -> Self {
        Self {
            check: String::new(),
            kind,
            severity: Seriousness::Warning,
            role: Role::Cause,
            viewpoint: Viewpoint::Own,
            stretch,
            data_until: None,
            message: String::new(),
            next: String::new(),
            reading,
            instances: Vec::new(),
            is_total: false,
            impact: None,
        }
    }

    pub fn is_lack_of_data(&self) -> bool {
        matches!(self.kind, FindingKind::Unobserved | FindingKind::Removed)
    }

    pub fn is_about_itself(&self) -> bool {
        !matches!(self.viewpoint, Viewpoint::Of(_))
    }

    /// Whether the other finding is that the service is down, and this one may say why, as a paused process does.
    pub fn says_why(&self, down: &Self) -> bool {
        down.kind == FindingKind::Down
            && self.kind == FindingKind::Check
            && self.role == Role::Cause
            && self.is_trouble()
            && self.is_about_itself()
            && (down.instances.is_empty() || self.instances == down.instances)
    }

    /// Whether it keeps a service from being `ok`.
    pub fn is_trouble(&self) -> bool {
        self.severity != Seriousness::Info
    }

    /// Lower comes first: what says most of why a service is unhealthy.
    pub fn order(&self) -> impl Ord + use<> {
        let is_passed_on = matches!(self.viewpoint, Viewpoint::Of(Some(_)));
        (
            !self.is_trouble(),
            !self.is_total,
            self.role != Role::Cause,
            is_passed_on,
            self.kind != FindingKind::Down,
            self.viewpoint != Viewpoint::Own,
            self.severity,
            self.kind != FindingKind::Check,
        )
    }
}

impl MonitoredService<'_> {
    pub fn kind(&self) -> &str {
        let known = self
            .exporters
            .iter()
            .find_map(|exporter| exporter.kind.as_deref());
        known.unwrap_or(if self.is_external {
            "external"
        } else {
            "service"
        })
    }

    /// Whether its instances' addresses are those of other things, or shared with them.
    pub fn watches_others(&self) -> bool {
        ["machine", "probe", "exporter"].contains(&self.kind())
    }

    /// The most telling first.
    pub fn ongoing(&self) -> impl Iterator<Item = &HealthFinding> {
        self.findings
            .iter()
            .filter(|finding| finding.stretch.is_ongoing)
    }

    /// The ongoing findings, and then the troubles that had not ended when their metrics stopped.
    pub fn not_ended(&self) -> impl Iterator<Item = &HealthFinding> {
        let unseen = self
            .findings
            .iter()
            .filter(|one| !one.stretch.is_ongoing && one.data_until.is_some() && one.is_trouble());
        self.ongoing().chain(unseen)
    }

    /// Adds a finding, unless another metric has shown the same.
    pub(super) fn add(&mut self, new: HealthFinding) {
        let is_same = |old: &HealthFinding| {
            (&old.check, old.viewpoint, old.stretch.is_ongoing)
                == (&new.check, new.viewpoint, new.stretch.is_ongoing)
                && overlap(&old.stretch.steps, &new.stretch.steps)
        };
        if !self.findings.iter().any(is_same) {
            self.findings.push(new);
        }
    }

    /// What its callers see needs no search on their side if the service is down, or sees the same itself.
    fn point_to_own_trouble(&mut self) {
        let own = self
            .findings
            .iter()
            .filter(|one| one.viewpoint == Viewpoint::Own);
        let own = Vec::from_iter(own.map(|one| (one.kind, one.stretch.steps.clone())));
        for seen in &mut self.findings {
            let explains = |(kind, steps): &(FindingKind, _)| {
                [FindingKind::Down, seen.kind].contains(kind) && overlap(steps, &seen.stretch.steps)
            };
            if matches!(seen.viewpoint, Viewpoint::SeenBy(_))
                && matches!(seen.kind, FindingKind::Failing | FindingKind::Slow)
                && own.iter().any(explains)
            {
                seen.next =
                    "Start with the service's other findings, which probably explain this.".into();
            }
        }
    }

    /// Gives it its state, once all findings are in.
    pub(super) fn settle(&mut self, is_complete: bool) {
        self.findings.sort_by_key(HealthFinding::order);
        self.point_to_own_trouble();
        let failed: Vec<String> = self
            .ongoing()
            .map(|finding| finding.check.clone())
            .collect();
        self.unknown.retain(|check, _| !failed.contains(check));
        self.passed
            .retain(|check| !failed.contains(check) && !self.unknown.contains_key(check));
        let state_of = |finding: &HealthFinding| match () {
            _ if finding.is_total => ServiceState::Down,
            _ if finding.is_lack_of_data() => ServiceState::Unknown,
            _ => ServiceState::Degraded,
        };
        let otherwise = match is_complete && !self.passed.is_empty() {
            true => ServiceState::Ok,
            false => ServiceState::Unknown,
        };
        self.state = self
            .ongoing()
            .filter(|finding| finding.is_trouble())
            .map(state_of)
            .min()
            .unwrap_or(otherwise);
    }

    /// Why it has its state, unless that is `ok`.
    pub fn reason(&self) -> Option<&str> {
        let is_unknown = self.state == ServiceState::Unknown;
        let mut reasons = self
            .ongoing()
            .filter(|one| one.is_trouble() && is_unknown == one.is_lack_of_data());
        match reasons.next() {
            Some(finding) => Some(&finding.message),
            None if !is_unknown => None,
            None if self.passed.is_empty() => Some(
                self.unknown
                    .get("up")
                    .map_or("No current metric tells how it is.", String::as_str),
            ),
            None => Some("Nothing was found, but some reads failed. See failed_parts."),
        }
    }
}
