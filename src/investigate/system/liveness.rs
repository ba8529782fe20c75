//! Whether each instance answers, and whether it is the service or only its exporter that does not.

use std::{collections::BTreeMap, ops::Range};

use super::{
    batch::{self, Answers},
    directory::Directory,
    flows::{Ends, RequestFlow},
    frame::SystemFrame,
    naming,
    service::{FindingKind, HealthFinding, MonitoredService, Reading, Viewpoint, overlap},
    words::{listed, quoted},
};
use crate::{
    catalog::{
        Catalog,
        format::{Role, Seriousness},
    },
    investigate::prelude::*,
    promql::query::{among, equal},
    series::stretches::{Columns, Stretch},
};

/// One failed scrape is no outage.
const FEWEST_STEPS: usize = 2;
/// Callers get answers if this many came, and no more than this share of their calls failed.
const FEWEST_ANSWERS: f64 = 5.0;
const MOST_FAILED: f64 = 0.2;

/// Where `up`, or the gauge by which an exporter reaches its service, is 0.
pub struct Outages {
    metrics: Vec<String>,
    answers: Answers,
}

/// What others say of a service while its metrics are missing.
#[derive(Clone, Copy, PartialEq)]
enum Witness {
    Answers,
    Fails(FailureEvidence),
    Nobody,
}

#[derive(Clone, Copy, PartialEq)]
enum FailureEvidence {
    CallsFail,
    OthersReportIt,
    AnswersStopped,
}

struct Outage<'o> {
    metric: &'o str,
    stretch: Stretch,
    instances: Vec<String>,
    labels: Vec<&'o Labels>,
}

pub async fn read(reader: Reader<'_>, frame: &SystemFrame, catalog: &Catalog) -> Outages {
    let alive = reader
        .exporters()
        .all()
        .filter_map(|exporter| exporter.alive.clone());
    let metrics: Vec<String> = ["up".into()]
        .into_iter()
        .chain(alive)
        .filter(|name| catalog.has(name))
        .collect();
    let by = frame.existing(naming::instance_labels());
    let query = |name: &String| {
        frame
            .selectors
            .over(name, &[], |one| one.query().op("==", 0.0))
            .by("min", &by)
    };
    let queries: Vec<Query> = metrics.iter().map(query).collect();
    Outages {
        answers: batch::over(reader, &queries, frame.grid).await,
        metrics,
    }
}

pub fn judge(
    outages: &Outages,
    flows: &[RequestFlow],
    frame: &SystemFrame,
    directory: &mut Directory,
) {
    let columns = Columns {
        earlier: 0,
        ..frame.columns(frame.grid.step)
    };
    let mut all: BTreeMap<usize, Vec<Outage>> = BTreeMap::new();
    for (at, metric) in outages.metrics.iter().enumerate() {
        for (labels, row) in outages.answers.rows(at) {
            let id = directory.of_series(labels);
            // A scrape shows at every step until the next.
            let fewest = FEWEST_STEPS.max(
                frame.steps_in(directory.services[id].interval)
                    + usize::from(directory.services[id].interval < Span::minutes(1)),
            );
            for mut stretch in columns.sustained(
                fewest.min(frame.steps_in(Span::minutes(1)).max(1)),
                |step| Some(row[step] == 0.0),
            ) {
                stretch.is_ongoing &= stretch.steps.end + 1 >= columns.steps;
                add(all.entry(id).or_default(), metric, stretch, labels);
            }
        }
    }
    let was_read = (0..outages.metrics.len()).all(|at| outages.answers.get(at).is_some());
    for id in 0..directory.services.len() {
        note_scrapes(&mut directory.services[id], frame, was_read);
        for outage in all.remove(&id).unwrap_or_default() {
            let witness = witness(
                id,
                &directory.services[id],
                &outage.stretch.steps,
                flows,
                frame,
            );
            report(&mut directory.services[id], outage, witness);
        }
    }
}

/// Instances that are out at the same time make one outage.
fn add<'o>(all: &mut Vec<Outage<'o>>, metric: &'o str, stretch: Stretch, labels: &'o Labels) {
    let instance = naming::instance(labels).unwrap_or_default().to_owned();
    let is_same = |known: &&mut Outage| {
        known.metric == metric
            && known.stretch.is_ongoing == stretch.is_ongoing
            && known.stretch.steps.start.abs_diff(stretch.steps.start) <= FEWEST_STEPS
    };
    match all.iter_mut().find(is_same) {
        Some(known) => {
            known.stretch.steps = known.stretch.steps.start.min(stretch.steps.start)
                ..known.stretch.steps.end.max(stretch.steps.end);
            known
                .instances
                .extend((!known.instances.contains(&instance)).then_some(instance));
            known.labels.push(labels);
        }
        None => all.push(Outage {
            metric,
            stretch,
            instances: vec![instance],
            labels: vec![labels],
        }),
    }
}

