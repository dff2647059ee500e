//! One installed CRD on its way to the next release: what is known before any object is seen.

use crate::check;
use crate::check::context::Context;
use crate::check::probe::Probe;
use crate::crd::{Crd, KubeVersion, diff};
use crate::plan::route::version_graph::Route;
use crate::plan::rules::{Rules, Transform, Verb};
use crate::plan::steps::copy::Copier;
use crate::simulate::{Server, Upgrade};

pub struct CrdUpgrade {
    /// For a CRD that the release lacks, the target is the installed CRD itself.
    pub context: Context,
    pub is_missing: bool,
    pub is_stranded: bool,
    pub probes: Vec<Probe>,
    /// Applied to the objects, or to their copies if there is a `copy`.
    pub rules: Vec<Verb>,
    /// Rules for fields that exist only after the new webhook has converted the objects.
    pub late_rules: Vec<Verb>,
    pub copy: Option<CopyTarget>,
    /// Whether other objects are copied into this CRD.
    pub receives_copies: bool,
}

pub struct CopyTarget {
    pub server: Server,
    pub namespace: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub kube_version: KubeVersion,
    pub show_values: bool,
    /// Whether objects come from a cluster or a snapshot.
    pub sees_everything: bool,
}

impl CrdUpgrade {
    pub fn new(
        installed: &Crd,
        target: Option<&Crd>,
        route: Option<Route>,
        rules: &Rules,
        release: &crate::plan::releases::CrdSet,
        settings: Settings,
    ) -> Self {
        let is_stranded = target.is_some() && route.is_none();
        let entry = route.map_or_else(|| installed.storage().name.clone(), |route| route.entry);
        let upgrade =
            Upgrade::new(installed.clone(), target.unwrap_or(installed).clone(), entry, settings.kube_version);
        let context = Context {
            changed: !installed.same_spec(upgrade.new_crd()),
            upgrade,
            sees_everything: settings.sees_everything,
            accepts_wrong_types: rules.accepts_anywhere(&installed.name, &check::field_type_changed::CHECK),
        };
        let copy = rules.copy_of(&installed.name).and_then(|(to, namespace)| {
            Some(CopyTarget {
                server: Server::new(release.get(to)?.clone(), settings.kube_version),
                namespace: namespace.map(str::to_owned),
            })
        });
        let converts = context.target().conversion.is_webhook()
            && context.target().storage().name != context.entry().name
            && copy.is_none();
        let is_late = |rule: &Verb| {
            let before = context.target().version(&context.entry().name).into_iter().chain([context.entry()]);
            let declared = |path| before.clone().any(|version| diff::first_undeclared(&version.schema, path).is_none());
            converts && !rule.subject().is_some_and(declared)
        };
        let (late_rules, own_rules) = rules.edits(&installed.name).into_iter().partition(is_late);
        let receives_copies =
            rules.0.iter().any(|rule| matches!(&rule.verb, Verb::Copy { to, .. } if *to == installed.name));
        Self {
            probes: check::probes(&context),
            context,
            is_missing: target.is_none(),
            is_stranded,
            rules: own_rules,
            late_rules,
            copy,
            receives_copies,
        }
    }

    pub fn installed(&self) -> &Crd {
        self.context.old()
    }

    /// Whether a rewrite could come under the installed CRD. A storage version that moves brings a bridge first.
    pub fn may_write_before_any_change(&self) -> bool {
        let (old, new) = (self.installed(), self.context.target());
        self.context.changed
            && (old.storage().name == new.storage().name || old.conversion.is_webhook() || new.conversion.is_webhook())
    }

    pub fn transform(&self) -> Transform<'_> {
        Transform { rules: &self.rules, schema: &self.context.entry().schema }
    }

    /// The rules that change this CRD's own objects.
    pub fn edits(&self) -> &[Verb] {
        if self.copy.is_some() { &[] } else { &self.rules }
    }

    pub fn copier(&self) -> Option<Copier<'_>> {
        let copy = self.copy.as_ref()?;
        Some(Copier {
            source: &self.installed().name,
            destination: &copy.server.crd,
            namespace: copy.namespace.as_deref(),
            transform: self.transform(),
        })
    }

    /// The version to read the objects through.
    pub fn read_version(&self) -> &str {
        let entry = self.context.entry();
        if self.installed().conversion.is_webhook() && entry.served {
            &entry.name
        } else {
            &self.installed().request_version().name
        }
    }
}
