//! Spaces requests out, and holds writes back while the Lease is in doubt.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::concurrency::Concurrency;

/// Enough to read an object and a few of its revisions, and to write its status, its content and its field managers.
const MAX_REQUESTS_IN_ONE_TURN: u32 = 8;

tokio::task_local! {
    /// How many requests [`RateLimiter::in_one_turn`] has let through.
    static REQUESTS_IN_TURN: Cell<u32>;
}

/// Shared by all requests of a run.
#[derive(Default)]
pub struct RateLimiter {
    state: Mutex<State>,
    pub concurrency: Concurrency,
}

#[derive(Default)]
struct State {
    next_turn: Option<Instant>,
    interval: Duration,
    /// By how much, in all, requests that went ahead of their turn have put off the turns that were given out.
    postponement: Duration,
    paused_until: Option<Instant>,
    /// Until when the Lease is known to be held. None for a client that takes no Lease.
    may_write_until: Option<Instant>,
}

impl RateLimiter {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Zero means no limit.
    pub fn set_rate(&self, per_second: u32) {
        self.state().interval = Duration::from_secs(1).checked_div(per_second).unwrap_or_default();
    }

    pub fn pause_for(&self, wait: Duration) {
        let mut state = self.state();
        state.paused_until = state.paused_until.max(Some(Instant::now() + wait));
        state.next_turn = state.next_turn.max(state.paused_until);
    }

    /// Runs `work`, whose later requests follow its first at once. The requests behind them wait that much longer, so
    /// the rate holds on average.
    pub fn in_one_turn<F: Future>(work: F) -> impl Future<Output = F::Output> {
        REQUESTS_IN_TURN.scope(Cell::new(0), work)
    }

    pub async fn wait_for_turn(&self) {
        let earlier_requests = REQUESTS_IN_TURN.try_with(|count| count.replace(count.get() + 1)).unwrap_or(0);
        if !earlier_requests.is_multiple_of(MAX_REQUESTS_IN_ONE_TURN) && self.go_ahead() {
            return;
        }
        let now = Instant::now();
        let (turn, postponement) = {
            let mut state = self.state();
            let turn = state.next_turn.map_or(now, |next| next.max(now));
            state.next_turn = Some(turn + state.interval);
            (turn, state.postponement)
        };
        loop {
            let postponed_turn = turn + (self.state().postponement - postponement);
            if postponed_turn <= Instant::now() {
                return;
            }
            sleep_until(postponed_turn).await;
        }
    }

    /// Takes a turn from the front of the queue. False if the server has asked for a pause.
    fn go_ahead(&self) -> bool {
        let now = Instant::now();
        let state = &mut *self.state();
        if state.paused_until > Some(now) {
            return false;
        }
        state.postponement += state.interval;
        state.next_turn = Some(state.next_turn.map_or(now, |next| next.max(now)) + state.interval);
        true
    }

    pub fn allow_writes_until(&self, deadline: Instant) {
        self.state().may_write_until = Some(deadline);
    }

    pub fn allows_writes(&self) -> bool {
        self.state().may_write_until.is_none_or(|deadline| Instant::now() <= deadline)
    }
}
