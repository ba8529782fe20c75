//! One search of a range: takes the inventory, reads the likeliest measures and the events, and ranks their owners.

use std::sync::{Mutex, PoisonError};

use super::{
    AFTER, events,
    findings::{Findings, Searched},
    inventory::Inventory,
    measures::{self, Measure, Timing},
    owners::Owners,
    screening,
    suspect::SuspectEvidence,
    timeline,
};
use crate::investigate::selector_set::SelectorSet;
use crate::{
    catalog::Catalog,
    investigate::{history::History, intervals, listing, prelude::*},
    series::cause::{
        Case, Clue, Confidence, OwnerId,
        load::{self, RequestLoad},
        moves::OnsetHint,
    },
};

const MOST_STEPS: usize = 240;
/// The measures that are read in full. With more than this, the metrics are screened first.
const MOST_MEASURES: usize = 60;
/// The series that those may rest on.
const MOST_READ: usize = 40_000;
/// Even someone who watched it begin is this late, and a release does its harm within `LEAD`.
const SLACK: Span = Span::seconds(90);
const LEAD: Span = Span::minutes(15);

/// What one measure showed.
struct MeasureResult {
    /// The first step at which it has a value.
    first: Option<usize>,
    clues: Vec<(Clue, SuspectEvidence)>,
    loads: Vec<(OwnerId, RequestLoad)>,
}

fn steps(grid: Grid, span: Span) -> f64 {
    (span.0 as f64 / grid.step.0 as f64).ceil()
}

/// `time` is about when the trouble began, if that is known.
pub async fn run(
    reader: Reader<'_>,
    selectors: &SelectorSet,
    start: Time,
    end: Time,
    time: Option<Time>,
) -> Result<Findings, Gap> {
    let (names, metadata) = futures::join!(
        listing::names(reader, selectors, start, end),
        reader.optional("metadata").metadata(None)
    );
    let catalog = reader.catalog(metadata.data().unwrap_or_default(), names?);
    let mut since = None;
    if catalog.has("up") {
        since = History::of(
            reader,
            &selectors.over("up", &[], Selector::query),
            start,
            end,
        )
        .await
        .since;
    }
    let (timing, slowest_scrape) = timing(
        reader,
        selectors,
        &catalog,
        since.unwrap_or(start),
        end,
        time,
    )
    .await;
    let Timing { grid, hint, .. } = timing;
    let mut inventory = Inventory::take(
        reader,
        selectors,
        &catalog,
        grid,
        grid.time(hint.earliest() - 1).min(grid.end),
    )
    .await?;

    let mut measures = measures::all(&inventory, &catalog);
    let (all_measures, mut screened) = (measures.len(), None);
    if all_measures > MOST_MEASURES && !reader.source().backend.needs_metric_name {
        screened =
            Some(screening::screen(reader, &mut inventory, selectors, &catalog, grid, hint).await);
    }
    keep_the_likeliest(&mut measures, &inventory);
    let (owners, reading) = (
        Mutex::new(std::mem::take(&mut inventory.owners)),
        reader.within(Share::Most),
    );
    let (results, event_data) = futures::join!(
        reading.in_turns(measures.len(), 3, |reader, at| read_measure(
            reader,
            &measures[at],
            selectors,
            timing,
            &owners
        )),
        events::read(
            reading,
            &inventory,
            selectors,
            &catalog,
            grid,
            timing.window
        ),
    );
    let results: Vec<MeasureResult> = results.into_iter().flatten().collect();

    let first = results.iter().filter_map(|result| result.first).min();
    let data_since = first
        .filter(|first| *first > timing.skipped + 2)
        .map(|first| grid.time(first))
        .or(since);
    let searched = Searched {
        grid,
        services: 0,
        metrics: inventory.metrics.len(),
        series: inventory.series,
        screened,
        measures_read: results.len(),
        measures_not_read: all_measures - results.len(),
        metrics_not_reached: inventory.unreached,
        event_queries_not_run: event_data.queries_not_run,
    };
    let mut findings = Findings {
        ranked: Vec::new(),
        evidence: Vec::new(),
        events: Vec::new(),
        owners: owners.into_inner().unwrap_or_else(PoisonError::into_inner),
        searched,
        data_since,
        has_normal: data_since
            .is_none_or(|since| since < grid.time(hint.earliest().saturating_sub(1))),
        is_complete: reader.is_all_complete(),
    };
    rank(&mut findings, results, event_data, hint, slowest_scrape);
    Ok(findings)
}

