//! Whether samples still arrive. Without them no alert fires and no target is down, which looks like health.

use serde_json::Value;

use super::{HealthProblem, Rank};
use crate::{
    catalog::format::Unit,
    investigate::{history, prelude::*, system::words::amount},
    series::model::samples::LOOKBACK,
};

const SEARCHED: Span = Span::hours(24);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Samples {
    /// They are pushed, and nothing was scraped lately.
    Arrive,
    /// Some arrive, but the scrapes ended at this time.
    ScrapesEnded(Time),
    Ended(Time),
    None,
    Unknown,
}

/// For a back end that has no series `up` now. `tsdb` is its statistics, where it gives them.
pub async fn without_up(reader: Reader<'_>, tsdb: Option<&Value>) -> Result<Samples, Gap> {
    let newest = tsdb
        .and_then(|tsdb| tsdb["headStats"]["maxTime"].as_i64())
        .map(Time);
    let last_up = history::last_sample(
        reader.optional("latest_sample"),
        &Selector::metric("up"),
        SEARCHED,
    )
    .await?;
    Ok(Samples::of(last_up, newest, reader.now()))
}

impl Samples {
    /// An empty database gives the lowest number as its `newest` time.
    fn of(last_up: Option<Time>, newest: Option<Time>, now: Time) -> Self {
        match (last_up, newest) {
            (None, Some(newest)) if newest >= now - LOOKBACK => Self::Arrive,
            (None, Some(newest)) if newest > Time(0) => Self::Ended(newest),
            (None, Some(_)) => Self::None,
            (None, None) => Self::Unknown,
            (Some(last), Some(newest)) if newest < now - LOOKBACK => Self::Ended(last.max(newest)),
            (Some(last), _) => Self::ScrapesEnded(last),
        }
    }

    pub fn problem(self, now: Time) -> Option<HealthProblem> {
        let (name, since, what) = match self {
            Self::Arrive | Self::Unknown => return None,
            Self::ScrapesEnded(last) => ("no scrapes", Some(last), "No target has been scraped"),
            Self::Ended(last) => ("no samples", Some(last), "No sample has been stored"),
            Self::None => ("no samples", None, "No sample has been stored"),
        };
        let how_long = since.map_or("yet".into(), |last| {
            format!(
                "in the last {}",
                amount((now - last).0 as f64 / 1000.0, Unit::Seconds)
            )
        });
        Some(HealthProblem {
            kind: "no_recent_samples",
            name: name.into(),
            count: 1,
            since: since.map(|last| last.to_string()),
            detail: Some(format!(
                "{what} {how_long}. The current state of alerts and targets is therefore unknown. To check older data, set the argument `time` to before the last sample."
            )),
            rank: Rank::NoSamples,
            ..HealthProblem::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fresh_samples_without_earlier_scrapes_are_no_problem() {
        let now = Time(1_700_000_000_000);
        let ago = |minutes| now - Span::minutes(minutes);
        for (last_up, newest, expected) in [
            (None, Some(ago(1)), Samples::Arrive),
            (None, Some(ago(23)), Samples::Ended(ago(23))),
            (None, Some(Time(i64::MIN)), Samples::None),
            (None, None, Samples::Unknown),
            (Some(ago(23)), None, Samples::ScrapesEnded(ago(23))),
            (Some(ago(23)), Some(ago(0)), Samples::ScrapesEnded(ago(23))),
            (Some(ago(23)), Some(ago(22)), Samples::Ended(ago(22))),
        ] {
            assert_eq!(Samples::of(last_up, newest, now), expected);
        }
        let problem = Samples::Ended(ago(23)).problem(now).unwrap();
        assert!(problem.detail.unwrap().contains("in the last 23 minutes"));
    }
}
