//! What is wrong with the monitored systems and with Prometheus itself.

mod firing;
mod samples;
mod services;
mod targets;

use futures::{FutureExt, future::OptionFuture};
use serde_json::Value;

use self::{firing::FiringAlerts, targets::TargetHealth};
use super::{
    prelude::*,
    reader::lacking_is_empty,
    system::{
        System,
        service::ServiceState,
        words::{listed, quoted},
    },
};
use crate::{
    prometheus::rules::{self, Rule, WantedAlerts},
    series::counts::Counts,
    text::{on_one_line, word},
};

/// The worst first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Every other answer depends on it.
    NoSamples,
    CriticalAlert,
    ServiceDown,
    ServiceDegraded,
    ErrorAlert,
    TargetsDown,
    #[default]
    Monitoring,
    WarningAlert,
    InfoAlert,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct HealthProblem {
    /// no_recent_samples, alert, service, probe_failing, remote_write, targets_down, rule_failing or reload_failed
    pub kind: &'static str,
    /// The alert, the service, the cause, or the rule
    name: String,
    count: usize,
    pub severity: Option<String>,
    since: Option<String>,
    /// A summary annotation, a finding, or an error
    detail: Option<String>,
    /// Of a service
    state: Option<ServiceState>,
    /// The firing alerts that are about a service. If it is empty, nobody may have been told
    alerts: Option<Vec<String>>,
    jobs: Option<Counts>,
    examples: Option<Vec<Labels>>,
    #[serde(skip)]
    rank: Rank,
}

impl HealthProblem {
    /// The alert that kube-prometheus keeps firing. A name such as `WatchdogTimeout` is a real problem.
    pub fn is_heartbeat(&self) -> bool {
        self.kind == "alert"
            && ["Watchdog", "DeadMansSwitch"].contains(&self.name.as_str())
            && self.severity.as_deref() == Some("none")
    }

    pub fn in_words(&self) -> String {
        let (name, count) = (quoted(&self.name), self.count);
        if self.is_heartbeat() {
            return format!("The alert {name} is meant to fire all the time. It is not a problem.");
        }
        let what = match (self.kind, self.state) {
            ("alert", _) => Some(format!("The alert {name} is firing for {count} series.")),
            ("targets_down", _) => Some(format!("Targets that are down: {count} ({}).", self.name)),
            ("rule_failing", _) => Some(format!("The rule {name} fails.")),
            ("reload_failed", _) => Some("The last reload of the configuration failed.".into()),
            (_, Some(ServiceState::Unknown)) => Some(format!("The state of {name} is not known.")),
            (_, Some(ServiceState::Ok)) => Some(format!("{name} has a problem.")),
            (_, state) => state.map(|state| format!("{name} is {}.", word(&state))),
        };
        let jobs = self.jobs.iter().flat_map(|jobs| &jobs.0);
        let jobs = listed(jobs.map(|(job, _)| quoted(job)));
        let alerts = listed(self.alerts.iter().flatten().map(|alert| quoted(alert)));
        let titled =
            |title: &str, value: &str| (!value.is_empty()).then(|| format!("{title}: {value}."));
        let parts = [
            what,
            self.detail.clone(),
            titled("Severity", self.severity.as_deref().unwrap_or_default()),
            titled("Jobs", &jobs),
            titled(
                "Start of the problem",
                self.since.as_deref().unwrap_or_default(),
            ),
            titled("Firing alerts", &alerts),
        ];
        on_one_line(&sentences(parts).unwrap_or_default())
    }
}

/// A figure is absent where it could not be read.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Totals {
    firing_alerts: Option<usize>,
    pending_alerts: Option<usize>,
    targets: Option<usize>,
    targets_down: Option<usize>,
    head_series: Option<u64>,
    services: Option<usize>,
}

impl Totals {
    pub fn in_words(&self) -> Option<String> {
        let counts = [
            ("Services", self.services),
            ("Targets", self.targets),
            ("Firing alerts", self.firing_alerts),
            ("Pending alerts", self.pending_alerts),
        ];
        sentences(counts.map(|(what, count)| Some(format!("{what}: {}.", count?))))
    }
}

pub struct Health {
    /// The worst first.
    pub problems: Vec<HealthProblem>,
    pub totals: Totals,
    /// It shows no rules and no `ALERTS`.
    pub shows_no_alerting: bool,
    /// It has no `up`, and no statistics that say when its last sample came.
    pub hides_sample_age: bool,
    /// The unhealthy services that no firing alert is about.
    pub without_alert: Vec<String>,
}

