//! Bounds the calls that run against the back end at once, and those that wait for their turn.

use async_lock::{Semaphore, SemaphoreGuard};

use crate::recovery::Failure;

pub struct Queue {
    running: Semaphore,
    waiting: Semaphore,
}

impl Queue {
    pub fn new(running: usize, waiting: usize) -> Self {
        Self { running: Semaphore::new(running), waiting: Semaphore::new(waiting) }
    }

    pub async fn enter(&self) -> Result<SemaphoreGuard<'_>, Failure> {
        if let Some(turn) = self.running.try_acquire() {
            return Ok(turn);
        }
        let _place = self.waiting.try_acquire().ok_or(Failure::Busy)?;
        Ok(self.running.acquire().await)
    }
}
