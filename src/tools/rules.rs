//! Alerting and recording rules.

use super::{
    alerts::Alert,
    args::{has_job, has_text},
    prelude::*,
};
use crate::prometheus::quote;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub name: String,
    pub r#type: String,
    pub query: String,
    pub health: String,
    pub last_error: String,
    pub state: Option<String>,
    /// `for`, in seconds.
    pub duration: f64,
    pub keep_firing_for: f64,
    #[serde(deserialize_with = "or_default")]
    pub labels: Labels,
    #[serde(deserialize_with = "or_default")]
    pub annotations: Labels,
    #[serde(deserialize_with = "or_default")]
    pub alerts: Vec<Alert>,
    pub last_evaluation: Option<String>,
    pub evaluation_time: f64,
    #[serde(skip)]
    pub group: RuleGroup,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct RuleGroup {
    pub name: String,
    pub file: String,
    pub interval: f64,
    #[serde(deserialize_with = "or_default")]
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
struct Groups {
    #[serde(default, deserialize_with = "or_default")]
    groups: Vec<RuleGroup>,
}

/// Every rule: failing first, then firing, then pending, and otherwise in the order of their files.
pub async fn fetch(cx: &Context<'_>) -> Result<Vec<Rule>, Failure> {
    let Groups { groups } = cx.api().data(Request::get("/api/v1/rules")).await?;
    let mut rules = Vec::new();
    for mut group in groups {
        rules.extend(std::mem::take(&mut group.rules).into_iter().map(|rule| Rule { group: group.clone(), ..rule }));
    }
    rules.sort_by_key(|rule| ["failing", "firing", "pending"].iter().position(|state| rule.is(state)).unwrap_or(3));
    Ok(rules)
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct RuleView {
    name: String,
    r#type: String,
    query: String,
    health: String,
    last_error: Option<String>,
    state: Option<String>,
    active_alerts: Option<usize>,
    r#for: Option<Span>,
    keep_firing_for: Option<Span>,
    labels: Option<Labels>,
    annotations: Option<Labels>,
    group: String,
    file: String,
    interval: Option<Span>,
    last_evaluation: Option<String>,
    evaluation_seconds: f64,
}

impl Rule {
    pub fn is(&self, state: &str) -> bool {
        if state == "failing" { self.health == "err" } else { self.state.as_deref() == Some(state) }
    }

    pub fn view(&self) -> RuleView {
        let span = |seconds: f64| (seconds > 0.0).then(|| Span(Time::from_seconds(seconds).0));
        let if_any = |labels: &Labels| (!labels.is_empty()).then(|| labels.clone());
        RuleView {
            name: self.name.clone(),
            r#type: self.r#type.clone(),
            query: self.query.clone(),
            health: self.health.clone(),
            last_error: (!self.last_error.is_empty()).then(|| self.last_error.clone()),
            state: self.state.clone(),
            active_alerts: (!self.alerts.is_empty()).then_some(self.alerts.len()),
            r#for: span(self.duration),
            keep_firing_for: span(self.keep_firing_for),
            labels: if_any(&self.labels),
            annotations: if_any(&self.annotations),
            group: self.group.name.clone(),
            file: self.group.file.clone(),
            interval: span(self.group.interval),
            last_evaluation: self.last_evaluation.clone(),
            evaluation_seconds: crate::render::round(self.evaluation_time, 3),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Failing,
    Firing,
    Pending,
    Inactive,
}

#[derive(Deserialize, JsonSchema)]
pub struct ListRules {
    state: Option<State>,
    /// Rules whose query, labels or alerts name this job
    job: Option<String>,
    /// Part of the rule's or its group's name
    name: Option<String>,
    offset: Option<usize>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct About {
    by_health: Counts,
    by_state: Counts,
    by_group: Option<Counts>,
}

impl Tool for ListRules {
    const SPEC: Spec =
        Spec::new("list_rules", "Rules", Api::Rules, "Alerting and recording rules, failing and firing first.");
    type Output = Listing<RuleView, About>;

    async fn run(self, cx: &Context<'_>) -> Outcome<Self::Output> {
        let mut rules = fetch(cx).await?;
        let before = rules.len();
        let state = self.state.map(|state| serde_json::json!(state));
        let matcher = format!("job={}", quote::string(self.job.as_deref().unwrap_or_default()));
        rules.retain(|rule| {
            let alerts_have_job = || rule.alerts.iter().any(|alert| has_job(&self.job, &alert.labels));
            state.as_ref().and_then(|state| state.as_str()).is_none_or(|state| rule.is(state))
                && (has_text(&self.name, &rule.name) || has_text(&self.name, &rule.group.name))
                && (has_job(&self.job, &rule.labels) || rule.query.contains(&matcher) || alerts_have_job())
        });
        let views: Vec<RuleView> = rules.iter().map(Rule::view).collect();
        let empty = if before == 0 {
            format!("The back end has no rules.{}", cx.source.config.backend.rules_caveat)
        } else {
            format!("None of the {before} rules matches.")
        };
        Page::of(&views, self.offset, "filter by state, job or name").if_empty(empty).fit_with(
            cx.budget(None),
            |truncated| About {
                by_health: tally(rules.iter().map(|rule| rule.health.as_str()), 4),
                by_state: tally(rules.iter().filter_map(|rule| rule.state.as_deref()), 4),
                by_group: truncated.then(|| tally(rules.iter().map(|rule| rule.group.name.as_str()), 30)),
            },
        )
    }
}
