//! Spaces requests out, and holds writes back while the Lease is in doubt.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Shared by all requests of a run, so that one 429 slows them all.
#[derive(Default)]
pub struct RateLimiter(Mutex<State>);

#[derive(Default)]
struct State {
    next_turn: Option<Instant>,
    interval: Duration,
    /// Until when the Lease is known to be held. None for a client that takes no Lease.
    may_write_until: Option<Instant>,
}

impl RateLimiter {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Zero means no limit.
    pub fn set_rate(&self, per_second: u32) {
        self.state().interval = Duration::from_secs(1).checked_div(per_second).unwrap_or_default();
    }

    pub fn pause_for(&self, wait: Duration) {
        let mut state = self.state();
        state.next_turn = state.next_turn.max(Some(Instant::now() + wait));
    }

    pub async fn wait_for_turn(&self) {
        let now = Instant::now();
        let turn = {
            let mut state = self.state();
            let turn = state.next_turn.map_or(now, |next| next.max(now));
            state.next_turn = Some(turn + state.interval);
            turn
        };
        if turn > now {
            sleep_until(turn).await;
        }
    }

    pub fn allow_writes_until(&self, deadline: Instant) {
        self.state().may_write_until = Some(deadline);
    }

    pub fn allows_writes(&self) -> bool {
        self.state().may_write_until.is_none_or(|deadline| Instant::now() <= deadline)
    }
}
