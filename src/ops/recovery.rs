//! `recover`: reads the backups for the planner, and writes the manifests of `--export`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::passes::Passes;
use crate::crd::Unsimulated;
use crate::input::{Keep, ObjectSource, SavedObjects, describe_paths};
use crate::json::Value;
use crate::manifest;
use crate::plan::recover::{self, Exported, Recreate};
use crate::plan::releases::{CrdSet, Release};
use crate::plan::schema::readable::without_webhook;
use crate::plan::{Plan, Request};
use crate::progress::Progress;
use crate::runtime::block_on;
use crate::stored::file::cannot_write;

pub struct Recovery {
    pub backups: Vec<PathBuf>,
    pub recreate: Recreate,
    /// A new folder for the manifests of what `recreate` names.
    pub export: Option<PathBuf>,
    /// The CRDs whose conversion webhook is gone for good.
    pub remove_webhook: Vec<String>,
}

impl Recovery {
    /// The CRDs as the recovery is to leave them.
    pub(super) fn release(&self, installed: &CrdSet) -> Result<Release> {
        let mut release = Release::as_installed(installed);
        for name in &self.remove_webhook {
            let crd = installed.get(name).filter(|crd| crd.conversion.is_webhook());
            let crd = crd.with_context(|| format!("--remove-webhook {name}: no installed CRD of this name has one"))?;
            release.crds.insert(name.clone(), without_webhook(crd));
        }
        Ok(release)
    }

    pub(super) fn read_backups(&self, installed: &CrdSet) -> Result<SavedObjects> {
        let keep =
            Keep::CustomResources { owner_crds: &self.recreate.crds, are_dependents_whole: self.export.is_some() };
        let saved = SavedObjects::read(&self.backups, &keep)?;
        ensure!(
            self.backups.is_empty() || !saved.is_empty_of(installed.values()),
            "{}: it holds no CRD, and no object of any installed CRD. If their CRD was deleted, add its manifest to --backup",
            describe_paths(&self.backups)
        );
        Ok(saved)
    }

    pub(super) fn plan(
        &self,
        request: Request<'_>,
        saved: &SavedObjects,
        objects: &mut ObjectSource,
        progress: &dyn Progress,
    ) -> Result<Plan> {
        let failed = |cause: &String| Unsimulated::BackupFailed { cause: cause.clone(), is_installed_side: false };
        objects.gaps.unsimulated.extend(saved.failures.iter().map(failed));
        if let Some(cluster) = objects.cluster().cloned() {
            objects.gaps.unsimulated.extend(block_on(saved.note_live_dependents(&cluster))?);
            objects.gaps.unsimulated.extend(block_on(saved.kinds_without_crd(request.installed, &cluster)));
        }
        let input = &mut Passes::new(objects, progress);
        let Some(folder) = &self.export else { return recover::plan(request, saved, &self.recreate, None, input) };
        let mut files = ExportedFiles::create(folder)?;
        let plan = recover::plan(request, saved, &self.recreate, Some(&mut |part, it| files.add(part, it)), input)?;
        files.finish().map(|()| plan)
    }
}

/// Each file appears whole or not at all, and only its owner can read it.
struct ExportedFiles<'a> {
    folder: &'a Path,
    files: BTreeMap<Exported, BufWriter<NamedTempFile>>,
}

impl<'a> ExportedFiles<'a> {
    fn create(folder: &'a Path) -> Result<Self> {
        fs::create_dir_all(folder).with_context(cannot_write(folder))?;
        let is_empty = fs::read_dir(folder).with_context(cannot_write(folder))?.next().is_none();
        ensure!(is_empty, "{}: the folder is not empty; give --export a new one", folder.display());
        Ok(Self { folder, files: BTreeMap::new() })
    }

    /// Leaves out `ownerReferences`, whose uids would have the garbage collector delete the object at once.
    fn add(&mut self, part: Exported, mut object: Value) -> Result<()> {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata
                .retain(|key, _| ["name", "namespace", "labels", "annotations", "finalizers"].contains(&key.as_str()));
        }
        let file = match self.files.entry(part) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry
                .insert(BufWriter::new(NamedTempFile::new_in(self.folder).with_context(cannot_write(self.folder))?)),
        };
        write!(file, "---\n{}", manifest::to_yaml(&object)).with_context(cannot_write(self.folder))
    }

    fn finish(self) -> Result<()> {
        for (part, file) in self.files {
            let path = self.folder.join(match part {
                Exported::Crd => "crds.yaml",
                Exported::Object => "objects.yaml",
                Exported::Dependent => "dependents.yaml",
            });
            let file = file.into_inner().map_err(|error| error.into_error()).with_context(cannot_write(&path))?;
            file.persist(&path).with_context(cannot_write(&path))?;
        }
        Ok(())
    }
}