/// A service none of whose targets is scraped any more has no current data to pass a check with.
fn note_scrapes(service: &mut MonitoredService, frame: &SystemFrame, was_read: bool) {
    let fresh_from = frame.grid.end - Span(3 * service.interval.0).max(Span::minutes(1));
    for instance in service.instances.values_mut() {
        instance.is_current = instance.last_scrape.is_none_or(|last| last >= fresh_from);
    }
    let Some(last) = service
        .instances
        .values()
        .filter_map(|instance| instance.last_scrape)
        .max()
    else {
        return;
    };
    if last >= fresh_from {
        service.passed.extend(was_read.then(|| "up".into()));
        return;
    }
    let why = format!(
        "None of its targets has been scraped since about {last}. It was removed, or scrapes have stopped."
    );
    service.forget_passes("Its metrics have ended.");
    service.unknown.insert("up".into(), why.clone());
    let steps = frame.grid.nearest(last)..frame.grid.points();
    let query = Selector::metric("up")
        .matching(
            service
                .labels
                .iter()
                .map(|(label, value)| equal(label, value)),
        )
        .query()
        .count();
    service.findings.push(HealthFinding {
        check: "up".into(),
        message: why,
        next: "If it should be there, explain_target says why it is no longer found.".into(),
        ..HealthFinding::new(
            FindingKind::Removed,
            Stretch {
                steps,
                is_ongoing: true,
            },
            Reading {
                metric: "up".into(),
                measure: "value",
                usual: service.instances.len() as f64,
                value: 0.0,
                query,
            },
        )
    });
}

impl MonitoredService<'_> {
    /// What others see of it stays.
    fn forget_passes(&mut self, why: &str) {
        let is_own =
            |check: &String| !check.starts_with("callers_") && !self.answer_checks.contains(check);
        let own: Vec<String> = self
            .passed
            .iter()
            .filter(|check| is_own(check))
            .chain(self.unknown.keys())
            .cloned()
            .collect();
        self.unknown
            .extend(own.into_iter().map(|check| (check, why.into())));
    }
}

fn witness(
    id: usize,
    service: &MonitoredService,
    steps: &Range<usize>,
    flows: &[RequestFlow],
    frame: &SystemFrame,
) -> Witness {
    let says_so = |finding: &HealthFinding| {
        let is_outside = matches!(finding.viewpoint, Viewpoint::SeenBy(_))
            || finding.kind == FindingKind::Unready;
        is_outside
            && finding.role != Role::Risk
            && (finding.is_trouble() || finding.impact.is_some())
            && overlap(&finding.stretch.steps, steps)
    };
    let columns = frame.columns(frame.grid.step);
    // The first steps still have the requests from before.
    let within = (steps.start + 2).min(steps.end - 1)..steps.end;
    let before = steps.start.saturating_sub(within.len() + 2)..steps.start.saturating_sub(2);
    let to_it = || {
        flows
            .iter()
            .filter(|flow| matches!(flow.ends, Ends::Client { callee, .. } if callee == Some(id)))
    };
    let sum = |steps: &Range<usize>, of: fn(&RequestFlow) -> &[f64]| {
        to_it()
            .map(|flow| columns.sum(of(flow), steps))
            .sum::<f64>()
    };
    let (total, failed) = (
        sum(&within, |flow| &flow.whole.total),
        sum(&within, |flow| &flow.whole.failed),
    );
    let has_stopped = total < 1.0 && sum(&before, |flow| &flow.whole.total) >= 4.0 * FEWEST_ANSWERS;
    match () {
        () if failed >= FEWEST_ANSWERS && failed > MOST_FAILED * total => {
            Witness::Fails(FailureEvidence::CallsFail)
        }
        () if service.findings.iter().any(says_so) => {
            Witness::Fails(FailureEvidence::OthersReportIt)
        }
        () if has_stopped => Witness::Fails(FailureEvidence::AnswersStopped),
        () if total - failed >= FEWEST_ANSWERS || !service.answer_checks.is_empty() => {
            Witness::Answers
        }
        () => Witness::Nobody,
    }
}