/// Fails only if nothing at all could be read.
pub async fn overview(reader: Reader<'_>) -> Result<Health, Failure> {
    let part = |name| reader.part(name).within(Share::Half).without_remarks();
    let status = |api, name, request| {
        OptionFuture::from(
            reader
                .has_now(api)
                .then(|| part(name).status(request).map(Observation::data)),
        )
    };
    let (system, alerts, targets, rules, runtime, tsdb) = futures::join!(
        Box::pin(System::now(part("services"), &[])),
        FiringAlerts::read(part("alerts")),
        TargetHealth::read(part("targets")),
        OptionFuture::from(
            reader
                .has_now(Api::Rules)
                .then(|| failing_rules(part("rules")))
        ),
        status(
            Api::RuntimeInfo,
            "reload",
            Request::get("/api/v1/status/runtimeinfo")
        ),
        status(
            Api::Tsdb,
            "head_series",
            Request::get("/api/v1/status/tsdb").with("limit", "1")
        ),
    );
    let (rules, runtime, tsdb) = (
        rules.and_then(Result::ok),
        runtime.and_then(Result::ok),
        tsdb.and_then(Result::ok),
    );
    let targets = targets.ok();
    let alerts = match alerts {
        Err(gap) if targets.is_none() && rules.is_none() && runtime.is_none() && tsdb.is_none() => {
            return Err(gap.into());
        }
        other => other.ok(),
    };
    let lacks_up = targets.as_ref().is_some_and(|targets| targets.lacks_up);
    let samples =
        OptionFuture::from(lacks_up.then(|| samples::without_up(reader, tsdb.as_ref()))).await;
    // A series still answers queries for five minutes after its last sample.
    let last_scrape = || {
        system
            .as_ref()
            .ok()
            .filter(|system| system.have_scrapes_ended())?
            .data_until
    };
    let samples = match samples {
        Some(samples) => samples.ok(),
        None => last_scrape().map(samples::Samples::ScrapesEnded),
    };

    let mut problems: Vec<_> = alerts.iter().flat_map(FiringAlerts::problems).collect();
    problems.extend(targets.iter().flat_map(TargetHealth::problems));
    problems.extend(rules.iter().flat_map(|(_, failing)| failing).cloned());
    problems.extend(runtime.as_ref().and_then(failed_reload));
    problems.extend(samples.and_then(|samples| samples.problem(reader.now())));
    let known_alerts = alerts
        .as_ref()
        .filter(|_| reader.part("alerts").is_complete());
    let of_services = system.as_ref().map_or(Vec::new(), |system| {
        services::problems(system, known_alerts)
    });
    let is_uncovered = |problem: &&HealthProblem| {
        problem.state != Some(ServiceState::Unknown)
            && problem.alerts.as_ref().is_some_and(Vec::is_empty)
    };
    let without_alert = of_services
        .iter()
        .filter(is_uncovered)
        .map(|problem| problem.name.clone())
        .collect();
    problems.extend(of_services);
    problems.sort_by_key(|problem| (problem.rank, std::cmp::Reverse(problem.count)));
    let has_no_alerts = alerts
        .as_ref()
        .is_some_and(|alerts| alerts.firing + alerts.pending == 0);
    // A part of the data can show that there are some, and not that there are none.
    let known =
        |name, count: usize| (count > 0 || reader.part(name).is_complete()).then_some(count);
    Ok(Health {
        problems,
        without_alert,
        shows_no_alerting: has_no_alerts
            && reader.is_all_complete()
            && rules.map_or(!reader.has(Api::Rules), |(all, _)| all == 0),
        hides_sample_age: samples == Some(samples::Samples::Unknown),
        totals: Totals {
            firing_alerts: alerts
                .as_ref()
                .and_then(|alerts| known("alerts", alerts.firing)),
            pending_alerts: alerts
                .as_ref()
                .and_then(|alerts| known("alerts", alerts.pending)),
            targets: targets
                .as_ref()
                .and_then(|targets| known("targets", targets.all)),
            targets_down: targets
                .as_ref()
                .and_then(|targets| known("targets", targets.down)),
            head_series: tsdb
                .as_ref()
                .and_then(super::metrics::cardinality::total_series),
            services: system
                .ok()
                .filter(|system| system.gap.is_none())
                .map(|system| system.services.len()),
        },
    })
}

/// How many rules there are, and those that fail.
async fn failing_rules(reader: Reader<'_>) -> Result<(usize, Vec<HealthProblem>), Gap> {
    let read = reader.read(|api| async move {
        let (mut count, mut failing, mut memory) = (0, Vec::new(), api.scope.reserve_list());
        let add = |rule: Rule| {
            count += 1;
            if rule.is("failing")
                && memory.admit_bytes(size_of::<HealthProblem>() + rule.name.len() + 300)
            {
                failing.push(HealthProblem {
                    kind: "rule_failing",
                    name: rule.name,
                    count: 1,
                    detail: Some(clip(&rule.last_error, 300).into()),
                    ..HealthProblem::default()
                });
            }
        };
        lacking_is_empty(rules::each(api, WantedAlerts::NONE, add).await)?;
        memory.check().map(|()| (count, failing))
    });
    read.await.data()
}

fn failed_reload(runtime: &Value) -> Option<HealthProblem> {
    let loaded = runtime["lastConfigTime"].as_str().unwrap_or("earlier");
    (runtime["reloadConfigSuccess"] == false).then(|| HealthProblem {
        kind: "reload_failed",
        name: "configuration".into(),
        count: 1,
        detail: Some(format!(
            "Prometheus still runs the configuration of {loaded}."
        )),
        ..HealthProblem::default()
    })
}
