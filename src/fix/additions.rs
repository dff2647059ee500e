//! Puts a plan's additions where the CRD comes from, so that the next sync keeps them.

use std::path::Path;

use crate::additions::{ADDITIONS_ANNOTATION, Addition, without};
use crate::crd::{CRD_KIND, Crd, diff, object};
use crate::installer::CrdSource;
use crate::installer::helm::HelmRelease;
use crate::json::{Value, json};
use crate::plan::Plan;

const GROUPS_OF_SOURCES: [(&str, &str); 3] = [
    ("HelmRelease", "helm.toolkit.fluxcd.io"),
    ("Kustomization", "kustomize.toolkit.fluxcd.io"),
    ("Application", "argoproj.io"),
];

#[derive(Clone)]
pub struct AdditionsOfCrd {
    /// The CRD as the plan leaves it.
    result: Crd,
    additions: Vec<Addition>,
    source: Option<CrdSource>,
    place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The CRD's own manifest.
    Manifest,
    /// A patch in the object that installs the CRD. Another cluster's folder often has one of the same name.
    Source { is_in_same_folder: bool, has_same_namespace: bool },
}

impl Place {
    /// The best first. Kustomize may give an object its namespace, and then hides which file it is from.
    pub const ALL: [Self; 4] = [
        Self::Manifest,
        Self::Source { is_in_same_folder: true, has_same_namespace: true },
        Self::Source { is_in_same_folder: true, has_same_namespace: false },
        Self::Source { is_in_same_folder: false, has_same_namespace: true },
    ];
}

/// For a plan that was made from CRDs alone.
pub(super) fn source_by_labels(installed: &Crd) -> Option<CrdSource> {
    GROUPS_OF_SOURCES.into_iter().find_map(|(kind, group)| {
        let label = |key| installed.label(&format!("{group}/{key}")).map(str::to_owned);
        // A post-renderer reaches only a chart's templates, and Helm marks only those as its own.
        let takes_patches = kind != "HelmRelease" || HelmRelease::owning_crd(installed).is_some();
        let (kind, name, namespace, folder) = (kind.into(), label("name")?, label("namespace")?, String::new());
        Some(CrdSource { kind, name, namespace, position: None, folder, is_in_checkout: true, takes_patches })
    })
}

impl AdditionsOfCrd {
    pub(super) fn new(result: Crd, additions: Vec<Addition>, source: Option<CrdSource>) -> Self {
        Self { result, additions, source, place: Place::Manifest }
    }

    /// Where the plan runs Helm itself there are none, since they are in Helm's record and not in Git.
    pub fn of_plan(plan: &Plan) -> Vec<Self> {
        let with_additions = plan.crds.iter().filter(|crd| !crd.additions.is_empty() && plan.helm.is_none());
        let additions = with_additions.filter_map(|crd| {
            let source = crd.source.clone().or_else(|| source_by_labels(&plan.installed(&crd.name)?));
            let result = plan.result(&crd.name).or_else(|| plan.installed(&crd.name))?;
            Some(Self::new(result, crd.additions.clone(), source))
        });
        additions.collect()
    }

    pub fn crd(&self) -> &str {
        &self.result.name
    }

    pub(super) fn source(&self) -> Option<&CrdSource> {
        self.source.as_ref()
    }

    /// None if the installer would not find them there.
    pub fn at(&self, place: Place) -> Option<Self> {
        let is_read = match place {
            Place::Manifest => self.source.as_ref().is_none_or(|source| source.is_in_checkout),
            Place::Source { .. } => self.source.as_ref().is_some_and(|source| source.takes_patches),
        };
        is_read.then(|| Self { place, ..self.clone() })
    }

    /// Whether their place can be in this file, whose path is absolute.
    pub fn may_go_into(&self, file: &Path, text: &str) -> bool {
        match (self.place, &self.source) {
            (Place::Source { is_in_same_folder, .. }, Some(source)) => {
                let is_in_folder = || file.ancestors().any(|folder| folder.ends_with(&source.folder));
                text.contains(&source.kind) && (!is_in_same_folder || is_in_folder())
            }
            _ => text.contains(self.crd()),
        }
    }

