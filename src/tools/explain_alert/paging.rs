//! Follows an alert from its rule to the people: did it fire, did Alertmanager get it, and did the notification go out.

use serde_json::Value;

use super::history::grid;
use crate::{
    alertmanager::Received,
    prometheus::{alerts::Alert, rules::Rule},
    promql::quote,
    tools::{
        active_alerts,
        backtest::evaluations::Evaluations,
        delivery::{Dispatch, Fate},
        prelude::*,
        probe::Probe,
    },
};

/// "Last night" is this far from any time that is given for it.
pub const AROUND: Span = Span::hours(3);

#[derive(Clone, Serialize, JsonSchema)]
pub struct Delivery {
    /// Whether Alertmanager holds it; absent for a past time, and while it is pending
    received: Option<bool>,
    receivers: Vec<String>,
    notifies: bool,
    inhibited_by: Option<Labels>,
    pub verdict: String,
}

/// Also gives the ids of the silences that mute it.
pub fn follow(dispatch: &Dispatch, alert: &Alert) -> (Delivery, Fate, Vec<String>) {
    let received = dispatch
        .received
        .as_deref()
        .filter(|_| alert.state == "firing");
    let held = received.and_then(|all| Received::of(&alert.labels, all));
    let fate = dispatch.fate(&held.map_or_else(
        || dispatch.as_sent(&alert.labels),
        |held| held.labels.clone(),
    ));
    let mut silenced_by: Vec<String> = fate
        .silences
        .iter()
        .map(|one| one.id.clone())
        .chain(held.iter().flat_map(|held| held.status.silenced_by.clone()))
        .collect();
    silenced_by.sort();
    silenced_by.dedup();
    let is_lost = received.is_some() && held.is_none();
    let verdict = match () {
        () if is_lost => format!(
            "Alertmanager does not have it, so nobody is notified: check Prometheus's alerting and alert_relabel_configs. If it arrived: {}",
            fate.verdict
        ),
        () if alert.state != "firing" => format!(
            "It is only pending, so nothing is sent. If it fired: {}",
            fate.verdict
        ),
        () => fate.verdict.clone(),
    };
    let delivery = Delivery {
        received: received.map(|_| held.is_some()),
        receivers: fate.receivers.clone(),
        notifies: fate.notifies && !is_lost && alert.state == "firing",
        inhibited_by: fate.inhibitions.first().and_then(|one| one.by.clone()),
        verdict,
    };
    (delivery, fate, silenced_by)
}

/// What the servers' own metrics say of failures on the way, in the hour around a time.
pub async fn failures(probe: &Probe<'_>, kinds: &[String], time: Time) -> Vec<String> {
    let (cx, mut found) = (probe.cx, Vec::new());
    let at = (time + Span::minutes(30)).min(cx.now);
    let rose = |counter: &str| format!("increase({counter}[1h])");
    let failed = format!(
        "sum by (integration) ({}) > 0",
        rose(&format!(
            "alertmanager_notifications_failed_total{{{}}}",
            quote::any_of("integration", kinds)
        ))
    );
    let lost = format!(
        "sum({} or {}) > 0",
        rose("prometheus_notifications_errors_total"),
        rose("prometheus_notifications_dropped_total")
    );
    let (failed, lost, is_scraped) = futures::join!(
        probe.vector(&failed, at),
        probe.number(&lost, at),
        probe.any("alertmanager_notifications_total", at)
    );
    for (labels, count) in failed
        .unwrap_or_default()
        .into_iter()
        .filter(|_| !kinds.is_empty())
    {
        found.push(format!(
            "About {} notifications by {:?} failed in that hour; Alertmanager's log says why.",
            count.ceil(),
            labels.get("integration").map_or("", String::as_str)
        ));
    }
    found.extend(lost.ok().flatten().map(|count| {
        format!(
            "Prometheus failed to hand about {} alerts to Alertmanager in that hour.",
            count.ceil()
        )
    }));
    if !kinds.is_empty() && found.is_empty() && !is_scraped.unwrap_or(false) {
        found.push("Alertmanager's own metrics are not here, so whether the notification went out is not known.".into());
    }
    found
}

