//! Why a selector matches nothing: its name, one of its matchers, or the time.

use promql_parser::{
    label::{MatchOp, Matcher, Matchers},
    parser::{Expr, VectorSelector},
};

use super::{EmptySearch, Reason, because, shown, with_candidates};
use crate::{
    investigate::prelude::*,
    promql::{self, Read},
    text::nearest,
};

/// How far from the query's times its series are looked for.
const SEARCHED: Span = Span::hours(30 * 24);

/// The search for one selector's series, between two times.
struct SelectorSearch<'a> {
    search: &'a EmptySearch<'a>,
    expr: &'a Expr,
    read: &'a Read<'a>,
    start: Time,
    end: Time,
}

impl EmptySearch<'_> {
    pub(super) async fn selector(&self, expr: &Expr) -> Reason {
        let (read, now) = (
            promql::reads(expr, self.grid.start, self.grid.end).pop()?,
            self.reader.now(),
        );
        let end = if read.end + SEARCHED < now || read.end > now {
            now
        } else {
            now.min(read.end + SEARCHED)
        };
        let start = (read.start.min(end) - SEARCHED)
            .max(end - self.reader.allowed(Span(i64::MAX)))
            .max(Time(0));
        let search = SelectorSearch {
            search: self,
            expr,
            read: &read,
            start,
            end,
        };
        if search.exists(read.selector).await? {
            return self.out_of_time(expr, &read, start, end).await;
        }
        if let Some(name) = promql::name(read.selector) {
            let all = search.values("__name__", None).await?;
            if !all.iter().any(|other| other == name) {
                return self.no_such_metric(name, &all);
            }
        }
        search.first_excluding_matcher().await
    }

    fn no_such_metric(&self, name: &str, all: &[String]) -> Reason {
        let mut close = nearest(name, all.iter().map(String::as_str), 5);
        if self.query.to_string().contains("histogram_quantile") {
            close.sort_by_key(|name| !name.ends_with("_bucket"));
        }
        let hint = close.first().map_or(
            "Use search_metrics to find the right name.".into(),
            |meant| format!("Did you mean {meant:?}?"),
        );
        let message = format!("There is no metric {:?}. {hint}", clip(name, 200));
        with_candidates(because("no_such_metric", message), close)
    }
}

impl SelectorSearch<'_> {
    fn among(&self, selector: Option<&VectorSelector>) -> Selection {
        Selection::of(selector.map(Selector::bare)).between(self.start, self.end)
    }

    async fn values(&self, label: &str, selector: Option<&VectorSelector>) -> Option<Vec<String>> {
        self.search.spend()?;
        self.search
            .reader
            .values(label, &self.among(selector))
            .await
            .complete()
            .ok()
    }

    async fn exists(&self, selector: &VectorSelector) -> Option<bool> {
        Some(!self.values("__name__", Some(selector)).await?.is_empty())
    }

    async fn first_excluding_matcher(&self) -> Reason {
        let selector = self.read.selector;
        // A policy refuses any selector without the label that it requires, but lets that label's values be listed.
        let is_required = |label: &str| {
            self.search
                .reader
                .policy()
                .required
                .iter()
                .any(|required| required.name == label)
        };
        let mut matchers: Vec<_> = selector.matchers.matchers.iter().collect();
        matchers.sort_by_key(|matcher| (matcher.name != "__name__", !is_required(&matcher.name)));
        let mut so_far = VectorSelector {
            matchers: Matchers::empty(),
            ..selector.clone()
        };
        for matcher in matchers {
            let selects = so_far.name.is_some() || !so_far.matchers.matchers.is_empty();
            let before = (selects && !is_required(&matcher.name)).then(|| so_far.clone());
            so_far.matchers.matchers.push(matcher.clone());
            // The back end refuses a selector that would match series without any label.
            let is_selective = selects || matches!(matcher.op, MatchOp::Equal | MatchOp::Re(_));
            if is_selective && !self.exists(&so_far).await? {
                return match self.renamed(matcher).await {
                    Some(reason) => Some(reason),
                    None => self.excluding(matcher, before.as_ref()).await,
                };
            }
        }
        None
    }

    /// Where the series have the matcher's value under `exported_`.
    async fn renamed(&self, matcher: &Matcher) -> Reason {
        let (mut selector, exported) = (
            self.read.selector.clone(),
            format!("exported_{}", matcher.name),
        );
        selector
            .matchers
            .matchers
            .iter_mut()
            .find(|one| *one == matcher)?
            .name
            .clone_from(&exported);
        if !matches!(matcher.op, MatchOp::Equal | MatchOp::Re(_)) || !self.exists(&selector).await?
        {
            return None;
        }
        let better = Selector::as_written(&selector).window(self.read.window);
        let message = format!(
            "The scrape has a label {:?} of its own, so it renamed the target's to {exported:?}. \
             Use {}.",
            matcher.name,
            shown(&better)
        );
        let reason = with_candidates(because("matcher_excludes_all", message), vec![&exported]);
        self.search.advising(reason, self.expr, &better).await
    }

    /// `before` has the matchers that still left some series.
    async fn excluding(&self, matcher: &Matcher, before: Option<&VectorSelector>) -> Reason {
        let existing = self.values(&matcher.name, before).await?;
        let mut close = nearest(&matcher.value, existing.iter().map(String::as_str), 5);
        let others = existing
            .iter()
            .map(String::as_str)
            .filter(|value| !close.contains(value));
        close.extend(others.take(15).collect::<Vec<_>>());
        let what_exists = match existing.len() {
            0 => {
                let labels = self
                    .search
                    .reader
                    .label_names(&self.among(before))
                    .await
                    .complete()
                    .ok()?;
                format!(": their labels are {}", shown(&format!("{labels:?}")))
            }
            count => format!("; the label has {count} values there"),
        };
        let message = format!(
            "The matcher {} removes every series{what_exists}.",
            shown(matcher)
        );
        with_candidates(because("matcher_excludes_all", message), close)
    }
}
