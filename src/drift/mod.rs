//! Compares manifests with the objects that were made from them.

mod builtin;
mod compare;
mod owners;
mod prepare;
mod problem;
mod review;
mod scalar;

use std::collections::BTreeMap;

pub use builtin::is_group as is_built_in;
pub use problem::is_difference;
use problem::{Cause, Note, Problem};
use rayon::prelude::*;

use crate::check::manifest_drift::Drift;
use crate::check::manifest_not_compared::Obstacle;
use crate::check::{Example, Finding};
use crate::crd::{Crd, FieldPath, KubeVersion, ObjectName, Schema, Segment, object};
use crate::json::Value;
use crate::manifest::{Document, Location};
use crate::simulate::Server;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn of(resource: &Value) -> Self {
        Self { group: object::group_version(resource).0.into(), kind: object::kind(resource).into() }
    }

    pub fn defined_by(crd: &Crd) -> Self {
        Self { group: crd.group.clone(), kind: crd.kind.clone() }
    }
}

/// What the cluster or the files tell of one kind.
#[derive(Default)]
pub struct Kind {
    pub crd: Option<Crd>,
    /// As `deployments.apps`.
    pub resource: Option<String>,
    pub is_namespaced: Option<bool>,
    /// The apiVersions that discovery lists it in, the preferred one first. Files do not tell.
    pub served: Option<Vec<String>>,
}

struct Known {
    kind: Kind,
    installed: Option<Server>,
    target: Option<Server>,
}

/// How one manifest stands to its object.
pub enum Standing {
    Compared(Vec<Note>),
    NotStored,
    NotCompared(Obstacle),
}

pub struct Settings {
    /// For manifests that name none.
    pub namespace: String,
    pub kube_version: KubeVersion,
    pub show_values: bool,
}

/// Finds the line of each path of keys in the document that starts at a location.
pub type Lines = fn(&Location, &[Vec<String>]) -> Vec<usize>;

pub struct Comparison {
    kinds: BTreeMap<GroupKind, Known>,
    settings: Settings,
}

/// Whether a document is meant for a cluster, and not for a tool that reads the same folder.
pub fn is_manifest(document: &Value) -> bool {
    !matches!(object::group_version(document).0, "kustomize.config.k8s.io" | "crdplan")
        && object::annotation(document, "config.kubernetes.io/local-config").is_none_or(|is_local| is_local == "false")
}

/// What keeps a manifest from being compared with any object.
pub fn obstacle_in(manifest: &Value) -> Option<Obstacle> {
    let is_encrypted = manifest["sops"]["mac"].is_string();
    object::name(manifest).is_empty().then_some(Obstacle::Unnamed).or(is_encrypted.then_some(Obstacle::Encrypted))
}

impl Comparison {
    /// `kinds` has the kind of every manifest. `targets` are the new CRDs.
    pub fn new(kinds: BTreeMap<GroupKind, Kind>, targets: &[&Crd], settings: Settings) -> Self {
        let server = |crd: Crd| Server::new(crd, settings.kube_version);
        let know = |(name, mut kind): (GroupKind, Kind)| {
            let successor = || targets.iter().find(|new| kind.crd.iter().any(|old| review::is_successor(new, old)));
            let target = targets.iter().find(|new| GroupKind::defined_by(new) == name).or_else(successor);
            if let Some(crd) = kind.crd.as_ref().or(target.copied()) {
                kind.resource = Some(crd.name.clone());
                kind.is_namespaced = kind.crd.as_ref().map(Crd::is_namespaced).or(kind.is_namespaced);
            }
            let (installed, target) = (kind.crd.take().map(server), target.map(|crd| server((*crd).clone())));
            (name, Known { kind, installed, target })
        };
        Self { kinds: kinds.into_iter().map(know).collect(), settings }
    }

    fn known(&self, resource: &Value) -> &Known {
        &self.kinds[&GroupKind::of(resource)]
    }

    /// The name that a manifest's object has, with the namespace that an apply would give it.
    pub fn name_of(&self, resource: &Value) -> ObjectName {
        let name = ObjectName::of(resource);
        let namespace = match self.known(resource).kind.is_namespaced {
            Some(true) => name.namespace.or_else(|| Some(self.settings.namespace.clone())),
            Some(false) => None,
            None => name.namespace,
        };
        ObjectName { namespace, ..name }
    }

