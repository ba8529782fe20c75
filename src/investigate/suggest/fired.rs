//! Which alerts fired in each episode, whether in time, and whether they reached anyone.

use std::collections::{BTreeMap, BTreeSet};

use super::{Setting, existing::ExistingRules};
use crate::{
    alerting,
    catalog::address::stem,
    investigate::{
        alerts::{self, evaluations::Evaluations},
        batch,
        cause::episodes::{Episode, Found},
        prelude::*,
        system::{System, service::Viewpoint, words::quoted},
    },
    series::stats,
};

/// An alert is late after this long: for trouble that users feel, and for other trouble.
const LATE: [Span; 2] = [Span::minutes(5), Span::minutes(30)];
/// An alert may see a trouble this much sooner than our checks do.
const EARLY: Span = Span::minutes(5);
/// An alert that fires this long after an episode is still about it, since its window holds the episode.
const AFTER: Span = Span::minutes(2);
/// The latest episodes on which today's rules are run, and how many rules on each.
const MOST_REPLAYED: usize = 20;
const MOST_RULES_REPLAYED: usize = 24;

/// An episode, with its times.
pub struct Trouble<'s> {
    pub episode: &'s Episode<'s>,
    /// The first step that shows it. It began after the step before.
    pub start: Time,
    pub end: Option<Time>,
    pub culprit: usize,
    pub services: BTreeSet<usize>,
    summary: String,
}

impl<'s> Trouble<'s> {
    pub fn new(system: &System, episode: &'s Episode<'s>, (culprit, finding): Found) -> Self {
        let hurt = episode.findings.iter().filter(|(_, one)| {
            one.impact.is_some() && one.viewpoint == Viewpoint::Own && !std::ptr::eq(*one, finding)
        });
        let worst = hurt.min_by_key(|(id, _)| {
            system
                .callers(*id)
                .filter(|caller| !system.services[*caller].watches_others())
                .count()
        });
        let effect = worst.map(|(id, one)| {
            format!(
                "The trouble reached {}: {}",
                quoted(&system.services[*id].name),
                one.message
            )
        });
        Self {
            episode,
            start: system.frame.since(&episode.stretch),
            end: system.frame.until(&episode.stretch),
            culprit,
            services: episode
                .findings
                .iter()
                .map(|(id, _)| *id)
                .chain([culprit])
                .collect(),
            summary: clip(
                &sentences([Some(finding.message.clone()), effect]).unwrap_or_default(),
                300,
            )
            .into(),
        }
    }

    /// Whether an alert that began to fire at a time may be about it. `step` is the precision of its own times.
    pub fn holds(&self, time: Time, step: Span) -> bool {
        // A check may outlast the failures that it caused.
        let last = self
            .episode
            .findings
            .iter()
            .map(|(_, one)| one.stretch.steps.end)
            .max()
            .unwrap_or(0);
        let longer =
            Span(step.0 * last.saturating_sub(self.episode.stretch.steps.end) as i64).min(EARLY);
        self.start - step - step <= time && self.end.is_none_or(|end| time <= end + longer + AFTER)
    }

