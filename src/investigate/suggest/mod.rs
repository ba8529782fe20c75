//! Finds the episodes that paged nobody, and writes and tests the rules that would have caught them.
//! `docs/suggestions.md` has the method.

mod backtest;
mod existing;
pub mod files;
mod fired;
mod labels;
mod ranking;
mod unit_test;

use std::collections::BTreeSet;

use futures::future::OptionFuture;

pub use self::{backtest::Catch, fired::Uncovered};
use self::{
    existing::ExistingRules, fired::Trouble, labels::LabelChooser, ranking::RuleIdea,
    unit_test::UnitTest,
};
use super::{
    alerts::routes::AlertRoutes,
    cause::{self, episodes},
    history::{self, History},
    prelude::*,
    queries::QueryChecker,
    selector_set::SelectorSet,
    system::{Extent, System, service::FindingKind},
};

/// Each costs a backtest over the whole range.
const PAGE: usize = 10;
const AT_ONCE: usize = 2;
/// Rules are evaluated as often as the targets are scraped, but no more often than this.
const SHORTEST_INTERVAL: Span = Span::seconds(15);
const MOST_CATCHES: usize = 5;

pub struct SuggestionQuestion<'a> {
    pub service: Option<&'a str>,
    pub selectors: &'a [String],
    pub start: Time,
    pub end: Time,
    pub offset: usize,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct RuleBacktest {
    /// The episodes that it would have fired in
    pub caught_total: usize,
    /// The latest of them
    pub caught: Vec<Catch>,
    /// How often it would have fired outside all episodes
    pub fired_outside: usize,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Suggestion {
    pub alert: String,
    pub expr: Query,
    pub r#for: Span,
    /// The service that it is mainly for
    pub service: Option<String>,
    /// How many more services it watches
    pub other_services: Option<usize>,
    /// page or ticket. Absent for a corrected rule, which keeps its labels
    pub urgency: Option<&'static str>,
    pub labels: Labels,
    /// Whom Alertmanager would notify. Absent without an Alertmanager
    pub receivers: Option<Vec<String>>,
    pub why: String,
    /// The group of the existing rule that it replaces
    pub replaces: Option<String>,
    pub backtest: RuleBacktest,
    #[serde(skip)]
    pub annotations: Labels,
    #[serde(skip)]
    pub test: Option<UnitTest>,
    /// The `offset` at which the next one is.
    #[serde(skip)]
    pub next_offset: usize,
}

pub struct SuggestionAnswer {
    /// The range that has data, and the precision of the episodes' times.
    pub grid: Grid,
    pub history: History,
    pub episodes: usize,
    /// The worst first.
    pub uncovered: Vec<Uncovered>,
    /// None if the rules could not all be read.
    pub unwatched: Option<Vec<String>>,
    /// The most valuable first.
    pub suggestions: Vec<Suggestion>,
    /// Where the next page begins, if there is one.
    pub next_offset: Option<usize>,
    /// Between two evaluations of the suggested rules.
    pub interval: Span,
    /// None if they could not be read.
    pub rules_loaded: Option<usize>,
    pub knows_routes: bool,
    pub coverage: Option<String>,
}

/// What all the steps share.
struct Setting<'s> {
    system: &'s System<'s>,
    /// In the order in which they began.
    troubles: Vec<Trouble<'s>>,
    routes: Option<AlertRoutes>,
    interval: Span,
}

/// A range that is mostly empty would get needlessly long steps.
async fn with_data(
    reader: Reader<'_>,
    selectors: &SelectorSet,
    start: Time,
    end: Time,
) -> (History, Extent) {
    let up = selectors.over("up", &[], Selector::query);
    let history = History::of(reader, &up, start, end).await;
    let end = match history.missing {
        None => history::end_of_scrapes(reader, selectors, start, end)
            .await
            .unwrap_or(end),
        Some(_) => end,
    };
    let length = (end - history.since.unwrap_or(start)).max(Span::minutes(5));
    (
        history,
        Extent {
            end,
            length,
            is_fixed: true,
        },
    )
}

