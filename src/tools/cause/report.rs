//! What `find_cause` answers: fields for a program, and a first message for an incident channel.

use std::fmt::Write;

use super::{measures::Measure, owners::Owners, timeline::Event};
use crate::{
    series::cause::{Clue, Confidence, EventKind, NOTABLE, Ranked, signal::Signal},
    text::{clip, figures, round, sentences},
    tools::prelude::*,
};

const MOST_SUSPECTS: usize = 5;
const MOST_EVIDENCE: usize = 3;
const MOST_EVENTS: usize = 20;
const LONGEST_TEXT: usize = 7 << 10;

#[derive(Clone, Serialize, JsonSchema)]
pub struct Evidence {
    metric: String,
    signal: Signal,
    /// What before and after are
    measure: &'static str,
    before: f64,
    after: f64,
    onset: Time,
    saturated: Option<bool>,
    query: String,
    #[serde(skip)]
    score: f64,
}

impl Evidence {
    pub fn new(clue: &Clue, measure: &Measure, query: String, grid: Grid) -> Self {
        let (before, after) = figures(clue.moved.before, clue.moved.after);
        Self {
            metric: clip(&measure.name, 200).into(),
            signal: clue.signal,
            measure: measure.gives(),
            before,
            after,
            onset: grid.time(clue.moved.onset),
            saturated: clue.moved.is_saturated.then_some(true),
            query,
            score: clue.moved.score,
        }
    }

