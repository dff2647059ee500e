//! `apply --dry-run`: asks the server about every step that can be tried now, and changes nothing.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use crate::apply::journal::is_done;
use crate::apply::run::Run;
use crate::crd::Crd;
use crate::plan::{Action, Step};

impl Run<'_> {
    pub async fn dry_run(&self, last: usize) -> Result<()> {
        // CRDs for which an earlier step would have changed what the server does.
        let mut ahead = BTreeSet::new();
        for (index, step) in
            self.plan.steps.iter().enumerate().take(last + 1).filter(|(_, step)| !is_done(self.records(), step))
        {
            let is_current = step.crd.as_ref().is_none_or(|name| !ahead.contains(name));
            let detail =
                self.try_step(index, step, is_current).await.with_context(|| format!("step {} would fail", step.id))?;
            self.session.console.say(&format!("[{}/{}] {}: {detail}", index + 1, self.plan.steps.len(), step.id));
            if self.plan.crd_written_by(index).is_some() || matches!(step.action, Action::Transform { .. }) {
                ahead.extend(step.crd.as_ref());
            }
        }
        Ok(())
    }

    /// Whether the objects would be written just as they are now, with no need of a bridge to hold them.
    fn is_plain_rewrite(&self, index: usize, live: &Crd) -> bool {
        self.plan.rules_before(index, &live.name).is_empty() && live.possibly_stored().count() == 1
    }

    async fn try_step(&self, index: usize, step: &Step, is_current: bool) -> Result<String> {
        let cluster = &self.session.cluster;
        let live = match &step.crd {
            Some(name) => cluster.crd(name).await?,
            None => None,
        };
        if let Some(next) = self.plan.crd_written_by(index) {
            cluster.try_crd(&next).await?.context("the server would refuse the CRD")?;
            // Rules and webhooks change the objects on the way, so what they are now says nothing about later.
            let changes_objects = |earlier: &Step| {
                let is_change = matches!(&earlier.action, Action::Transform { rules, .. } if !rules.is_empty())
                    || matches!(earlier.action, Action::CheckConversion { .. });
                earlier.crd == step.crd && is_change && !is_done(self.records(), earlier)
            };
            let Some(live) = live.filter(|_| !self.plan.steps[..index].iter().any(changes_objects)) else {
                return Ok("the server accepts the CRD".into());
            };
            self.look_again(index, &live.crd, &next)
                .await?
                .0
                .problems
                .refuse("would lose values or break", "They changed since planning. Plan again.")?;
            return Ok("the server accepts the CRD, and no object would lose a value".into());
        }
        let as_dry_run = |detail: String| format!("as a dry run, {detail}");
        Ok(match (&step.action, live) {
            (Action::Backup, _) => format!("would write to {}", self.session.options.backup_folder.display()),
            (Action::Transform { stage, rules, pin }, Some(live)) if is_current => {
                as_dry_run(self.transform(&live, *stage, rules, pin).await?)
            }
            (Action::CheckConversion { version }, Some(live)) if is_current => {
                self.check_conversion(&live.crd, version).await?
            }
            // Admission sees the same write whichever version is stored.
            (Action::Rewrite { keep_managers_of, .. }, Some(live))
                if is_current || self.is_plain_rewrite(index, &live.crd) =>
            {
                as_dry_run(self.rewrite(index, live, keep_managers_of).await?.0)
            }
            (Action::Rewrite { owners, .. }, None) => as_dry_run(self.repair_owners(owners).await?),
            _ => "not tried: it needs the earlier steps to have run".into(),
        })
    }
}
