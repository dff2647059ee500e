//! The files of a repository that may hold manifests, and what each is to Kustomize or Helm.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::{DirEntry, WalkBuilder};

use super::sorted_paths::SortedPaths;
use super::text_file::TextFile;
use crate::fix::{Role, listed_under, patch_files};
use crate::json::Value;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const TEMPLATE_EXTENSIONS: [&str; 5] = ["tpl", "tmpl", "gotmpl", "j2", "tftpl"];

pub struct Repository {
    /// The paths that were given. A file among them is read whatever its name.
    named: BTreeSet<PathBuf>,
    /// The list is complete before the first write. A folder that is read while its files are replaced may skip some.
    files: SortedPaths,
    /// By its real path, the targets with which kustomizations use a file as a patch. A resource whose name does not
    /// show it to be a manifest has none.
    patches: HashMap<PathBuf, Vec<Value>>,
    /// The names of those files, which spare every other file the look-up of its real path.
    patch_names: BTreeSet<PathBuf>,
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

fn is_kustomization(path: &Path) -> bool {
    path.file_name().is_some_and(|name| KUSTOMIZATIONS.iter().any(|known| name == *known))
}

/// A backup that `apply` took has to stay as it is.
fn is_passed_over(entry: &DirEntry) -> bool {
    let is_backup = || entry.path().with_file_name("CONTENTS").is_file();
    entry.file_name() == ".git"
        || (["objects.json", "crd.json"].iter().any(|name| entry.file_name() == *name) && is_backup())
}

impl Repository {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let paths = &spelt_alike(paths)?;
        let (files, patches, patch_names) = Default::default();
        let mut repository = Self { named: paths.iter().cloned().collect(), files, patches, patch_names };
        // A patch is often given without its kustomization, which lies above it or elsewhere in the checkout.
        let (mut folders_above, mut checkouts) = (BTreeSet::new(), BTreeSet::new());
        for path in paths {
            let real = real_path(path)?;
            for folder in real.ancestors().skip(usize::from(!real.is_dir())) {
                if folder.join(".git").exists() {
                    checkouts.extend((folder != real).then(|| folder.to_owned()));
                    break;
                }
                folders_above.insert(folder.to_owned());
            }
        }
        let above = folders_above.iter().flat_map(|folder| KUSTOMIZATIONS.map(|name| folder.join(name)));
        let checkouts = Vec::from_iter(checkouts);
        let elsewhere = walk(&checkouts).flatten().map(DirEntry::into_path);
        for path in above.chain(elsewhere).filter(|path| is_kustomization(path) && path.is_file()) {
            repository.note_patches_of(&path);
        }
        for entry in walk(paths) {
            let entry = entry.map_err(|error| anyhow::anyhow!("{error}"))?;
            if is_kustomization(entry.path()) {
                repository.note_patches_of(entry.path());
            }
            if entry.file_type().is_some_and(|kind| kind.is_file()) {
                repository.files.add(entry.into_path())?;
            }
        }
        Ok(repository)
    }

    fn note_patches_of(&mut self, kustomization: &Path) {
        let Ok(file) = TextFile::read(kustomization) else { return };
        let folder = kustomization.with_file_name("");
        // A transformer is a file, or else stands inline.
        let read = |entry: String| TextFile::read(&folder.join(&entry)).map_or(entry, |file| file.text);
        let transformers = listed_under(&file.text, "transformers").into_iter().map(read);
        let patches = transformers.chain([file.text.clone()]).flat_map(|text| patch_files(&text));
        let resources = listed_under(&file.text, "resources").into_iter();
        let unusual = resources.filter(|name| !has_extension(Path::new(name), &MANIFEST_EXTENSIONS));
        for (name, target) in patches.map(|(name, target)| (name, Some(target))).chain(unusual.map(|name| (name, None)))
        {
            let Some(path) = fs::canonicalize(folder.join(name)).ok().filter(|path| path.is_file()) else { continue };
            self.patch_names.extend(path.file_name().map(PathBuf::from));
            let targets = self.patches.entry(path).or_default();
            targets.extend(target.filter(|target| !targets.contains(target)));
        }
    }

    /// In order. A link is not followed, since it can lead out of the given paths. A file that is named is never ignored.
    pub fn files(&self) -> Result<impl Iterator<Item = Result<PathBuf>>> {
        let may_hold_manifests = |path: &PathBuf| {
            has_extension(path, &MANIFEST_EXTENSIONS)
                || has_extension(path, &TEMPLATE_EXTENSIONS)
                || is_kustomization(path)
                || self.named.contains(path)
                || self.targets_of(path).is_some()
        };
        Ok(self.files.iter()?.filter(move |path| path.as_ref().map_or(true, may_hold_manifests)))
    }

    fn targets_of(&self, path: &Path) -> Option<&Vec<Value>> {
        self.patch_names.get(Path::new(path.file_name()?))?;
        self.patches.get(&fs::canonicalize(path).ok()?)
    }

    /// A file has several only if it is a patch for several targets.
    pub fn roles_of(&self, path: &Path) -> Vec<Role<'_>> {
        let is_templates_of_chart =
            |folder: &Path| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file();
        let is_in_chart = || std::path::absolute(path).is_ok_and(|path| path.ancestors().any(is_templates_of_chart));
        match self.targets_of(path).filter(|targets| !targets.is_empty()) {
            Some(targets) => targets.iter().map(Role::Patch).collect(),
            None if has_extension(path, &TEMPLATE_EXTENSIONS) || is_in_chart() => vec![Role::Template],
            None if is_kustomization(path) => vec![Role::Kustomization],
            None => vec![Role::Manifests],
        }
    }
}

fn real_path(path: &Path) -> Result<PathBuf> {
    fs::canonicalize(path).with_context(|| format!("{}: cannot be read", path.display()))
}

/// Spells each path from the outermost one that holds it, so that a file has one name however often it is reached.
fn spelt_alike(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut given = HashMap::new();
    for path in paths {
        given.entry(real_path(path)?).or_insert(path);
    }
    let respelt = |real: &PathBuf| {
        let outermost = real.ancestors().filter(|above| given.contains_key(*above)).last().unwrap_or(real);
        given[outermost].iter().chain(real.iter().skip(outermost.iter().count())).collect()
    };
    Ok(given.keys().map(respelt).collect())
}

fn walk(paths: &[PathBuf]) -> impl Iterator<Item = Result<DirEntry, ignore::Error>> {
    paths.iter().flat_map(|path| {
        let mut walk = WalkBuilder::new(path);
        walk.hidden(false).ignore(false).require_git(false);
        walk.filter_entry(|entry| !is_passed_over(entry)).build()
    })
}
