//! Compares manifests with the objects that were made from them.
//!
//! `prepare` brings a manifest and its object into one form, and `compare` walks the two. `crd_checks` says what the
//! installed and the new CRD make of a manifest alone. `problem` turns what they note into findings.

mod builtin;
mod compare;
mod crd_checks;
mod field_managers;
mod prepare;
mod problem;
mod scalar;

use std::collections::{BTreeMap, HashMap};

pub use builtin::is_group as is_built_in;
pub use problem::is_difference;
use problem::{Note, Problem, ProblemKey};
use rayon::prelude::*;

use crate::check::manifest_drift::Drift;
use crate::check::manifest_not_compared::Obstacle;
use crate::check::{Example, Finding};
use crate::crd::successor::{Confidence, Successors};
use crate::crd::{Crd, FieldPath, KubeVersion, ObjectName, Schema, Segment, object};
use crate::json::Value;
use crate::manifest::{self, Document, KeyPath, Location};
use crate::rules::{ManifestConversion, Rules};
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

/// A kind, with a simulated API server for its installed CRD and for its new one.
struct KindServers {
    kind: Kind,
    installed: Option<Server>,
    target: Option<Server>,
    /// From the installed CRD to the new one.
    conversion: Option<ManifestConversion>,
}

/// The result of looking for the object of one manifest.
pub enum ManifestStatus {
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

pub struct Comparer {
    kinds: BTreeMap<GroupKind, KindServers>,
    settings: Settings,
}

/// Whether a document is meant for a cluster, and not for a tool that reads the same folder.
pub fn is_manifest(document: &Value) -> bool {
    !matches!(object::group_version(document).0, "kustomize.config.k8s.io" | "crdplan")
        && object::annotation(document, "config.kubernetes.io/local-config").is_none_or(|is_local| is_local == "false")
}

/// What keeps a manifest from being compared with any object.
pub fn obstacle_in(manifest: &Value) -> Option<Obstacle> {
    if object::name(manifest).is_empty() {
        Some(Obstacle::Unnamed)
    } else if manifest["sops"]["mac"].is_string() {
        Some(Obstacle::Encrypted)
    } else {
        None
    }
}

impl Comparer {
    /// `kinds` has the kind of every manifest. `targets` are the new CRDs.
    pub fn new(kinds: BTreeMap<GroupKind, Kind>, targets: &[&Crd], rules: &Rules, settings: Settings) -> Self {
        let server = |crd: Crd| Server::new(crd, settings.kube_version);
        let targets_by_kind: HashMap<_, _> = targets.iter().map(|new| (GroupKind::defined_by(new), *new)).collect();
        let successors = Successors::new(targets.iter().copied(), |_| false);
        let mut servers = BTreeMap::new();
        for (name, mut kind) in kinds {
            let installed = kind.crd.take();
            let successor = || {
                // The kind may belong to another operator, so a mere possibility is not enough.
                let successor = successors.of(installed.as_ref()?)?;
                (successor.confidence == Confidence::Likely).then_some(successor.crd)
            };
            let copy = installed.as_ref().and_then(|old| rules.copy_of(&old.name));
            let of_copies = copy.and_then(|(to, _)| targets.iter().copied().find(|new| new.name == to));
            let target = of_copies.or(targets_by_kind.get(&name).copied()).or_else(successor);
            let conversion =
                target.and_then(|new| ManifestConversion::of(installed.as_ref().unwrap_or(new), rules, |_| Some(new)));
            if let Some(crd) = installed.as_ref().or(target) {
                kind.resource = Some(crd.name.clone());
            }
            if let Some(crd) = &installed {
                kind.is_namespaced = Some(crd.is_namespaced());
            }
            servers.insert(
                name,
                KindServers { kind, installed: installed.map(server), target: target.cloned().map(server), conversion },
            );
        }
        Self { kinds: servers, settings }
    }

    fn servers_of(&self, resource: &Value) -> &KindServers {
        &self.kinds[&GroupKind::of(resource)]
    }

    /// The name that a manifest's object has, with the namespace that an apply would give it.
    pub fn name_of(&self, resource: &Value) -> ObjectName {
        let name = ObjectName::of(resource);
        let namespace = match self.servers_of(resource).kind.is_namespaced {
            Some(true) => name.namespace.or_else(|| Some(self.settings.namespace.clone())),
            Some(false) => None,
            None => name.namespace,
        };
        ObjectName { namespace, ..name }
    }

    pub fn compare(&self, manifest: &Value, object: &Value) -> ManifestStatus {
        prepare::compare(manifest, object, self.servers_of(manifest).installed.as_ref(), self.settings.show_values)
            .map_or_else(ManifestStatus::NotCompared, ManifestStatus::Compared)
    }

