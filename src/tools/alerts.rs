//! Alerts that are pending or firing.

use super::{
    args::{has_job, has_text},
    prelude::*,
};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Alert {
    pub state: String,
    #[serde(deserialize_with = "or_default")]
    pub labels: Labels,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Labels::is_empty")]
    pub annotations: Labels,
    #[serde(alias = "activeAt")]
    pub active_at: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub value: String,
}

impl Alert {
    pub fn name(&self) -> &str {
        self.labels.get("alertname").map_or("", String::as_str)
    }

    /// Lower is more urgent.
    pub fn urgency(&self) -> (bool, u8) {
        let severity = match self.labels.get("severity").map(|severity| severity.to_lowercase()).as_deref() {
            Some("critical" | "page" | "emergency" | "fatal") => 0,
            Some("error" | "high" | "major") => 1,
            Some("info" | "none" | "low") => 3,
            _ => 2,
        };
        (self.state != "firing", severity)
    }
}

#[derive(Default, Deserialize)]
struct Alerts {
    #[serde(default, deserialize_with = "or_default")]
    alerts: Vec<Alert>,
}

/// The most urgent first.
pub async fn fetch(cx: &Context<'_>) -> Result<Vec<Alert>, Failure> {
    let Alerts { mut alerts } = cx.api().data(Request::get("/api/v1/alerts")).await?;
    alerts.sort_by_cached_key(|alert| (alert.urgency(), alert.name().to_owned(), alert.labels.clone()));
    for alert in &mut alerts {
        alert.value = alert.value.parse().map_or_else(|_| alert.value.clone(), |value| Num(value).to_string());
    }
    Ok(alerts)
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Firing,
    Pending,
}

#[derive(Deserialize, JsonSchema)]
pub struct ListAlerts {
    state: Option<State>,
    job: Option<String>,
    /// Part of the alert's name
    name: Option<String>,
    offset: Option<usize>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct About {
    by_state: Counts,
    by_name: Option<Counts>,
}

impl Tool for ListAlerts {
    const SPEC: Spec =
        Spec::new("list_alerts", "Active alerts", Api::Rules, "Firing and pending alerts, most urgent first.");
    type Output = Listing<Alert, About>;

    async fn run(self, cx: &Context<'_>) -> Outcome<Self::Output> {
        let mut alerts = fetch(cx).await?;
        let before = alerts.len();
        let state = self.state.map(|state| serde_json::json!(state));
        alerts.retain(|alert| {
            state.as_ref().is_none_or(|state| *state == alert.state)
                && has_job(&self.job, &alert.labels)
                && has_text(&self.name, alert.name())
        });
        let empty = if before == 0 {
            format!("No alert is active.{}", cx.source.config.backend.rules_caveat)
        } else {
            format!("None of the {before} active alerts matches.")
        };
        Page::of(&alerts, self.offset, "filter by state, job or name").if_empty(empty).fit_with(
            cx.budget(None),
            |truncated| About {
                by_state: tally(alerts.iter().map(|alert| alert.state.as_str()), 4),
                by_name: truncated.then(|| tally(alerts.iter().map(Alert::name), 30)),
            },
        )
    }
}
