//! `check_query`.

pub mod checker;

use promql_parser::parser::Expr;

use self::checker::{Checker, MOST_SELECTORS};
use super::prelude::*;
use crate::{
    failure::Cause,
    promql,
    promql::{
        explain, lint,
        lint::{Facts, Finding, Severity},
        repair,
    },
    text::{clip, nearest},
};

#[derive(Deserialize, JsonSchema)]
pub struct CheckQuery {
    /// PromQL
    query: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Touched {
    selector: String,
    series: usize,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Checked {
    /// The back end accepts the query
    valid: bool,
    /// Of a syntax error
    line: Option<usize>,
    column: Option<usize>,
    findings: Vec<Finding>,
    explanation: Vec<String>,
    selectors: Vec<Touched>,
    /// Series in the result now
    result_series: Option<usize>,
    queries: Vec<String>,
    note: Option<String>,
}

impl Tool for CheckQuery {
    const SPEC: Spec = Spec::new(
        "check_query",
        "Check a query",
        Api::Core,
        "Validate and explain PromQL, count the series that it touches, and find mistakes, such as a rule that can never fire, with a corrected query. It takes dashboard variables.",
    );
    type Output = Checked;

    async fn run(self, cx: &Context<'_>) -> Outcome<Checked> {
        let checker = Checker::new(cx);
        let mut checked = Checked {
            valid: true,
            ..Checked::default()
        };
        let mut count = 0;
        match checker
            .probe
            .each(Request::instant(&self.query, cx.now), |_| count += 1)
            .await
        {
            Ok(is_scalar) => checked.result_series = (!is_scalar).then_some(count),
            Err(Failure::Refused(refusal))
                if matches!(
                    refusal.cause(),
                    Cause::Syntax | Cause::BadRequest | Cause::TooMuchData
                ) =>
            {
                (checked.line, checked.column) = refusal.position().unzip();
                checked.valid = refusal.cause() == Cause::TooMuchData;
                let (severity, code) = if checked.valid {
                    (Severity::Warning, "too_expensive")
                } else {
                    (Severity::Error, "refused")
                };
                checked
                    .findings
                    .push(Finding::new(severity, code, refusal.message));
            }
            Err(Failure::Policy {
                reason: "unparseable_query",
                message,
                ..
            }) => {
                checked.valid = false;
                checked
                    .findings
                    .push(Finding::new(Severity::Error, "refused", message));
            }
            Err(failure) => return Err(failure),
        }
        let plain = repair::without_variables(&self.query);
        if plain.is_some() {
            let message = "It has dashboard variables, which only the dashboard fills in. In the correction, a matcher with one matches everything; put your own values there.";
            checked.findings.push(Finding::new(
                Severity::Error,
                "dashboard_variable",
                message.into(),
            ));
        }
        let mut text = plain.unwrap_or_else(|| self.query.clone());
        if !checked.valid && promql::parse(&text).is_err() {
            text = repaired(&checker, &text).await.unwrap_or(text);
        }
        if text != self.query {
            checked
                .findings
                .iter_mut()
                .for_each(|finding| finding.corrected_query = Some(text.clone()));
            checker.try_corrections(&mut checked.findings).await;
        }
        match promql::parse(&text) {
            Ok(parsed) => checked.look_into(&checker, &parsed).await,
            Err(gap) if checked.valid => {
                checked.note = Some(format!(
                    "The back end accepts it, but no more was checked: {}",
                    clip(&gap.to_string(), 200)
                ))
            }
            Err(_) => {}
        }
        Ok(Reply::new(&Checked {
            queries: checker.probe.queries(),
            ..checked
        }))
    }
}

/// A query that the back end takes, and if there is a choice, one that gives series.
async fn repaired(checker: &Checker<'_>, query: &str) -> Option<String> {
    let mut accepted = None;
    for guess in repair::without_dots(query)
        .into_iter()
        .chain(repair::slips(query))
    {
        let Ok(parsed) = promql::parse(&guess) else {
            continue;
        };
        // Mending the syntax may have made the rate of a sum.
        let mistake = lint::check(&parsed, &Facts::default())
            .into_iter()
            .find(|finding| finding.code == "rate_of_sum");
        let guess = mistake
            .and_then(|mistake| mistake.corrected_query)
            .unwrap_or(guess);
        match checker.count(&guess).await {
            Some(0) => _ = accepted.get_or_insert(guess),
            Some(_) => return Some(guess),
            None => {}
        }
    }
    accepted
}

impl Checked {
    async fn look_into(&mut self, checker: &Checker<'_>, query: &Expr) {
        let (findings, facts) = checker.check(query).await;
        let explained: Vec<_> = findings
            .iter()
            .filter(|one| one.code.starts_with("no_such") || one.code == "label_renamed")
            .collect();
        let reads = checker.reads(query);
        if reads.len() > MOST_SELECTORS {
            self.note = Some(format!(
                "Only the first {MOST_SELECTORS} selectors were looked up."
            ));
        }
        for read in reads.iter().take(MOST_SELECTORS) {
            let selector = promql::bare(read.selector);
            let Some(series) = facts.seen.get(&selector).map(|seen| seen.series) else {
                continue;
            };
            if series == 0 && explained.is_empty() {
                let name = promql::name(read.selector).unwrap_or_default();
                let close = nearest(
                    name,
                    checker
                        .names()
                        .await
                        .unwrap_or_default()
                        .iter()
                        .map(String::as_str),
                    3,
                );
                let hint = close
                    .first()
                    .filter(|close| **close != name)
                    .map(|_| format!(" The nearest names: {close:?}."));
                let when = match read.end == checker.probe.cx.now {
                    true => "now".into(),
                    false => format!("at {}, where the query reads it", read.end),
                };
                let message = format!(
                    "{} matches no series here {when}.{}",
                    clip(&selector, 200),
                    hint.unwrap_or_default()
                );
                self.findings
                    .push(Finding::new(Severity::Hint, "no_series", message));
            }
            self.selectors.push(Touched {
                selector: clip(&selector, 300).into(),
                series,
            });
        }
        self.findings.extend(findings);
        self.findings.sort_by_key(|finding| finding.severity);
        self.explanation = explain::steps(query);
    }
}