fn report(service: &mut MonitoredService, outage: Outage, witness: Witness) {
    let Outage {
        metric,
        stretch,
        instances,
        labels,
    } = outage;
    let current = service
        .instances
        .values()
        .filter(|instance| instance.is_current)
        .count()
        .max(instances.len());
    let is_out = |name: &String| {
        let is_with_it = |other: &HealthFinding| {
            other.check == "up"
                && other.instances.contains(name)
                && overlap(&other.stretch.steps, &stretch.steps)
                && other.stretch.is_ongoing == stretch.is_ongoing
        };
        instances.contains(name) || service.findings.iter().any(is_with_it)
    };
    let is_all = instances.len() == current
        || service
            .instances
            .iter()
            .filter(|(_, instance)| instance.is_current)
            .all(|(name, _)| is_out(name));
    let is_separate = instances.iter().any(|name| {
        service
            .instances
            .get(name)
            .is_some_and(|instance| instance.has_separate_exporter)
    });
    let which = match current {
        1 => listed(instances.iter().map(|name| quoted(name))),
        _ => format!(
            "{} ({} of {current} instances)",
            listed(instances.iter().map(|name| quoted(name))),
            instances.len()
        ),
    };
    let is_scrape = metric == "up";
    let what = match (is_scrape, is_separate) {
        (true, true) => format!("Scrapes of its exporter at {which} fail"),
        (true, false) => format!("Scrapes of {which} fail"),
        (false, _) => format!("The exporter at {which} cannot reach it: {metric} is 0"),
    };
    let is_down = match witness {
        Witness::Fails(_) => true,
        // The answers may come from its other instances.
        Witness::Answers => !is_all && (!is_separate || !is_scrape),
        Witness::Nobody => !is_separate || !is_scrape,
    };
    let (rest, next) = match (is_down, witness) {
        (true, Witness::Fails(evidence)) => (
            match evidence {
                FailureEvidence::CallsFail => ". Its callers also report failed requests.",
                FailureEvidence::OthersReportIt => {
                    ". Other components report problems with it too."
                }
                FailureEvidence::AnswersStopped => {
                    ". Its callers have also stopped getting answers."
                }
            },
            "Check whether the process is running, is paused, or has reached its connection limit. Then read its log.",
        ),
        (true, _) => (
            ".",
            "Check whether the process runs. list_targets has the scrape's error.",
        ),
        (false, Witness::Answers) if is_scrape => (
            ", but the service still answers its clients. Only its metrics are missing.",
            "Restart or repair its exporter or metrics endpoint. list_targets has the scrape's error.",
        ),
        (false, Witness::Answers) => (
            ", but the service still answers its clients.",
            "The exporter's log says why. Usual causes are a wrong password, a wrong address, and a connection limit.",
        ),
        (false, _) => (
            ", and no caller's metric tells whether the service itself answers.",
            "Check the service directly, and then its exporter. list_targets has the scrape's error.",
        ),
    };
    let first_step = service
        .exporters
        .iter()
        .find_map(|exporter| exporter.when_scrapes_fail.as_ref());
    let next = match first_step.filter(|_| is_scrape && matches!(witness, Witness::Fails(_))) {
        Some(first) => format!("{first} {next}"),
        None => next.to_owned(),
    };
    let values = |label: &str| -> Vec<&String> {
        labels
            .iter()
            .filter_map(|labels| labels.get(label))
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .take(20)
            .collect()
    };
    let matchers = ["job", "instance"]
        .into_iter()
        .filter(|label| !values(label).is_empty())
        .map(|label| among(label, &values(label)));
    let reading = Reading {
        metric: metric.into(),
        measure: "value",
        usual: 1.0,
        value: 0.0,
        query: Selector::metric(metric).matching(matchers).query(),
    };
    if is_all && stretch.is_ongoing {
        service.forget_passes("The service's own metrics are missing at this time.");
    }
    service.findings.push(HealthFinding {
        check: "up".into(),
        severity: if is_down && is_all {
            Seriousness::Critical
        } else {
            Seriousness::Warning
        },
        message: what + rest,
        next,
        is_total: is_down && is_all,
        instances: if current > instances.len() {
            instances
        } else {
            Vec::new()
        },
        ..HealthFinding::new(
            if is_down {
                FindingKind::Down
            } else {
                FindingKind::Unobserved
            },
            stretch,
            reading,
        )
    });
}