    fn latest_in_time(&self) -> Time {
        self.start + LATE[usize::from(!self.episode.is_felt)]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UncoveredKind {
    NoAlert,
    ReachedNobody,
    Late,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Uncovered {
    /// Where it most likely began
    service: String,
    start: Time,
    /// Null while it lasts, which strict clients allow no schema to say.
    #[schemars(skip)]
    end: Option<Time>,
    kind: UncoveredKind,
    /// Requests failed or were slow, or something did not answer
    felt: bool,
    /// What happened
    summary: String,
    /// The alert that was late or reached nobody, and when it fired
    alert: Option<String>,
    fired_at: Option<Time>,
    /// A rule of today's that catches it
    caught_now_by: Option<String>,
}

struct FiredAlert {
    labels: Labels,
    start: Time,
    end: Time,
}

impl FiredAlert {
    fn name(&self) -> &str {
        self.labels.get("alertname").map_or("", String::as_str)
    }
}

/// How the alerts failed an episode, with the alert that fired for it, if any, and when.
type Miss = (UncoveredKind, Option<(String, Time)>);

/// What the alerts made of each episode.
#[derive(Default)]
pub struct AlertCoverage {
    /// By episode, what was wrong and with which alert. An episode that was covered is absent.
    lapses: BTreeMap<usize, Miss>,
    /// By episode, the index of a dead rule that would catch it once it is corrected.
    pub caught_by: BTreeMap<usize, usize>,
    /// By episode, a working rule that catches it though it did not fire then.
    caught_now_by: BTreeMap<usize, String>,
    /// The episodes that none of today's working rules catches.
    pub open: BTreeSet<usize>,
    /// The values of `severity` that alerts have had.
    pub severities: BTreeSet<String>,
}

struct AlertJudge<'a> {
    setting: &'a Setting<'a>,
    /// By the name of an alert, the services that its rules watch.
    watched: BTreeMap<&'a str, BTreeSet<usize>>,
}

impl AlertJudge<'_> {
    fn is_about(&self, alert: &FiredAlert, trouble: &Trouble) -> bool {
        let (system, step) = (self.setting.system, self.setting.system.frame.grid.step);
        let is_during = alert.end >= trouble.start - step
            && trouble.holds(alert.start.max(trouble.start), step);
        let is_new = alert.start >= trouble.start - EARLY - step || trouble.episode.is_older;
        let is_named = |id: &usize| {
            Some(stem(&system.services[*id].name))
                .is_some_and(|own| own.len() > 2 && alert.name().to_lowercase().contains(&own))
        };
        is_during
            && match (
                system.owner_of(&alert.labels),
                self.watched.get(alert.name()).filter(|all| !all.is_empty()),
            ) {
                (Some(owner), _)
                    if !system.services[owner].watches_others()
                        || trouble.services.contains(&owner) =>
                {
                    is_new && trouble.services.contains(&owner)
                }
                (_, Some(watched)) => is_new && !watched.is_disjoint(&trouble.services),
                // Nothing says what it is about, so it counts if it began with the episode.
                (_, None) => {
                    is_new
                        && (trouble.services.iter().any(is_named)
                            || !trouble.episode.is_older
                                && trouble.holds(alert.start, step)
                                && alert.start > system.frame.grid.time(system.first_step + 2))
                }
            }
    }

    /// None if an alert fired in time and reached someone, as far as is known.
    fn lapse<'f>(
        &self,
        trouble: &Trouble,
        alerts: impl Iterator<Item = &'f FiredAlert>,
    ) -> Option<Miss> {
        let mut best = (UncoveredKind::NoAlert, None);
        for alert in alerts.filter(|alert| self.is_about(alert, trouble)) {
            let receivers = self
                .setting
                .routes
                .as_ref()
                .and_then(|routes| routes.receivers_at(&alert.labels, alert.start));
            let kind = match receivers.is_some_and(|all| all.is_empty()) {
                true => UncoveredKind::ReachedNobody,
                false if alert.start > trouble.latest_in_time() && !trouble.episode.is_older => {
                    UncoveredKind::Late
                }
                false => return None,
            };
            if kind > best.0 {
                best = (kind, Some((clip(alert.name(), 200).into(), alert.start)));
            }
        }
        Some(best)
    }
}

/// In the order of their starts. None if they could not all be read.
async fn history(reader: Reader<'_>, grid: Grid) -> Option<Vec<FiredAlert>> {
    let firing = alerts::firing_series_of(None);
    let query = firing
        .query()
        .op("or", firing.over("max_over_time", grid.step));
    let found = Evaluations::<Labels>::of(reader, &query, grid)
        .await
        .complete()
        .ok()?;
    let mut all = Vec::new();
    for (labels, runs) in &found.present {
        let mut labels = labels.clone();
        labels.remove("alertstate");
        all.extend(runs.iter().map(|run| FiredAlert {
            labels: labels.clone(),
            start: found.grid.time(run.start),
            end: found.grid.time(run.end - 1),
        }));
    }
    all.sort_by_key(|alert| alert.start);
    Some(all)
}

