//! Puts an answer together: each episode with its suspects, the timeline, and where to go on from.

use super::{
    CauseAnswer, Conclusion, MOST_SUSPECTS,
    episodes::{Episode, is_felt},
    findings::{Findings, Searched},
    impact,
    suspect::{MOST_EVIDENCE, Suspect, SuspectEvidence, check_step},
    timeline::TimelineEvent,
    tracing::{Lead, ServiceEvent, Tracer},
};
use crate::{
    investigate::{
        prelude::*,
        system::{System, samples::TracedRequest, service::Viewpoint, words::quoted},
    },
    series::cause::{Confidence, EventKind},
};

/// The latest ones are listed.
const MOST_EPISODES: usize = 30;
const MOST_SYMPTOMS: usize = 4;
/// A trouble begins up to a window and a step before the first step that shows it.
const LOG_MARGIN: Span = Span::minutes(1);
/// With more series of targets and requests, a search of all metrics costs too much for what it may add.
const MOST_SERIES_TO_SEARCH: usize = 5000;

#[derive(Clone, Serialize, JsonSchema)]
pub struct EpisodeSummary {
    pub start: Time,
    /// Null while it lasts, which strict clients allow no schema to say.
    #[schemars(skip)]
    pub end: Option<Time>,
    /// When its services' metrics stop, if it had not ended by then. Its end is then null
    pub data_until: Option<Time>,
    /// True if it was going on when the data began
    pub is_older: Option<bool>,
    pub suspect: Option<String>,
    pub summary: String,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct LogSearch {
    pub labels: Labels,
    pub start: Time,
    pub end: Time,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct HandOver {
    /// From exemplars
    pub traces: Vec<TracedRequest>,
    /// Where to search the first suspect's logs
    pub logs: LogSearch,
}

impl EpisodeSummary {
    /// Whether an alert that began then may be about it.
    pub fn covers(&self, time: Time) -> bool {
        self.start - LOG_MARGIN <= time
            && self.last_seen().is_none_or(|end| time <= end + LOG_MARGIN)
    }

    /// None while it lasts.
    pub fn last_seen(&self) -> Option<Time> {
        self.end.or(self.data_until)
    }

    /// The suspects of the chosen episode are in the answer, and a search of all metrics may still change them.
    fn recovery(&self, is_chosen: bool) -> Option<TimelineEvent> {
        let suspect = self.suspect.as_deref().filter(|_| !is_chosen);
        let suspect = suspect.map(|name| format!(" Its main suspect was {}.", quoted(name)));
        Some(TimelineEvent {
            time: self.end?,
            kind: EventKind::Recovery,
            labels: Labels::new(),
            message: format!(
                "The trouble that began at {} ended.{}",
                self.start.clock(),
                suspect.unwrap_or_default()
            ),
        })
    }
}

pub struct Story<'s> {
    system: &'s System<'s>,
    episodes: &'s [Episode<'s>],
    events: Vec<TimelineEvent>,
    of_services: Vec<ServiceEvent>,
    event_queries_not_run: usize,
}

