//! Scrape targets.

use super::{
    args::{has_job, has_text},
    prelude::*,
};
use crate::redact;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Target {
    pub health: String,
    #[serde(deserialize_with = "or_default")]
    pub labels: Labels,
    #[serde(alias = "scrapePool")]
    pub scrape_pool: String,
    #[serde(alias = "scrapeUrl", skip_serializing_if = "String::is_empty")]
    pub scrape_url: String,
    #[serde(alias = "lastError", skip_serializing_if = "String::is_empty")]
    pub last_error: String,
    #[serde(alias = "lastScrape")]
    pub last_scrape: Option<String>,
    #[serde(alias = "lastScrapeDuration")]
    pub last_scrape_seconds: Option<f64>,
    #[serde(alias = "scrapeInterval")]
    pub scrape_interval: Option<String>,
    /// Only for dropped targets, which have no other labels
    #[serde(alias = "discoveredLabels")]
    pub discovered_labels: Option<Labels>,
}

impl Target {
    pub fn job(&self) -> &str {
        let discovered = || self.discovered_labels.as_ref()?.get("job");
        self.labels.get("job").or_else(discovered).unwrap_or(&self.scrape_pool)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Targets {
    #[serde(deserialize_with = "or_default")]
    active_targets: Vec<Target>,
    #[serde(deserialize_with = "or_default")]
    dropped_targets: Vec<Target>,
}

/// The active or the dropped targets: down first, then unknown, then up.
pub async fn fetch(cx: &Context<'_>, dropped: bool) -> Result<Vec<Target>, Failure> {
    let request = Request::get("/api/v1/targets").with("state", if dropped { "dropped" } else { "active" });
    let found: Targets = cx.api().data(request).await?;
    let mut targets = if dropped { found.dropped_targets } else { found.active_targets };
    for target in &mut targets {
        // Exporters take passwords and keys as URL parameters, which these fields repeat.
        let hide = |text: &mut String| {
            *text = if text.contains('?') { redact::mask(text) } else { redact::mask_urls(text).into() }
        };
        hide(&mut target.scrape_url);
        hide(&mut target.last_error);
        if dropped {
            target.health = "dropped".into();
            target
                .discovered_labels
                .iter_mut()
                .for_each(|labels| labels.retain(|name, _| !name.starts_with("__param_")));
        } else {
            target.discovered_labels = None;
        }
    }
    let rank = |target: &Target| ["down", "unknown"].iter().position(|health| *health == target.health).unwrap_or(2);
    targets.sort_by(|a, b| (rank(a), a.job(), &a.labels).cmp(&(rank(b), b.job(), &b.labels)));
    Ok(targets)
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Up,
    Down,
    Unknown,
    Active,
    Dropped,
}

#[derive(Deserialize, JsonSchema)]
pub struct ListTargets {
    /// Default: active
    state: Option<State>,
    job: Option<String>,
    /// Part of the instance or scrape URL
    name: Option<String>,
    offset: Option<usize>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct About {
    by_health: Counts,
    by_job: Option<Counts>,
    down_by_job: Option<Counts>,
}

impl Tool for ListTargets {
    const SPEC: Spec = Spec::new(
        "list_targets",
        "Scrape targets",
        Api::Targets,
        "Scrape targets with their health and last error, down first.",
    );
    type Output = Listing<Target, About>;

    async fn run(self, cx: &Context<'_>) -> Outcome<Self::Output> {
        let mut targets = fetch(cx, self.state == Some(State::Dropped)).await?;
        let before = targets.len();
        let health = self.state.filter(|state| *state != State::Active).map(|state| serde_json::json!(state));
        targets.retain(|target| {
            let address = target.discovered_labels.as_ref().and_then(|labels| labels.get("__address__"));
            let mut names = target.labels.get("instance").into_iter().chain(address).chain([&target.scrape_url]);
            health.as_ref().is_none_or(|health| *health == target.health)
                && (has_job(&self.job, &target.labels) || self.job.as_deref() == Some(target.job()))
                && names.any(|name| has_text(&self.name, name))
        });
        let page = Page::of(&targets, self.offset, "filter by state, job or name");
        page.if_empty(format!("None of the {before} targets matches.")).fit_with(cx.budget(None), |truncated| About {
            by_health: tally(targets.iter().map(|target| target.health.as_str()), 4),
            by_job: truncated.then(|| tally(targets.iter().map(Target::job), 20)),
            down_by_job: truncated.then(|| tally(targets.iter().filter(|t| t.health == "down").map(Target::job), 20)),
        })
    }
}
