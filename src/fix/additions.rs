//! Puts a plan's additions where the CRD comes from, so that the next sync keeps them.

use crate::additions::{ADDITIONS_ANNOTATION, Addition, without};
use crate::crd::{CRD_KIND, Crd, diff, object};
use crate::installer::helm::HelmRelease;
use crate::json::{Value, json};

#[derive(Clone)]
pub struct AdditionsOfCrd {
    /// The CRD as the plan leaves it.
    result: Crd,
    additions: Vec<Addition>,
    /// What applies the CRD, according to its labels.
    flux_owner: Option<FluxOwner>,
    /// Whether the additions go into that owner, as a patch. If not, they go into the CRD's own manifest.
    goes_into_owner: bool,
}

#[derive(Clone)]
struct FluxOwner {
    group: &'static str,
    kind: &'static str,
    name: String,
    namespace: String,
}

impl FluxOwner {
    fn of(installed: &Crd) -> Option<Self> {
        let labelled = |group, kind| {
            let label = |key| installed.label(&format!("{group}/{key}")).map(str::to_owned);
            Some(Self { group, kind, name: label("name")?, namespace: label("namespace")? })
        };
        // A post-renderer reaches only a chart's templates, and Helm marks only those as its own.
        let is_template = HelmRelease::owning_crd(installed).is_some();
        let release = labelled("helm.toolkit.fluxcd.io", "HelmRelease").filter(|_| is_template);
        release.or_else(|| labelled("kustomize.toolkit.fluxcd.io", "Kustomization"))
    }

    /// A manifest may get its namespace from Kustomize.
    fn is(&self, manifest: &Value) -> bool {
        (object::group_version(manifest).0, object::kind(manifest), object::name(manifest))
            == (self.group, self.kind, &self.name)
            && object::namespace(manifest).is_none_or(|namespace| namespace == self.namespace)
    }
}

impl AdditionsOfCrd {
    pub fn new(result: Crd, additions: Vec<Addition>, installed: Option<&Crd>) -> Self {
        Self { result, additions, flux_owner: installed.and_then(FluxOwner::of), goes_into_owner: false }
    }

    pub fn crd(&self) -> &str {
        &self.result.name
    }

    /// For a repository that does not hold the CRD itself. None if nothing is known to apply it.
    pub fn for_owner(&self) -> Option<Self> {
        self.flux_owner.as_ref().map(|_| Self { goes_into_owner: true, ..self.clone() })
    }

    /// Words of which a document has one, if the additions go into it.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        [self.crd()].into_iter().chain(self.flux_owner.iter().filter(|_| self.goes_into_owner).map(|owner| owner.group))
    }

    /// Returns whether the manifest has the additions afterwards.
    pub(super) fn put_into(&self, manifest: &mut Value) -> bool {
        match self.flux_owner.as_ref().filter(|_| self.goes_into_owner) {
            Some(owner) => owner.is(manifest) && self.add_patch(owner, manifest),
            None => Crd::is_crd(manifest) && object::name(manifest) == self.crd() && self.edit_crd(manifest).is_some(),
        }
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

    fn add_patch(&self, owner: &FluxOwner, manifest: &mut Value) -> bool {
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
        let (key, entry) = match owner.kind {
            "HelmRelease" => ("postRenderers", json!({"kustomize": {"patches": [patch]}})),
            _ => ("patches", patch),
        };
        let Some(spec) = manifest.get_mut("spec").filter(|spec| spec.is_object()) else { return false };
        let mut entries = spec[key].as_array().cloned().unwrap_or_default();
        entries.extend(Some(entry).filter(|entry| !entries.contains(entry)));
        spec[key] = entries.into();
        true
    }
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
