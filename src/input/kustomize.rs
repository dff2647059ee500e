//! Builds Kustomize folders as Flux does, with the user's own `kustomize` or `kubectl`.
//!
//! Read as loose files, a base would lack what the patches add, such as its conversion webhook.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use super::git::REMOTE_PROTOCOLS;
use crate::crd::object;
use crate::json::Value;
use crate::manifest::{self, Document};
use crate::program::Command;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// These name the configurations of plugins, which in turn name files in ways that cannot be followed here.
const PLUGIN_FIELDS: [&str; 3] = ["GENERATORS", "TRANSFORMERS", "VALIDATORS"];

/// With these, the result has texts that are in no file that the kustomization names.
const COMPOSING_FIELDS: [&str; 2] = ["REPLACEMENTS", "VARS"];
pub const HELM_CHARTS: &str = "helmCharts";

/// A folder's `kustomization.yaml`, and what it leads to.
pub struct Kustomization {
    pub file: PathBuf,
}

impl Kustomization {
    pub fn in_folder(folder: &Path) -> Option<Self> {
        FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file()).map(|file| Self { file })
    }

    /// The outermost ones at or below a path.
    pub fn find_all(path: &Path) -> Vec<Self> {
        if path.is_file() && FILE_NAMES.iter().any(|name| path.ends_with(name)) {
            return vec![Self { file: path.to_owned() }];
        }
        let is_hidden = |entry: &walkdir::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let mut folders =
            walk.filter_entry(|entry| entry.file_type().is_dir() && (entry.depth() == 0 || !is_hidden(entry)));
        let mut found = Vec::new();
        while let Some(entry) = folders.next() {
            if let Some(kustomization) = entry.ok().and_then(|entry| Self::in_folder(entry.path())) {
                found.push(kustomization);
                folders.skip_current_dir();
            }
        }
        found
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// A component only changes the resources of the kustomization that includes it.
    pub fn is_component(&self) -> bool {
        manifest::read_one(&self.file).is_ok_and(|document| document.value["kind"] == "Component")
    }

    pub fn build(&self) -> Result<Vec<Document>> {
        // Kustomize can confine a build to its folder, or not at all. Flux confines it to the repository. The text of
        // a pull request must not get any other file of this machine into a report.
        let references = self.references();
        let stays_inside = references.leaving(&[&repository_of(self.folder())?]).is_none();
        self.run(stays_inside && !references.may_be_incomplete, None)
    }

    /// For one that the user did not name. Not even a base may lie outside `roots`.
    pub fn build_untrusted(&self, roots: &[&Path]) -> Result<Vec<Document>> {
        let references = self.references();
        if let Some(path) = references.leaving(roots) {
            bail!("{} lies outside the repository", path.display());
        }
        self.run(!references.may_be_incomplete, Some(REMOTE_PROTOCOLS))
    }

    fn run(&self, may_leave_folder: bool, git_protocols: Option<&str>) -> Result<Vec<Document>> {
        let (folder, absolute) = (self.folder(), std::path::absolute(self.folder())?);
        let run = |program, subcommand| {
            let mut command = Command::new(program);
            command.subcommand(subcommand).arg(&absolute).envs(git_protocols.map(|it| ("GIT_ALLOW_PROTOCOL", it)));
            command.args(may_leave_folder.then_some("--load-restrictor=LoadRestrictionsNone")).output_blocking()
        };
        let output = match run("kustomize", "build") {
            Err(error) if error.kind() == ErrorKind::NotFound => run("kubectl", "kustomize"),
            output => output,
        };
        let output = output.with_context(|| {
            format!("{}: this is a Kustomize folder, and neither kustomize nor kubectl can be run", folder.display())
        })?;
        ensure!(
            output.status.success(),
            "{}: this Kustomize folder cannot be built: {}",
            folder.display(),
            String::from_utf8_lossy(&output.stderr).trim()
        );
        let mut documents = manifest::read_text(&self.file.to_string_lossy(), &output.stdout)?;
        // The output's line numbers mean nothing in any file.
        for document in &mut documents {
            document.location.line = 1;
        }
        Ok(documents)
    }

    pub fn references(&self) -> References {
        let mut references = References::default();
        references.follow(self);
        references
    }
}

/// Gives each built document the place of the resource that it was built from, if just one has its kind and name.
/// The resources are in `files` and in `more`.
pub fn locate_in_sources(built: &mut [Document], files: &[PathBuf], more: Vec<Document>) {
    let sources = manifest::read_all(files).unwrap_or_default();
    let identity = |value: &Value| (object::kind(value).to_owned(), object::name(value).to_owned());
    let mut places = HashMap::<_, Vec<_>>::new();
    for Document { value, location, .. } in sources.into_iter().chain(more) {
        places.entry(identity(&value)).or_default().push(location);
    }
    for Document { value, location, .. } in built {
        if let Some([place]) = places.get(&identity(value)).map(Vec::as_slice) {
            *location = place.clone();
        }
    }
}

