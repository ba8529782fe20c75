//! What an objective counts: as the caller gives it, or as Sloth's and Pyrra's rules define it.

use promql_parser::{
    label::{MatchOp, Matcher},
    parser::{Expr, VectorSelector},
};

use crate::{
    prometheus::rules::Rule,
    promql,
    promql::{flow::names_an_outcome, quote},
    text::{clip, sentences},
    tools::{describe::loaded_rules, prelude::*, probe::Probe},
};

pub const MONTH: Span = Span::hours(30 * 24);
/// Stands for the window in the two expressions, until one is put in.
const ANY: Span = Span::hours(1234 * 24);

pub struct Objective {
    pub name: String,
    pub target: f64,
    pub window: Span,
    /// The numbers of errors and of events in a window.
    errors: Expr,
    events: Expr,
    pub caveat: Option<String>,
}

/// The expression over another window, with its rates as counts.
fn counted(expr: &Expr, window: Span) -> Expr {
    if let Expr::Call(call) = expr
        && ["rate", "irate"].contains(&call.func.name)
        && let Some(Ok(increase)) = promql::children(expr)
            .first()
            .map(|inner| promql::parse(&format!("increase({inner})")))
    {
        return counted(&increase, window);
    }
    let mut expr = expr.clone();
    if let Expr::MatrixSelector(matrix) = &mut expr {
        matrix.range = window.duration();
    }
    promql::children_mut(&mut expr)
        .into_iter()
        .for_each(|child| *child = counted(child, window));
    expr
}

/// 0.999, 99.9 or "99.9%".
pub fn target(text: &str) -> Result<f64, Failure> {
    let number = text.trim().trim_end_matches('%').trim().parse::<f64>().ok();
    let share = number.map(|number| {
        if text.contains('%') || number > 1.0 {
            number / 100.0
        } else {
            number
        }
    });
    let share = share
        .filter(|share| *share > 0.0 && *share < 1.0)
        .map(|share| crate::text::round(share, 12));
    share.ok_or_else(|| {
        Failure::invalid(format!(
            "objective: {:?} is not above 0 and below 100%. Write it as 0.999 or 99.9%.",
            clip(text, 50)
        ))
    })
}

fn selector(argument: &str, text: &str) -> Result<VectorSelector, Failure> {
    match promql::parse(text) {
        Ok(Expr::VectorSelector(selector)) if promql::name(&selector).is_some() => Ok(selector),
        _ => Err(Failure::invalid(format!(
            "{argument}: give a counter's selector, such as requests_total{{code=~\"5..\"}}, with no rate or sum around it."
        ))),
    }
}

impl Objective {
    pub fn errors(&self, window: Span) -> String {
        counted(&self.errors, window).to_string()
    }

    pub fn events(&self, window: Span) -> String {
        counted(&self.events, window).to_string()
    }

    fn new(name: String, target: f64, window: Span, errors: &str, events: &str) -> Option<Self> {
        Some(Self {
            name,
            target,
            window,
            errors: promql::parse(errors).ok()?,
            events: promql::parse(events).ok()?,
            caveat: None,
        })
    }

    pub async fn given(
        probe: &Probe<'_>,
        errors: &str,
        total: Option<&str>,
        target: f64,
        window: Span,
    ) -> Result<Self, Failure> {
        let mut errors = selector("errors", errors)?;
        let name = promql::name(&errors).unwrap_or_default().to_owned();
        let sum = |selector: &dyn std::fmt::Display| format!("sum(increase({selector}[{ANY}]))");
        let total = total.map(|text| selector("total", text)).transpose()?;
        let is_own_scope = |one: &&Matcher| {
            let is_shared = |total: &VectorSelector| total.matchers.matchers.contains(one);
            !["le", "__name__"].contains(&one.name.as_str())
                && !names_an_outcome(&one.name)
                && !total.as_ref().is_none_or(is_shared)
        };
        let narrower = errors.matchers.matchers.iter().find(is_own_scope).map(|one| {
            format!(
                "errors has {} and total does not. Unless that label tells failures apart, the two count different requests and these figures are wrong: give total the same matcher.",
                clip(&one.to_string(), 200)
            )
        });
        let total = total.map(|total| promql::bare(&total));
        let recent = |selector: String| Selection {
            matches: vec![selector],
            start: Some(probe.cx.now - window),
            end: Some(probe.cx.now),
        };
        let bound = errors
            .matchers
            .matchers
            .iter()
            .position(|matcher| matcher.name == "le" && matcher.op == MatchOp::Equal);
        let (bad, all, mut caveat);
        if let Some(base) = name.strip_suffix("_bucket") {
            let wanted = bound.map(|at| errors.matchers.matchers.remove(at).value);
            errors
                .matchers
                .matchers
                .retain(|matcher| matcher.name != "__name__");
            let others = errors.matchers.matchers;
            let bounds = probe
                .values("le", &recent(quote::metric(&name, &others)))
                .await?;
            // Prometheus 3 writes 1 as 1.0, so a window may have both.
            let spellings: Vec<&String> = bounds
                .iter()
                .filter(|one| {
                    wanted.as_ref().is_some_and(|wanted| {
                        one.parse::<f64>()
                            .is_ok_and(|one| wanted.parse() == Ok(one))
                    })
                })
                .collect();
            if spellings.is_empty() {
                return Err(Failure::invalid(format!(
                    "errors: give le as one of the histogram's bounds, which are {:?}. Slower requests are the errors.",
                    &bounds[..bounds.len().min(40)]
                )));
            }
            let fast = quote::metric(
                &name,
                &[others.clone(), vec![quote::any_of("le", &spellings)]].concat(),
            );
            all = sum(&total.unwrap_or_else(|| quote::metric(&format!("{base}_count"), &others)));
            (bad, caveat) = (format!("clamp_min({all} - {}, 0)", sum(&fast)), None);
        } else {
            all = sum(&total.ok_or_else(|| {
                Failure::invalid("total must be given, unless errors is a histogram's bucket.")
            })?);
            (bad, caveat) = (sum(&promql::bare(&errors)), None);
            if probe
                .values("__name__", &recent(promql::bare(&errors)))
                .await?
                .is_empty()
            {
                caveat = Some("errors matches no series in the window. That is right if they appear with the first failure; check_query tells if the selector is wrong.".into());
            }
        }
        let made = Self::new(name, target, window, &bad, &all)
            .ok_or_else(|| Failure::invalid("errors and total are too long to combine."))?;
        Ok(Self {
            caveat: sentences([narrower, caveat]),
            ..made
        })
    }

