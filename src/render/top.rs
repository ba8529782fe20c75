//! Keeps the few best of a stream by several measures at once.

use std::sync::Arc;

/// The memory of all the entries that are kept. Where they are heavy, fewer are.
const MOST_BYTES: usize = 24 << 20;

/// For each of `N` measures, the best entries so far, best first.
pub struct Rankings<T, const N: usize> {
    keep: usize,
    boards: [Vec<(f64, Arc<T>)>; N],
}

impl<T, const N: usize> Rankings<T, N> {
    pub fn new(keep: usize) -> Self {
        Self {
            keep,
            boards: std::array::from_fn(|_| Vec::new()),
        }
    }

    /// A NaN score stays out of that ranking, and the earlier entry wins a tie. `make` runs only for a winner.
    pub fn offer(&mut self, scores: [f64; N], weight: usize, make: impl FnOnce() -> T) {
        if weight.saturating_mul(self.keep) > MOST_BYTES / N {
            let fitting = (MOST_BYTES / N / weight).max(1);
            self.keep = fitting;
            self.boards
                .iter_mut()
                .for_each(|board| board.truncate(fitting));
        }
        let wins: [bool; N] = std::array::from_fn(|at| match self.boards[at].get(self.keep - 1) {
            Some((worst, _)) => scores[at] > *worst,
            None => !scores[at].is_nan(),
        });
        if !wins.contains(&true) {
            return;
        }
        let entry = Arc::new(make());
        for at in (0..N).filter(|at| wins[*at]) {
            let (board, score) = (&mut self.boards[at], scores[at]);
            board.truncate(self.keep - 1);
            let place = board.partition_point(|(other, _)| *other >= score);
            board.insert(place, (score, Arc::clone(&entry)));
        }
    }

    pub fn best(&self, measure: usize) -> impl Iterator<Item = &T> {
        self.boards[measure].iter().map(|(_, entry)| &**entry)
    }

    /// Each ranking's first, then each one's second, and so on, with the measure that chose it and no entry twice.
    pub fn in_turn(&self, measures: &[usize]) -> Vec<(usize, &T)> {
        let mut seen = std::collections::HashSet::new();
        let places =
            (0..self.keep).flat_map(|place| measures.iter().map(move |&measure| (measure, place)));
        let entries = places
            .filter_map(|(measure, place)| Some((measure, &self.boards[measure].get(place)?.1)));
        entries
            .filter(|(_, entry)| seen.insert(Arc::as_ptr(entry)))
            .map(|(measure, entry)| (measure, &**entry))
            .collect()
    }
}
