//! From an alert or a time to ranked suspects. It follows the system's findings and calls, and searches all metrics
//! where those do not lead to a cause.

pub mod episodes;
mod events;
pub mod findings;
mod impact;
mod inventory;
mod marks;
mod measures;
mod owners;
mod screening;
mod search;
mod story;
pub mod suspect;
pub mod timeline;
mod tracing;
mod when;

use self::{
    findings::{Findings, Searched},
    inventory::Inventory,
    story::Story,
    suspect::Suspect,
    timeline::TimelineEvent,
};
pub use self::{
    impact::EpisodeImpact,
    marks::marks,
    story::{EpisodeSummary, HandOver},
};
use super::{
    history,
    prelude::*,
    selector_set::SelectorSet,
    system::{Extent, System},
};
use crate::{
    catalog::{Catalog, EventSourceKind},
    series::cause::Confidence,
};

pub const MOST_SUSPECTS: usize = 5;
/// By default, the data before and after the time told; and what is searched if there is no such time.
const BEFORE: Span = Span::minutes(90);
const AFTER: Span = Span::minutes(15);
const LATELY: Span = Span::hours(3);
/// How long after the time told the end of its episode is looked for.
const RECOVERY: Span = Span::hours(1);

pub struct CauseQuestion<'a> {
    pub alert: Option<&'a str>,
    pub selectors: &'a [String],
    /// About when the trouble began.
    pub time: Option<Time>,
    pub start: Option<Time>,
    pub end: Option<Time>,
}

/// What an answer can say.
#[derive(Clone, Copy, PartialEq)]
pub enum Conclusion {
    /// It has a suspect to name.
    Suspect,
    /// No service's check found anything, but some metric moved.
    OnlyMovement,
    NothingRead,
    NoNormal,
    Incomplete,
    Quiet,
}

pub struct CauseAnswer {
    pub conclusion: Conclusion,
    /// The best first.
    pub suspects: Vec<Suspect>,
    pub events: Vec<TimelineEvent>,
    pub episodes: Vec<EpisodeSummary>,
    pub episodes_total: usize,
    /// The episode that is explained.
    pub explained: Option<EpisodeSummary>,
    pub impact: Option<EpisodeImpact>,
    pub hand_over: Option<HandOver>,
    pub searched: Searched,
    pub data_since: Option<Time>,
    /// When the metrics of all services stop, if that is before the end of the range.
    pub data_until: Option<Time>,
    pub is_complete: bool,
    /// The time that the search started from, and the alert that began then.
    pub time: Option<Time>,
    pub alert: Option<String>,
}

pub async fn find(
    reader: Reader<'_>,
    question: &CauseQuestion<'_>,
) -> Result<CauseAnswer, Failure> {
    let now = reader.now();
    let latest = question.end.unwrap_or(now).min(now);
    let mut alert = None;
    if question.time.is_none() {
        alert = when::alert(reader, question.alert, question.start, latest).await?;
    }
    let alert_labels = alert
        .as_ref()
        .map(|alert| alert.labels.clone())
        .unwrap_or_default();
    let selectors = SelectorSet::new(reader.policy(), question.selectors, &alert_labels)?;
    // An alert that nobody asked about may be of another episode than the one that goes on.
    let asked = question.time.or(alert
        .as_ref()
        .filter(|_| question.alert.is_some())
        .map(|alert| alert.since));
    let end = question
        .end
        .or(asked.map(|time| time + RECOVERY))
        .unwrap_or(now)
        .min(now);
    let start = question
        .start
        .unwrap_or(asked.map_or(end - LATELY, |time| time - BEFORE));
    let extent = match question.start {
        Some(_) => Extent {
            end,
            length: end - start,
            is_fixed: true,
        },
        None => Extent {
            end,
            length: reader.allowed_with_windows(end - start),
            is_fixed: asked.is_some(),
        },
    };
    let read = |extent| System::read(reader.within(Share::Half), selectors.clone(), extent);
    let mut system = read(extent).await?;
    // Scrape intervals and exporters are learnt at the end of the range, so it must end where the data does.
    if system.has_no_data_at_end()
        && let Some(end) =
            history::end_of_scrapes(reader, &selectors, asked.unwrap_or(start), end).await
    {
        drop(system);
        system = read(Extent {
            end,
            length: end - start,
            ..extent
        })
        .await?;
        system.note_end_of_data(end);
    }
    let subject = system
        .owner_of(&alert_labels)
        .filter(|_| question.alert.is_some());
    let all = episodes::of(&system);
    let chosen = episodes::asked(&all, &system, asked, subject);
    let story = Story::read(reader, &system, &all).await;
    let mut answer = story.tell(reader, chosen, subject).await;
    let time = asked.or(alert.as_ref().map(|alert| alert.since));
    if !story.is_settled(chosen, subject) {
        let onset = answer
            .explained
            .as_ref()
            .filter(|_| chosen.is_some_and(|at| !all[at].is_older))
            .map(|episode| episode.start);
        let earliest = question.start.max(
            chosen
                .and_then(|at| story.end_before(at))
                .map(|step| system.frame.grid.time(step)),
        );
        let end = answer
            .explained
            .as_ref()
            .and_then(EpisodeSummary::last_seen)
            .or(question.end);
        match search_all(reader, &selectors, onset.or(time), earliest, end).await {
            Ok(findings) => story.add_search(&mut answer, findings, time.is_some()),
            Err(gap) if chosen.is_none() => return Err(gap.into()),
            Err(_) => answer.is_complete = false,
        }
    }
    // Nobody asked about an episode that is over, so it is no sure answer to what is wrong now.
    let is_unasked = asked.is_none()
        && question.start.is_none()
        && answer.explained.as_ref().is_some_and(|episode| {
            episode.end.is_some() || episode.data_until.is_some() && system.data_until.is_none()
        });
    for suspect in answer
        .suspects
        .iter_mut()
        .filter(|suspect| suspect.confidence == Confidence::High)
    {
        if is_unasked || !answer.is_complete {
            suspect.confidence = Confidence::Medium;
        }
    }
    let is_of_the_alert = |episode: &EpisodeSummary| time.is_some_and(|time| episode.covers(time));
    if asked.is_some() || answer.explained.as_ref().is_none_or(is_of_the_alert) {
        (answer.time, answer.alert) = (time, alert_labels.get("alertname").cloned());
    }
    Ok(answer)
}