    /// The findings, and how many manifests were compared.
    pub fn conclude(&self, manifests: &[Document], statuses: Vec<ManifestStatus>) -> (Vec<Finding>, u64) {
        let statuses: Vec<_> =
            manifests.iter().zip(statuses).map(|(manifest, status)| with_obstacles(&manifest.value, status)).collect();
        let compared = statuses.iter().filter(|status| !matches!(status, ManifestStatus::NotCompared(_))).count();
        let notes: Vec<_> =
            manifests.par_iter().zip(statuses).map(|(manifest, status)| self.notes(&manifest.value, status)).collect();

        let paths_of = |(manifest, notes): (&Document, &Vec<Note>)| {
            (manifest.location.clone(), notes.iter().map(|note| keys_to(&note.path, &manifest.value)).collect())
        };
        let lines = manifest::lines_of_many(&manifests.iter().zip(&notes).map(paths_of).collect::<Vec<_>>());
        let mut examples = Vec::new();
        for ((manifest, notes), lines) in manifests.iter().zip(notes).zip(lines) {
            examples.extend(self.examples(manifest, notes, lines));
        }
        (problem::findings(examples), compared as u64)
    }

    fn notes(&self, manifest: &Value, status: ManifestStatus) -> Vec<Note> {
        let whole = |problem| vec![Note::at(FieldPath::root(), problem)];
        let mut notes = match status {
            ManifestStatus::Compared(notes) => notes,
            ManifestStatus::NotStored => whole(Problem::Drift(Drift::NotStored)),
            ManifestStatus::NotCompared(Obstacle::Encrypted) => {
                return whole(Problem::NotCompared(Obstacle::Encrypted));
            }
            ManifestStatus::NotCompared(obstacle) => whole(Problem::NotCompared(obstacle)),
        };
        let KindServers { kind, installed, target, conversion } = self.servers_of(manifest);
        notes.extend(crd_checks::under_installed(manifest, installed.as_ref()));
        if let (None, Some(served @ [preferred, ..])) = (installed, kind.served.as_deref())
            && !served.iter().any(|version| manifest["apiVersion"] == **version)
        {
            notes.push(crd_checks::unserved(false, Some(preferred.clone())));
        }
        if let Some((target, conversion)) = target.as_ref().zip(conversion.as_ref()) {
            let coming = crd_checks::under_target(manifest, installed.as_ref(), target, conversion);
            let is_unserved = |note: &Note| matches!(note.problem, Problem::Unserved { .. });
            if coming.iter().any(is_unserved) {
                notes.retain(|note| !is_unserved(note));
            }
            notes.extend(coming);
        }
        notes
    }

    /// The manifest as an example of each of its findings, at the first line that shows the problem.
    fn examples(&self, manifest: &Document, notes: Vec<Note>, lines: Vec<usize>) -> BTreeMap<ProblemKey, Example> {
        let Document { value, location, .. } = manifest;
        let servers = self.servers_of(value);
        let (group, version) = object::group_version(value);
        let by_kind = || format!("{}.{group}", object::kind(value)).trim_end_matches('.').to_owned();
        let crd = servers.kind.resource.clone().unwrap_or_else(by_kind);
        let untyped = Schema::default();
        let typed = servers.installed.iter().chain(&servers.target).find_map(|server| server.crd.version(version));
        let schema = typed.map_or(&untyped, |version| &version.schema);
        let mut examples = BTreeMap::new();
        for (note, line) in notes.into_iter().zip(lines) {
            let path = schema.generalise(&note.path);
            let key = ProblemKey { crd: crd.clone(), problem: note.problem, version: version.into(), path };
            let location = Some(Location { line, ..location.clone() });
            examples.entry(key).or_insert(Example { object: self.name_of(value), value: note.value, location });
        }
        examples
    }
}

/// What the manifest itself says can overrule the search for its object. A hook's object is normally deleted.
fn with_obstacles(manifest: &Value, status: ManifestStatus) -> ManifestStatus {
    if let Some(obstacle) = obstacle_in(manifest) {
        ManifestStatus::NotCompared(obstacle)
    } else if matches!(status, ManifestStatus::NotStored) && is_hook(manifest) {
        ManifestStatus::NotCompared(Obstacle::Hook)
    } else {
        status
    }
}

fn is_hook(manifest: &Value) -> bool {
    ["helm.sh/hook", "argocd.argoproj.io/hook"].iter().any(|key| object::annotation(manifest, key).is_some())
}

fn keys_to(path: &FieldPath, manifest: &Value) -> KeyPath {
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
