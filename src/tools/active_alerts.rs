//! The alerts that are pending or firing, wherever their rules are evaluated.

use std::collections::BTreeSet;

use super::{prelude::*, probe::Probe};
use crate::{
    failure::Cause,
    prometheus::alerts::{self, Alert},
    promql::quote,
};

/// Those of the API, and those that only `ALERTS` has because a ruler elsewhere writes it. The most urgent first.
pub async fn all(probe: &Probe<'_>) -> Result<Vec<Alert>, Failure> {
    let cx = probe.cx;
    let mut all = Vec::new();
    if cx.source.config.has(Api::Rules) {
        all = lacking_is_empty(alerts::fetch(cx.api()).await)?;
    }
    let written = written(probe, None).await;
    let written = if all.is_empty() {
        written?
    } else {
        probe.optional("ALERTS", written).unwrap_or_default()
    };
    let known: BTreeSet<String> = all.iter().map(|alert| alert.name().to_owned()).collect();
    all.extend(
        written
            .into_iter()
            .filter(|alert| !known.contains(alert.name())),
    );
    all.sort_by_key(Alert::urgency);
    Ok(all)
}

/// Older versions of a back end lack endpoints that newer ones have.
pub fn lacking_is_empty<T: Default>(outcome: Result<T, Failure>) -> Result<T, Failure> {
    match outcome {
        Err(Failure::Refused(refusal)) if refusal.cause() == Cause::NoEndpoint => Ok(T::default()),
        other => other,
    }
}

/// The alerts that the series `ALERTS` has now.
pub async fn written(probe: &Probe<'_>, name: Option<&str>) -> Result<Vec<Alert>, Failure> {
    let query = name.map_or("ALERTS".into(), |name| {
        format!("ALERTS{{alertname={}}}", quote::string(name))
    });
    let found = match probe.vector(&query, probe.cx.now).await {
        // The policy's labels are no reason to fail a call that reads the API.
        Err(Failure::Policy { message, .. }) if probe.cx.source.config.has(Api::Rules) => {
            probe.cx.notices().warn(format!(
                "Alerts of rules that run elsewhere could not be looked for: {message}"
            ));
            Vec::new()
        }
        found => found?,
    };
    let alert = |(mut labels, _): (Labels, f64)| {
        labels.remove("__name__");
        Some(Alert {
            state: labels.remove("alertstate")?,
            labels,
            ..Alert::default()
        })
    };
    Ok(each_once(found.into_iter().filter_map(alert).collect()))
}

/// In `ALERTS` without staleness markers, an alert that has begun to fire is pending for five minutes more.
pub fn each_once(mut alerts: Vec<Alert>) -> Vec<Alert> {
    alerts.sort_by(|a, b| (&a.labels, &a.state).cmp(&(&b.labels, &b.state)));
    alerts.dedup_by(|later, earlier| later.labels == earlier.labels);
    alerts
}
