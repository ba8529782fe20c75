//! Which labels a stream of series shares, and how the others vary, in bounded memory.

use std::hash::BuildHasher;

use foldhash::{
    HashSet,
    fast::{FixedState, RandomState},
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{series::Labels, short_text::is_same, text::clip};

const MAX_LABELS: usize = 1000;
/// Distinct values remembered over all labels, at nine bytes or so each.
const MAX_VALUES: usize = 1_000_000;
const EXAMPLES: usize = 3;
/// The text of names and examples that is kept. A first value is kept whole, since all series may share it.
const MAX_TEXT: usize = 8 << 20;

#[derive(Default)]
pub struct Census {
    series: usize,
    values: usize,
    text: usize,
    labels: IndexMap<String, LabelValueTally, RandomState>,
}

#[derive(Default)]
struct LabelValueTally {
    series: usize,
    hashes: HashSet<u64>,
    /// That of the series before. Series come sorted, so most values repeat it.
    last_hash: Option<u64>,
    examples: Vec<String>,
    overflowed: bool,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Variation {
    pub label: String,
    /// Distinct values
    pub values: usize,
    /// Counting stopped here
    pub at_least: Option<bool>,
    pub examples: Vec<String>,
}

impl Census {
    pub fn add<'a>(&mut self, labels: impl Iterator<Item = (&'a str, &'a str)>) {
        self.series += 1;
        for (position, (name, value)) in labels.enumerate() {
            // Most series have the labels of the first one, in the same order.
            let place = match self.labels.get_index(position) {
                Some((known, _)) if is_same(known, name) => Some(position),
                _ => self.place_of(name, value),
            };
            let Some(tally) = place.map(|place| &mut self.labels[place]) else {
                continue;
            };
            tally.series += 1;
            let hash = FixedState::default().hash_one(value);
            if tally.last_hash.replace(hash) == Some(hash) {
                continue;
            } else if self.values >= MAX_VALUES {
                tally.overflowed |= !tally.hashes.contains(&hash);
            } else if tally.hashes.insert(hash) {
                self.values += 1;
                if tally.examples.len() < EXAMPLES {
                    let most = if tally.examples.is_empty() {
                        usize::MAX
                    } else {
                        60
                    };
                    tally.examples.push(clip(value, most).into());
                }
            }
        }
    }

    /// A new name gets a place if there is room.
    fn place_of(&mut self, name: &str, first_value: &str) -> Option<usize> {
        let has_room = self.labels.len() < MAX_LABELS && self.text < MAX_TEXT;
        if has_room && !self.labels.contains_key(name) {
            self.text += name.len() + first_value.len();
            self.labels.insert(name.into(), LabelValueTally::default());
        }
        self.labels.get_index_of(name)
    }

    pub fn series(&self) -> usize {
        self.series
    }

    /// Whether a label has had several values so far.
    pub fn varies(&self, name: &str) -> bool {
        self.labels
            .get(name)
            .is_some_and(|tally| tally.hashes.len() > 1)
    }

    fn is_common(&self, tally: &LabelValueTally) -> bool {
        tally.series == self.series && tally.hashes.len() == 1 && !tally.overflowed
    }

    /// The labels that all series have with one value. A lone series keeps its own labels, so it has none.
    pub fn common(&self) -> Labels {
        let common = self
            .labels
            .iter()
            .filter(|(_, tally)| self.series > 1 && self.is_common(tally));
        common
            .map(|(name, tally)| (name.clone(), tally.examples[0].clone()))
            .collect()
    }

    /// The labels that vary, those with the most values first.
    pub fn varying(&self, most: usize) -> Vec<Variation> {
        let mut varying: Vec<_> = self
            .labels
            .iter()
            .filter(|(_, tally)| !self.is_common(tally))
            .collect();
        varying
            .sort_unstable_by_key(|(name, tally)| (std::cmp::Reverse(tally.hashes.len()), *name));
        let describe = |(name, tally): (&String, &LabelValueTally)| Variation {
            label: name.clone(),
            values: tally.hashes.len(),
            at_least: tally.overflowed.then_some(true),
            examples: tally
                .examples
                .iter()
                .map(|example| clip(example, 60).into())
                .collect(),
        };
        varying.into_iter().take(most).map(describe).collect()
    }
}

/// A series' labels, less those that are stated once for all.
pub fn own_labels(labels: &Labels, common: &Labels) -> Labels {
    labels
        .iter()
        .filter(|(name, _)| !common.contains_key(*name))
        .map(|(n, v)| (n.clone(), v.clone()))
        .collect()
}

/// The labels that all of these have with one value; none for a lone series.
pub fn common_labels<'a>(all: impl Iterator<Item = &'a Labels>) -> Labels {
    let mut census = Census::default();
    all.for_each(|labels| {
        census.add(
            labels
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str())),
        )
    });
    census.common()
}
