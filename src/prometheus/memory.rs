//! Bounds the memory of all that one call reads, since it may read several things side by side and keep them.

use std::{
    ops::{Deref, DerefMut},
    pin::pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::Poll,
};

use crate::{failure::Failure, input::weight, series::Labels};

/// The memory of one call.
pub(super) struct MemoryAccount {
    /// What one decoded reply may take. The other limits are parts of it.
    decoded: usize,
    in_use: Mutex<BytesInUse>,
    /// All that was ever kept, which decides whether the call is a large one.
    kept: AtomicUsize,
}

#[derive(Default)]
struct BytesInUse {
    /// By the reservations that are alive.
    reserved: usize,
    /// By route, the largest reply that was decoded whole. The call is taken to hold that one to its end.
    whole_replies: Vec<(&'static str, usize)>,
}

/// Memory that counts against the call's limit until this is dropped.
pub struct MemoryReservation {
    account: Arc<MemoryAccount>,
    bytes: usize,
    most: usize,
    entries: usize,
    is_refused: Arc<AtomicBool>,
}

/// A value with the reservation of its memory, so that it counts for as long as it lives.
pub struct Reserved<T>(T, MemoryReservation);

/// Stops the reading of a reply once there is no room for more of it.
pub struct Cutoff(Arc<AtomicBool>);

impl MemoryAccount {
    pub fn new(decoded: usize) -> Arc<Self> {
        Arc::new(Self {
            decoded,
            in_use: Mutex::default(),
            kept: AtomicUsize::new(0),
        })
    }

    fn in_use(&self) -> MutexGuard<'_, BytesInUse> {
        self.in_use.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reserve(self: &Arc<Self>, most: usize) -> MemoryReservation {
        MemoryReservation {
            account: Arc::clone(self),
            bytes: 0,
            most,
            entries: 0,
            is_refused: Arc::default(),
        }
    }

    pub fn note_kept(&self, bytes: usize) {
        // Most series of a long reply add nothing, and an atomic write is slow.
        let add = |kept: usize| (bytes > 0).then(|| kept.saturating_add(bytes));
        _ = self.kept.fetch_update(Relaxed, Relaxed, add);
    }

    pub fn kept(&self) -> usize {
        self.kept.load(Relaxed)
    }
}

impl MemoryReservation {
    /// Whether there is room for this much more. After one refusal there is none.
    pub(super) fn grow(&mut self, more: usize) -> bool {
        let mut in_use = self.account.in_use();
        let whole: usize = in_use.whole_replies.iter().map(|(_, bytes)| bytes).sum();
        let for_the_call = self.most.max(self.account.decoded / 3 * 5);
        let fits = !self.is_refused()
            && self.bytes.saturating_add(more) <= self.most
            && (in_use.reserved + whole).saturating_add(more) <= for_the_call;
        if fits {
            in_use.reserved += more;
            self.bytes += more;
        } else {
            self.is_refused.store(true, Relaxed);
        }
        fits
    }

    /// Whether there is room for one more series with these labels.
    pub fn admit(&mut self, labels: &Labels) -> bool {
        self.admit_bytes(weight::of_labels(labels))
    }

    /// Whether there is room for one more entry of this size.
    pub fn admit_bytes(&mut self, bytes: usize) -> bool {
        let fits = self.grow(bytes);
        if fits {
            self.entries += 1;
            self.account.note_kept(bytes);
        }
        fits
    }

    pub fn is_refused(&self) -> bool {
        self.is_refused.load(Relaxed)
    }

    pub fn cutoff(&self) -> Cutoff {
        Cutoff(Arc::clone(&self.is_refused))
    }

    /// Fails if anything was refused, since what was admitted is then only a part.
    pub fn check(&self) -> Result<(), Failure> {
        match self.is_refused() {
            false => Ok(()),
            true => Err(Failure::too_long(format!(
                "query: it gives over {} series, more than this tool takes. Add matchers, or aggregate with sum by (...).",
                self.entries
            ))),
        }
    }

    /// The value that the memory was reserved for, if all of it was admitted.
    pub fn holding<T>(self, value: T) -> Result<Reserved<T>, Failure> {
        self.check()?;
        Ok(Reserved(value, self))
    }

    /// For a value that itself says whether it is only a part.
    pub fn holding_part<T>(self, value: T) -> Reserved<T> {
        Reserved(value, self)
    }

    /// For a reply that was decoded whole, whose value does not carry a reservation.
    pub(super) fn keep_to_the_end(self, route: &'static str) {
        let replies = &mut self.account.in_use().whole_replies;
        match replies.iter_mut().find(|(known, _)| *known == route) {
            Some((_, largest)) => *largest = self.bytes.max(*largest),
            None => replies.push((route, self.bytes)),
        }
    }
}

impl Drop for MemoryReservation {
    fn drop(&mut self) {
        self.account.in_use().reserved -= self.bytes;
    }
}

impl Cutoff {
    /// After a cut, [`MemoryReservation::check`] has the failure.
    pub async fn reading<T: Default>(
        self,
        reading: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut reading = pin!(reading);
        std::future::poll_fn(|task| match reading.as_mut().poll(task) {
            Poll::Pending if self.0.load(Relaxed) => Poll::Ready(Ok(T::default())),
            outcome => outcome,
        })
        .await
    }
}

impl<T> Reserved<T> {
    /// For a value that takes about as much as this one.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Reserved<U> {
        Reserved(change(self.0), self.1)
    }

    /// Whoever takes the value keeps the reservation for as long as what they make of it.
    pub fn into_parts(self) -> (T, MemoryReservation) {
        (self.0, self.1)
    }
}

impl<T> Deref for Reserved<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Reserved<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_counts_until_it_is_dropped() {
        // The call may take ten bytes.
        let account = MemoryAccount::new(6);
        let table = || {
            let mut memory = account.reserve(6);
            memory.admit_bytes(3);
            memory.holding(())
        };
        let mut tables: Vec<_> = (0..3).map(|_| table().unwrap()).collect();
        assert!(table().is_err());
        tables.pop();
        assert!((0..9).all(|_| table().is_ok()));
    }

    #[test]
    fn a_whole_reply_counts_once_for_its_route() {
        let account = MemoryAccount::new(6);
        for _ in 0..9 {
            let mut reply = account.reserve(6);
            assert!(reply.grow(5));
            reply.keep_to_the_end("rules");
        }
        let mut other = account.reserve(6);
        assert!(other.grow(4) && !other.grow(2) && !other.grow(1));
    }
}