impl<'s> Story<'s> {
    /// Without an episode it reads nothing, since the search of all metrics has a timeline of its own.
    pub async fn read(
        reader: Reader<'_>,
        system: &'s System<'s>,
        episodes: &'s [Episode<'s>],
    ) -> Self {
        let (mut events, mut event_queries_not_run, grid) = (Vec::new(), 0, system.frame.grid);
        if !episodes.is_empty() {
            let names = system
                .catalog
                .names()
                .iter()
                .filter(|name| super::records_events(name))
                .cloned()
                .collect();
            let read = super::events_of(
                reader.part("events").within(Share::Half),
                &system.frame.selectors,
                names,
                grid,
                system.longest_window(),
            );
            (events, event_queries_not_run) = read.await.unwrap_or((Vec::new(), 1));
        }
        // Where the data begins, everything does.
        events.retain(|event| {
            system.first_step == 0 || event.time > grid.time(system.first_step + 1)
        });
        // And where it ends, no alert has recovered.
        if let Some(end) = system.data_until {
            events.retain(|event| event.kind != EventKind::AlertResolved || event.time < end);
        }
        let of_service = |(number, event): (usize, &TimelineEvent)| {
            Some(ServiceEvent {
                service: system.owner_of(&event.labels)?,
                kind: event.kind,
                step: grid.nearest(event.time),
                number,
            })
        };
        let of_services = events.iter().enumerate().filter_map(of_service).collect();
        Self {
            system,
            episodes,
            events,
            of_services,
            event_queries_not_run,
        }
    }

    /// The step at which the last trouble that was felt before an episode ended.
    pub fn end_before(&self, at: usize) -> Option<usize> {
        let start = self.episodes[at].stretch.steps.start;
        let ends = self.episodes[..at]
            .iter()
            .filter(|other| other.is_felt && !other.stretch.is_ongoing)
            .map(|other| other.stretch.steps.end);
        ends.filter(|end| *end < start).max()
    }

    fn leads(&self, at: usize, subject: Option<usize>) -> Vec<Lead<'s>> {
        Tracer::new(self.system, &self.episodes[at]).leads(
            &self.of_services,
            self.end_before(at).unwrap_or(0),
            subject,
        )
    }

    /// Whether the findings and the calls decide, so that there is no need to search all metrics.
    pub fn is_settled(&self, chosen: Option<usize>, subject: Option<usize>) -> bool {
        let is_large = self.system.series > MOST_SERIES_TO_SEARCH && self.system.has_requests();
        let decides = |at: usize| {
            let has_calls = |id: usize| {
                self.system
                    .callers(id)
                    .chain(self.system.callees(id))
                    .next()
                    .is_some()
            };
            !self.episodes[at].is_older
                && self
                    .leads(at, subject)
                    .first()
                    .is_some_and(|best| best.has_reason || has_calls(best.service))
        };
        chosen.is_some_and(|at| is_large || decides(at))
    }

    fn summary(&self, at: usize, best: Option<&Lead>) -> EpisodeSummary {
        let (episode, frame) = (&self.episodes[at], &self.system.frame);
        let name = |id: usize| self.system.services[id].name.clone();
        let event = best
            .and_then(|best| best.event.filter(|_| best.has_reason))
            .map(|number| self.events[number].message.clone());
        let finding = best.and_then(|best| {
            let (name, first) = (quoted(&name(best.service)), best.findings.first()?);
            Some(match best.why_down() {
                Some(why) => format!("{name}: {} {}", why.message, first.message),
                None => format!("{name}: {}", first.message),
            })
        });
        EpisodeSummary {
            start: frame.since(&episode.stretch),
            end: episode.end(self.system),
            data_until: episode.data_until,
            is_older: episode.is_older.then_some(true),
            suspect: best.map(|best| name(best.service)),
            summary: clip(&sentences([finding, event]).unwrap_or_default(), 300).into(),
        }
    }

    /// The first symptom of each service on the way to the cause.
    fn symptoms(&self, chosen: Option<usize>, leads: &[Lead]) -> Vec<TimelineEvent> {
        let (frame, mut events) = (&self.system.frame, Vec::new());
        if let Some((episode, best)) = chosen.map(|at| &self.episodes[at]).zip(leads.first()) {
            for id in best.path.iter().rev().take(MOST_SYMPTOMS) {
                let service = &self.system.services[*id];
                let own = episode
                    .findings
                    .iter()
                    .filter(|(other, _)| other == id)
                    .map(|(_, finding)| finding);
                let first = own.min_by_key(|finding| {
                    (
                        finding.stretch.steps.start,
                        finding.viewpoint != Viewpoint::Own,
                        !is_felt(finding),
                    )
                });
                events.extend(first.map(|finding| TimelineEvent {
                    time: frame.since(&finding.stretch),
                    kind: EventKind::Symptom,
                    labels: service.labels.clone(),
                    message: format!(
                        "{} showed its first symptom: {}",
                        quoted(&service.name),
                        clip(&finding.message, 240)
                    ),
                }));
            }
        }
        events
    }

    pub async fn tell(
        &self,
        reader: Reader<'_>,
        chosen: Option<usize>,
        subject: Option<usize>,
    ) -> CauseAnswer {
        let (system, grid) = (self.system, self.system.frame.grid);
        let leads = chosen.map_or(Vec::new(), |at| self.leads(at, subject));
        let suspects: Vec<Suspect> = leads
            .iter()
            .take(MOST_SUSPECTS)
            .map(|lead| Suspect::of(lead, system, &self.events))
            .collect();
        let explained = chosen.map(|at| self.summary(at, leads.first()));
        let is_complete = reader.is_all_complete();
        let (mut impact, mut hand_over) = (None, None);
        if let Some(((at, episode), suspect)) = chosen.zip(explained.as_ref()).zip(suspects.first())
        {
            let troubles = impact::troubles(system, &self.episodes[at], &leads[0].path);
            let (start, end) = (
                episode.start - LOG_MARGIN.max(grid.step),
                episode.end.unwrap_or(grid.end),
            );
            let traced = &troubles[..troubles.len().min(4)];
            let traces;
            (impact, traces) = futures::join!(
                impact::of(reader.optional("slow_requests"), system, &troubles),
                system.traces(reader.optional("exemplars"), traced, episode.start, end)
            );
            hand_over = Some(HandOver {
                traces,
                logs: LogSearch {
                    labels: suspect.labels.clone(),
                    start,
                    end,
                },
            });
        }
        let mut events = [self.events.clone(), self.symptoms(chosen, &leads)].concat();
        let mut episodes = Vec::new();
        for at in 0..self.episodes.len() {
            let is_chosen = Some(at) == chosen;
            let summary = explained
                .clone()
                .filter(|_| is_chosen)
                .unwrap_or_else(|| self.summary(at, self.leads(at, None).first()));
            events.extend(summary.recovery(is_chosen));
            episodes.extend(
                (is_chosen || at + MOST_EPISODES >= self.episodes.len()).then_some(summary),
            );
        }
        CauseAnswer {
            conclusion: if suspects.is_empty() {
                Conclusion::Quiet
            } else {
                Conclusion::Suspect
            },
            suspects,
            events,
            episodes,
            episodes_total: self.episodes.len(),
            explained,
            impact,
            hand_over,
            searched: Searched::of_services(grid, system, self.event_queries_not_run),
            data_since: (system.first_step > 2).then(|| grid.time(system.first_step)),
            data_until: system.data_until,
            is_complete,
            time: None,
            alert: None,
        }
    }

    /// A suspect of the search, with what the system knows of it.
    fn as_service(&self, mut suspect: Suspect, known: &[Suspect]) -> Suspect {
        let service = self
            .system
            .owner_of(&suspect.labels)
            .map(|id| self.system.services[id].name.clone());
        let confirm = suspect.evidence.first().map(|best| {
            format!(
                "Confirm the suspect with a plot of {}",
                clip(best.query.as_str(), 600)
            )
        });
        suspect.next_steps =
            confirm
                .into_iter()
                .chain(service.as_ref().map(|name| {
                    check_step(name, suspect.evidence.first(), self.system.frame.grid.end)
                }))
                .collect();
        suspect.path = service.iter().cloned().collect();
        if let Some(same) = known.iter().find(|other| other.service == service) {
            let is_new =
                |one: &&SuspectEvidence| same.evidence.iter().all(|other| !other.is_like(one));
            suspect.evidence = same
                .evidence
                .iter()
                .chain(suspect.evidence.iter().filter(is_new))
                .take(MOST_EVIDENCE)
                .cloned()
                .collect();
            (suspect.path, suspect.replica) = (same.path.clone(), same.replica.clone());
        }
        Suspect { service, ..suspect }
    }

    /// The search decides where it has a suspect. Those of the episode follow.
    pub fn add_search(&self, answer: &mut CauseAnswer, findings: Findings, has_time: bool) {
        let has_episode = answer
            .explained
            .as_ref()
            .is_some_and(|episode| episode.is_older.is_none() || !findings.is_confident());
        answer.is_complete &= findings.is_complete;
        answer.searched = Searched {
            services: answer.searched.services,
            ..findings.searched.clone()
        };
        if has_episode && (findings.is_quiet() || !findings.has_normal) {
            return;
        }
        let known = std::mem::take(&mut answer.suspects);
        answer.suspects = findings
            .suspects(MOST_SUSPECTS)
            .into_iter()
            .map(|suspect| self.as_service(suspect, &known))
            .collect();
        let others: Vec<Suspect> = known
            .into_iter()
            .filter(|one| {
                has_episode
                    && answer
                        .suspects
                        .iter()
                        .all(|other| other.service != one.service)
            })
            .collect();
        answer
            .suspects
            .truncate(MOST_SUSPECTS - others.len().min(2));
        answer
            .suspects
            .extend(others.into_iter().take(2).map(|one| Suspect {
                confidence: Confidence::Low,
                ..one
            }));
        if has_episode {
            let first = answer.suspects.first();
            let listed = answer.episodes.iter_mut().filter(|one| {
                answer
                    .explained
                    .as_ref()
                    .is_some_and(|own| own.start == one.start)
            });
            listed.for_each(|episode| {
                episode.suspect =
                    first.map(|first| first.service.clone().unwrap_or(first.name.clone()))
            });
            if let Some((hand_over, first)) = answer.hand_over.as_mut().zip(first) {
                hand_over.logs.labels = first.labels.clone();
            }
            return;
        }
        (answer.explained, answer.impact, answer.data_since) = (None, None, findings.data_since);
        answer.conclusion = match () {
            () if findings.searched.measures_read == 0 => Conclusion::NothingRead,
            () if !findings.has_normal => Conclusion::NoNormal,
            () if findings.is_quiet() && !answer.is_complete => Conclusion::Incomplete,
            () if findings.is_quiet() => Conclusion::Quiet,
            () if self.system.has_requests() => Conclusion::OnlyMovement,
            () => Conclusion::Suspect,
        };
        // Metrics move all the time. Where requests are judged and none suffers, a move alone is no sure cause.
        if answer.conclusion == Conclusion::OnlyMovement {
            let most = if has_time {
                Confidence::Medium
            } else {
                Confidence::Low
            };
            answer
                .suspects
                .iter_mut()
                .for_each(|suspect| suspect.confidence = suspect.confidence.max(most));
        }
        let named = answer
            .suspects
            .first()
            .filter(|_| answer.conclusion == Conclusion::Suspect);
        let logs = named.map(|first| LogSearch {
            labels: first.labels.clone(),
            start: first.onset - LOG_MARGIN.max(findings.searched.grid.step),
            end: findings.searched.grid.end,
        });
        answer.hand_over = logs.map(|logs| HandOver {
            traces: Vec::new(),
            logs,
        });
        answer.events = findings.events;
    }
}
