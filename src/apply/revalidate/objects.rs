//! The pass over every object that comes just before a CRD is written.

use std::cell::RefCell;

use anyhow::Result;

use crate::apply::for_each_object::{Failure, Tally};
use crate::apply::revalidate::loss::Recheck;
use crate::apply::run::Run;
use crate::apply::steps::transform::Transformer;
use crate::apply::writer::Writer;
use crate::crd::Crd;
use crate::json::Value;
use crate::plan::schema::preserve::FieldsToPreserve;
use crate::plan::{Action, Stage, Transition};
use crate::words::listed;

impl Run<'_> {
    /// Simulates every object against `next`. Before an install it first brings along any that a client has
    /// written in the old way since the earlier steps. A rollback keeps with markers what would be lost.
    pub async fn look_again(&self, index: usize, live: &Crd, next: &Crd) -> Result<(Tally, FieldsToPreserve)> {
        let (session, recheck, keeps) =
            (self.session, &Recheck::new(self, index, live, next), RefCell::new(FieldsToPreserve::default()));
        let is_install = self.plan.steps[index].action == Action::Install;
        if !is_install && recheck.is_lossless() || live.served().next().is_none() {
            return Ok(Default::default());
        }
        let all_versions = || live.versions.iter().map(|version| version.name.clone()).collect();
        let is_tidied = is_install && !session.options.is_dry;
        let writer = &Writer::new(
            session,
            live,
            if is_tidied && live.request_version().name == next.request_version().name {
                Transition::sound_manager_versions(next)
            } else {
                all_versions()
            },
        );
        let transformer = &Transformer {
            writer,
            rules: self.plan.rules_in_force(index, &live.name).filter(|_| is_tidied).unwrap_or_default(),
            undo: None,
        };
        let (keeps_ref, may_keep) = (&keeps, self.undo.is_some() && is_install);
        let work = |mut object: Value| async move {
            if !transformer.rules.is_empty() {
                object = transformer.run(self, object.clone(), None, Stage::Contract).await?.unwrap_or(object);
            }
            if is_tidied && writer.repaired_managers(&object).is_some() {
                object = writer.migrate_storage(object.clone()).await?.unwrap_or(object);
            }
            let found = recheck.examine(object);
            if !found.lost.is_empty() && !may_keep {
                return Err(Failure::Object(format!("would lose {}", listed(found.lost))));
            }
            keeps_ref.borrow_mut().merge(found.keeps);
            found.breakage.filter(|_| is_install).map_or(Ok(false), |breakage| Err(Failure::Object(breakage)))
        };
        let tally =
            session.each_object("simulate", session.cluster.objects(live, &live.request_version().name)?, work).await?;
        Ok((tally, keeps.take()))
    }
}
