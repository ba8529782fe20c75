//! What the search of all metrics found: the suspects with their evidence, the events, and what was covered.

use super::{
    owners::Owners,
    suspect::{MOST_EVIDENCE, Suspect, SuspectEvidence},
    timeline::TimelineEvent,
};
use crate::{
    investigate::{prelude::*, system::System},
    series::cause::{Confidence, NOTABLE, Ranked},
    text::round,
};

#[derive(Clone, Serialize, JsonSchema)]
pub struct Searched {
    #[serde(flatten)]
    pub grid: Grid,
    /// Those whose checks were run
    pub services: usize,
    /// 0 where the checks decided, and all metrics were not searched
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

impl Searched {
    pub fn of_services(grid: Grid, system: &System, event_queries_not_run: usize) -> Self {
        Self {
            grid,
            services: system.services.len(),
            metrics: 0,
            series: system.series,
            screened: None,
            measures_read: 0,
            measures_not_read: 0,
            metrics_not_reached: system.metrics_left_out,
            event_queries_not_run,
        }
    }
}

pub struct Findings {
    pub ranked: Vec<Ranked>,
    /// For each clue.
    pub evidence: Vec<SuspectEvidence>,
    pub events: Vec<TimelineEvent>,
    pub owners: Owners,
    pub searched: Searched,
    pub data_since: Option<Time>,
    /// Whether there is data from before the trouble.
    pub has_normal: bool,
    /// Whether every read succeeded, those of the time and the types too.
    pub is_complete: bool,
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

    /// The best first.
    pub fn suspects(&self, most: usize) -> Vec<Suspect> {
        self.ranked
            .iter()
            .take(most)
            .map(|one| self.suspect(one))
            .collect()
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
                    self.events[at].time.clock(),
                    self.events[at].message
                )
            }),
            one.moved_first
                .then(|| "It moved before the others.".into()),
            (!hurt.is_empty()).then(|| {
                format!(
                    "Services that depend on it are affected too: {}.",
                    hurt.join(", ")
                )
            }),
            one.symptom_of.map(|cause| {
                format!(
                    "This suspect depends on {}, so its trouble is probably only a symptom.",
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
            service: None,
            replica: None,
            path: Vec::new(),
            next_steps: Vec::new(),
            runbook: None,
        }
    }
}
