//! One installed CRD on its way to the next release.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::results::{ObjectScan, ProofResult};
use crate::check::{Context, Fate, PreparedObserver, Probe, REGISTRY, field_type_changed};
use crate::crd::{Crd, FieldPath, ObjectName, Schema, Unreadable, Version, diff};
use crate::json::Value;
use crate::loss::LossPolicy;
use crate::plan::model::planned::PlannedCrd;
use crate::plan::releases::CrdSet;
use crate::rules::copy::Copier;
use crate::rules::{Rules, Transform, Verb, removed_paths};
use crate::simulate::Server;
use crate::simulate::cel::Expression;
use crate::simulate::prune::PrunedField;

pub struct CrdUpgrade {
    pub context: Arc<Context>,
    pub probes: Vec<Probe>,
    pub observers: Vec<PreparedObserver>,
    /// The rules that change objects: the CRD's own, or their copies if there is a `copy`.
    pub edits: Vec<Verb>,
    /// The rules for fields that exist only after the new webhook has converted the objects.
    pub edits_after_conversion: Vec<Verb>,
    pub copy: Option<CopyTarget>,
    /// The objects that the new chart makes in the CRD that replaces this one.
    pub made_by_chart: BTreeSet<ObjectName>,
    /// Whether another CRD's objects are copied into this one.
    pub receives_copies: bool,
    /// For a CRD that the release lacks, the name of the one that seems to replace it.
    pub successor: Option<String>,
    /// Whether the CRD is replaced or replaces another, so that the names of their objects have to be compared.
    pub compares_names: bool,
    /// Which pruned fields are a loss once `edits` are applied.
    pub loss_after_edits: LossPolicy,

    pub scan: ObjectScan,
    /// Why the API server cannot list the objects, and how many are known to be the cause.
    pub unreadable: Option<(Unreadable, u64)>,
    /// The CRD of the `make-readable` step, if the plan has one.
    pub readable: Option<Crd>,
    /// The schema nodes at which fields are declared again, since an earlier proof found that a marker does harm there.
    pub declare_at: BTreeSet<FieldPath>,
    pub planned: PlannedCrd,
    pub proof: ProofResult,
}

pub struct CopyTarget {
    pub server: Server,
    pub namespace: Option<String>,
    pub when: Option<Expression>,
}

impl CrdUpgrade {
    /// `release` holds the CRD that a `copy` rule may name.
    pub fn new(mut context: Context, rules: Rules, release: &CrdSet, receives_copies: bool) -> Self {
        let name = context.installed().name.clone();
        let destination = rules.copy_of(&name).and_then(|(to, _)| release.get(to));
        let pruning = pruning_schemas(&context, destination);
        let rules = rules.with_accepted_drops(&name, &context.handoff_version().schema, &pruning);
        context.accepts_wrong_types = rules.accepts_anywhere(&name, field_type_changed::CHECK.id);
        let copy = rules.copy_of(&name).and_then(|(to, namespace)| {
            let server = Server::new(release.get(to)?.clone(), context.facts.provenance.kube_version);
            Some(CopyTarget {
                server,
                namespace: namespace.map(str::to_owned),
                when: rules.copy_condition(&name).cloned(),
            })
        });
        let (edits_after_conversion, edits): (Vec<_>, Vec<_>) =
            rules.edits(&name).into_iter().partition(|rule| copy.is_none() && applies_after_conversion(rule, &context));
        context.rules = rules;
        Self {
            probes: REGISTRY.probes(&context),
            observers: REGISTRY.prepare_observers(&context),
            successor: None,
            compares_names: false,
            loss_after_edits: context.loss.clone().with_removed_by_rules(removed_paths(&edits)),
            planned: PlannedCrd::unchanged(context.installed()),
            context: Arc::new(context),
            edits,
            edits_after_conversion,
            copy,
            made_by_chart: BTreeSet::new(),
            receives_copies,
            scan: ObjectScan::default(),
            unreadable: None,
            readable: None,
            declare_at: BTreeSet::new(),
            proof: ProofResult::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.installed().name
    }

    pub fn installed(&self) -> &Crd {
        self.context.installed()
    }

    pub fn target(&self) -> &Crd {
        self.context.target()
    }

    pub fn fate(&self) -> Fate {
        self.context.fate
    }

    /// The rules that change this CRD's own objects. With a `copy`, the originals are not changed.
    pub fn own_edits(&self) -> &[Verb] {
        if self.copy.is_some() { &[] } else { &self.edits }
    }

    pub fn own_edits_remove(&self, path: &FieldPath) -> bool {
        self.own_edits().iter().filter_map(Verb::removes).any(|removed| removed.contains(path))
    }

    /// Which pruned fields are a loss in this CRD's own objects.
    pub fn own_loss(&self) -> &LossPolicy {
        if self.copy.is_some() { &self.context.loss } else { &self.loss_after_edits }
    }

    /// Whether the plan has to prevent that `version` of `crd` prunes `field` from `object`.
    pub fn must_preserve(
        &self,
        policy: &LossPolicy,
        field: &PrunedField,
        object: &Value,
        crd: &Crd,
        version: &Version,
    ) -> bool {
        policy.is_loss(field, object) && !self.context.awaits_type_decision(field, object, crd, version)
    }

    pub fn transform(&self) -> Transform<'_> {
        Transform { rules: &self.edits, schema: &self.context.handoff_version().schema }
    }