    fn in_words(&self) -> String {
        let figure = |value: f64| match self.measure {
            "share of errors" => format!("{}%", round(100.0 * value, 2)),
            _ => Num(value).to_string(),
        };
        let full = if self.saturated.is_some() {
            ", near its limit"
        } else {
            ""
        };
        format!(
            "{} ({}) went from {} to {}{full}",
            self.metric,
            self.measure,
            figure(self.before),
            figure(self.after)
        )
    }
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Suspect {
    labels: Labels,
    confidence: Confidence,
    onset: Time,
    score: f64,
    /// What makes it a cause or a symptom
    reasons: Vec<String>,
    evidence: Vec<Evidence>,
    #[serde(skip)]
    name: String,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Searched {
    #[serde(flatten)]
    pub grid: Grid,
    pub metrics: usize,
    pub series: usize,
    /// Metrics whose sums were checked for movement, where there were too many to read in full
    pub screened: Option<usize>,
    /// Rates, latencies, error shares and gauges, each by owner
    pub measures_read: usize,
    pub measures_not_read: usize,
    /// For lack of time or past a bound
    pub metrics_not_reached: usize,
    pub event_queries_not_run: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Causes {
    /// The time that the search started from
    time: Option<Time>,
    /// When the first suspect began to differ
    onset: Option<Time>,
    /// When the data begins, if that is after the start
    data_since: Option<Time>,
    /// Best first. This is correlation
    suspects: Vec<Suspect>,
    timeline: Vec<Event>,
    events_total: usize,
    searched: Searched,
    truncated: bool,
    note: Option<String>,
}

pub struct Findings {
    pub ranked: Vec<Ranked>,
    /// For each clue.
    pub evidence: Vec<Evidence>,
    pub events: Vec<Event>,
    pub owners: Owners,
    pub searched: Searched,
    pub data_since: Option<Time>,
    /// Whether there is data from before the trouble.
    pub has_normal: bool,
}

fn clock(time: Time) -> impl std::fmt::Display {
    time.timestamp().strftime("%T")
}

impl Findings {
    pub fn is_quiet(&self) -> bool {
        self.ranked
            .first()
            .is_none_or(|first| first.score < NOTABLE)
    }

    pub fn is_confident(&self) -> bool {
        self.ranked
            .first()
            .is_some_and(|first| first.confidence == Confidence::High)
    }

    fn suspect(&self, one: &Ranked) -> Suspect {
        let all = one.clues.iter().map(|at| &self.evidence[*at]);
        let least = one
            .clues
            .first()
            .map_or(0.0, |best| self.evidence[*best].score / 8.0);
        let hurt: Vec<String> = self
            .ranked
            .iter()
            .filter(|other| other.symptom_of == Some(one.owner))
            .take(3)
            .map(|other| self.owners.name(other.owner))
            .collect();
        let reasons = [
            one.happening.map(|at| {
                format!(
                    "At {}, {}",
                    clock(self.events[at].time),
                    self.events[at].message
                )
            }),
            one.moved_first
                .then(|| "It moved before the others.".into()),
            (!hurt.is_empty())
                .then(|| format!("What depends on it is hurt too: {}.", hurt.join(", "))),
            one.symptom_of.map(|cause| {
                format!(
                    "Probably a symptom: it depends on {}.",
                    self.owners.name(cause)
                )
            }),
        ];
        Suspect {
            labels: self.owners.labels[one.owner].clone(),
            confidence: one.confidence,
            onset: self.searched.grid.time(one.onset),
            score: round(one.score, 2),
            reasons: reasons.into_iter().flatten().collect(),
            evidence: all
                .filter(|one| one.score >= least)
                .take(MOST_EVIDENCE)
                .cloned()
                .collect(),
            name: self.owners.name(one.owner),
        }
    }

    /// The events that matter most, in order: changes before mishaps, and those near the onset first.
    fn timeline(&self, around: Time, most: usize) -> Vec<Event> {
        let mut events: Vec<&Event> = self.events.iter().collect();
        let is_minor = |event: &Event| {
            matches!(
                event.kind,
                EventKind::TargetAppeared | EventKind::ReplicasGained
            )
        };
        events.sort_by_key(|event| {
            (
                event.kind > EventKind::ConfigReload,
                is_minor(event),
                (event.time - around).0.abs(),
            )
        });
        events.truncate(most);
        events.sort_by_key(|event| event.time);
        events.into_iter().cloned().collect()
    }

    fn verdict(&self) -> Option<String> {
        let searched = &self.searched;
        match () {
            _ if searched.measures_read == 0 => Some("No metric could be read in this range and scope, so nothing is known. Check matches and the times.".into()),
            _ if !self.has_normal => Some("There is no data from before the trouble to compare with, so little can be said.".into()),
            _ if !self.is_quiet() => None,
            _ => Some("Nothing stands out in what was searched. If the trouble began earlier, give an earlier time. An event of a minute or two may not show; find_anomalies finds those.".into()),
        }
    }

    fn coverage(&self) -> String {
        let Searched {
            grid,
            metrics,
            series,
            measures_read,
            measures_not_read,
            ..
        } = self.searched;
        let rest = if self.searched.screened.is_some() {
            "the rest moved less in a coarse screening"
        } else {
            "give matches to reach the rest"
        };
        let parts = [
            Some(format!(
                "Searched {metrics} metrics ({series} series) from {} to {}, every {}.",
                grid.start, grid.end, grid.step
            )),
            self.data_since
                .map(|since| format!("The data begins at {since}.")),
            (measures_not_read > 0).then(|| {
                format!(
                    "{measures_read} of {} measures were read in full; {rest}.",
                    measures_read + measures_not_read
                )
            }),
            (self.searched.metrics_not_reached > 0).then(|| {
                format!(
                    "{} metrics were not reached; narrow the search with matches.",
                    self.searched.metrics_not_reached
                )
            }),
            (self.searched.event_queries_not_run > 0).then(|| "The timeline is incomplete.".into()),
        ];
        sentences(parts).unwrap_or_default()
    }

    fn text(&self, suspects: &[Suspect], timeline: &[Event], lead: String) -> String {
        let mut text = lead;
        let shown = suspects.iter().enumerate().filter(|(place, one)| {
            one.score >= NOTABLE / 2.0 && (*place == 0 || self.verdict().is_none())
        });
        for (place, suspect) in shown {
            let title = if place == 0 { "Main suspect" } else { "Also" };
            let confidence = crate::text::word(&suspect.confidence);
            _ = write!(
                text,
                "\n\n{title}: {} ({confidence} confidence), since {}. {}",
                suspect.name,
                clock(suspect.onset),
                suspect.reasons.join(" ")
            );
            for one in suspect
                .evidence
                .iter()
                .take(if place == 0 { MOST_EVIDENCE } else { 1 })
            {
                _ = write!(text, "\n- {}", one.in_words());
                if place == 0 {
                    _ = write!(text, "\n  {}", clip(&one.query, 600));
                }
            }
        }
        if !timeline.is_empty() {
            _ = write!(
                text,
                "\n\nTimeline ({} of {} events):",
                timeline.len(),
                self.events.len()
            );
            timeline
                .iter()
                .for_each(|event| _ = write!(text, "\n- {} {}", clock(event.time), event.message));
        }
        let closing = format!(
            "\n\n{} Times are UTC. This is correlation: check a suspect before you act on it.",
            self.coverage()
        );
        clip(&text, LONGEST_TEXT - closing.len())
            .trim_start()
            .to_owned()
            + &closing
    }

    pub fn report(
        &self,
        cx: &Context<'_>,
        time: Option<Time>,
        alert: Option<&String>,
    ) -> Reply<Causes> {
        let suspects: Vec<Suspect> = self
            .ranked
            .iter()
            .take(MOST_SUSPECTS)
            .map(|one| self.suspect(one))
            .collect();
        let onset = suspects
            .first()
            .map(|first| first.onset)
            .filter(|_| self.verdict().is_none());
        let around = onset.or(time).unwrap_or(self.searched.grid.end);
        let lead = sentences([
            alert
                .zip(time)
                .map(|(name, time)| format!("The alert {:?} began at {time}.", clip(name, 200))),
            onset.map(|onset| format!("The trouble starts at about {onset}.")),
            self.verdict(),
        ]);
        let text = self.text(
            &suspects,
            &self.timeline(around, MOST_EVENTS),
            lead.unwrap_or_default(),
        );
        let reply = cx.budget(None).fill(MOST_SUSPECTS, |shown| {
            let timeline = self.timeline(around, shown * MOST_EVENTS / MOST_SUSPECTS);
            Causes {
                time,
                onset,
                data_since: self.data_since,
                suspects: suspects.iter().take(shown).cloned().collect(),
                truncated: timeline.len() < self.events.len() || shown < suspects.len(),
                timeline,
                events_total: self.events.len(),
                searched: self.searched.clone(),
                note: sentences([self.verdict(), Some(self.coverage())]),
            }
        });
        reply.with_text(text)
    }
}