/// Also gives the longest scrape interval.
async fn timing(
    reader: Reader<'_>,
    selectors: &SelectorSet,
    catalog: &Catalog,
    start: Time,
    end: Time,
    time: Option<Time>,
) -> (Timing, Span) {
    let until = time.map_or(end, |time| (time + AFTER).min(end));
    let (shortest, longest) =
        intervals::extremes(reader, selectors, catalog.names(), start, until).await;
    let step = (end - start)
        .round_step_for(MOST_STEPS)
        .max(shortest.min((end - start).round_step_for(4)));
    let grid = Grid::aligned((start + step - Span(1)).min(end), end, step);
    // A rate needs two samples of the slowest target, even if one is late.
    let window = Span(longest.0 * 5 / 2).max(step + step);
    let hint = OnsetHint {
        at: time.map(|time| grid.nearest(time)),
        steps: grid.points(),
        slack: steps(grid, SLACK).max(1.5),
    };
    let skipped = (steps(grid, window) as usize).min(hint.earliest().saturating_sub(2));
    (
        Timing {
            grid,
            hint,
            window,
            skipped,
        },
        longest,
    )
}

fn keep_the_likeliest(measures: &mut Vec<Measure>, inventory: &Inventory) {
    measures.sort_by_cached_key(|measure| inventory.order(&measure.reads));
    let mut room = MOST_READ;
    measures.retain(|measure| {
        room.checked_sub(inventory.metrics[&measure.reads].series)
            .map(|left| room = left)
            .is_some()
    });
    measures.truncate(MOST_MEASURES);
}

async fn read_measure(
    reader: Reader<'_>,
    measure: &Measure,
    selectors: &SelectorSet,
    timing: Timing,
    owners: &Mutex<Owners>,
) -> Result<MeasureResult, Gap> {
    let table = reader
        .table(&measure.query(selectors, timing.window, &[]), timing.grid)
        .await
        .data()?;
    let mut owners = owners.lock().unwrap_or_else(PoisonError::into_inner);
    let rows = measure.by_owner(&table, &mut owners, timing);
    let clues = measure.clues(&rows, selectors, timing);
    let with_evidence = |(clue, query): (Clue, Query)| {
        let evidence = SuspectEvidence::new(&clue, measure, query, timing.grid);
        (clue, evidence)
    };
    Ok(MeasureResult {
        first: table
            .values()
            .filter_map(|row| row.iter().position(|value| !value.is_nan()))
            .min(),
        clues: clues.into_iter().map(with_evidence).collect(),
        loads: measure.loads(&rows, timing),
    })
}

fn rank(
    findings: &mut Findings,
    results: Vec<MeasureResult>,
    data: events::EventData,
    hint: OnsetHint,
    slowest_scrape: Span,
) {
    let grid = findings.searched.grid;
    let events = timeline::events(
        data,
        &mut findings.owners,
        grid,
        steps(grid, Span::minutes(5)) as usize,
    );
    let (events, happenings): (Vec<_>, Vec<_>) = events.into_iter().unzip();
    let (event_of, happenings): (Vec<usize>, Vec<_>) = happenings
        .into_iter()
        .enumerate()
        .filter_map(|(at, one)| Some((at, one?)))
        .unzip();
    let loads: Vec<_> = results
        .iter()
        .flat_map(|result| &result.loads)
        .copied()
        .collect();
    let (mut clues, evidence): (Vec<_>, Vec<_>) =
        results.into_iter().flat_map(|result| result.clues).unzip();
    load::weigh(&mut clues, loads);
    let case = Case {
        clues: &clues,
        happenings: &happenings,
        calls: &findings.owners.calls,
        placements: &findings.owners.placements,
        hint,
        blur: steps(grid, slowest_scrape + slowest_scrape).max(steps(grid, SLACK)) as usize,
        lead: steps(grid, LEAD) as usize,
    };
    let mut ranked = case.rank();
    for one in &mut ranked {
        one.happening = one.happening.map(|at| event_of[at]);
        // A better suspect may be in what could not be read.
        if one.confidence == Confidence::High && !findings.is_complete {
            one.confidence = Confidence::Medium;
        }
    }
    (findings.ranked, findings.evidence, findings.events) = (ranked, evidence, events);
}
