//! What the run needs of Flux or of Argo CD. All else about the two is the same.

use std::time::Duration;

use super::api::Api;
use crate::apply::driver::interface::Task;
use crate::apply::session::Session;
use crate::crd::Crd;
use crate::installer::owner::ResourceId;
use crate::json::Value;
use crate::stored::journal::{Hold, Owner};

/// A sync pulls images and waits for pods, so it takes longer than any answer of the API server.
const WAIT_LIMITS: u32 = 10;

/// One owner, and the way to it.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub session: &'a Session,
    /// Of the cluster that holds the owner.
    pub api: &'a Api,
    pub owner: &'a Owner,
}

impl Access<'_> {
    pub fn id(&self) -> ResourceId {
        self.owner.id.as_resource()
    }

    pub async fn read(&self) -> anyhow::Result<Value> {
        self.api.get(&self.id()).await
    }
}

pub fn sync_limit(session: &Session) -> Duration {
    session.options.wait_limit * WAIT_LIMITS
}

/// An owner as its controller would render it now.
pub struct Pinned {
    pub object: Value,
    /// The source objects that it names, each at the revision that the controller has fetched.
    pub sources: Vec<Value>,
    /// For messages.
    pub revision: String,
}

/// Each method can be killed at any moment, and is then called again.
pub trait Tool {
    /// Whether the run with this id keeps it from syncing.
    fn is_paused_by<'a>(&'a self, run: &'a str) -> Task<'a, bool>;

    /// No sync begins after this. One that has begun may go on.
    fn pause<'a>(&'a self, run: &'a str) -> Task<'a, ()>;

    fn wait_until_idle(&self) -> Task<'_, ()>;

    /// Takes away this run's pause, and no other.
    fn resume<'a>(&'a self, run: &'a str) -> Task<'a, ()>;

    /// Has the controller look at its sources now.
    fn refresh(&self) -> Task<'_, ()>;

    fn pinned(&self) -> Task<'_, Pinned>;

    /// For a parent that syncs by itself: waits until its children are as its source has them.
    fn wait_for_children(&self) -> Task<'_, ()>;

    /// Whether `sync_once` would leave the owners that depend on this one as they are.
    fn has_passed_on(&self) -> Task<'_, bool>;

    /// What the journal has to hold before `sync_once`. None if that leaves nothing to undo.
    fn hold<'a>(&'a self, held: &'a [Crd]) -> Task<'a, Option<Hold>>;

    /// Has a paused owner sync, and write none of the `held` CRDs.
    fn sync_once<'a>(&'a self, scope: Scope, held: &'a [Crd]) -> Task<'a, ()>;

    /// Undoes what `sync_once` did to the owner.
    fn release<'a>(&'a self, hold: &'a Hold) -> Task<'a, ()>;

    /// For an owner that the run has resumed: returns once it has synced all its resources.
    fn wait_for_full_sync(&self) -> Task<'_, ()>;

    /// Those of its resources that its next sync may change.
    fn changing_resources(&self) -> Task<'_, Vec<ResourceId>>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Flux cannot sync a part, and takes this as `Everything`.
    Children,
    Everything,
}
