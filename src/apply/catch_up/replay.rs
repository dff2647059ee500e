//! Replays a resource's writes from a recorded revision, through a watch, and keeps the move record of each object
//! that no longer agrees with its annotation.
//!
//! The API server's watch cache reaches back at least 100 writes, however old, but not past its own start or a change
//! to the CRD.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::cluster::{Cluster, Event, Resource, Revision, Watch, revision_of};
use crate::crd::{ObjectName, object};
use crate::json::Value;
use crate::rules::moves::{MoveRecord, Moves};

/// How long an event that is known to exist may take to arrive.
const EVENT_TIMEOUT: Duration = Duration::from_secs(10);

/// What the revisions of one object, up to some revision, say of its moved values.
#[derive(Clone)]
pub struct Observed {
    pub record: MoveRecord,
    /// The last revision that was observed.
    pub revision: Revision,
    /// The first revision that did not agree with the annotation.
    diverged_at: Revision,
    uid: String,
    annotation: Option<String>,
    agrees_with_annotation: bool,
}

impl Observed {
    /// `backup` is the move record of the object's backup.
    pub fn next(earlier: Option<Self>, object: &Value, moves: &Moves<'_>, backup: Option<&MoveRecord>) -> Self {
        let revision = revision_of(object).unwrap_or_default();
        let uid = object::meta(object, "uid").to_owned();
        let annotation = MoveRecord::text_on(object).map(str::to_owned);
        let stored = MoveRecord::stored_on(object, moves, backup);
        let mut record = stored.clone().observe(moves, object);
        let mut diverged_at = revision;
        if let Some(earlier) = earlier.filter(|earlier| earlier.uid == uid) {
            // crdplan writes a new annotation together with the values, unless the server prunes those.
            let has_new_annotation = annotation.is_some() && annotation != earlier.annotation;
            if !has_new_annotation || !record.agrees_with(&stored) {
                let from_annotation = std::mem::replace(&mut record, earlier.record.observe(moves, object));
                // Read through an installer's CRD, no revision shows the values, and only the annotation has them.
                if has_new_annotation {
                    record.add_unknown_values_of(from_annotation);
                }
                diverged_at = earlier.diverged_at;
            }
        }
        Self { agrees_with_annotation: record.agrees_with(&stored), record, revision, diverged_at, uid, annotation }
    }
}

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
        let observed = Observed::next(self.diverged.remove(&name), object, moves, None);
        self.position = self.position.max(observed.revision);
        if observed.agrees_with_annotation {
            self.changed.remove(&name);
        } else {
            self.changed.insert(name.clone());
            self.diverged.insert(name, observed);
        }
    }
}

#[test]
fn values_that_no_revision_shows_are_taken_from_the_annotation() {
    use crate::json::json;
    use crate::rules::moves::{Goal, Migration, MissingValues};

    let rules: Vec<_> = json!([{"move": {"from": "spec.depot", "to": "spec.garage"}}]).decode().unwrap();
    let (schema, defaults) = Default::default();
    let migration = Migration { moves: Moves::new(&rules, &schema), undo: None, defaults: &defaults };
    let mut before = json!({"metadata": {"uid": "u"}, "spec": {"depot": "south"}});
    let mut written = migration.predict(&before, None, Goal::Contracted).unwrap().object;
    // As a CRD that declares neither field shows them.
    before["spec"] = json!({});
    written["spec"] = json!({});

    let earlier = Observed::next(None, &before, &migration.moves, None);
    let record = Observed::next(Some(earlier), &written, &migration.moves, None).record;
    let desired = migration.desired(&written, &record, None, Goal::Contracted, |_| MissingValues::Restore).unwrap();
    assert_eq!(desired.object["spec"], json!({"garage": "south"}));
}
