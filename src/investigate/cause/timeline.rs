//! What happened to whom: releases, restarts, replicas, targets, reloads and alerts.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    events::{EventData, EventQuery},
    owners::Owners,
};
use crate::{
    catalog::{EventSourceKind, VERSION_LABELS, owners::is_pod},
    investigate::prelude::*,
    series::{
        cause::{
            EventKind, Happening,
            versions::{VersionChange, Versions},
        },
        nameless,
    },
};

#[derive(Clone, Serialize, JsonSchema)]
pub struct TimelineEvent {
    pub time: Time,
    pub kind: EventKind,
    pub labels: Labels,
    pub message: String,
}

/// Like moments of one owner that follow each other within this time are one event.
const SAME_EVENT: Span = Span::seconds(90);

/// One thing that happened to one series.
struct Moment {
    owner: Option<usize>,
    kind: EventKind,
    step: usize,
    labels: Labels,
    /// A pod, an instance, an alert or a change of version.
    what: String,
    count: usize,
}

/// The events in order, each with what the ranking needs of it. A rollout may take `reach` steps.
pub fn events(
    data: EventData,
    owners: &mut Owners,
    grid: Grid,
    reach: usize,
) -> Vec<(TimelineEvent, Option<Happening>)> {
    let (mut moments, mut killed) = (Vec::new(), BTreeSet::new());
    for ((name, kind, step), (labels, count)) in data.alerts.iter().flat_map(|all| all.iter()) {
        moments.push(Moment {
            owner: None,
            kind: *kind,
            step: *step,
            labels: labels.clone(),
            what: name.clone(),
            count: *count,
        });
    }
    for (at, source) in data.queries.iter().enumerate() {
        let table = data.answers.rows(at);
        match source.kind {
            EventSourceKind::Versions => {
                moments.extend(releases(table, &source.owner, owners, reach))
            }
            EventSourceKind::TerminationReason => {
                for (labels, row) in table.iter() {
                    killed.extend(
                        (1..row.len())
                            .filter(|step| !row[*step].is_nan())
                            .map(|step| (replica(labels), step)),
                    );
                }
            }
            _ => moments.extend(
                table
                    .iter()
                    .flat_map(|(labels, row)| changes(source, labels, row, owners)),
            ),
        }
    }
    for restart in moments
        .iter_mut()
        .filter(|one| one.kind == EventKind::Restart)
    {
        if (restart.step..restart.step + 3)
            .any(|step| killed.contains(&(restart.what.clone(), step)))
        {
            restart.kind = EventKind::OomKill;
        }
    }
    drop_side_effects(&mut moments, reach);
    merged(moments, (SAME_EVENT.0 / grid.step.0).max(2) as usize)
        .into_iter()
        .map(|(first, all)| tell(first, &all, owners, grid))
        .collect()
}

/// A series' pod, or else its instance.
fn replica(labels: &Labels) -> String {
    let pod = labels
        .iter()
        .find(|(label, _)| is_pod(label))
        .map(|pair| pair.1);
    pod.or(labels.get("instance")).cloned().unwrap_or_default()
}

/// The moments in one series of a query that has a value only where something changed.
fn changes(source: &EventQuery, labels: &Labels, row: &[f64], owners: &mut Owners) -> Vec<Moment> {
    use EventKind::*;

    let label = if labels.contains_key(&source.owner) {
        &source.owner
    } else {
        "job"
    };
    let is_of_a_node =
        label == "job" && labels.get("job").is_some_and(|job| job.starts_with("node"));
    let owner = owners.id(
        if is_of_a_node && labels.contains_key("instance") {
            "instance"
        } else {
            label
        },
        labels,
    );
    let moment = |step: usize| {
        let (kind, count) = match (source.kind, row[step]) {
            (EventSourceKind::Targets, 0.0) => (TargetDown, 1),
            (EventSourceKind::Targets, 1.0) => (TargetUp, 1),
            (EventSourceKind::Targets, 2.0) => (TargetAppeared, 1),
            (EventSourceKind::Targets, _) => (TargetVanished, 1),
            (EventSourceKind::Kills, _) => (OomKill, 1),
            (EventSourceKind::Replicas, change) if change < 0.0 => (ReplicasLost, -change as usize),
            (EventSourceKind::Replicas, change) => (ReplicasGained, change as usize),
            (EventSourceKind::Reloads, _) => (ConfigReload, 1),
            _ => (Restart, 1),
        };
        Moment {
            owner,
            kind,
            step,
            labels: nameless(labels),
            what: replica(labels),
            count,
        }
    };
    // Where the comparison reaches back over several steps, only the first is news.
    (1..row.len())
        .filter(|step| !row[*step].is_nan() && row[step - 1] != row[*step])
        .map(moment)
        .collect()
}

/// Pods come, go and restart in a rollout, and a missed scrape takes a target away for a moment.
fn drop_side_effects(moments: &mut Vec<Moment>, reach: usize) {
    use EventKind::*;

    let at = |kind: EventKind| {
        moments
            .iter()
            .filter(|one| one.kind == kind)
            .map(|one| (one.owner, one.step))
            .collect::<BTreeSet<_>>()
    };
    let [releases, rollbacks, kills, comings, goings] = [
        NewVersion,
        Rollback,
        OomKill,
        TargetAppeared,
        TargetVanished,
    ]
    .map(at);
    let near = |all: &BTreeSet<(Option<usize>, usize)>, one: &Moment| {
        all.range((one.owner, one.step.saturating_sub(reach))..=(one.owner, one.step + reach))
            .next()
            .is_some()
    };
    let releases: BTreeSet<_> = releases.union(&rollbacks).copied().collect();
    moments.retain(|one| match one.kind {
        Restart => !near(&releases, one) && !near(&kills, one),
        TargetAppeared => !near(&releases, one) && !near(&goings, one),
        TargetVanished => !near(&releases, one) && !near(&comings, one),
        ReplicasLost | ReplicasGained => !near(&releases, one),
        _ => true,
    });
}