    /// From a rule that divides errors by events, or else from the ratio that it records.
    fn recorded(
        name: &str,
        target: f64,
        window: Span,
        rule: Option<&Rule>,
        series: Option<String>,
    ) -> Option<Self> {
        let parsed = rule.and_then(|rule| promql::parse(&rule.query).ok());
        if let Some(Expr::Binary(ratio)) = parsed.as_ref().map(promql::unwrapped)
            && ratio.op.to_string() == "/"
            && promql::rate_window(&ratio.rhs).is_some()
        {
            return Self::new(
                name.into(),
                target,
                window,
                &format!("sum({})", ratio.lhs),
                &format!("sum({})", ratio.rhs),
            );
        }
        let sum = |function: &str| {
            Some(format!(
                "sum({function}(({} >= 0)[{ANY}:5m]))",
                series.as_ref()?
            ))
        };
        let caveat = Some(
            "Only its recorded ratio could be read, so it is weighed by time and not by requests."
                .into(),
        );
        Some(Self {
            caveat,
            ..Self::new(
                name.into(),
                target,
                window,
                &sum("sum_over_time")?,
                &sum("count_over_time")?,
            )?
        })
    }

    pub async fn discover(probe: &Probe<'_>) -> Result<Vec<Self>, Failure> {
        let now = probe.cx.now;
        let read = async |metric: &str, label: &str| {
            let found = probe
                .vector(&format!("max by ({label}) ({metric})"), now)
                .await?
                .into_iter();
            Ok::<std::collections::BTreeMap<String, f64>, Failure>(
                found
                    .filter_map(|(labels, value)| Some((labels.into_values().next()?, value)))
                    .collect(),
            )
        };
        let (mut sloths, days, mut pyrras, seconds) = futures::try_join!(
            read("slo:objective:ratio", "sloth_id"),
            read("slo:time_period:days", "sloth_id"),
            read("pyrra_objective", "slo"),
            read("pyrra_window", "slo")
        )?;
        let rules = loaded_rules(probe).await.unwrap_or_default();
        let number_in = |rule: &Rule| {
            promql::all_parts(&promql::parse(&rule.query).ok()?)
                .into_iter()
                .filter_map(promql::constant)
                .find(|number| {
                    *number > 0.5 && *number < 1.0 && rule.query.contains(&number.to_string())
                })
        };
        for rule in &rules {
            match (rule.labels.get("sloth_id"), rule.labels.get("slo")) {
                (Some(id), _) if rule.name == "slo:objective:ratio" && !sloths.contains_key(id) => {
                    sloths.extend(number_in(rule).map(|target| (id.clone(), target)))
                }
                (_, Some(slo)) if rule.query.contains(":burnrate") && !pyrras.contains_key(slo) => {
                    pyrras.extend(number_in(rule).map(|target| (slo.clone(), target)))
                }
                _ => {}
            }
        }
        let rule = |label: &str, id: &String, part: &str| {
            rules.iter().find(|rule| {
                rule.r#type == "recording"
                    && rule.labels.get(label) == Some(id)
                    && rule.name.contains(part)
            })
        };
        let mut found = Vec::new();
        for (id, target) in &sloths {
            let window = days
                .get(id)
                .map_or(MONTH, |days| Span::hours((24.0 * days) as i64));
            let series = format!(
                "slo:sli_error:ratio_rate5m{{sloth_id={}}}",
                quote::string(id)
            );
            found.extend(Self::recorded(
                id,
                *target,
                window,
                rule("sloth_id", id, "slo:sli_error:ratio_rate5m"),
                Some(series),
            ));
        }
        for (slo, target) in &pyrras {
            let named = rule("slo", slo, ":increase")
                .and_then(|rule| rule.name.rsplit_once(":increase")?.1.parse().ok());
            let window = seconds
                .get(slo)
                .map(|seconds| Span::seconds(*seconds as i64))
                .or(named)
                .unwrap_or(MONTH);
            let series = format!(
                "{{__name__=~\".+:burnrate[1-9]m\",slo={}}}",
                quote::string(slo)
            );
            found.extend(Self::recorded(
                slo,
                *target,
                window,
                rule("slo", slo, ":burnrate"),
                Some(series),
            ));
        }
        found.retain(|one| one.target > 0.0 && one.target < 1.0 && one.window >= Span::minutes(5));
        Ok(found)
    }
}
