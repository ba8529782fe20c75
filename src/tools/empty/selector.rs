//! Why a selector matches nothing: its name, one of its matchers, or the time.

use promql_parser::{
    label::{MatchOp, Matchers},
    parser::{Expr, VectorSelector},
};

use super::{Found, Search, because, shown};
use crate::{
    promql,
    text::{clip, nearest},
    tools::prelude::*,
};

/// How far from the query's times its series are looked for.
const SEARCHED: Span = Span::hours(30 * 24);

impl Search<'_> {
    pub(super) async fn selector(&self, expr: &Expr) -> Found {
        let read = promql::reads(expr, self.grid.start, self.grid.end).pop()?;
        let (cx, selector) = (self.probe.cx, read.selector);
        let end = if read.end + SEARCHED < cx.now || read.end > cx.now {
            cx.now
        } else {
            cx.now.min(read.end + SEARCHED)
        };
        let start = (read.start.min(end) - SEARCHED)
            .max(end - cx.config().policy.max_range.unwrap_or(Span(i64::MAX)))
            .max(Time(0));
        let values = async |label: &str, selector: Option<&VectorSelector>| {
            self.spend()?;
            self.probe
                .values(
                    label,
                    &Selection {
                        matches: selector.map(promql::bare).into_iter().collect(),
                        start: Some(start),
                        end: Some(end),
                    },
                )
                .await
                .ok()
        };
        if !values("__name__", Some(selector)).await?.is_empty() {
            return self.out_of_time(expr, &read, start, end).await;
        }
        let mut matchers: Vec<_> = selector.matchers.matchers.iter().collect();
        // A policy refuses any selector without the label that it requires, but lets that label's values be listed.
        let is_required = |label: &str| {
            cx.config()
                .policy
                .required
                .iter()
                .any(|required| required.name == label)
        };
        matchers.sort_by_key(|matcher| (matcher.name != "__name__", !is_required(&matcher.name)));
        let mut so_far = VectorSelector {
            matchers: Matchers::empty(),
            ..selector.clone()
        };
        if let Some(name) = promql::name(selector) {
            let all = values("__name__", None).await?;
            if !all.iter().any(|other| other == name) {
                let mut close = nearest(name, all.iter().map(String::as_str), 5);
                if self.query.to_string().contains("histogram_quantile") {
                    close.sort_by_key(|name| !name.ends_with("_bucket"));
                }
                let hint = close
                    .first()
                    .map_or("search_metrics finds names.".into(), |meant| {
                        format!("Did you mean {meant:?}?")
                    });
                return because(
                    "no_such_metric",
                    format!("There is no metric {:?}. {hint}", clip(name, 200)),
                    Some(close),
                );
            }
        }
        for matcher in matchers {
            let selects = so_far.name.is_some() || !so_far.matchers.matchers.is_empty();
            let before = (selects && !is_required(&matcher.name)).then(|| so_far.clone());
            so_far.matchers.matchers.push(matcher.clone());
            if values("__name__", Some(&so_far)).await?.is_empty() {
                let mut renamed = selector.clone();
                let own = renamed
                    .matchers
                    .matchers
                    .iter_mut()
                    .find(|one| *one == matcher)?;
                own.name = format!("exported_{}", own.name);
                if matches!(matcher.op, MatchOp::Equal | MatchOp::Re(_))
                    && values("__name__", Some(&renamed))
                        .await
                        .is_some_and(|names| !names.is_empty())
                {
                    let better = read.window.map_or(renamed.to_string(), |window| {
                        promql::windowed(&renamed, window)
                    });
                    let message = format!(
                        "The scrape has a label {0:?} of its own, so it renamed the target's to \"exported_{0}\". Use {1}.",
                        matcher.name,
                        shown(&better)
                    );
                    let found = because(
                        "matcher_excludes_all",
                        message,
                        Some(vec![&format!("exported_{}", matcher.name)]),
                    );
                    return self.advising(found, expr, &better).await;
                }
                let existing = values(&matcher.name, before.as_ref()).await?;
                let mut close = nearest(&matcher.value, existing.iter().map(String::as_str), 5);
                close.extend(
                    existing
                        .iter()
                        .map(String::as_str)
                        .filter(|value| !close.contains(value))
                        .take(15)
                        .collect::<Vec<_>>(),
                );
                let mut message = format!(
                    "The matcher {} removes every series; the label has {} values there.",
                    shown(matcher),
                    existing.len()
                );
                if existing.is_empty() {
                    let scope = Selection {
                        matches: before.iter().map(promql::bare).collect(),
                        start: Some(start),
                        end: Some(end),
                    };
                    let labels: Vec<String> =
                        cx.api().data(Request::label_names(&scope)).await.ok()?;
                    message = format!(
                        "The matcher {} removes every series: their labels are {}.",
                        shown(matcher),
                        shown(&format!("{labels:?}"))
                    );
                }
                return because("matcher_excludes_all", message, Some(close));
            }
        }
        None
    }
}
