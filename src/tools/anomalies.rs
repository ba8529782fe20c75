//! `find_anomalies`.

use std::collections::{BTreeMap, BTreeSet};

use promql_parser::parser::Expr;

use super::{
    args::{Step, Window},
    prelude::*,
    probe::{CHUNK, History, Probe, Reading, nameless},
};
use crate::{
    prometheus::metadata,
    promql,
    series::{
        Table,
        anomaly::{Finding, Kind, Search, SetAside, Trait},
        model::Pace,
    },
    text::{figures, round, sentences},
};

const FIRST_LOOK: usize = 240;
const FINEST: Span = Span::seconds(15);
const DAY: Span = Span::hours(24);
const WEEK: Span = Span::hours(7 * 24);

#[derive(Deserialize, JsonSchema)]
pub struct FindAnomalies {
    /// PromQL, such as sum by (pod) (rate(errors_total[5m]))
    query: String,
    #[serde(flatten)]
    window: Window,
    /// Also compare with the period this much earlier, such as 1d or 1w
    baseline_offset: Option<Step>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Anomaly {
    labels: Labels,
    kind: Kind,
    onset: Time,
    /// Absent if it goes on
    end: Option<Time>,
    /// Absent if the series appeared. For unlike_peers, a typical peer's figure
    before: Option<f64>,
    /// The new level, or a spike's peak. Absent if the series vanished
    after: Option<f64>,
    /// For unlike_peers, what the figures are: the mean, or the distance from lows to highs
    differs_in: Option<Trait>,
    /// The series is a counter, and the values are its rate a second
    as_rate: Option<bool>,
    /// Grows with the change against the level, and with how long it lasted
    score: f64,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Shared {
    label: String,
    value: String,
    /// Changed series that have it
    changed: usize,
    /// All series that have it
    of: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Anomalies {
    #[serde(flatten)]
    grid: Grid,
    /// When the data begins, if that is after start_time
    data_since: Option<Time>,
    series: usize,
    changed_series: usize,
    total: usize,
    anomalies: Vec<Anomaly>,
    /// Label values that set the changed series apart
    shared_labels: Vec<Shared>,
    /// What most series did at once, in a typical one's values
    common_movement: Vec<Anomaly>,
    /// Series that move and are not reported
    set_aside: Option<SetAside>,
    queries: Vec<String>,
    truncated: bool,
    note: Option<String>,
}

impl Tool for FindAnomalies {
    const SPEC: Spec = Spec::new(
        "find_anomalies",
        "Find anomalies",
        Api::Core,
        "Which series of a query changed, when, and from what to what: shifts, ramps, spikes, series that vanished, \
         appeared or are unlike their peers, ranked, with the labels they share. By default over the last 3 hours.",
    );
    type Output = Anomalies;

    async fn run(self, cx: &Context<'_>) -> Outcome<Anomalies> {
        let probe = Probe::new(cx);
        let (start, end) = self.window.or_last(Span::hours(3), cx.now);
        let end = end.min(cx.now).max(start);
        let parsed = promql::parse(&self.query).ok();
        let window = parsed.as_ref().and_then(promql::rate_window);
        let (grid, mut table, history) = self.fetch(&probe, start, end, window).await?;
        let pace = Pace {
            step: grid.step,
            window,
        };
        let baseline = self.baseline(&probe, grid, &mut table).await?;
        let is_counter = is_counter(cx, parsed.as_ref()).await;
        let named_so = |labels: &Labels| {
            is_counter.unwrap_or_else(|| {
                labels
                    .get("__name__")
                    .is_some_and(|name| promql::is_named_as_counter(name))
            })
        };
        cx.breathe().await;
        let mut search = Search::new(table, pace, named_so).await;
        search.run().await;
        if let Some((baseline, Step(offset))) = baseline.zip(self.baseline_offset) {
            search.compare_with(baseline, offset);
        }
        if history.since.is_none() {
            self.consult_the_past(&probe, grid, &mut search).await;
        } else {
            search.have_no_past();
        }
        let (findings, set_aside) = search.finish();
        let describe = |is_common: bool| {
            let chosen = findings
                .iter()
                .filter(|(finding, _)| finding.is_common == is_common);
            chosen
                .map(|(finding, score)| describe(&search, finding, *score, grid))
                .collect::<Vec<_>>()
        };
        let (mut anomalies, mut common_movement) = (describe(false), describe(true));
        common_movement.truncate(3);
        let is_too_short = search.has_too_few_samples();
        let has_rates = search.natures.iter().any(|nature| nature.is_rate);
        let labels = search.into_labels();
        let reading = Reading::of(&self.query, grid, labels.len())
            .filter(|_| grid.step > Span::minutes(1) && !has_rates);
        if let Some(reading) = reading {
            self.add_spikes_between_steps(&probe, grid, end, reading, &labels, &mut anomalies)
                .await;
        }
        let changed: BTreeSet<&Labels> = anomalies.iter().map(|one| &one.labels).collect();
        let shared_labels = shared(&changed, &labels);
        let total = anomalies.len();
        let verdict = match total {
            _ if labels.is_empty() => Some(format!("The query gives no series; range_query says why. The time now is {}.", cx.now)),
            0 if is_too_short => Some("There are too few samples to tell a change from noise. Ask for a longer range.".into()),
            0 if common_movement.is_empty() => Some("Nothing stands out. A change before start_time shows with a longer range or baseline_offset.".into()),
            0 => Some("No series stands out from the others, but see common_movement.".into()),
            _ => None,
        };
        let left_out = set_aside.in_words();
        let budget = cx.budget(None);
        Ok(budget.fill(total.min(budget.room.cap.unwrap_or(25)), |shown| Anomalies {
            grid,
            data_since: history.since,
            series: labels.len(),
            changed_series: changed.len(),
            total,
            anomalies: anomalies[..shown].to_vec(),
            shared_labels: shared_labels.clone(),
            common_movement: common_movement.clone(),
            set_aside: left_out.is_some().then_some(set_aside),
            queries: probe.queries(),
            truncated: shown < total,
            note: sentences([
                history.caveat(start, end),
                verdict.clone(),
                (shown < total).then(|| format!("The {shown} most important of {total}. Add label matchers for others.")),
                left_out.clone(),
            ]),
        }))
    }
}

impl FindAnomalies {
    /// A first look counts the series and finds where they begin, and so decides how fine a step they can be held at.
    async fn fetch(
        &self,
        probe: &Probe<'_>,
        start: Time,
        end: Time,
        window: Option<Span>,
    ) -> Result<(Grid, Table, History), Failure> {
        let grid = |start: Time, points: usize| {
            let step = (end - start)
                .round_step_for(points)
                .max(FINEST.min((end - start).round_step_for(60)));
            Grid::aligned((start + step - Span(1)).min(end), end, step)
        };
        let coarse = grid(start, FIRST_LOOK);
        let table = probe.table(&self.query, coarse).await?;
        let mut history = History::default();
        if table.values().all(|row| row[0].is_nan()) {
            history = probe.history(&self.query, start, end).await;
        }
        // A rate is too low until its first window is full.
        let from = history.since.map_or(start, |since| {
            (since + window.unwrap_or_default()).min(since + Span((end - since).0 / 2))
        });
        let fine = grid(
            from,
            (probe.cx.config().limits.values / table.len().max(1)).min(9 * CHUNK - 1),
        );
        if from == start && fine.step >= coarse.step {
            return Ok((coarse, table, history));
        }
        let finer = probe.optional("A finer step", probe.table(&self.query, fine).await);
        Ok(match finer {
            Some(finer) => (fine, finer, history),
            None => (coarse, table, history),
        })
    }

    /// The period that the caller compares with. Series that only it has join the table, as absent.
    async fn baseline(
        &self,
        probe: &Probe<'_>,
        grid: Grid,
        table: &mut Table,
    ) -> Result<Option<Table>, Failure> {
        let Some(Step(offset)) = self.baseline_offset else {
            return Ok(None);
        };
        let then = probe.table(&self.query, grid.earlier(offset)).await?;
        if then.is_empty() {
            probe.cx.notices().warn(format!(
                "There is no data {offset} earlier, so nothing was compared with it."
            ));
            return Ok(None);
        }
        for labels in then.keys() {
            table
                .entry(labels.clone())
                .or_insert_with(|| vec![f64::NAN; grid.points()]);
        }
        Ok(Some(then))
    }

    /// Drops the findings that are the series' habits or cycles. Earlier data is read only while there are findings.
    async fn consult_the_past(&self, probe: &Probe<'_>, grid: Grid, search: &mut Search) {
        let read = async |part: &str, grid: Grid| {
            probe
                .optional(part, probe.table(&self.query, grid).await)
                .filter(|table| !table.is_empty())
        };
        let config = probe.cx.config();
        if search.has_changes() && grid.end - grid.start < DAY {
            let affordable = Span(
                grid.step.0 * (config.limits.values / search.labels.len()).min(CHUNK - 1) as i64,
            );
            let allowed = config.policy.max_range.map_or(DAY, |most| Span(most.0 / 2));
            let before = Grid::aligned(
                grid.start - DAY.min(affordable).min(allowed),
                grid.start - grid.step,
                grid.step,
            );
            if let Some(table) = read("The time before the range", before).await {
                search.drop_habits(table).await;
            }
        }
        for offset in [DAY, WEEK] {
            if search.has_cycle_like()
                && grid.end - grid.start <= offset + grid.step
                && let Some(table) = read("An earlier day", grid.earlier(offset)).await
            {
                search.drop_cycles(table, offset);
            }
        }
    }

    /// Between coarse steps a brief spike can hide, so each step's extremes are looked at too.
    async fn add_spikes_between_steps(
        &self,
        probe: &Probe<'_>,
        grid: Grid,
        end: Time,
        reading: Reading,
        labels: &[Labels],
        anomalies: &mut Vec<Anomaly>,
    ) {
        let grid = Grid {
            end: grid.end + grid.step,
            ..grid
        };
        let Some((lows, highs)) = probe.extremes(&self.query, grid, end, reading).await else {
            return;
        };
        let named: BTreeMap<Labels, &Labels> = labels
            .iter()
            .map(|labels| (nameless(labels), labels))
            .collect();
        for (table, sign) in [(highs, 1.0), (lows, -1.0)] {
            let mut search = Search::new(
                table,
                Pace {
                    step: grid.step,
                    window: None,
                },
                |_| false,
            )
            .await;
            search.run().await;
            for (finding, score) in search.finish().0 {
                if finding.kind != Kind::Spike
                    || finding.is_common
                    || (finding.after - finding.before) * sign < 0.0
                {
                    continue;
                }
                let mut spike = describe(&search, &finding, score, grid);
                spike.onset = spike.onset.min(end);
                spike.end = spike.end.map(|time| time.min(end));
                spike.labels = named
                    .get(&spike.labels)
                    .map_or(spike.labels.clone(), |labels| (*labels).clone());
                let is_same = |known: &&mut Anomaly| {
                    known.labels == spike.labels
                        && (known.onset - spike.onset).0.abs() <= 3 * grid.step.0
                };
                match anomalies.iter_mut().find(is_same) {
                    Some(known) if known.kind == Kind::Spike => known.after = spike.after,
                    Some(_) => {}
                    None => anomalies.push(spike),
                }
            }
        }
        anomalies.sort_by(|a, b| b.score.total_cmp(&a.score));
    }
}

/// Whether the query gives counters as they are. None where only each series' name can say.
async fn is_counter(cx: &Context<'_>, query: Option<&Expr>) -> Option<bool> {
    let mut inner = promql::unwrapped(query?);
    while let Expr::Aggregate(node) = inner
        && ["sum", "max"].contains(&node.op.to_string().as_str())
    {
        inner = promql::unwrapped(&node.expr);
    }
    let Expr::VectorSelector(selector) = inner else {
        return None;
    };
    let name = promql::name(selector)?;
    if name.ends_with("_total") {
        return Some(promql::is_named_as_counter(name));
    }
    let declared = metadata::fetch(cx.api(), Some(name))
        .await
        .unwrap_or_default();
    Some(
        match declared
            .get(name)
            .and_then(|all| all.first())
            .map(|about| about.r#type.as_str())
        {
            Some("counter") => true,
            Some("gauge") => false,
            _ => promql::is_named_as_counter(name),
        },
    )
}

fn describe(search: &Search, finding: &Finding, score: f64, grid: Grid) -> Anomaly {
    let (before, after) = figures(finding.before, finding.after);
    Anomaly {
        labels: if finding.is_common {
            Labels::new()
        } else {
            search.labels[finding.series].clone()
        },
        kind: finding.kind,
        onset: grid.time(finding.onset),
        end: finding.end.map(|end| grid.time(end)),
        before: before.is_finite().then_some(before),
        after: after.is_finite().then_some(after),
        differs_in: finding.differs_in,
        as_rate: search.natures[finding.series].is_rate.then_some(true),
        score: round(score, 2),
    }
}

/// The label values that most changed series have, and that are rarer among the rest; the most telling first.
fn shared(changed: &BTreeSet<&Labels>, all: &[Labels]) -> Vec<Shared> {
    let mut counts: BTreeMap<(&String, &String), (usize, usize)> = BTreeMap::new();
    changed
        .iter()
        .copied()
        .flatten()
        .for_each(|pair| counts.entry(pair).or_default().0 += 1);
    all.iter()
        .flatten()
        .for_each(|pair| _ = counts.get_mut(&pair).map(|count| count.1 += 1));
    let counted = counts
        .into_iter()
        .map(|((label, value), (changed, of))| Shared {
            label: label.clone(),
            value: value.clone(),
            changed,
            of,
        });
    let is_telling = |one: &Shared| {
        one.changed * 2 > changed.len() && one.changed * all.len() * 2 >= 3 * one.of * changed.len()
    };
    let mut found: Vec<_> = counted.filter(is_telling).collect();
    found.sort_by_key(|one| std::cmp::Reverse(1000 * one.changed / (one.of + changed.len())));
    found.truncate(5);
    found
}
