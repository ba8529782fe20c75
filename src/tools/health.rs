//! `health_overview`.

use super::prelude::*;
use crate::investigate::health::{self, Health, HealthProblem, Totals};

/// Of problems, in an answer for a person.
const MOST_LINES: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub struct HealthOverview {
    /// As it was then. Default: now
    time: Option<When>,
}

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    time: Time,
    /// Worst first
    problems: Vec<HealthProblem>,
    total: usize,
    #[serde(flatten)]
    totals: Totals,
    /// This tool has it even when it is empty. The pipeline fills it.
    failed_parts: Labels,
    queries: Vec<String>,
    truncated: bool,
    note: Option<String>,
}

impl Tool for HealthOverview {
    const SPEC: Spec = Spec::new(
        "health_overview",
        "Health overview",
        Api::Core,
        "Start here: what is wrong now? Unwell services, firing alerts, down targets and failing rules, worst first.",
    );
    type Output = Overview;

    async fn run(self, cx: &Context<'_>) -> Outcome<Overview> {
        let reader = cx.reader("alerts").at(self.time)?;
        let Health {
            problems,
            totals,
            shows_no_alerting,
            hides_sample_age,
            without_alert,
        } = health::overview(reader).await?;
        let budget = cx.budget(None);
        let caveats = [
            (
                !budget.is_complete,
                "This is not the whole picture: see failed_parts.",
            ),
            (
                shows_no_alerting,
                "This back end shows no rules, and no ALERTS series at this time. If your alerts are evaluated \
                 elsewhere, check there: some may be firing.",
            ),
            (
                hides_sample_age,
                "It has no series up, so whether samples still arrive is not known.",
            ),
            (
                reader.is_past(),
                "This answer does not show errors of rule evaluations or the error messages of scrapes. Prometheus keeps no history of them.",
            ),
        ];
        let caveats = caveats.map(|(is_so, text)| is_so.then(|| text.into()));
        let caveats = sentences([uncovered(&without_alert)].into_iter().chain(caveats));
        let overview = |shown: usize| Overview {
            time: reader.now(),
            problems: problems[..shown].to_vec(),
            total: problems.len(),
            totals: totals.clone(),
            failed_parts: Labels::new(),
            queries: reader.queries(),
            truncated: shown < problems.len(),
            note: sentences([caveats.clone(), left_out(&problems[shown..])]),
        };
        let reply = budget.fill(problems.len(), overview);
        Ok(cx.with_sentences(reply, || {
            overview(problems.len().min(MOST_LINES)).in_words()
        }))
    }
}

impl Overview {
    fn in_words(&self) -> String {
        let (heartbeats, problems): (Vec<_>, Vec<_>) =
            self.problems.iter().partition(|one| one.is_heartbeat());
        let title = match self.total - heartbeats.len() {
            0 => format!("No problem was found at {}.", self.time),
            1 => format!("One problem was found at {}:", self.time),
            total => format!(
                "{total} problems were found at {}. Several may have the same cause. The worst is first:",
                self.time
            ),
        };
        let mut lines = vec![title];
        lines.extend(problems.iter().map(|one| format!("- {}", one.in_words())));
        let has_samples = problems.iter().all(|one| one.kind != "no_recent_samples");
        lines.extend(self.totals.in_words().filter(|_| has_samples));
        lines.extend(heartbeats.iter().map(|one| one.in_words()));
        lines.extend(self.note.clone());
        lines.join("\n")
    }
}

fn uncovered(services: &[String]) -> Option<String> {
    let names: std::collections::BTreeSet<&String> = services.iter().collect();
    let named = Vec::from_iter(names.iter().take(10).map(|name| format!("{name:?}")));
    let more = if named.len() < names.len() {
        " and others"
    } else {
        ""
    };
    let named = named.join(", ");
    (!names.is_empty()).then(|| format!("No alert is firing for these services with problems: {named}{more}. Use check_service for the details of one service, and find_cause to find the cause."))
}

fn left_out(problems: &[HealthProblem]) -> Option<String> {
    let kinds = tally(
        problems
            .iter()
            .map(|problem| problem.severity.as_deref().unwrap_or(problem.kind)),
        8,
    );
    let kinds: Vec<String> = kinds
        .0
        .iter()
        .map(|(kind, count)| format!("{count} {kind:?}"))
        .collect();
    let kinds = Some(kinds.join(", ")).filter(|kinds| !kinds.is_empty())?;
    Some(format!(
        "These problems were left out, and are no more severe than those shown: {kinds}. See list_services, list_alerts, \
         list_targets and list_rules."
    ))
}
