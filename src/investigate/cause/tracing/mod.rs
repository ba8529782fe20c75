//! From an episode's symptoms to its cause: follows calls and machines to the deepest service that is unhealthy for a
//! reason of its own. `docs/causes.md` has the method.

mod strength;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::episodes::{Episode, is_felt};
use crate::{
    catalog::format::Role,
    investigate::{
        prelude::*,
        system::{
            System,
            service::{FindingKind, HealthFinding, Viewpoint, overlap},
        },
    },
    series::cause::{Confidence, EventKind, RIVAL},
};

/// What each kind of evidence counts for. A symptom alone is a lead, and a reason of its own is enough.
const DOWN: f64 = 10.0;
const SURGE: f64 = 9.0;
const OWN_REASON: f64 = 8.0;
const UNREADY: f64 = 6.0;
const CHANGE: f64 = 6.0;
const OWN_SYMPTOM: f64 = 5.5;
const SYMPTOM: f64 = 3.5;
const HINT: f64 = 2.5;
/// A service's second and third findings count this much.
const FURTHER: f64 = 0.2;
/// What is left of a symptom, and of a reason, when something that the service depends on is unhealthy too.
const PASSED_ON: [f64; 2] = [0.15, 0.6];
/// What is left of a finding that is older than the data.
const STANDING: f64 = 0.2;
/// What is left of a suspect that no symptom leads to.
const UNCONNECTED: f64 = 0.8;
/// Fewer failed or slow requests than this make nothing sure.
const SURE_REQUESTS: f64 = 15.0;
/// A change counts in full this shortly before the episode, and half up to `LEAD` before.
const JUST_BEFORE: Span = Span::minutes(5);
const LEAD: Span = Span::minutes(20);
/// Scrapes and windows put this much doubt on any time.
const BLUR: Span = Span::seconds(60);

const LONGEST_PATH: usize = 12;

/// Something that was done to a service, or that befell it.
pub struct ServiceEvent {
    pub service: usize,
    pub kind: EventKind,
    pub step: usize,
    /// Its place in the timeline.
    pub number: usize,
}

pub struct Lead<'s> {
    pub service: usize,
    pub score: f64,
    pub confidence: Confidence,
    /// The strongest first.
    pub findings: Vec<&'s HealthFinding>,
    /// The place in the timeline of what happened to it just before.
    pub event: Option<usize>,
    pub symptom_of: Option<usize>,
    /// From the symptom to it.
    pub path: Vec<usize>,
    /// It has more than symptoms.
    pub has_reason: bool,
    /// It began near the start of the episode.
    is_in_time: bool,
}

impl<'s> Lead<'s> {
    /// If it is down, a finding of a check that may say why, such as a paused process.
    pub fn why_down(&self) -> Option<&'s HealthFinding> {
        let (best, others) = self.findings.split_first()?;
        others.iter().copied().find(|other| other.says_why(best))
    }
}

pub struct Tracer<'s> {
    system: &'s System<'s>,
    episode: &'s Episode<'s>,
    /// The findings at the time of the episode, by service.
    during: BTreeMap<usize, Vec<&'s HealthFinding>>,
    /// By service, those of its callees and machines that are unhealthy, and that it does not find well.
    unhealthy: BTreeMap<usize, Vec<usize>>,
    /// The service at which a surge from outside enters.
    entry: Option<usize>,
    blur: usize,
}

impl<'s> Tracer<'s> {
    pub fn new(system: &'s System<'s>, episode: &'s Episode<'s>) -> Self {
        let (steps, blur) = (&episode.stretch.steps, system.frame.steps_in(BLUR));
        // What began later in a long episode is another trouble, unless the episode took it in.
        let start = steps.start..steps.end.min(steps.start + 3 * blur);
        let mut during: BTreeMap<usize, Vec<&HealthFinding>> = BTreeMap::new();
        for (id, service) in system.services.iter().enumerate() {
            let is_own = |finding: &HealthFinding| {
                episode
                    .findings
                    .iter()
                    .any(|(other, known)| *other == id && std::ptr::eq(*known, finding))
            };
            // What was ending as it began belongs to the episode before.
            let lasts = |finding: &HealthFinding| {
                finding.stretch.is_ongoing
                    || finding.stretch.steps.end > steps.start + (steps.len() / 2).min(blur)
            };
            let is_during = |finding: &&HealthFinding| {
                overlap(&finding.stretch.steps, &start) && lasts(finding) && episode.is_felt
                    || overlap(&finding.stretch.steps, steps) && is_own(finding)
            };
            let found: Vec<&HealthFinding> = service.findings.iter().filter(is_during).collect();
            during.extend((!found.is_empty()).then_some((id, found)));
        }
        let mut tracer = Self {
            system,
            episode,
            during,
            unhealthy: BTreeMap::new(),
            entry: None,
            blur,
        };
        let surges = tracer
            .during
            .iter()
            .flat_map(|(id, all)| all.iter().map(move |finding| (*id, *finding)));
        let largest = surges
            .filter(|(id, finding)| tracer.may_be_from_outside(*id, finding))
            .max_by(|a, b| a.1.reading.value.total_cmp(&b.1.reading.value));
        tracer.entry = largest.map(|(id, _)| id);
        tracer.unhealthy = tracer
            .during
            .keys()
            .map(|id| (*id, tracer.unhealthy_below(*id)))
            .collect();
        tracer
    }