pub async fn suggest(
    reader: Reader<'_>,
    question: &SuggestionQuestion<'_>,
) -> Result<SuggestionAnswer, Failure> {
    let reader = reader.without_remarks().unlisted();
    let selectors = SelectorSet::new(reader.policy(), question.selectors, &Labels::new())?;
    let (history, extent) = with_data(reader, &selectors, question.start, question.end).await;
    let system = System::read(reader.within(Share::Most), selectors, extent).await?;
    let only = match (
        question.service.map(|name| system.find(name)).transpose(),
        system.gap.clone(),
    ) {
        (Err(_), Some(gap)) => return Err(gap.into()),
        (found, _) => found?,
    };
    let (all_episodes, grid) = (episodes::of(&system), system.frame.grid);
    let is_trouble = |episode: &&episodes::Episode| {
        episode
            .findings
            .iter()
            .any(|(_, one)| one.is_trouble() && one.kind != FindingKind::Removed)
    };
    let troubles = all_episodes
        .iter()
        .filter(is_trouble)
        .filter_map(|one| Some(Trouble::new(&system, one, cause::culprit(&system, one)?)));
    let routes = reader
        .has(Api::Silences)
        .then(|| AlertRoutes::with_silences_since(reader, grid.start, reader.now()));
    let (existing, routes, conditions) = futures::join!(
        ExistingRules::read(reader, &system),
        OptionFuture::from(routes),
        system.alert_conditions(reader.optional("buckets")),
    );
    let mut intervals: Vec<Span> = (0..system.services.len())
        .map(|id| system.scrape_interval(&[id]))
        .collect();
    intervals.sort_unstable();
    let setting = Setting {
        system: &system,
        troubles: troubles.collect(),
        routes: routes.and_then(|routes| {
            routes
                .map_err(|failure| reader.part("routes").give_up(failure))
                .ok()
        }),
        interval: intervals
            .get(intervals.len() / 2)
            .map_or(SHORTEST_INTERVAL, |usual| SHORTEST_INTERVAL.max(*usual)),
    };
    let coverage = fired::AlertCoverage::read(reader, &setting, &existing).await;
    let is_wanted = |services: &BTreeSet<usize>| only.is_none_or(|only| services.contains(&only));
    let ideas = ranking::ideas(&setting, &existing, &coverage, conditions, only);
    let page = &ideas
        [question.offset.min(ideas.len())..ideas.len().min(question.offset.saturating_add(PAGE))];
    let chooser = LabelChooser::new(&setting, &existing, &coverage);
    let suggestions = try_all(
        reader,
        &setting,
        &chooser,
        &coverage.open,
        page,
        question.offset,
    )
    .await;
    let unwatched = existing.unwatched(&system).map(|all| {
        all.filter(|id| is_wanted(&[*id].into()))
            .map(|id| system.services[id].name.clone())
            .collect()
    });
    Ok(SuggestionAnswer {
        grid,
        history,
        episodes: setting
            .troubles
            .iter()
            .filter(|one| is_wanted(&one.services))
            .count(),
        uncovered: coverage.uncovered(&setting, |one| is_wanted(&one.services)),
        unwatched,
        suggestions,
        next_offset: Some(question.offset + page.len()).filter(|next| *next < ideas.len()),
        interval: setting.interval,
        rules_loaded: existing.loaded.as_ref().map(|all| all.len()),
        knows_routes: setting.routes.is_some(),
        coverage: system.coverage(),
    })
}