    pub fn copy_destination(&self) -> Option<&Crd> {
        self.copy.as_ref().map(|copy| &copy.server.crd)
    }

    /// Whether the new chart makes this object's successor, so that it is neither copied nor left behind.
    pub fn is_replaced_by_chart(&self, original: &Value) -> bool {
        let name_of_copy = |name| self.copier().map(|copier| copier.name_of_copy(&name)).unwrap_or(name);
        !self.made_by_chart.is_empty() && self.made_by_chart.contains(&name_of_copy(ObjectName::of(original)))
    }

    pub fn copier(&self) -> Option<Copier<'_>> {
        let copy = self.copy.as_ref()?;
        Some(Copier {
            source: self.name(),
            destination: &copy.server.crd,
            namespace: copy.namespace.as_deref(),
            when: copy.when.as_ref(),
            transform: self.transform(),
        })
    }

    /// The version to read the objects through.
    pub fn read_version(&self) -> &str {
        let handoff = self.context.handoff_version();
        if self.installed().conversion.is_webhook() && handoff.served {
            &handoff.name
        } else {
            &self.installed().request_version().name
        }
    }
}

/// The schemas that prune the objects, or their copies in `destination`, while no webhook has converted them.
fn pruning_schemas<'a>(context: &'a Context, destination: Option<&'a Crd>) -> Vec<&'a Schema> {
    let target = destination.unwrap_or(context.target());
    let same_version = target.version(&context.handoff_version().name).filter(|_| destination.is_none());
    let relabelled = [target.request_version(), target.storage()];
    let is_unconverted = !target.conversion.is_webhook() || destination.is_some();
    let versions = same_version.into_iter().chain(relabelled.into_iter().filter(|_| is_unconverted));
    versions.filter(|_| !target.legacy_preserve).map(|version| &*version.schema).collect()
}

/// Whether a rule is for a field that objects get only from the new release's conversion webhook.
fn applies_after_conversion(rule: &Verb, context: &Context) -> bool {
    let target = context.target();
    let handoff = context.handoff_version();
    if !target.conversion.is_webhook() || target.storage().name == handoff.name {
        return false;
    }
    let mut before_conversion = target.version(&handoff.name).into_iter().chain([handoff]);
    !before_conversion
        .any(|version| rule.subject().is_some_and(|path| diff::first_undeclared(&version.schema, path).is_none()))
}
