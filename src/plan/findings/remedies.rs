//! Which step of a stretch deals with a finding, and how.

use crate::check::*;
use crate::crd::FieldPath;
use crate::plan::crd_upgrade::CrdUpgrade;
use crate::plan::findings::builder::FindingBuilder;
use crate::plan::model::file::{Addition, AdditionKind};
use crate::plan::model::wording;
use crate::plan::rules::Verb;
use crate::words::{listed, named};

impl FindingBuilder<'_> {
    /// A violation that only a plain apply would leave.
    pub(crate) fn solved(&self, subject: &CrdUpgrade, mut finding: Finding) -> Finding {
        let has_additions = self.draft.additions.get(&finding.crd).is_some_and(|additions| !additions.is_empty());
        let (remedy, actions): (_, &[_]) = match (subject.edits(), has_additions) {
            ([_, ..], _) => ("The rules correct them first.", &["transform"]),
            ([], true) => ("The plan keeps the values whose loss would cause this.", &["install"]),
            ([], false) => ("The plan stores the objects anew first, which avoids it.", &["rewrite", "transform"]),
        };
        (finding.remedy, finding.step) = (remedy.into(), self.step_of(&finding.crd, actions));
        finding.suggestions.clear();
        finding
    }

    pub(crate) fn step_of(&self, crd: &str, actions: &[&str]) -> Option<String> {
        let first = |action: &&str| self.steps.iter().find(|step| step.concerns(crd) && step.action.name() == *action);
        actions.iter().find_map(first).map(|step| step.id.clone())
    }

    pub(crate) fn link_to_step(&self, finding: &mut Finding) {
        if finding.decision || finding.step.is_some() {
            return;
        }
        let shared_step = |action: &str| {
            self.steps
                .iter()
                .find(|step| step.crd.is_none() && step.action.name() == action)
                .map(|step| step.id.clone())
        };
        let by_action: [(&Check, &[&str]); 10] = [
            (&legacy_preserve_unknown_fields::CHECK, &["bridge"]),
            (&default_changed::CHECK, &["transform", "rewrite"]),
            (&stored_version_dropped::CHECK, &["rewrite"]),
            (&storage_migration_pending::CHECK, &["rewrite"]),
            (&managed_fields_stale::CHECK, &["rewrite"]),
            (&conversion_webhook_removed::CHECK, &["rewrite", "install"]),
            (&conversion_webhook_unverified::CHECK, &["check-conversion"]),
            (&ca_bundle_overwritten::CHECK, &["bridge", "install"]),
            (&crd_too_large::CHECK, &["install"]),
            (&crd_missing::CHECK, &["copy"]),
        ];
        finding.step = match by_action.iter().find(|(check, _)| finding.is(check)) {
            Some((_, actions)) => self.step_of(&finding.crd, actions),
            None if finding.is(&version_unserved::CHECK) => shared_step("upgrade-operator"),
            None if finding.is(&owner_reference_stale::CHECK) => shared_step("rewrite"),
            None => None,
        };
        let Some(subject) = self.hop.subjects.iter().find(|subject| subject.installed().name == finding.crd) else {
            return;
        };
        if let (true, Some(copy)) = (finding.is(&crd_missing::CHECK), &subject.copy) {
            finding.suggestions.clear();
            finding.remedy = format!(
                "Its objects are copied to {}. Once the new operator has taken over, remove the originals' finalizers and run: kubectl delete crd {}",
                copy.server.crd.name,
                wording::quote(&finding.crd)
            );
        }
        if finding.is(&field_pruned::CHECK)
            || finding.is(&served_version_narrower::CHECK) && finding.severity > Severity::Note
        {
            self.say_how_it_is_kept(subject, finding);
        }
    }

    fn say_how_it_is_kept(&self, subject: &CrdUpgrade, finding: &mut Finding) {
        let path = finding.path.clone().unwrap_or_default();
        if let Some(rule) =
            subject.edits().iter().find(|rule| rule.removes().is_some_and(|removed| removed.contains(&path)))
        {
            finding.remedy = format!("A rule decides: {}.", wording::summary(rule));
            finding.step = self.step_of(&finding.crd, &["transform"]);
            return finding.suggestions.clear();
        }
        let keeps_it = |addition: &&Addition| {
            let is_its_node = if addition.kind == AdditionKind::Marker {
                Some(&addition.path) == path.parent().as_ref() || path.contains(&addition.path)
            } else {
                path.contains(&addition.path)
            };
            is_its_node && finding.version.as_ref() == Some(&addition.version)
        };
        let how = |addition: &Addition| match addition.kind {
            AdditionKind::Marker => format!("a preserve-unknown-fields marker on {}", named(&addition.path)),
            AdditionKind::Declaration => format!("{} declared again, as a marker would freeze objects", addition.path),
            AdditionKind::Nullable => format!("nullable on {}", addition.path),
        };
        let ways: Vec<_> =
            self.draft.additions.get(&finding.crd).into_iter().flatten().filter(keeps_it).map(how).collect();
        if !ways.is_empty() {
            finding.remedy = format!("The plan keeps them, with {}.", listed(ways));
            // Nobody means to drop a whole spec or status.
            if path.0.len() == 1 {
                finding.suggestions.clear();
            } else if finding.is(&field_pruned::CHECK) {
                finding.remedy += " The new operator may ignore them: a rule can move or drop them instead.";
            }
            // Once the CRD has the addition, there is nothing left to do.
            finding.step = self.step_of(&finding.crd, &["bridge", "install"]);
        } else if subject.edits().iter().filter_map(Verb::subject).any(|touched: &FieldPath| touched.touches(&path)) {
            finding.remedy = "The rules leave nothing there to lose.".into();
            finding.step = self.step_of(&finding.crd, &["transform"]);
            finding.suggestions.clear();
        }
    }
}
