//! Replays a resource's writes from a recorded revision, through a watch, and keeps the move record of each object
//! that no longer agrees with its annotation.
//!
//! The API server's watch cache reaches back at least 100 writes, however old, but not past its own start or a change
//! to the CRD.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::observed::Observed;
use crate::cluster::{Cluster, Event, Resource, Revision, Watch};
use crate::crd::ObjectName;
use crate::json::Value;
use crate::rules::moves::Moves;
use crate::stored::annotations::with_own_move_record;

/// How long an event that is known to exist may take to arrive.
const EVENT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Replay {
    cluster: Cluster,
    resource: Resource,
    watch: Option<Watch>,
    /// Every write up to this revision has been observed.
    position: Revision,
    /// The position from which the last watch was opened.
    opened_at: Option<Revision>,
    has_expired: bool,
    diverged: HashMap<ObjectName, Observed>,
    /// The diverged objects that were written since `take_changed` last returned them.
    changed: BTreeSet<ObjectName>,
}

impl Replay {
    pub fn new(cluster: &Cluster, resource: Resource, since: Revision) -> Self {
        Self {
            cluster: cluster.clone(),
            resource,
            watch: None,
            position: since,
            opened_at: None,
            has_expired: false,
            diverged: HashMap::new(),
            changed: BTreeSet::new(),
        }
    }

    pub fn position(&self) -> Revision {
        self.position
    }

    /// Whether the server no longer has the writes after `position`.
    pub fn has_expired(&self) -> bool {
        self.has_expired
    }

    pub fn observed(&self, name: &ObjectName) -> Option<Observed> {
        self.diverged.get(name).cloned()
    }

    /// The latest revision up to which the annotations say all that was observed, so that a later run can start there.
    pub fn settled_revision(&self) -> Revision {
        self.diverged.values().map(|observed| observed.diverged_at - 1).min().unwrap_or(self.position)
    }

    pub fn take_changed(&mut self, mut is_due: impl FnMut(&ObjectName) -> bool) -> Vec<ObjectName> {
        self.changed.extract_if(.., |name| is_due(name)).collect()
    }

    pub fn forget_deleted(&mut self, name: &ObjectName) {
        self.diverged.remove(name);
    }

    /// Reads up to a revision at which some object of the resource was written.
    pub async fn advance_to(&mut self, revision: Revision, moves: &Moves<'_>) {
        while self.position < revision && !self.has_expired {
            if !self.read_event(Instant::now() + EVENT_TIMEOUT, moves).await {
                self.has_expired = true;
            }
        }
    }

    pub async fn advance_for(&mut self, duration: Duration, moves: &Moves<'_>) {
        let deadline = Instant::now() + duration;
        while Instant::now() < deadline && !self.has_expired {
            self.read_event(deadline, moves).await;
        }
    }

    /// Returns false if nothing happened until `deadline`.
    async fn read_event(&mut self, deadline: Instant, moves: &Moves<'_>) -> bool {
        let Some(watch) = &mut self.watch else {
            // Watches end for many reasons. Only one that showed nothing is not opened again.
            if self.opened_at.replace(self.position) != Some(self.position) {
                self.watch = self.cluster.watch(&self.resource, Some(&self.position.to_string())).await;
            }
            self.has_expired = self.watch.is_none();
            return true;
        };
        match timeout_at(deadline, watch.next()).await {
            Ok(Event::Written(object)) => self.observe(&object, moves),
            Ok(_) => self.watch = None,
            Err(_) => return false,
        }
        true
    }

    fn observe(&mut self, object: &Value, moves: &Moves<'_>) {
        let name = ObjectName::of(object);
        let observed =
            Observed::next(self.diverged.remove(&name), &with_own_move_record(object, moves, || None), moves);
        self.position = self.position.max(observed.revision);
        if observed.agrees_with_annotation {
            self.changed.remove(&name);
        } else {
            self.changed.insert(name.clone());
            self.diverged.insert(name, observed);
        }
    }
}