/// Whether Prometheus is known to have no Alertmanager to send to.
pub async fn sends_nowhere(cx: &Context<'_>) -> bool {
    cx.source.config.has(Api::Alertmanagers)
        && cx
            .api()
            .tree::<Value>(Request::get("/api/v1/alertmanagers"))
            .await
            .is_ok_and(|found| {
                found["activeAlertmanagers"]
                    .as_array()
                    .is_some_and(Vec::is_empty)
            })
}

/// The alerts as they were at the firing that is nearest to a past time, that moment, and what happened in words.
pub async fn in_the_past(
    probe: &Probe<'_>,
    rule: &Rule,
    time: Time,
) -> Result<(Vec<Alert>, Time, String), Failure> {
    let grid = grid(
        probe,
        rule,
        AROUND + AROUND,
        (time + AROUND).min(probe.cx.now),
    );
    let stored = Evaluations::of(
        probe,
        &format!("ALERTS{{alertname={}}}", quote::string(&rule.name)),
        grid,
    )
    .await?
    .present;
    let asked = grid.nearest(time);
    let runs = stored.iter().flat_map(|(labels, runs)| {
        runs.iter().map(move |run| {
            (
                labels
                    .get("alertstate")
                    .is_some_and(|state| state == "firing"),
                run,
            )
        })
    });
    let nearest = |run: &std::ops::Range<usize>| asked.clamp(run.start, run.end - 1);
    if let Some((has_fired, run)) =
        runs.min_by_key(|(is_firing, run)| (!is_firing, nearest(run).abs_diff(asked)))
    {
        let alert = |(labels, runs): (&Labels, &Vec<std::ops::Range<usize>>)| {
            let (own, mut labels) = (
                runs.iter().find(|own| own.contains(&nearest(run)))?,
                labels.clone(),
            );
            Some(Alert {
                state: labels.remove("alertstate")?,
                labels,
                active_at: Some(grid.time(own.start).to_string()),
                ..Alert::default()
            })
        };
        let (from, to) = (
            grid.time(run.start),
            grid.time(run.end.min(grid.points() - 1)),
        );
        // Past the edges of what was read, nothing is known.
        let is_over = run.end < grid.points();
        let stretch = format!(
            "from {from}{} {}",
            if run.start == 0 { " or earlier" } else { "" },
            match () {
                () if is_over => format!("to {to}"),
                () if time + AROUND >= probe.cx.now => "until now, without an end".into(),
                () => format!("until after {to}"),
            }
        );
        let story = match has_fired {
            true if run.contains(&asked) => format!("It fired {stretch}."),
            true if stored.values().flatten().any(|run| run.contains(&asked)) => format!(
                "It was only pending at {time}: the rule waits {}. It fired {stretch}.",
                rule.waits().0
            ),
            true => format!("It was not firing at {time}. It fired {stretch}."),
            false => format!(
                "It was pending {stretch}, and did not fire in that time: the rule waits {}.",
                rule.waits().0
            ),
        };
        return Ok((
            active_alerts::each_once(stored.iter().filter_map(alert).collect()),
            grid.time(nearest(run)),
            story,
        ));
    }
    let span = format!("from {} to {}", grid.start, grid.end);
    let held = if rule.query.is_empty() {
        Vec::new()
    } else {
        Evaluations::of(probe, &rule.query, grid)
            .await?
            .present
            .into_values()
            .flatten()
            .collect()
    };
    let story = match held
        .into_iter()
        .max_by_key(ExactSizeIterator::len)
        .map(|run| (grid.time(run.start), Span(grid.step.0 * run.len() as i64)))
    {
        None => format!("It did not fire {span}, and its expression gave nothing then."),
        Some((from, length)) if length <= rule.waits().0 => format!(
            "It did not fire {span}: its expression held for {length} at most, from {from}, and the rule waits {}.",
            rule.waits().0
        ),
        Some((from, length)) => format!(
            "Its expression held for {length} from {from}, yet ALERTS has no trace of it: the rule was not loaded or was different then, Prometheus was down, or the samples came late."
        ),
    };
    Ok((Vec::new(), time, story))
}