    fn findings(&self, id: usize) -> impl Iterator<Item = &'s HealthFinding> + use<'_, 's> {
        self.during.get(&id).into_iter().flatten().copied()
    }

    fn unhealthy_below(&self, id: usize) -> Vec<usize> {
        let is_fresh = |finding: &&HealthFinding| {
            finding.is_trouble()
                && self.timing(finding) > STANDING
                && finding.role != Role::Risk
                && !finding.is_lack_of_data()
        };
        let is_hurt_by = |callee: &usize| {
            let is_seen = self
                .findings(id)
                .any(|finding| finding.viewpoint == Viewpoint::Of(Some(*callee)));
            let own = || {
                self.findings(id).filter(|finding| {
                    finding.viewpoint == Viewpoint::Own && finding.impact.is_some()
                })
            };
            let would_show = own().next().is_some()
                && own().all(|finding| self.system.measures_calls(id, *callee, finding.kind));
            let has_trouble = self
                .findings(*callee)
                .any(|finding| is_fresh(&finding) && finding.kind != FindingKind::Drop);
            // Of two that call each other, neither explains the other.
            has_trouble
                && (is_seen || !would_show)
                && !self.system.calls.contains_key(&(*callee, id))
        };
        let machines = self
            .system
            .machine_findings(id)
            .filter(|(machine, finding)| {
                is_fresh(finding)
                    && self
                        .findings(*machine)
                        .any(|other| std::ptr::eq(other, *finding))
            });
        let all: BTreeSet<usize> = self
            .system
            .callees(id)
            .filter(is_hurt_by)
            .chain(machines.map(|(machine, _)| machine))
            .collect();
        all.into_iter().collect()
    }

    /// The event that counts most for a service, and how much.
    fn change(&self, id: usize, events: &[ServiceEvent], since: usize) -> Option<(f64, usize)> {
        let (start, frame) = (self.episode.stretch.steps.start, &self.system.frame);
        let own = || {
            events
                .iter()
                .filter(|event| event.service == id && event.step <= start + self.blur)
        };
        let weight = |event: &ServiceEvent| {
            let before = start.saturating_sub(event.step);
            let is_undone = own().any(|other| {
                other.kind == EventKind::Rollback && other.step > event.step && other.step <= start
            });
            match event.kind {
                // One from before the last episode has had its turn.
                _ if event.step < since => None,
                EventKind::NewVersion | EventKind::ConfigReload if is_undone => None,
                EventKind::NewVersion | EventKind::ConfigReload
                    if before <= frame.steps_in(JUST_BEFORE) =>
                {
                    Some(CHANGE)
                }
                EventKind::NewVersion | EventKind::ConfigReload
                    if before <= frame.steps_in(LEAD) =>
                {
                    Some(CHANGE / 2.0)
                }
                EventKind::OomKill if before <= self.blur => Some(CHANGE),
                EventKind::Restart | EventKind::ReplicasLost if before <= self.blur => Some(HINT),
                _ => None,
            }
        };
        own()
            .filter_map(|event| Some((weight(event)?, event.number)))
            .max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The longest way up from a service through those that it hurts, or the way from `subject`.
    fn path(&self, id: usize, subject: Option<usize>) -> Vec<usize> {
        let (mut paths, mut queue) = (BTreeMap::from([(id, vec![id])]), VecDeque::from([id]));
        while let Some(next) = queue.pop_front() {
            let below = paths[&next].clone();
            let hurt = self.unhealthy.iter().filter(|(caller, unhealthy)| {
                unhealthy.contains(&next) && !below.contains(caller) && below.len() < LONGEST_PATH
            });
            for (caller, _) in
                hurt.filter(|(caller, _)| !self.system.services[**caller].watches_others())
            {
                if paths
                    .get(caller)
                    .is_none_or(|known| known.len() <= below.len())
                {
                    paths.insert(*caller, [&[*caller], &below[..]].concat());
                    queue.push_back(*caller);
                }
            }
        }
        let asked = subject.and_then(|subject| paths.remove(&subject));
        asked
            .or_else(|| paths.into_values().max_by_key(Vec::len))
            .unwrap_or_default()
    }

    fn lead(
        &self,
        id: usize,
        events: &[ServiceEvent],
        since: usize,
        subject: Option<usize>,
    ) -> Lead<'s> {
        let symptom_of = self
            .unhealthy
            .get(&id)
            .and_then(|unhealthy| unhealthy.first().copied())
            .filter(|_| self.entry != Some(id));
        let mut scored: Vec<(f64, bool, &HealthFinding)> = Vec::new();
        for finding in self.findings(id) {
            let (strength, is_reason) = self.strength(id, finding);
            let is_explained = (symptom_of.is_some() && finding.kind != FindingKind::Down
                || self.entry.is_some())
                && !self.is_from_outside(id, finding);
            let left = if is_explained {
                PASSED_ON[usize::from(is_reason)]
            } else {
                1.0
            };
            let habit = if self.is_habit(id, finding) {
                STANDING
            } else {
                1.0
            };
            scored.push((
                strength * left * habit * self.timing(finding),
                is_reason && habit == 1.0,
                finding,
            ));
        }
        scored.retain(|(score, ..)| *score > 0.0);
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        let own: f64 = scored
            .iter()
            .take(3)
            .enumerate()
            .map(|(place, (score, ..))| if place == 0 { *score } else { FURTHER * score })
            .sum();
        let change = self.change(id, events, since);
        // A change to a service that is well, or that only passes trouble on, is a coincidence more often than not.
        let is_hurt =
            scored.iter().any(|(_, _, finding)| finding.is_trouble()) && symptom_of.is_none();
        let credit = change.map_or(
            0.0,
            |(weight, _)| if is_hurt { weight } else { weight / 2.5 },
        );
        let path = self.path(id, subject);
        let is_connected = path.len() > 1
            || self.findings(id).any(is_felt)
            || !self.episode.is_felt
            || scored
                .first()
                .is_some_and(|(_, _, best)| best.kind == FindingKind::Surge);
        let bearing = match subject.filter(|subject| self.during.contains_key(subject)) {
            Some(subject) if path[0] == subject => 1.25,
            Some(_) => UNCONNECTED,
            None if is_connected => 1.0,
            None => UNCONNECTED,
        };
        let mut findings = Vec::from_iter(scored.iter().map(|(_, _, finding)| *finding));
        // Metrics that went missing later do not show how the trouble began.
        let late = self.episode.stretch.steps.start + 2 * self.blur;
        findings.sort_by_key(|one| one.is_lack_of_data() && one.stretch.steps.start > late);
        Lead {
            service: id,
            score: (own + credit) * bearing,
            confidence: Confidence::Low,
            has_reason: scored.first().is_some_and(|(_, is_reason, _)| *is_reason)
                || is_hurt && credit > HINT,
            is_in_time: scored
                .first()
                .is_some_and(|(_, _, best)| self.timing(best) == 1.0),
            findings,
            event: change.map(|(_, number)| number),
            symptom_of,
            path,
        }
    }

    /// The best first. `since` is the step at which the episode before ended, and `subject` what an alert is about.
    pub fn leads(
        &self,
        events: &[ServiceEvent],
        since: usize,
        subject: Option<usize>,
    ) -> Vec<Lead<'s>> {
        let changed = events
            .iter()
            .map(|event| event.service)
            .filter(|_| self.episode.is_felt);
        let ids: BTreeSet<usize> = self.during.keys().copied().chain(changed).collect();
        let mut leads: Vec<Lead> = ids
            .into_iter()
            .map(|id| self.lead(id, events, since, subject))
            .filter(|lead| lead.score > 0.0)
            .collect();
        let onset = |lead: &Lead| lead.findings.first().map(|best| best.stretch.steps.start);
        leads.sort_by(|a, b| {
            b.score
                .total_cmp(&a.score)
                .then(b.path.len().cmp(&a.path.len()))
                .then(onset(a).cmp(&onset(b)))
        });
        let (best, second) = (
            leads.first().map_or(0.0, |lead| lead.score),
            leads.get(1).map_or(0.0, |lead| lead.score),
        );
        for (place, lead) in leads.iter_mut().enumerate() {
            lead.confidence = match () {
                () if place == 0 && second <= RIVAL * best && self.is_sure(lead) => {
                    Confidence::High
                }
                () if lead.score >= SYMPTOM.max(best / 2.0) && lead.symptom_of.is_none()
                    || place == 0 && lead.score >= SYMPTOM =>
                {
                    Confidence::Medium
                }
                () => Confidence::Low,
            };
        }
        leads
    }

    fn is_sure(&self, lead: &Lead) -> bool {
        let hurt = |finding: &HealthFinding| {
            finding.impact.as_ref().map(|impact| {
                if finding.kind == FindingKind::Failing {
                    impact.failed
                } else {
                    impact.requests
                }
            })
        };
        let rests_on_requests = lead.findings.first().and_then(|best| hurt(best)).is_some();
        let has_numbers = !rests_on_requests
            || lead
                .findings
                .iter()
                .any(|finding| hurt(finding) >= Some(SURE_REQUESTS));
        // A replica that differs from its peers has a reason of its own, though no metric names it.
        let is_one_replica = lead.symptom_of.is_none()
            && lead
                .findings
                .first()
                .is_some_and(|best| best.viewpoint == Viewpoint::Own && !best.instances.is_empty());
        let is_guess = lead.findings.first().is_some_and(|best| {
            best.kind == FindingKind::Check && best.check == best.reading.metric
        });
        (lead.has_reason || is_one_replica)
            && has_numbers
            && lead.is_in_time
            && !is_guess
            && !self.episode.is_older
            && self.system.gap.is_none()
    }
}
