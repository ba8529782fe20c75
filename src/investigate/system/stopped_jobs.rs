//! The time between the samples of jobs that stop before the range ends. A rate over a shorter window would be empty,
//! and hide what happened to them.

use std::collections::BTreeMap;

use super::{batch, frame::SystemFrame, sources::RequestMetric, survey::COUNTED};
use crate::{
    investigate::{intervals, prelude::*},
    promql::query::among,
};

/// This keeps a query within the size that every back end takes.
const MOST_JOBS: usize = 100;
/// The times in the range at which they are looked for.
const LOOKS: usize = 6;
/// Fewer samples may be those of a job that ran only for a moment.
const FEWEST_SAMPLES: f64 = 3.0;

pub struct StoppedJobs {
    pub scraped: Vec<String>,
    pub pushed: Vec<String>,
}

enum StoppedJobQuery {
    Scrapes,
    /// Which of the scraped jobs have a source of requests.
    Presence(usize),
    Pushes(usize),
}

impl StoppedJobs {
    /// Adds their intervals to those of the scraped jobs, and to those of each source.
    pub async fn add_intervals(
        &self,
        reader: Reader<'_>,
        frame: &SystemFrame,
        by_job: &mut BTreeMap<String, Span>,
        sources: &mut [RequestMetric],
    ) {
        let length = reader.allowed_with_windows(frame.grid.end - frame.grid.start);
        let window = reader.allowed_with_windows(COUNTED);
        let ever =
            |query: Query| query.subquery("max_over_time", length, length.round_step_for(LOOKS));
        let samples = |one: &Selector| ever(one.over("count_over_time", window));
        let only = |jobs: &[String]| {
            (!jobs.is_empty()).then(|| among("job", &jobs[..jobs.len().min(MOST_JOBS)]))
        };
        let mut all = Vec::new();
        if let Some(jobs) = only(&self.scraped) {
            all.push((
                StoppedJobQuery::Scrapes,
                frame.selectors.over("up", &[jobs], samples),
            ));
        }
        for (at, source) in sources.iter().enumerate() {
            let (name, within) = (source.counted(), |jobs| {
                [source.matchers(), vec![jobs]].concat()
            });
            if let Some(matchers) = only(&self.scraped).map(within) {
                let query = frame
                    .selectors
                    .over(&name, &matchers, |one| ever(one.query()));
                all.push((StoppedJobQuery::Presence(at), query));
            }
            if let Some(matchers) = only(&self.pushed).map(within) {
                all.push((
                    StoppedJobQuery::Pushes(at),
                    frame.selectors.over(&name, &matchers, samples),
                ));
            }
        }
        let queries = Vec::from_iter(all.iter().map(|(_, query)| query.by("max", ["job"])));
        let answers = batch::at(reader, &queries, frame.grid.end).await;
        for (number, (asked, _)) in all.iter().enumerate() {
            for (labels, row) in answers.rows(number) {
                let job = labels.get("job").cloned().unwrap_or_default();
                let counted =
                    (row[0] >= FEWEST_SAMPLES).then(|| intervals::of_count(row[0], window));
                let (interval, known) = match *asked {
                    StoppedJobQuery::Scrapes => (counted, &mut *by_job),
                    StoppedJobQuery::Presence(at) => {
                        (by_job.get(&job).copied(), &mut sources[at].intervals)
                    }
                    StoppedJobQuery::Pushes(at) => (counted, &mut sources[at].intervals),
                };
                known.extend(interval.map(|interval| (job, interval)));
            }
        }
    }
}
