//! The I/O of planning: two passes over the objects, dry runs of CRDs, and the lines of findings.

use anyhow::Result;

use crate::additions::guard::past_guard;
use crate::cluster::Trial;
use crate::crd::{Crd, Unsimulated};
use crate::input::{ObjectSource, Spool};
use crate::json::Value;
use crate::manifest::{self, Location};
use crate::plan::{DryRun, Input, ObjectRequest, with_injected_settings};
use crate::progress::Progress;
use crate::runtime::block_on;
use crate::stored::annotations::upgrade_copy;

/// The scan reads all objects from the source, and the proof reads those that the scan kept.
pub struct Passes<'a> {
    source: &'a mut ObjectSource,
    progress: &'a dyn Progress,
    kept: Spool,
}

impl<'a> Passes<'a> {
    pub fn new(source: &'a mut ObjectSource, progress: &'a dyn Progress) -> Self {
        Self { source, progress, kept: Spool::default() }
    }
}

impl Input for Passes<'_> {
    fn scan(&mut self, wanted: &ObjectRequest, each: &mut dyn FnMut(Vec<Value>) -> Vec<Value>) -> Result<Vec<String>> {
        let mut each_batch = |mut batch: Vec<Value>| {
            batch.iter_mut().for_each(upgrade_copy);
            self.kept.push(each(batch))
        };
        block_on(self.source.read(wanted, self.progress, &mut each_batch))?;
        Ok(self.source.gaps.unlisted.clone())
    }

    fn unsimulated(&self) -> &[Unsimulated] {
        &self.source.gaps.unsimulated
    }

    fn rescan(&mut self, each: &mut dyn FnMut(Vec<Value>)) -> Result<()> {
        self.kept.replay(&mut |batch| {
            each(batch);
            Ok(())
        })
    }

    fn dry_run(&mut self, crd: &Crd) -> Result<DryRun> {
        let Some(cluster) = self.source.cluster() else { return Ok(DryRun::NoServer) };
        Ok(match block_on(cluster.try_crd(&crd.name, |live| past_guard(with_injected_settings(crd.clone(), live))))? {
            Trial::Accepted(_) => DryRun::Accepted,
            Trial::Refused(refusal) if refusal.is_unauthorised() => DryRun::Forbidden,
            Trial::Refused(refusal) => DryRun::Refused(refusal.to_string()),
        })
    }

    fn lines_of(&mut self, documents: &[(Location, Vec<Vec<String>>)]) -> Vec<Vec<usize>> {
        manifest::lines_of_many(documents)
    }
}
