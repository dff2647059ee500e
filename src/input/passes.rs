//! The planner's two passes over the objects: the scan reads them all, and the proof those that the scan kept.

use anyhow::Result;

use super::inventory::ObjectSource;
use super::spool::Spool;
use crate::crd::Crd;
use crate::json::Value;
use crate::plan::{Objects, OwnerKind};

pub struct Passes<'a> {
    source: &'a mut ObjectSource,
    reads: Vec<(Crd, String)>,
    owners: Vec<OwnerKind>,
    kept: Spool,
}

impl<'a> Passes<'a> {
    /// `reads` and `owners` are as for [`ObjectSource::read`].
    pub fn new(source: &'a mut ObjectSource, reads: Vec<(Crd, String)>, owners: Vec<OwnerKind>) -> Self {
        Self { source, reads, owners, kept: Spool::default() }
    }
}

impl Objects for Passes<'_> {
    fn scan(&mut self, each: &mut dyn FnMut(Vec<Value>) -> Vec<Value>) -> Result<()> {
        self.source.read(&self.reads, &self.owners, &mut |batch| self.kept.push(each(batch)))
    }

    fn rescan(&mut self, each: &mut dyn FnMut(Vec<Value>)) -> Result<()> {
        self.kept.replay(&mut |batch| {
            each(batch);
            Ok(())
        })
    }
}