/// Those that pass their backtest and the checks of queries. `open` has the episodes that no rule catches.
async fn try_all(
    reader: Reader<'_>,
    setting: &Setting<'_>,
    chooser: &LabelChooser<'_>,
    open: &BTreeSet<usize>,
    page: &[RuleIdea<'_>],
    offset: usize,
) -> Vec<Suggestion> {
    let (reader, checker) = (
        reader.as_of(setting.system.frame.grid.end),
        QueryChecker::new(reader),
    );
    let try_one = async |reader: Reader<'_>, at: usize| -> Result<Option<Suggestion>, Gap> {
        let Some(tested) = backtest::tuned(reader, setting, &page[at], open).await? else {
            return Ok(None);
        };
        let Some(parsed) = tested.expr.parsed() else {
            return Ok(None);
        };
        let checked = checker.check(reader, &parsed, true).await;
        if checked.findings.iter().any(|one| {
            one.severity != super::checks::Severity::Hint && one.code != "up_of_exporter"
        }) {
            return Ok(None);
        }
        let test = unit_test::cut(reader.optional("test_data"), setting, &tested).await;
        Ok(Some(Suggestion {
            test,
            next_offset: offset + at + 1,
            ..page[at].suggestion(setting, chooser, &tested, open)
        }))
    };
    let each = |reader, at| try_one(reader, at);
    let tried = reader
        .part("backtests")
        .within(Share::Most)
        .in_turns(page.len(), AT_ONCE, each)
        .await;
    tried.into_iter().flatten().flatten().collect()
}

impl RuleIdea<'_> {
    fn suggestion(
        &self,
        setting: &Setting,
        chooser: &LabelChooser,
        tested: &backtest::TestedRule,
        open: &BTreeSet<usize>,
    ) -> Suggestion {
        let caught = || tested.catches.iter().map(|(at, _)| &setting.troubles[*at]);
        let involved = caught()
            .rev()
            .flat_map(|one| {
                [one.culprit]
                    .into_iter()
                    .chain(one.services.iter().copied())
            })
            .find(|id| self.services.contains(id));
        let service = involved.or(self.services.first().copied());
        let missed = tested
            .catches
            .iter()
            .filter(|(at, _)| open.contains(at))
            .count();
        let reason = match (missed, self.mends) {
            (0, Some(_)) => None,
            (0, None) => Some("No working rule watches this.".into()),
            (1, _) => Some("It would have fired in 1 episode of trouble that none of the current rules detects.".into()),
            _ => Some(format!(
                "It would have fired in {missed} episodes of trouble that none of the current rules detects."
            )),
        };
        let (labels, annotations, what) = match (&tested.condition, self.mends) {
            (Some(condition), _) => {
                let summary = condition.in_words(files::as_template, files::label_in_template);
                let annotations = [
                    ("summary".into(), summary),
                    ("description".into(), files::as_template(&condition.next)),
                ];
                let what = condition.in_words(str::to_owned, |label| format!("<{label}>"));
                (
                    chooser.choose(condition, &self.name, service),
                    annotations.into(),
                    what,
                )
            }
            (None, mends) => mends.map_or_else(Default::default, |(rule, dead)| {
                (
                    rule.labels.clone(),
                    rule.annotations.clone(),
                    format!("The existing rule does not work. {}", dead.why),
                )
            }),
        };
        Suggestion {
            alert: self.name.clone(),
            expr: tested.expr.clone(),
            r#for: tested.hold,
            service: service.map(|id| setting.system.services[id].name.clone()),
            other_services: self.services.len().checked_sub(1).filter(|more| *more > 0),
            urgency: tested
                .condition
                .as_ref()
                .map(|condition| if condition.pages { "page" } else { "ticket" }),
            receivers: chooser.receivers(&self.name, &labels, service),
            labels,
            why: sentences([Some(what), reason]).unwrap_or_default(),
            replaces: self
                .mends
                .map(|(rule, _)| clip(&rule.group.name, 200).into()),
            backtest: RuleBacktest {
                caught_total: tested.catches.len(),
                caught: tested.catches[tested.catches.len().saturating_sub(MOST_CATCHES)..]
                    .iter()
                    .map(|(_, catch)| catch.clone())
                    .collect(),
                fired_outside: tested.outside,
            },
            annotations,
            test: None,
            next_offset: 0,
        }
    }
}
