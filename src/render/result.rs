//! The result of a query: whole if it fits, and otherwise summarised over all of it.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    Budget, Reply, Room,
    matrix::Matrix,
    vector::{Distribution, Vector},
};
use crate::{
    failure::Failure,
    prometheus::model::{QueryData, Series},
    series::Labels,
    series::census::{Census, Variation, own_labels},
    text::Num,
    time::{Grid, Span, Time},
};

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct QueryResult {
    /// vector, matrix, scalar or string
    pub result_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Span>,
    /// The server's clock, given when nothing was found
    #[serde(skip_serializing_if = "Option::is_none")]
    pub now: Option<Time>,
    /// A scalar or a string
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// Series in the whole result
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<usize>,
    /// Labels that every series has
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub common_labels: Labels,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub varying_labels: Option<Vec<Variation>>,
    /// Over all series: their values, or for a range their means
    #[serde(skip_serializing_if = "Option::is_none")]
    pub distribution: Option<Distribution>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<Vec<SeriesView>>,
    pub truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct SeriesView {
    pub labels: Labels,
    /// Why a summary shows this series
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stands_out: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Num>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub histogram: Option<Map<String, Value>>,
    /// Present when the samples are not one per step from the result's start
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Time>,
    /// Each sample's seconds after start, separated by spaces
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offsets: Option<String>,
    /// One value per step, separated by spaces; _ is a gap
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub histograms: Option<Vec<Map<String, Value>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Num>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Num>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean: Option<Num>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<Num>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_at: Option<Time>,
    /// When the largest move between two samples ended, if it is unlike the others
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_at: Option<Time>,
    /// Steps without a sample
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gaps: Option<usize>,
    /// Samples that are NaN or infinite, which the figures leave out
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_finite: Option<usize>,
    /// The range in equal parts, each as its sample furthest from the mean
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
}

/// The series that are kept to be shown whole may take this many times the room for their text. Their tree takes as much again.
const WHOLE_GROWTH: usize = 10;

/// Looks at each series once, as it arrives, and keeps only what a result could show.
pub struct Collector {
    room: Room,
    grid: Option<Grid>,
    census: Census,
    /// Every series, until it is certain that they cannot all fit.
    whole: Option<Vec<SeriesView>>,
    least_size: usize,
    /// The memory of `whole`, and the most that it may be.
    weight: (usize, usize),
    has_histograms: bool,
    vector: Vector,
    matrix: Matrix,
}

impl Collector {
    pub fn new(room: Room, grid: Option<Grid>) -> Self {
        let (vector, matrix) = (Vector::new(room), Matrix::new(room, grid));
        let whole = Some(Vec::new());
        Self {
            room,
            grid,
            census: Census::default(),
            whole,
            least_size: 0,
            weight: (0, room.bytes.max(4 << 20).saturating_mul(WHOLE_GROWTH)),
            has_histograms: false,
            vector,
            matrix,
        }
    }

    /// Gives the memory that it keeps for the series.
    pub fn add(&mut self, series: &Series) -> usize {
        let before = self.weight.0;
        self.census.add(series.metric.iter());
        self.has_histograms |= series.histogram.is_some() || !series.histograms.is_empty();
        let is_instant = series.value.is_some() || series.histogram.is_some();
        if let Some(whole) = &mut self.whole {
            let histograms = series.histograms.iter().map(|sample| sample.weight());
            self.weight.0 += size_of::<SeriesView>() + series.weight() + histograms.sum::<usize>();
            let view = if self.weight.0 > self.weight.1 {
                None
            } else if is_instant {
                Some(Vector::exact(series))
            } else {
                self.matrix.exact(series)
            };
            // The other labels may turn out to be common to all, and are then stated once. Quotes and a colon add five.
            let varying = series
                .metric
                .iter()
                .filter(|(name, _)| self.census.varies(name));
            let labels: usize = varying
                .map(|(name, value)| name.len() + value.len() + 5)
                .sum();
            let size = |view: &SeriesView| {
                24 + labels
                    + view.values.as_ref().map_or(0, String::len)
                    + series
                        .histograms
                        .iter()
                        .chain(&series.histogram)
                        .map(|sample| sample.text_size())
                        .sum::<usize>()
            };
            self.least_size += view.as_ref().map_or(0, size);
            match view.filter(|_| {
                self.least_size <= self.room.bytes && self.room.cap != Some(whole.len())
            }) {
                Some(view) => whole.push(view),
                None => self.whole = None,
            }
        }
        if is_instant {
            self.vector.add(series)
        } else {
            self.matrix.add(series)
        }
        self.weight.0 - before
    }

    pub fn is_empty(&self) -> bool {
        self.census.series() == 0
    }

    /// The fields that every form of the result has.
    pub fn head(&self, data: &QueryData, time: Option<Time>) -> QueryResult {
        QueryResult {
            result_type: data.result_type.clone(),
            time,
            start: self.grid.map(|grid| grid.start),
            end: self.grid.map(|grid| grid.end),
            step: self.grid.map(|grid| grid.step),
            value: data.scalar().map(str::to_owned),
            total: data.scalar().is_none().then_some(self.census.series()),
            common_labels: self.census.common(),
            ..QueryResult::default()
        }
    }

    pub fn finish(
        mut self,
        mut head: QueryResult,
        budget: Budget,
    ) -> Result<Reply<QueryResult>, Failure> {
        let with = |head: &QueryResult, views: &[SeriesView]| {
            let own = |view: &SeriesView| SeriesView {
                labels: own_labels(&view.labels, &head.common_labels),
                ..view.clone()
            };
            QueryResult {
                series: Some(views.iter().map(own).collect()),
                ..head.clone()
            }
        };
        if let Some(mut whole) = self.whole.take() {
            for view in &mut whole {
                view.labels
                    .retain(|name, _| !head.common_labels.contains_key(name));
            }
            if let Some(reply) = budget.admit(&QueryResult {
                series: Some(whole),
                ..head.clone()
            }) {
                return Ok(reply);
            }
        }
        if self.room.lifted && self.weight.0 > self.weight.1 {
            return Err(Failure::TooLarge {
                limit: self.weight.1,
                setting: "the memory for a whole result, which grows with --mcp.max-raw-bytes",
            });
        }
        if self.room.lifted {
            return Err(Failure::TooLarge {
                limit: self.room.bytes,
                setting: "--mcp.max-raw-bytes",
            });
        }
        let total = self.census.series();
        head.truncated = true;
        head.varying_labels = (total > 1).then(|| self.room.aside(self.census.varying(12)));
        let is_range = head.result_type == "matrix";
        let (picks, distribution) = if is_range {
            self.matrix.summary()
        } else {
            self.vector.summary()
        };
        head.distribution = distribution.filter(|_| total > 1);
        let build = |views: &[SeriesView], how: &str| {
            let counts = if self.has_histograms {
                " Native histograms are ranked and summarised by their count."
            } else {
                ""
            };
            let more = match views.len() == total {
                true => "For every sample, shorten the range or raise the step.",
                false => "For others, add label matchers, or aggregate with sum by (...) or topk.",
            };
            let note = format!(
                "{} of {total} series shown, {how}.{counts} {more}",
                views.len()
            );
            QueryResult {
                note: Some(note),
                ..with(&head, views)
            }
        };
        // Where only the number of series was capped, those shown keep all their samples.
        let exact = picks
            .exact
            .filter(|_| self.room.cap.is_some_and(|cap| cap < total));
        let exact = exact.and_then(|views| budget.admit(&build(&views, "those that stand out")));
        Ok(exact.unwrap_or_else(|| {
            budget.fill(picks.views.len(), |shown| {
                build(&picks.views[..shown], picks.how)
            })
        }))
    }
}

/// The series that a summary shows, most notable first.
pub struct Picks {
    pub views: Vec<SeriesView>,
    /// The same series with all their samples, if none of them is too long.
    pub exact: Option<Vec<SeriesView>>,
    pub how: &'static str,
}
