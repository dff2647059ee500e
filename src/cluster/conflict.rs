//! Optimistic concurrency: a write with a resourceVersion is repeated, from a fresh read, after a conflict.

use std::time::Duration;

use super::rate_limiter::RateLimiter;

pub const MAX_CONFLICTS: u32 = 20;

/// How one attempt at a conditional write ended.
pub enum Tried<T> {
    Done(T),
    /// Another client wrote the object after it was read.
    Conflict,
}

impl<T> Tried<T> {
    pub fn map<U>(self, with: impl FnOnce(T) -> U) -> Tried<U> {
        match self {
            Self::Done(done) => Tried::Done(with(done)),
            Self::Conflict => Tried::Conflict,
        }
    }
}

/// Repeats `attempt`, which must read afresh each time. Returns `Conflict` after [`MAX_CONFLICTS`] in a row.
pub async fn retry_on_conflict<T, E>(mut attempt: impl AsyncFnMut() -> Result<Tried<T>, E>) -> Result<Tried<T>, E> {
    for conflicts in 0..MAX_CONFLICTS {
        // Under --qps, a write that queued again after its read would always come too late for a busy object.
        if let Tried::Done(done) = RateLimiter::in_one_turn(attempt()).await? {
            return Ok(Tried::Done(done));
        }
        tokio::time::sleep(Duration::from_millis(u64::from(conflicts * conflicts))).await;
    }
    Ok(Tried::Conflict)
}