    pub fn compare(&self, manifest: &Value, object: &Value) -> Standing {
        prepare::compare(manifest, object, self.known(manifest).installed.as_ref(), self.settings.show_values)
            .map_or_else(Standing::NotCompared, Standing::Compared)
    }

    /// The findings, and how many manifests were compared.
    pub fn conclude(&self, manifests: &[Document], standings: Vec<Standing>, lines: Lines) -> (Vec<Finding>, u64) {
        let each = manifests.par_iter().zip(standings).map(|(manifest, standing)| {
            let standing = match (obstacle_in(&manifest.value), standing) {
                (Some(obstacle), _) => Standing::NotCompared(obstacle),
                (_, Standing::NotStored) if is_hook(&manifest.value) => Standing::NotCompared(Obstacle::Hook),
                (_, standing) => standing,
            };
            let is_compared = !matches!(standing, Standing::NotCompared(_));
            (self.locate(manifest, self.notes(&manifest.value, standing), lines), u64::from(is_compared))
        });
        let (hits, compared): (Vec<_>, Vec<_>) = each.unzip();
        (problem::findings(hits.into_iter().flatten()), compared.iter().sum())
    }

    fn notes(&self, manifest: &Value, standing: Standing) -> Vec<Note> {
        let whole = |problem| vec![Note::at(FieldPath::root(), problem)];
        let mut notes = match standing {
            Standing::Compared(notes) => notes,
            Standing::NotStored => whole(Problem::Drift(Drift::NotStored)),
            Standing::NotCompared(Obstacle::Encrypted) => return whole(Problem::NotCompared(Obstacle::Encrypted)),
            Standing::NotCompared(obstacle) => whole(Problem::NotCompared(obstacle)),
        };
        let Known { kind, installed, target } = self.known(manifest);
        notes.extend(review::under_installed(manifest, installed.as_ref()));
        if let (None, Some(served @ [preferred, ..])) = (installed, kind.served.as_deref())
            && !served.iter().any(|version| manifest["apiVersion"] == **version)
        {
            notes.push(review::unserved(false, Some(preferred.clone())));
        }
        if let Some(target) = target {
            let coming = review::under_target(manifest, installed.as_ref(), target);
            let is_unserved = |note: &Note| matches!(note.problem, Problem::Unserved { .. });
            if coming.iter().any(is_unserved) {
                notes.retain(|note| !is_unserved(note));
            }
            notes.extend(coming);
        }
        notes
    }

    /// Each cause once, at the first line that shows it.
    fn locate(&self, manifest: &Document, notes: Vec<Note>, lines: Lines) -> BTreeMap<Cause, Example> {
        let mut hits = BTreeMap::new();
        if notes.is_empty() {
            return hits;
        }
        let Document { value, location, .. } = manifest;
        let (known, (group, version)) = (self.known(value), object::group_version(value));
        let by_kind = || format!("{}.{group}", object::kind(value)).trim_end_matches('.').to_owned();
        let crd = known.kind.resource.clone().unwrap_or_else(by_kind);
        let untyped = Schema::default();
        let typed = [&known.installed, &known.target].into_iter().flatten().find_map(|it| it.crd.version(version));
        let schema = typed.map_or(&untyped, |version| &version.schema);
        let paths: Vec<_> = notes.iter().map(|note| keys_to(&note.path, value)).collect();
        for (note, line) in notes.into_iter().zip(lines(location, &paths)) {
            let path = schema.generalise(&note.path);
            let location = Some(Location { line, ..location.clone() });
            hits.entry(Cause { crd: crd.clone(), problem: note.problem, version: version.into(), path })
                .or_insert(Example { object: self.name_of(value), value: note.value, location });
        }
        hits
    }
}

fn is_hook(manifest: &Value) -> bool {
    ["helm.sh/hook", "argocd.argoproj.io/hook"].iter().any(|key| object::annotation(manifest, key).is_some())
}

fn keys_to(path: &FieldPath, manifest: &Value) -> Vec<String> {
    let key = |segment: &Segment| match segment {
        Segment::Field(name) => Some(name.clone()),
        Segment::Index(index) => Some(index.to_string()),
        Segment::EachItem | Segment::EachValue => None,
    };
    let mut keys: Vec<_> = path.0.iter().map_while(key).collect();
    if let [map, key] = &mut keys[..]
        && map == "data"
        && manifest["stringData"].get(&*key).is_some()
    {
        *map = "stringData".into();
    }
    keys
}