    /// Returns whether the manifest has the additions afterwards.
    pub(super) fn put_into(&self, manifest: &mut Value) -> bool {
        let (Place::Source { has_same_namespace, .. }, Some(source)) = (self.place, &self.source) else {
            return Crd::is_crd(manifest) && object::name(manifest) == self.crd() && self.edit_crd(manifest).is_some();
        };
        GROUPS_OF_SOURCES.contains(&(&source.kind, object::group_version(manifest).0))
            && (object::kind(manifest), object::name(manifest)) == (&source.kind, &source.name)
            && (!has_same_namespace || object::namespace(manifest).is_none_or(|own| own == source.namespace))
            && self.add_patch(source, manifest).is_some()
    }

    /// None for the CRD of another release, and for one in the form of v1beta1.
    fn edit_crd(&self, manifest: &mut Value) -> Option<()> {
        let has_schemas_of = |manifest: &Value, wanted: &Crd| {
            Crd::from_json(manifest).is_ok_and(|crd| {
                let mut pairs = crd.versions.iter().zip(&wanted.versions);
                crd.versions.len() == wanted.versions.len()
                    && pairs.all(|(a, b)| a.name == b.name && diff::changes(&a.schema, &b.schema).is_empty())
            })
        };
        let mut edited = manifest.clone();
        if has_schemas_of(manifest, &without(self.result.clone(), &self.additions)) {
            for operation in self.additions.iter().flat_map(|addition| &addition.patch) {
                let tokens = operation["path"].as_str()?.split('/').skip(1);
                *tokens.into_iter().try_fold(&mut edited, child)? = operation["value"].clone();
            }
        }
        if let Some(record) = self.result.annotation(ADDITIONS_ANNOTATION) {
            edited["metadata"]["annotations"][ADDITIONS_ANNOTATION] = record.into();
        }
        has_schemas_of(&edited, &self.result).then(|| *manifest = edited)
    }

    fn add_patch(&self, source: &CrdSource, manifest: &mut Value) -> Option<()> {
        let mut operations = Vec::new();
        for addition in &self.additions {
            // A later release may reorder its versions. The build then fails, rather than patch the wrong one.
            let path = format!("/spec/versions/{}/name", addition.version_index.unwrap_or_default());
            let test = json!({"op": "test", "path": path, "value": addition.version});
            operations.extend(Some(test).filter(|test| !operations.contains(test)));
            operations.extend(addition.patch.iter().cloned());
        }
        let lines: Vec<_> = operations.iter().map(|operation| format!("- {operation}")).collect();
        // Kustomize reads a target's name as a regular expression.
        let name = self.crd().replace('.', "\\.");
        let patch = json!({"target": {"kind": CRD_KIND, "name": name}, "patch": lines.join("\n")});
        let spec = manifest.get_mut("spec").filter(|spec| spec.is_object())?;
        let (list, entry) = match source.kind.as_str() {
            "HelmRelease" => (&mut spec["postRenderers"], json!({"kustomize": {"patches": [patch]}})),
            "Kustomization" => (&mut spec["patches"], patch),
            _ => (&mut source_of_application(spec, source.position)?["kustomize"]["patches"], patch),
        };
        let mut entries = list.as_array().cloned().unwrap_or_default();
        entries.extend(Some(entry).filter(|entry| !entries.contains(entry)));
        *list = entries.into();
        Some(())
    }
}

/// An Application that has `sources` ignores `source`.
fn source_of_application(spec: &mut Value, position: Option<usize>) -> Option<&mut Value> {
    let source = match spec.get("sources").and_then(Value::as_array).is_some_and(|sources| !sources.is_empty()) {
        true => spec["sources"].as_array_mut()?.get_mut(position.unwrap_or(1).checked_sub(1)?),
        false => spec.get_mut("source"),
    };
    source.filter(|source| source.is_object())
}

/// By one token of a JSON Pointer. An absent key is added.
fn child<'v>(parent: &'v mut Value, token: &str) -> Option<&'v mut Value> {
    match parent {
        Value::Array(items) => items.get_mut(token.parse::<usize>().ok()?),
        Value::Object(fields) => {
            Some(fields.get_or_insert_with(&token.replace("~1", "/").replace("~0", "~"), Value::default))
        }
        _ => None,
    }
}
