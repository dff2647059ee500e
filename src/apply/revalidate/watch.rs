//! Follows the writes to a CRD's objects from the last look at them until the old handler stops.

use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use crate::apply::for_each_object::Problems;
use crate::apply::revalidate::loss::Recheck;
use crate::cluster::{Event, Watch};
use crate::crd::ObjectName;
use crate::json::Value;
use crate::words::listed;

/// A watch that has kept its reader waiting this long in all has caught up.
const QUIET: Duration = Duration::from_millis(150);
const MAX_CATCH_UP: Duration = Duration::from_secs(10);
/// The old handler normally ends its watches after about a second.
const MAX_HANDOVER: Duration = Duration::from_secs(15);

/// Reads what has been written so far. A watch that ends before the CRD is written proves nothing, and is dropped.
pub async fn catch_up(watch: &mut Option<Watch>, recheck: &Recheck<'_>, late: &mut Problems) {
    let (deadline, mut waited) = (Instant::now() + MAX_CATCH_UP, Duration::ZERO);
    while let Some(open) = watch.as_mut().filter(|_| waited < QUIET && Instant::now() < deadline) {
        let start = Instant::now();
        let event = timeout(QUIET, open.next()).await;
        waited += start.elapsed();
        match event {
            Ok(Event::Written(object)) => note_loss(recheck, object, late),
            Ok(Event::Closed | Event::Broken) => *watch = None,
            Err(_) => {}
        }
    }
}

fn note_loss(recheck: &Recheck<'_>, object: Value, problems: &mut Problems) {
    let name = ObjectName::of(&object);
    let lost = recheck.examine(object).lost;
    if !lost.is_empty() {
        problems.add(&name, &listed(lost));
    }
}

/// Whether the old handler was seen to end its watch, which it does only after its last write.
pub async fn handover(watch: Option<Watch>, recheck: &Recheck<'_>, late: &mut Problems) -> bool {
    let (Some(mut watch), deadline) = (watch, Instant::now() + MAX_HANDOVER) else { return false };
    loop {
        match timeout_at(deadline, watch.next()).await {
            Ok(Event::Written(object)) => note_loss(recheck, object, late),
            Ok(Event::Closed) => return true,
            Ok(Event::Broken) | Err(_) => return false,
        }
        if late.count > 0 {
            return true;
        }
    }
}