/// What today's rules on an episode's services make of it, each alert with its rule's index.
async fn replay(
    reader: Reader<'_>,
    setting: &Setting<'_>,
    existing: &ExistingRules,
    trouble: &Trouble<'_>,
) -> Vec<(usize, FiredAlert)> {
    let (frame, step) = (
        setting.system.frame.grid,
        setting.interval.max(Span::seconds(15)),
    );
    let mut related = BTreeSet::new();
    for (service, finding) in &trouble.episode.findings {
        related.extend(existing.reading(
            &crate::catalog::related_names(&finding.reading.metric),
            *service,
        ));
    }
    let related: Vec<usize> = related.into_iter().take(MOST_RULES_REPLAYED).collect();
    let query = |at: &usize| {
        existing
            .dead
            .get(at)
            .and_then(|dead| dead.corrected.clone())
            .unwrap_or(Query::raw(&existing.rules()[*at].query))
    };
    let end = trouble
        .latest_in_time()
        .min(trouble.end.map_or(frame.end, |end| end + AFTER))
        .min(frame.end);
    let grid = Grid::aligned(
        trouble.start - EARLY - frame.step - Span::minutes(10),
        end,
        step,
    );
    let answers = batch::over(reader, &Vec::from_iter(related.iter().map(query)), grid).await;
    let mut alerts = Vec::new();
    for (number, at) in related.into_iter().enumerate() {
        let rule = &existing.rules()[at];
        for (labels, row) in answers.rows(number) {
            let mut present = Vec::new();
            (0..row.len())
                .filter(|at| !row[*at].is_nan())
                .for_each(|at| stats::extend(&mut present, at));
            let labels: Labels = labels
                .clone()
                .into_iter()
                .chain(rule.labels.clone())
                .chain([("alertname".into(), rule.name.clone())])
                .collect();
            let hold = (rule.waits().0.0 as u64).div_ceil(step.0 as u64) as usize;
            for one in alerting::episodes(&present, &[], hold, 0).0 {
                alerts.push((
                    at,
                    FiredAlert {
                        labels: labels.clone(),
                        start: grid.time(one.firing.start),
                        end: grid.time(one.firing.end - 1),
                    },
                ));
            }
        }
    }
    alerts
}

impl AlertCoverage {
    pub async fn read(reader: Reader<'_>, setting: &Setting<'_>, existing: &ExistingRules) -> Self {
        let mut judge = AlertJudge {
            setting,
            watched: BTreeMap::new(),
        };
        for (at, rule) in existing
            .rules()
            .iter()
            .enumerate()
            .filter(|(_, rule)| rule.is_alerting())
        {
            judge
                .watched
                .entry(&rule.name)
                .or_default()
                .extend(existing.services_of(at));
        }
        let fired = history(
            reader.part("alert_history").within(Share::Half),
            setting.system.frame.grid,
        )
        .await;
        let mut coverage = Self {
            severities: fired
                .iter()
                .flatten()
                .filter_map(|alert| alert.labels.get("severity").cloned())
                .collect(),
            ..Self::default()
        };
        let is_loaded = |alert: &&FiredAlert| {
            existing.loaded.is_none() || judge.watched.contains_key(alert.name())
        };
        for (at, trouble) in setting.troubles.iter().enumerate() {
            coverage.lapses.extend(
                fired
                    .as_ref()
                    .and_then(|all| judge.lapse(trouble, all.iter()))
                    .map(|lapse| (at, lapse)),
            );
            coverage.open.extend(
                judge
                    .lapse(trouble, fired.iter().flatten().filter(is_loaded))
                    .map(|_| at),
            );
        }
        let reader = reader.part("replays").within(Share::Half);
        for at in Vec::from_iter(coverage.open.iter().rev().take(MOST_REPLAYED).copied()) {
            let trouble = &setting.troubles[at];
            let mut alerts = replay(reader, setting, existing, trouble).await;
            alerts.retain(|(_, alert)| judge.lapse(trouble, [alert].into_iter()).is_none());
            match alerts
                .iter()
                .min_by_key(|(rule, _)| existing.dead.contains_key(rule))
            {
                Some((rule, _)) if existing.dead.contains_key(rule) => {
                    _ = coverage.caught_by.insert(at, *rule)
                }
                Some((_, alert)) => {
                    coverage.open.remove(&at);
                    coverage
                        .caught_now_by
                        .insert(at, clip(alert.name(), 200).into());
                }
                None => {}
            }
        }
        coverage
    }

    /// Those that users felt first, and then the latest.
    pub fn uncovered(
        &self,
        setting: &Setting,
        is_wanted: impl Fn(&Trouble) -> bool,
    ) -> Vec<Uncovered> {
        let shown = |(at, (kind, alert)): (&usize, &Miss)| {
            let (trouble, (alert, fired_at)) = (
                Some(&setting.troubles[*at]).filter(|one| is_wanted(one))?,
                alert.clone().unzip(),
            );
            Some(Uncovered {
                service: setting.system.services[trouble.culprit].name.clone(),
                start: trouble.start,
                end: trouble.episode.end(setting.system),
                kind: *kind,
                felt: trouble.episode.is_felt,
                summary: trouble.summary.clone(),
                alert,
                fired_at,
                caught_now_by: self.caught_now_by.get(at).cloned(),
            })
        };
        let mut all: Vec<Uncovered> = self.lapses.iter().rev().filter_map(shown).collect();
        all.sort_by_key(|one| !one.felt);
        all
    }
}
