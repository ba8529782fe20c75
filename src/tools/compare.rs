//! `compare`.

use std::collections::BTreeMap;

use super::{
    args::{Step, Window},
    empty,
    prelude::*,
    probe::{Probe, nameless},
};
use crate::{
    promql::is_named_as_counter,
    series::{
        comparison::{Difference, Group},
        model::{Pace, samples},
    },
    text::{figures, round, sentences},
};

const POINTS: usize = 120;
/// A steady difference of this share is not called noise on no better ground than that other groups differ too.
const LARGE: f64 = 0.2;

#[derive(Deserialize, JsonSchema)]
pub struct Compare {
    /// PromQL with a series for each pod or instance
    query: String,
    /// Labels that make the groups, such as version or zone
    #[serde(default)]
    by: Vec<String>,
    /// Compare with this much earlier, such as 1w, and not with the rest
    baseline_offset: Option<Step>,
    #[serde(flatten)]
    window: Window,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Part {
    start: Time,
    end: Time,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Compared {
    labels: Labels,
    series: usize,
    /// The mean of its samples, in the time that it shares with the baseline
    level: Option<f64>,
    /// The same for the rest, or for the earlier period
    baseline: Option<f64>,
    difference: Option<f64>,
    ratio: Option<f64>,
    /// A smaller difference may be chance
    margin: Option<f64>,
    /// Absent where there is too little to tell, or it differs in a part of the range alone
    beyond_noise: Option<bool>,
    differs_during: Option<Part>,
    #[serde(skip)]
    rank: f64,
    #[serde(skip)]
    is_of_another_time: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Comparison {
    #[serde(flatten)]
    grid: Grid,
    /// When the data begins, if that is after the start of either period
    data_since: Option<Time>,
    total: usize,
    /// Those beyond the noise first, then the most different
    groups: Vec<Compared>,
    queries: Vec<String>,
    truncated: bool,
    note: Option<String>,
}

impl Compare {
    /// Also gives whether any series was a counter.
    async fn groups(
        &self,
        probe: &Probe<'_>,
        grid: Grid,
    ) -> Result<(BTreeMap<Labels, Group>, bool), Failure> {
        let by: Vec<&str> = self
            .by
            .iter()
            .flat_map(|labels| labels.split(','))
            .map(str::trim)
            .collect();
        let (table, mut has_counters) = (probe.table(&self.query, grid).await?, false);
        if let Some(lacking) = by.iter().find(|label| {
            !table.is_empty() && table.keys().all(|labels| !labels.contains_key(**label))
        }) {
            let there: Vec<&String> = table
                .keys()
                .take(1)
                .flat_map(Labels::keys)
                .take(30)
                .collect();
            return Err(Failure::invalid(format!(
                "by: the query's series have no label {lacking:?}, only {there:?}. Keep it in the aggregation."
            )));
        }
        let mut groups: BTreeMap<Labels, Group> = BTreeMap::new();
        for (labels, mut row) in table {
            if labels
                .get("__name__")
                .is_some_and(|name| is_named_as_counter(name))
                && samples::behaves_as_counter(&row)
            {
                has_counters |= samples::prepare(
                    &mut row,
                    true,
                    Pace {
                        step: grid.step,
                        window: None,
                    },
                )
                .is_rate;
            }
            let mut key = nameless(&labels);
            // Pods are others after a week, so without `by` an earlier period is compared as a whole.
            key.retain(|label, _| {
                if by.is_empty() {
                    self.baseline_offset.is_none()
                        || crate::series::roles::of(label) != crate::series::roles::Role::Replica
                } else {
                    by.contains(&label.as_str())
                }
            });
            let group = groups.entry(key).or_default();
            *group = group.with(&Group::of(&row), 1.0);
        }
        groups.retain(|_, group| group.series > 0);
        Ok((groups, has_counters))
    }
}

impl Tool for Compare {
    const SPEC: Spec = Spec::new(
        "compare",
        "Compare groups or periods",
        Api::Core,
        "Is a canary, a zone or today worse than the rest or than before, beyond the noise? By default over the last hour.",
    );
    type Output = Comparison;

    async fn run(self, cx: &Context<'_>) -> Outcome<Comparison> {
        let probe = Probe::new(cx);
        let (start, end) = self.window.or_last(Span::hours(1), cx.now);
        let step = (end - start).round_step_for(POINTS);
        let grid = Grid::aligned(
            (start + step - Span(1)).min(end.min(cx.now)),
            end.min(cx.now),
            step,
        );
        let (groups, has_counters) = self.groups(&probe, grid).await?;
        let back = self.baseline_offset.map_or(Span(0), |step| step.0);
        let history = probe.history(&self.query, start - back, end).await;
        let mut all: Vec<Compared> = Vec::new();
        if self.baseline_offset.is_some() {
            let mut earlier = self.groups(&probe, grid.earlier(back)).await?.0;
            for (labels, group) in &groups {
                all.push(compared(
                    grid,
                    labels,
                    group,
                    group.against(
                        &earlier.remove(labels).unwrap_or_default(),
                        (0.0, 0.0),
                        groups.len(),
                    ),
                ));
            }
            all.extend(earlier.iter().map(|(labels, then)| {
                compared(
                    grid,
                    labels,
                    &Group::default(),
                    Group::default().against(then, (0.0, 0.0), 1),
                )
            }));
        } else {
            let everything = groups
                .values()
                .fold(Group::default(), |all, group| all.with(group, 1.0));
            let within = groups
                .values()
                .map(Group::scatter)
                .fold((0.0, 0.0), |all, one| (all.0 + one.0, all.1 + one.1));
            for (labels, group) in &groups {
                let rest = everything.with(group, -1.0);
                // Where each group is one series, how the others differ among themselves is the noise.
                let scatter = if within.1 >= 2.0 {
                    within
                } else {
                    rest.scatter()
                };
                let mut difference = group.against(&rest, scatter, groups.len());
                let apart = (difference.level - difference.other).abs();
                let large = LARGE * difference.level.abs().max(difference.other.abs());
                let is_steady_and_large = apart > difference.margin_in_time.max(large);
                if within.1 < 2.0 && is_steady_and_large && apart <= difference.margin {
                    difference.margin = f64::NAN;
                }
                all.push(compared(grid, labels, group, difference));
            }
        }
        // Of two groups, each is as far from the other; the smaller, and then the higher, is the one asked about.
        let size = |one: &Compared| one.difference.map_or(-1.0, f64::abs);
        all.sort_by(|a, b| {
            b.rank
                .total_cmp(&a.rank)
                .then(size(b).total_cmp(&size(a)))
                .then(a.series.cmp(&b.series))
                .then(
                    b.level
                        .partial_cmp(&a.level)
                        .unwrap_or(std::cmp::Ordering::Equal),
                )
        });
        let caveats = sentences([
            history.caveat(start - back, end),
            has_counters.then(|| "Counters were compared by their rate a second.".into()),
            all.iter().any(|one| one.is_of_another_time).then(|| "Some groups have no verdict because they and their baseline have data at different times, so traffic alone may make the difference. Compare a time when both ran, or use baseline_offset without by.".into()),
            all.iter().any(|one| one.difference.is_some() && one.margin.is_none() && !one.is_of_another_time).then(|| "Some groups differ steadily and by much, but one series each cannot show whether that is chance. For a verdict, give a series for each pod and group them with by.".into()),
            match all.len() {
                0 => Some(empty::in_words(cx, &self.query, grid).await),
                _ if all.iter().all(|one| one.difference.is_none()) => Some("There is nothing to compare with: only one group, or no data in the earlier period.".into()),
                _ if all.iter().any(|one| one.differs_during.is_some()) => Some("Groups with differs_during are far from their baseline in that part of the range alone, which a mean of the whole range blurs. Compare that part, or ask find_anomalies.".into()),
                _ => all.iter().all(|one| one.beyond_noise == Some(false)).then(|| "No difference is beyond the noise.".into()),
            },
        ]);
        Ok(cx.budget(None).fill(all.len().min(30), |shown| Comparison {
            grid,
            data_since: history.since,
            total: all.len(),
            groups: all[..shown].to_vec(),
            queries: probe.queries(),
            truncated: shown < all.len(),
            note: sentences([
                caveats.clone(),
                (shown < all.len())
                    .then(|| format!("The {shown} most different of {}.", all.len())),
            ]),
        }))
    }
}

fn compared(
    grid: Grid,
    labels: &Labels,
    group: &Group,
    Difference {
        level,
        other,
        margin,
        margin_in_time,
        far_apart,
    }: Difference,
) -> Compared {
    let finite = |value: f64| value.is_finite().then_some(value);
    let beyond_noise = finite(level - other + margin)
        .map(|_| (level - other).abs() > margin.max(1e-9 * level.abs()));
    let time =
        |share: f64| grid.time(((share * grid.points() as f64) as usize).min(grid.points() - 1));
    let differs_during = far_apart
        .filter(|_| beyond_noise == Some(false))
        .map(|(from, to)| Part {
            start: time(from),
            end: time(to),
        });
    let beyond_noise = beyond_noise.filter(|_| differs_during.is_none());
    let is_real = beyond_noise == Some(true) || differs_during.is_some();
    let (baseline, shown) = figures(other, level);
    let apart = round((level - other).abs() / level.abs().max(other.abs()), 6);
    Compared {
        labels: labels.clone(),
        series: group.series,
        level: finite(shown),
        baseline: finite(baseline),
        difference: finite(round(level - other, 3)),
        ratio: finite(round(level / other, 4)),
        margin: finite(round(margin, 2)),
        beyond_noise,
        differs_during,
        rank: if is_real { 1.0 + apart } else { 0.0 },
        is_of_another_time: (level - other).is_finite() && margin_in_time.is_nan(),
    }
}
