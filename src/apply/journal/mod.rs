//! The journal: which steps of a plan are done. It is kept in ConfigMaps, so that any machine can resume a run.

mod layout;
mod list;
mod store;

use std::cell::{Cell, Ref, RefCell};

use anyhow::{Result, ensure};
use tokio::sync::Mutex;

use self::layout::Layout;
pub use self::list::{Listed, delete, list};
use self::store::{NAME_PREFIX, Store, place};
use crate::cluster::Cluster;
use crate::plan::Plan;
use crate::stored::journal::Entries;
use crate::stored::journal::format::part_names;

pub struct Journal {
    entries: RefCell<Entries>,
    place: String,
    layout: Layout,
    /// What the main ConfigMap holds of `entries`. It takes a pass over them all to find, so it is kept until an edit
    /// may change it.
    rest: RefCell<Option<Entries>>,
    /// Edits are numbered from 1.
    last_edit: Cell<u64>,
    last_edit_of_part: RefCell<Vec<u64>>,
    last_saved_edit: Cell<u64>,
    /// The lock is held during a write, so that writes go one at a time. It has to be fair, as Tokio's is: steps keep
    /// arriving in a run of many CRDs, and would pass one that waits for as long as the phase lasts.
    store: Mutex<Store>,
}

/// The name of the main ConfigMap.
pub fn name(plan: &Plan) -> String {
    format!("{NAME_PREFIX}{}", plan.id())
}

/// The names of all the ConfigMaps that a run of the plan may write.
pub fn config_map_names(plan: &Plan) -> Vec<String> {
    let main = name(plan);
    let parts = (0..Layout::of(plan).part_count()).flat_map(|part| part_names(&main, part));
    [main.clone()].into_iter().chain(parts).collect()
}

impl Journal {
    /// Gives an empty journal if the plan was never begun, and writes nothing.
    pub async fn load(cluster: &Cluster, namespace: &str, plan: &Plan) -> Result<Self> {
        let layout = Layout::of(plan);
        let place = place(namespace, &name(plan));
        let mut store = Store::new(cluster, namespace, name(plan));
        let (entries, is_current) = store.load(plan, layout.part_count()).await?;
        ensure!(entries.plan == plan.checksum, "the journal is another plan's: {place}");
        let journal = Self {
            entries: RefCell::new(entries),
            place,
            last_edit: Cell::new(0),
            last_edit_of_part: RefCell::new(vec![0; layout.part_count()]),
            last_saved_edit: Cell::new(0),
            layout,
            rest: RefCell::default(),
            store: Mutex::new(store),
        };
        if !is_current {
            journal.edit(|_| ());
        }
        Ok(journal)
    }

    pub fn place(&self) -> String {
        self.place.clone()
    }

    /// The borrow must end before the next `await`.
    pub fn entries(&self) -> Ref<'_, Entries> {
        self.entries.borrow()
    }

    /// Changes the entries in memory. The change is written with the next `save`.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Entries) -> T) -> T {
        self.last_edit.update(|edit| edit + 1);
        self.last_edit_of_part.borrow_mut().fill(self.last_edit.get());
        self.rest.take();
        change(&mut self.entries.borrow_mut())
    }

    /// As `edit`, for a change to the entries of one CRD alone, so that `save` writes only its part.
    pub fn edit_crd<T>(&self, crd: &str, change: impl FnOnce(&mut Entries) -> T) -> T {
        self.last_edit.update(|edit| edit + 1);
        match self.layout.part_of(crd) {
            Some(part) => self.last_edit_of_part.borrow_mut()[part] = self.last_edit.get(),
            None => *self.rest.borrow_mut() = None,
        }
        change(&mut self.entries.borrow_mut())
    }

    pub async fn update(&self, change: impl FnOnce(&mut Entries)) -> Result<()> {
        self.edit(change);
        self.save().await
    }

    /// Returns once every edit so far is stored. Steps that wait for the same write share the next one.
    pub async fn save(&self) -> Result<()> {
        let wanted_edit = self.last_edit.get();
        let mut store = self.store.lock().await;
        let last_saved_edit = self.last_saved_edit.get();
        if last_saved_edit >= wanted_edit {
            return Ok(());
        }
        let last_edit = self.last_edit.get();
        let rest = self.rest.borrow_mut().get_or_insert_with(|| self.layout.rest(&self.entries())).clone();
        let mut parts = Vec::new();
        for (part, edit) in self.last_edit_of_part.borrow().iter().enumerate() {
            parts.push((*edit > last_saved_edit).then(|| self.layout.part(&self.entries(), part)));
        }
        store.save(rest, parts).await?;
        self.last_saved_edit.set(last_edit);
        Ok(())
    }
}