fn releases(
    table: &[(Labels, Vec<f64>)],
    label: &str,
    owners: &mut Owners,
    reach: usize,
) -> Vec<Moment> {
    let mut by_owner: BTreeMap<usize, Versions> = BTreeMap::new();
    for (labels, row) in table {
        let version = VERSION_LABELS.iter().find_map(|name| labels.get(*name));
        let owner = owners
            .id(label, labels)
            .or_else(|| owners.id("job", labels));
        if let Some((owner, version)) = owner.zip(version) {
            by_owner.entry(owner).or_default().add(version, row);
        }
    }
    let moments = |(owner, versions): (&usize, &Versions)| {
        let moment = |change: VersionChange| Moment {
            owner: Some(*owner),
            kind: change.kind,
            step: change.step,
            labels: Labels::new(),
            what: format!("{:?} to {:?}", clip(change.from, 120), clip(change.to, 120)),
            count: 1,
        };
        versions
            .changes(reach)
            .into_iter()
            .map(moment)
            .collect::<Vec<_>>()
    };
    by_owner.iter().flat_map(moments).collect()
}

fn merged(mut moments: Vec<Moment>, reach: usize) -> Vec<(Moment, Vec<(String, usize)>)> {
    let key = |one: &Moment| {
        (
            one.owner,
            one.kind,
            (one.owner.is_none() || one.kind <= EventKind::Rollback).then(|| one.what.clone()),
        )
    };
    moments.sort_by_key(|one| (key(one), one.step));
    let mut groups: Vec<(Moment, Vec<(String, usize)>)> = Vec::new();
    let mut latest = 0;
    for moment in moments {
        let (part, before) = (
            (moment.what.clone(), moment.count),
            std::mem::replace(&mut latest, moment.step),
        );
        match groups
            .last_mut()
            .filter(|(first, _)| key(first) == key(&moment) && moment.step <= before + reach)
        {
            Some((_, all)) => all.push(part),
            None => groups.push((moment, vec![part])),
        }
    }
    groups.sort_by_key(|(first, _)| (first.step, first.kind));
    groups
}

fn tell(
    first: Moment,
    all: &[(String, usize)],
    owners: &Owners,
    grid: Grid,
) -> (TimelineEvent, Option<Happening>) {
    use EventKind::*;
    let distinct = all
        .iter()
        .map(|part| &part.0)
        .collect::<BTreeSet<_>>()
        .len();
    let which = match distinct {
        1 => format!("{:?}", clip(&first.what, 80)),
        _ => format!("{:?} and {} more", clip(&first.what, 80), distinct - 1),
    };
    let count: usize = all.iter().map(|part| part.1).sum();
    let owner = first.owner.map(|id| owners.name(id)).unwrap_or_default();
    let message = match first.kind {
        NewVersion => format!("The version of {owner} changed from {}.", first.what),
        Rollback => format!(
            "The version of {owner} was rolled back from {}.",
            first.what
        ),
        TargetUp => format!("{owner} answers scrapes again: {which}."),
        AlertResolved => format!("The alert {which} stopped firing."),
        Symptom | Recovery => first.what.clone(),
        ConfigReload => format!("{owner} reloaded its configuration."),
        OomKill => format!("{owner} ran out of memory: {which}."),
        Restart => format!("{owner} restarted: {which}."),
        ReplicasLost => format!("{owner} lost {count} of its replicas."),
        ReplicasGained => format!("{owner} gained {count} replicas."),
        TargetDown => format!("{owner} stopped answering scrapes: {which}."),
        TargetVanished => format!("{owner} lost targets: {which}."),
        TargetAppeared => format!("{owner} got new targets: {which}."),
        AlertBegan => format!(
            "The alert {which} began to fire{}.",
            if count > 1 {
                format!(", {count} times")
            } else {
                String::new()
            }
        ),
    };
    let mut labels = first
        .owner
        .map_or(first.labels.clone(), |id| owners.labels[id].clone());
    labels.extend(first.labels.into_iter().filter(|(label, _)| {
        distinct == 1 && is_pod(label) && matches!(first.kind, OomKill | Restart | TargetDown)
    }));
    let happening = first.owner.map(|owner| Happening {
        owner,
        kind: first.kind,
        step: first.step,
    });
    (
        TimelineEvent {
            time: grid.time(first.step),
            kind: first.kind,
            labels,
            message,
        },
        happening,
    )
}

/// The events that matter most, in order: changes before mishaps, and those near `around` first.
pub fn chosen(events: &[TimelineEvent], around: Time, most: usize) -> Vec<TimelineEvent> {
    let mut events: Vec<&TimelineEvent> = events.iter().collect();
    let weight = |event: &TimelineEvent| match event.kind {
        kind if kind <= EventKind::ConfigReload => 1,
        EventKind::TargetAppeared | EventKind::ReplicasGained => 100,
        _ => 10,
    };
    events.sort_by_key(|event| weight(event) * (event.time - around).0.abs().max(SAME_EVENT.0));
    events.truncate(most);
    events.sort_by_key(|event| (event.time, event.kind));
    events.into_iter().cloned().collect()
}
