//! Builds a folder, or rendered documents, with the Kustomize settings that an object of Flux or Argo CD adds.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::inputs::BuildFiles;
use super::objects::{items, text};
use super::tree::inside;
use crate::input::kustomize::{Kustomization, locate_in_sources};
use crate::json::{Value, json};
use crate::manifest::{self, Document, File};

/// The fields of a `kustomization.yaml` that can change a CRD, or the name under which an object is looked up.
#[derive(Clone, Default, PartialEq)]
pub struct Overlay {
    namespace: Option<String>,
    name_prefix: Option<String>,
    name_suffix: Option<String>,
    patches: Vec<Value>,
    components: Vec<String>,
}

impl Overlay {
    /// Flux and Argo CD have the same names for these settings, apart from the namespace.
    pub fn new(settings: &Value, namespace: &Value) -> Self {
        let given = |value: &Value| Some(text(value)).filter(|text| !text.is_empty());
        let patch = |entry: &Value| {
            ["patch", "target", "options"].into_iter().filter_map(|key| Some((key, entry.get(key)?.clone()))).collect()
        };
        Self {
            namespace: given(namespace),
            name_prefix: given(&settings["namePrefix"]),
            name_suffix: given(&settings["nameSuffix"]),
            patches: items(&settings["patches"]).map(patch).collect(),
            components: items(&settings["components"]).map(text).collect(),
        }
    }

    /// What `build` reads. None if a component is not there.
    pub fn files<'a>(
        &self,
        root: &'a Path,
        from: &Path,
        folders: Vec<PathBuf>,
        loose: Vec<PathBuf>,
    ) -> Option<BuildFiles<'a>> {
        let components = self.components.iter().map(|name| inside(root, from, name).ok());
        let folders = folders.into_iter().map(Some).chain(components).collect::<Option<_>>()?;
        Some(BuildFiles { root, folders, loose, settings: json!(self.patches).to_string() })
    }

    /// `folders` have kustomizations of their own. Components are named from `from`. All of them lie in `root`.
    pub fn build(&self, root: &Path, from: &Path, folders: &[PathBuf], loose: Vec<Document>) -> Result<Vec<Document>> {
        if *self == Self::default() && folders.is_empty() {
            return Ok(loose);
        }
        let scratch = TempDir::new()?;
        let own_folder = scratch.path().canonicalize()?;
        let mut resources: Vec<_> = folders.iter().map(|folder| relative(&own_folder, folder)).collect();
        if !loose.is_empty() {
            let documents: Vec<_> = loose.iter().map(|document| manifest::to_yaml(&document.value)).collect();
            fs::write(own_folder.join("loose.yaml"), documents.join("---\n"))?;
            resources.push("loose.yaml".into());
        }
        let components = self.components.iter().map(|name| Ok(relative(&own_folder, &inside(root, from, name)?)));
        let mut content = json!({
            "resources": resources,
            "components": components.collect::<Result<Vec<_>>>()?,
            "patches": self.patches,
            "namespace": self.namespace,
            "namePrefix": self.name_prefix,
            "nameSuffix": self.name_suffix,
        });
        content.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let kustomization = Kustomization { file: own_folder.join("kustomization.yaml") };
        fs::write(&kustomization.file, manifest::to_yaml(&content))?;
        let mut built = kustomization.build_untrusted(&[root, &own_folder]).context("Kustomize cannot build it")?;
        let mut files = kustomization.references().resources;
        files.retain(|file| !file.starts_with(&own_folder));
        locate_in_sources(&mut built, &files, loose);
        Ok(built)
    }
}

/// Kustomize takes no absolute path for a folder.
fn relative(from: &Path, to: &Path) -> PathBuf {
    from.iter().skip(1).map(|_| "..".as_ref()).chain(to.iter().skip(1)).collect()
}

/// The manifests in these files. Any other file among them is passed over.
pub fn read_files(files: impl IntoIterator<Item = PathBuf>) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    manifest::stream_large(files.into_iter().map(|path| File::found_in_folder(&path)).collect(), |batch| {
        documents.extend(batch);
        anyhow::Ok(())
    })?;
    Ok(documents)
}
