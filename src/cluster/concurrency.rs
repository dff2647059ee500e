//! Adapts the number of requests in flight to what the server grants.
//!
//! API Priority and Fairness gives a client some seats, and answers 429 to a request that finds none. Each such answer
//! lowers the limit below the number that were in flight, so one burst finds the number of seats.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

/// Each request in flight has a connection, and a process may usually open 1,024 files.
const MAX_IN_FLIGHT: usize = 256;
/// The server doubles its `Retry-After` while it refuses requests second after second, so the limit rises less often.
const RAISE_INTERVAL: Duration = Duration::from_secs(3);

pub struct Concurrency {
    free: Semaphore,
    state: Mutex<State>,
}

struct State {
    limit: usize,
    /// How many of the requests in flight are over the limit, and so free no seat when they end.
    excess: usize,
    next_raise: Instant,
}

/// To be held while a request is sent and answered.
pub struct Seat<'a>(&'a Concurrency);

impl Default for Concurrency {
    fn default() -> Self {
        let state = State { limit: MAX_IN_FLIGHT, excess: 0, next_raise: Instant::now() };
        Self { free: Semaphore::new(MAX_IN_FLIGHT), state: Mutex::new(state) }
    }
}

impl Concurrency {
    pub async fn wait_for_seat(&self) -> Seat<'_> {
        self.free.acquire().await.expect("the semaphore is never closed").forget();
        Seat(self)
    }

    /// Takes note of a 429 to a request that still holds its seat. False if the limit was one already.
    pub fn lower(&self) -> bool {
        let mut state = self.state();
        let in_flight = state.limit + state.excess - self.free.available_permits();
        let lowered = (state.limit.min(in_flight) - 1).max(1);
        let removed = state.limit - lowered;
        state.excess += removed - self.free.forget_permits(removed);
        state.limit = lowered;
        state.next_raise = Instant::now() + with_jitter(RAISE_INTERVAL);
        tracing::debug!("throttled: at most {lowered} requests at once");
        removed > 0
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        if state.excess > 0 {
            state.excess -= 1;
            return;
        }
        let mut added = 0;
        if state.limit < MAX_IN_FLIGHT && state.next_raise <= Instant::now() {
            added = state.limit.div_ceil(4).min(MAX_IN_FLIGHT - state.limit);
            state.limit += added;
            state.next_raise = Instant::now() + with_jitter(RAISE_INTERVAL);
        }
        self.0.free.add_permits(1 + added);
    }
}

/// Up to a quarter longer, so that requests which were refused together do not come back together.
pub fn with_jitter(wait: Duration) -> Duration {
    wait.mul_f64(1.0 + fastrand::f64() / 4.0)
}

#[test]
fn a_burst_finds_the_number_of_seats_and_the_limit_rises_again() {
    use futures::FutureExt;

    let concurrency = Concurrency::default();
    let take = |most| (0..most).map_while(|_| concurrency.wait_for_seat().now_or_never()).collect::<Vec<_>>();
    let mut burst = take(16);
    for refused in burst.drain(3..) {
        assert!(concurrency.lower());
        drop(refused);
    }
    assert!(take(1).is_empty());
    drop(burst);
    assert_eq!(take(16).len(), 3);
    concurrency.state().next_raise = Instant::now();
    drop(take(1));
    assert_eq!(take(16).len(), 4);

    let _alone = take(1);
    assert!(concurrency.lower() && !concurrency.lower());
}
