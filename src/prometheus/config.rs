//! The parts of Prometheus's own configuration that explain its alerts and targets.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use super::{client::Client, request::Request};
use crate::{
    failure::Failure,
    input::yaml,
    relabel::{self, Step, Written},
    series::Labels,
    text::Patterns,
};

const MOST_PATTERN_MIB: usize = 4;

/// The sections that a reader wants. The others are skipped without being kept.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Jobs {
    scrape_configs: Vec<ScrapeConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AlertSections {
    global: Global,
    alerting: Alerting,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Alerting {
    alert_relabel_configs: Vec<Written>,
    alertmanagers: Vec<AlertmanagerConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AlertmanagerConfig {
    alert_relabel_configs: Vec<Written>,
    static_configs: Vec<StaticConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StaticConfig {
    pub targets: Vec<String>,
    #[serde(deserialize_with = "as_pairs")]
    pub labels: Box<[(String, String)]>,
}

/// A configuration may have 100,000 groups, and a map of one label takes ten times the memory of a pair.
fn as_pairs<'de, D: Deserializer<'de>>(from: D) -> Result<Box<[(String, String)]>, D::Error> {
    Ok(Labels::deserialize(from)?.into_iter().collect())
}

/// What Prometheus does to an alert's labels before it sends it.
#[derive(Default)]
pub struct AlertSending {
    pub external_labels: Labels,
    pub relabelling: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ScrapeConfig {
    pub job_name: String,
    pub honor_labels: bool,
    pub static_configs: Box<[StaticConfig]>,
    pub relabel_configs: Vec<Written>,
    pub metric_relabel_configs: Vec<Written>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Global {
    external_labels: Labels,
}

#[derive(Default, Deserialize)]
struct ConfigText {
    yaml: String,
}

pub async fn jobs(api: Client<'_>) -> Result<Vec<ScrapeConfig>, Failure> {
    fetch(api)
        .await
        .map(|Jobs { scrape_configs }| scrape_configs)
}

/// `address` is the host and port of the Alertmanager, which may have rules of its own.
pub async fn alert_sending(api: Client<'_>, address: &str) -> Result<AlertSending, Failure> {
    let AlertSections { global, alerting } = fetch(api).await?;
    let managers = &alerting.alertmanagers;
    let has_address = |one: &&AlertmanagerConfig| {
        one.static_configs
            .iter()
            .any(|group| group.targets.iter().any(|target| target == address))
    };
    let own = match managers
        .iter()
        .find(has_address)
        .or(managers.first().filter(|_| managers.len() == 1))
    {
        Some(manager) => &manager.alert_relabel_configs[..],
        None if managers
            .iter()
            .all(|one| one.alert_relabel_configs.is_empty()) =>
        {
            &[]
        }
        None => {
            return Err(Failure::invalid(
                "Its Alertmanagers have different alert_relabel_configs, and none has the address of --alertmanager.url.",
            ));
        }
    };
    let rules = alerting
        .alert_relabel_configs
        .iter()
        .chain(own)
        .cloned()
        .map(Written::loaded);
    let relabelling = relabel::compile(rules, &mut Patterns::up_to_mib(MOST_PATTERN_MIB))
        .map_err(|problem| Failure::too_long(format!("alert_relabel_configs: {problem}")))?;
    Ok(AlertSending {
        external_labels: global.external_labels,
        relabelling,
    })
}

async fn fetch<T: DeserializeOwned + Default>(api: Client<'_>) -> Result<T, Failure> {
    let ConfigText { yaml } = api.data(Request::get("/api/v1/status/config")).await?;
    yaml::from_server(&yaml).map_err(|problem| {
        Failure::Internal(format!(
            "Prometheus's configuration could not be read: {problem}"
        ))
    })
}