async fn search_all(
    reader: Reader<'_>,
    selectors: &SelectorSet,
    time: Option<Time>,
    start: Option<Time>,
    end: Option<Time>,
) -> Result<Findings, Gap> {
    let (now, scope) = (reader.now(), reader.scope());
    let end = end
        .or(time.map(|time| time + AFTER))
        .unwrap_or(now)
        .min(now);
    // A quarter of what the policy allows is left for the queries' windows.
    let earliest = reader
        .policy()
        .max_range
        .map_or(Time(0), |most| end - Span(most.0 * 3 / 4));
    let from = start.unwrap_or(
        time.map_or(end - LATELY, |time| time - BEFORE)
            .max(earliest),
    );
    let findings = search::run(reader, selectors, from, end, time).await?;

    // The time may be far later than the onset, which was then taken for normal.
    let was_quick = scope.elapsed() < scope.allowed / 4;
    if findings.is_quiet() && time.is_some() && start.is_none() && was_quick {
        let reader = reader.part("earlier_hours").within(Share::Most);
        let wider = search::run(reader, selectors, (end - LATELY).max(earliest), end, None).await;
        if let Some(wider) = wider.ok().filter(Findings::is_confident) {
            scope
                .notices()
                .inform("Nothing began near the time given, so the hours before it were searched.");
            return Ok(wider);
        }
    }
    Ok(findings)
}

/// The service that an episode most likely began in, with its strongest finding. It does not look at releases.
pub fn culprit<'s>(
    system: &'s System<'s>,
    episode: &'s episodes::Episode<'s>,
) -> Option<episodes::Found<'s>> {
    let leads = tracing::Tracer::new(system, episode).leads(&[], 0, None);
    let best = leads
        .first()
        .and_then(|best| Some((best.service, *best.findings.first()?)));
    best.or(episode.findings.first().copied())
}

/// The events that these metrics record, and how many queries for them were not run.
async fn events_of(
    reader: Reader<'_>,
    selectors: &SelectorSet,
    names: Vec<String>,
    grid: Grid,
    window: Span,
) -> Result<(Vec<TimelineEvent>, usize), Gap> {
    let catalog = Catalog::new(Default::default(), names);
    let mut inventory = Inventory::take(
        reader,
        selectors,
        &catalog,
        grid,
        grid.time(1).min(grid.end),
    )
    .await?;
    let data = events::read(reader, &inventory, selectors, &catalog, grid, window).await;
    let (reach, not_run) = (
        2 + (Span::minutes(5).0 / grid.step.0) as usize,
        data.queries_not_run,
    );
    let events = timeline::events(data, &mut inventory.owners, grid, reach);
    Ok((
        events.into_iter().map(|(event, _)| event).collect(),
        not_run,
    ))
}

fn records_events(name: &str) -> bool {
    match EventSourceKind::of(name) {
        Some(EventSourceKind::Versions) => events::names_releases(name),
        other => other.is_some() || name == "ALERTS",
    }
}