/// The top of the Git checkout that holds a path. Outside any, the working folder if it holds the path.
pub fn repository_of(folder: &Path) -> Result<PathBuf> {
    let folder = folder.canonicalize().with_context(|| format!("{}: cannot be read", folder.display()))?;
    let checkout = folder.ancestors().find(|above| above.join(".git").exists()).map(Path::to_owned);
    let working_folder = || Path::new(".").canonicalize().ok().filter(|working| folder.starts_with(working));
    let own_folder = || if folder.is_dir() { folder.clone() } else { folder.with_file_name("") };
    Ok(checkout.or_else(working_folder).unwrap_or_else(own_folder))
}

/// The local files and folders that a build may read.
#[derive(Default)]
pub struct References {
    /// With links resolved. Any text of a kustomization that is the name of a file counts, whatever its field.
    paths: BTreeSet<PathBuf>,
    /// The files that are listed as resources, in the order of the lists.
    pub resources: Vec<PathBuf>,
    /// The kustomizations that have `helmCharts`.
    pub with_charts: Vec<PathBuf>,
    pub may_be_incomplete: bool,
    /// Whether it has a remote resource, or composes texts.
    pub has_other_inputs: bool,
}

impl References {
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().filter(|path| path.is_file())
    }

    pub fn leaving(&self, roots: &[&Path]) -> Option<&PathBuf> {
        self.paths.iter().find(|path| !roots.iter().any(|root| path.starts_with(root)))
    }

    fn follow(&mut self, kustomization: &Kustomization) {
        self.paths.extend(kustomization.file.canonicalize());
        let Ok(Document { value, .. }) = manifest::read_one(&kustomization.file) else {
            self.may_be_incomplete = true;
            return;
        };
        if let Some(charts) = field(&value, HELM_CHARTS).as_array() {
            self.with_charts.extend(kustomization.file.canonicalize());
            for chart in charts {
                self.add_chart(&kustomization.folder().join(local_chart(&value, chart)));
            }
        }
        for (field, content) in value.as_object().into_iter().flatten() {
            let field = field.to_uppercase();
            self.may_be_incomplete |= PLUGIN_FIELDS.contains(&field.as_str());
            self.has_other_inputs |= COMPOSING_FIELDS.contains(&field.as_str());
            for text in texts_in(content) {
                // A generator's file can be given as `KEY=PATH`.
                for name in [text].into_iter().chain(text.split_once('=').map(|(_, path)| path)) {
                    self.add(kustomization.folder(), name, &field);
                }
            }
        }
    }

    fn add_chart(&mut self, folder: &Path) {
        let files = Some(folder).filter(|it| it.join("Chart.yaml").is_file()).into_iter().flat_map(WalkDir::new);
        self.paths.extend(files.flatten().filter_map(|entry| entry.path().canonicalize().ok()));
    }

    fn add(&mut self, folder: &Path, name: &str, field: &str) {
        // Kustomize takes `..` out of a path before it follows links.
        let Ok(real_folder) = folder.canonicalize() else { return };
        let lists_resources = ["RESOURCES", "BASES", "COMPONENTS"].contains(&field);
        let Ok(path) = without_dots(&real_folder.join(name)).canonicalize() else {
            self.has_other_inputs |= lists_resources;
            self.paths.extend(name.split_once("file://").filter(|_| lists_resources).map(|(_, path)| path.into()));
            return;
        };
        // Only those lists take folders. Elsewhere, a text such as `/` is a value.
        if (path.is_dir() && !lists_resources) || !self.paths.insert(path.clone()) {
            return;
        }
        match Kustomization::in_folder(&folder.join(name)).or_else(|| Kustomization::in_folder(&path)) {
            Some(inner) if inner.folder().canonicalize().is_ok_and(|real| real == path) => self.follow(&inner),
            _ if path.is_dir() => self.may_be_incomplete = true,
            _ if lists_resources => self.resources.push(without_dots(&folder.join(name))),
            _ => {}
        }
    }
}

/// Go matches the names of fields in any letter case.
pub fn field<'a>(value: &'a Value, name: &str) -> &'a Value {
    let mut fields = value.as_object().into_iter().flatten();
    fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or(&value[name], |(_, value)| value)
}

/// Where Kustomize looks for an entry of `helmCharts` before it fetches it, from the kustomization's folder.
pub fn local_chart(kustomization: &Value, entry: &Value) -> String {
    let home = field(field(kustomization, "helmGlobals"), "chartHome").as_str().unwrap_or("charts");
    match ["name", "version", "repo"].map(|name| field(entry, name).as_str().unwrap_or_default()) {
        [name, "", _] | [name, _, ""] => format!("{home}/{name}"),
        [name, version, _] => format!("{home}/{name}-{version}/{name}"),
    }
}

fn texts_in(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(fields) => fields.values().flat_map(texts_in).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == std::path::Component::ParentDir && plain.file_name().is_some() {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
