//! `list_services` and `check_service`.

use std::collections::BTreeMap;

use super::prelude::*;
use crate::investigate::dashboards;
use crate::investigate::system::{
    System,
    report::{ServiceCall, ServiceFinding, ServiceSummary},
    service::MonitoredService,
};
use crate::text::on_one_line;

/// Each costs the back end two percentiles.
const PAGE: usize = 30;
const MOST_INSTANCES: usize = 10;

#[derive(Deserialize, JsonSchema)]
pub struct ListServices {
    /// Selectors, such as {namespace="shop"}
    #[serde(default)]
    matches: Vec<String>,
    /// As it was then. Default: now
    time: Option<When>,
    offset: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct ServiceList {
    time: Time,
    total: usize,
    /// Services by state
    states: Counts,
    /// The unhealthy first
    services: Vec<ServiceSummary>,
    /// Those that the services on this page make
    calls: Vec<ServiceCall>,
    /// The start of the range that was judged
    checked_from: Time,
    truncated: bool,
    /// Pass this as offset to read on
    next_offset: Option<usize>,
    note: Option<String>,
}

impl Tool for ListServices {
    const SPEC: Spec = Spec::new(
        "list_services",
        "List services",
        Api::Core,
        "What services are there, and who calls whom? Gives their state, traffic, errors and latency. For only the problems, use health_overview.",
    );
    type Output = ServiceList;

