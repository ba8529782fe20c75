//! Groups a system's findings into episodes: stretches of trouble that began together.

use std::ops::Range;

use crate::{
    investigate::{
        prelude::*,
        system::{
            System,
            service::{FindingKind, HealthFinding, Viewpoint, overlap},
        },
    },
    series::stretches::Stretch,
};

/// A trouble reaches all who depend on it within this time.
const SPREAD: Span = Span::minutes(2);
/// An alert, or a person, may be this late after an episode and still mean it.
const LATE: Span = Span::minutes(15);

/// A finding, with the service that has it.
pub type Found<'s> = (usize, &'s HealthFinding);

pub struct Episode<'s> {
    pub stretch: Stretch,
    pub findings: Vec<Found<'s>>,
    /// Requests fail or are slow, or something does not answer.
    pub is_felt: bool,
    /// It was going on when the data began.
    pub is_older: bool,
    /// When its metrics stop, if no service that had it to the end is seen to recover.
    pub data_until: Option<Time>,
}

pub fn is_felt(finding: &HealthFinding) -> bool {
    use FindingKind::*;
    finding.is_trouble() && matches!(finding.kind, Failing | Slow | Drop | Unready | Down)
}

impl Episode<'_> {
    fn takes(&self, (id, finding): Found, spread: usize) -> bool {
        let (own, steps) = (&self.stretch.steps, &finding.stretch.steps);
        let is_repeated = self.findings.iter().any(|(other, known)| {
            *other == id && known.check == finding.check && known.viewpoint == finding.viewpoint
        });
        // What is slow to show, such as a queue that grows, belongs to the trouble that its service has already.
        let is_involved = !is_felt(finding) && self.findings.iter().any(|(other, _)| *other == id);
        let is_near = steps.start <= own.start + spread;
        overlap(&(own.start..own.end + 1), steps)
            && (is_near || !self.is_older && (is_repeated || is_involved))
    }
}

/// In the order in which they began.
pub fn of<'s>(system: &'s System) -> Vec<Episode<'s>> {
    let all = system
        .services
        .iter()
        .enumerate()
        .flat_map(|(id, service)| service.findings.iter().map(move |finding| (id, finding)));
    let counts = |(_, finding): &Found| {
        finding.is_trouble()
            || finding.kind == FindingKind::Surge && finding.viewpoint == Viewpoint::Own
    };
    let mut all: Vec<Found> = all.filter(counts).collect();
    let has_ended = system.have_scrapes_ended();
    all.retain(|(_, finding)| !has_ended || finding.kind != FindingKind::Removed);
    all.sort_by_key(|(_, finding)| finding.stretch.steps.start);
    let (mut episodes, spread) = (Vec::<Episode>::new(), system.frame.steps_in(SPREAD).max(2));
    for (id, finding) in all {
        let is_older = finding.stretch.steps.start <= system.first_step;
        match episodes
            .iter_mut()
            .rev()
            .find(|episode| episode.is_older == is_older && episode.takes((id, finding), spread))
        {
            Some(episode) => episode.findings.push((id, finding)),
            None => episodes.push(Episode {
                stretch: finding.stretch.clone(),
                findings: vec![(id, finding)],
                is_felt: false,
                is_older,
                data_until: None,
            }),
        }
        // Once it is felt, it is over when that is, whatever a check still says.
        if let Some(episode) = episodes.iter_mut().rev().find(|episode| {
            episode
                .findings
                .last()
                .is_some_and(|(_, last)| std::ptr::eq(*last, finding))
        }) {
            episode.settle();
        }
    }
    for episode in &mut episodes {
        episode.data_until = episode.end_of_data(system.frame.steps_in(SPREAD));
    }
    episodes
}

impl Episode<'_> {
    fn settle(&mut self) {
        let Some((_, added)) = self.findings.last() else {
            return;
        };
        let is_first_felt = is_felt(added) && !self.is_felt;
        self.is_felt |= is_felt(added);
        let Stretch { steps, is_ongoing } = &mut self.stretch;
        if is_first_felt {
            (steps.end, *is_ongoing) = (added.stretch.steps.end, added.stretch.is_ongoing);
        } else if is_felt(added) || !self.is_felt || added.kind == FindingKind::Surge {
            (steps.end, *is_ongoing) = (
                steps.end.max(added.stretch.steps.end),
                *is_ongoing || added.stretch.is_ongoing,
            );
        }
    }

    /// None while it lasts, and if its metrics stop first.
    pub fn end(&self, system: &System) -> Option<Time> {
        system
            .frame
            .until(&self.stretch)
            .filter(|_| self.data_until.is_none())
    }

    fn end_of_data(&self, slack: usize) -> Option<Time> {
        let findings = self.findings.iter().map(|(_, finding)| finding);
        let last = findings.filter(|finding| {
            (is_felt(finding) || !self.is_felt)
                && finding.stretch.is_ongoing == self.stretch.is_ongoing
                && finding.stretch.steps.end + slack >= self.stretch.steps.end
        });
        let times: Option<Vec<Time>> = last.map(|finding| finding.data_until).collect();
        times?.into_iter().max()
    }

    /// The steps between it and a step.
    fn distance(&self, step: usize) -> usize {
        let Range { start, end } = self.stretch.steps;
        start.saturating_sub(step).max(if self.stretch.is_ongoing {
            0
        } else {
            step.saturating_sub(end)
        })
    }
}

/// The one that was asked about: that at `time`, and of `subject` if one is; else the one that goes on; else the latest.
pub fn asked(
    episodes: &[Episode],
    system: &System,
    time: Option<Time>,
    subject: Option<usize>,
) -> Option<usize> {
    let (all, frame) = (episodes.iter().enumerate(), &system.frame);
    let Some(step) = time.map(|time| frame.grid.nearest(time)) else {
        let rank = |episode: &Episode| {
            let Stretch { steps, is_ongoing } = &episode.stretch;
            // A service that was removed stays so.
            let is_ongoing = &(*is_ongoing
                && episode
                    .findings
                    .iter()
                    .any(|(_, finding)| finding.kind != FindingKind::Removed));
            let is_new = *is_ongoing && !episode.is_older;
            (
                is_new,
                *is_ongoing && episode.is_felt,
                !episode.is_older,
                if episode.stretch.is_ongoing {
                    steps.start
                } else {
                    steps.end
                },
            )
        };
        return all
            .max_by_key(|(_, episode)| rank(episode))
            .map(|(at, _)| at);
    };
    let (spread, late) = (frame.steps_in(SPREAD).max(2), frame.steps_in(LATE).max(3));
    let rank = |episode: &Episode| {
        let has_subject = episode.findings.iter().any(|(id, _)| Some(*id) == subject);
        let distance = episode.distance(step);
        let is_at = distance <= spread / 2;
        (
            !(has_subject && distance <= spread),
            episode.is_older,
            !is_at,
            is_at && !episode.stretch.is_ongoing && episode.stretch.steps.end <= step,
            if is_at {
                usize::from(!episode.is_felt)
            } else {
                distance
            },
            episode.stretch.steps.start.abs_diff(step),
        )
    };
    all.filter(|(_, episode)| {
        episode.distance(step) <= if episode.is_felt { late } else { spread * 2 }
    })
    .min_by_key(|(_, episode)| rank(episode))
    .map(|(at, _)| at)
}