    async fn run(self, cx: &Context<'_>) -> Outcome<ServiceList> {
        let reader = cx.reader("services").at(self.time)?;
        let system = System::now(reader, &self.matches).await?;
        let (all, offset) = (system.in_order(), self.offset.unwrap_or(0));
        let page: Vec<usize> = all.iter().copied().skip(offset).take(PAGE).collect();
        let figures = system.throughput(reader, &page).await;
        let summaries: Vec<_> = page
            .iter()
            .zip(figures)
            .map(|(id, figures)| system.summary(*id, figures))
            .collect();
        let states: Vec<String> = system
            .services
            .iter()
            .map(|service| crate::text::word(&service.state))
            .collect();
        Ok(cx.budget(None).fill(page.len(), |shown| {
            let end = offset.saturating_add(shown);
            let paging = match shown {
                0 if !all.is_empty() => Some(format!(
                    "offset {offset} is past the end of the {} services.",
                    all.len()
                )),
                _ => (end < all.len()).then(|| {
                    format!(
                        "Services {} to {end} of {}. Pass offset={end} for more, or matches.",
                        offset + 1,
                        all.len()
                    )
                }),
            };
            ServiceList {
                time: system.frame.grid.end,
                total: all.len(),
                states: tally(states.iter().map(String::as_str), 4),
                services: summaries[..shown].to_vec(),
                calls: system.shown_calls(|from, _| page[..shown].contains(&from)),
                checked_from: system.frame.grid.start,
                truncated: shown < all.len(),
                next_offset: (end < all.len()).then_some(end),
                note: sentences([paging, system.coverage()]),
            }
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CheckService {
    /// As in list_services
    name: String,
    /// As it was then. Default: now
    time: Option<When>,
    /// Selectors, such as {namespace="shop"}
    #[serde(default)]
    matches: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct UnknownCheck {
    check: String,
    why: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ServiceHealth {
    #[serde(flatten)]
    summary: ServiceSummary,
    time: Time,
    /// What is so at that time, the most telling first
    findings: Vec<ServiceFinding>,
    passed: Vec<String>,
    unknown: Vec<UnknownCheck>,
    /// Findings that have ended since the start of the range, possible causes first
    ended: Vec<ServiceFinding>,
    /// By instance, its machine
    machines: Labels,
    /// By name, the state of each service that it calls
    calls: Labels,
    called_by: Labels,
    /// The start of the range that was judged
    checked_from: Time,
    truncated: bool,
    note: Option<String>,
}

impl Tool for CheckService {
    const SPEC: Spec = Spec::new(
        "check_service",
        "Check a service",
        Api::Core,
        "Is one named service, database or proxy healthy? Runs the checks for its kind. Each finding has figures and a next step.",
    );
    type Output = ServiceHealth;

    async fn run(self, cx: &Context<'_>) -> Outcome<ServiceHealth> {
        let reader = cx.reader("services").at(self.time)?;
        let system = System::now(reader, &self.matches).await?;
        let id = match (system.find(&self.name), system.gap.clone()) {
            (Err(_), Some(gap)) => return Err(gap.into()),
            (found, _) => found?,
        };
        let service = &system.services[id];
        let summary = system.summary(id, system.throughput(reader, &[id]).await.remove(0));
        let (mut findings, (mut ended, more_ended)) =
            (system.findings(id), system.past_findings(id));
        if findings.len() + ended.len() > 0
            && let Some(all) =
                dashboards::read(reader.within(Share::Small), &cx.services.dashboards).await
        {
            findings
                .iter_mut()
                .chain(&mut ended)
                .for_each(|one| one.add_link(&all, &service.labels, reader.now()));
        }
        let is_other_name = !service.name.eq_ignore_ascii_case(self.name.trim());
        let taken_for = is_other_name.then(|| {
            format!(
                "{:?} was taken to mean {:?}.",
                clip(&self.name, 200),
                service.name
            )
        });
        let left_out = (more_ended > 0).then(|| {
            format!("Of the findings that have ended, {more_ended} are left out. find_cause lists each episode.")
        });
        let health = |shown: usize| ServiceHealth {
            summary: summary.clone(),
            time: system.frame.grid.end,
            findings: findings.iter().take(shown).cloned().collect(),
            passed: service.passed.iter().cloned().collect(),
            unknown: service
                .unknown
                .iter()
                .map(|(check, why)| UnknownCheck {
                    check: check.clone(),
                    why: why.clone(),
                })
                .collect(),
            ended: ended[..shown.saturating_sub(findings.len())].to_vec(),
            machines: machines_of(service),
            calls: states_of(&system, system.callees(id)),
            called_by: states_of(&system, system.callers(id)),
            checked_from: system.frame.grid.start,
            truncated: shown < findings.len() + ended.len() + more_ended,
            note: sentences([taken_for.clone(), left_out.clone(), system.coverage()]),
        };
        let all = findings.len() + ended.len();
        let reply = cx.budget(None).fill(all, health);
        Ok(cx.with_sentences(reply, || health(all).in_words()))
    }
}

impl ServiceHealth {
    fn in_words(&self) -> String {
        let mut lines = vec![self.summary.in_words(self.time)];
        lines.extend(self.note.clone());
        let as_line = |finding: &ServiceFinding| format!("- {}", finding.in_words());
        lines.extend(self.findings.iter().map(as_line));
        lines.extend((!self.ended.is_empty()).then(|| "These problems have ended:".into()));
        lines.extend(self.ended.iter().map(as_line));
        let with_states = |services: &Labels| {
            Vec::from_iter(
                services
                    .iter()
                    .map(|(name, state)| format!("{name:?} ({state})")),
            )
        };
        for (title, names) in [
            ("It calls", with_states(&self.calls)),
            ("It is called by", with_states(&self.called_by)),
            (
                "These checks found no problem at this time",
                self.passed.clone(),
            ),
        ] {
            lines.extend((!names.is_empty()).then(|| format!("{title}: {}.", names.join(", "))));
        }
        let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
        for UnknownCheck { check, why } in &self.unknown {
            by_reason.entry(why).or_default().push(check);
        }
        for (why, checks) in by_reason {
            lines.push(format!(
                "Checks without a result: {}. {why}",
                checks.join(", ")
            ));
        }
        Vec::from_iter(lines.iter().map(|line| on_one_line(line))).join("\n")
    }
}

/// The unhealthy first.
fn states_of(system: &System, ids: impl Iterator<Item = usize>) -> Labels {
    let mut others: Vec<_> = ids.map(|other| &system.services[other]).collect();
    others.sort_by_key(|other| other.state);
    others
        .into_iter()
        .take(PAGE)
        .map(|other| (other.name.clone(), crate::text::word(&other.state)))
        .collect()
}

fn machines_of(service: &MonitoredService) -> Labels {
    let current = service
        .instances
        .iter()
        .filter(|(_, instance)| instance.is_current);
    current
        .filter_map(|(name, instance)| Some((name.clone(), instance.machine.clone()?)))
        .take(MOST_INSTANCES)
        .collect()
}
