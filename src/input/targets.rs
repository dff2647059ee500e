//! The documents behind each argument of `--to` and `--manifests`: plain files and folders, Kustomize folders, or an
//! address.

use std::collections::HashSet;
use std::io::{BufWriter, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::kustomize::{Kustomization, locate_in_sources};
use super::reading::EachDocuments;
use super::spool::cannot_write;
use crate::manifest::{self, Document, File};
use crate::{address, cluster};

/// The arguments, sorted by how each is read.
#[derive(Default)]
pub(super) struct Targets {
    files: Vec<File>,
    kustomizations: Vec<Kustomization>,
}

impl Targets {
    pub async fn find(arguments: &[PathBuf]) -> Result<Self> {
        let mut targets = Self::default();
        let mut paths = Vec::new();
        let mut names_of_downloads = HashSet::new();
        for path in arguments {
            let text = path.to_string_lossy();
            let shown = address::shown(&text);
            if text.starts_with("oci://") || shown.ends_with(".tgz") {
                bail!(
                    "{shown}: this is a Helm chart, which has to be rendered with a release's values; \
                     give it as --chart, with --helm-release [NAMESPACE/]NAME"
                );
            } else if text.starts_with("https://") || text.starts_with("http://") {
                // Two addresses that differ only in their query are still two files.
                let is_first = names_of_downloads.insert(shown.to_string());
                let name = if is_first { shown.into() } else { format!("{shown} ({})", targets.files.len() + 1) };
                targets.files.push(download(&text, &name).await?);
            } else {
                targets.kustomizations.extend(Kustomization::find_all(path));
                paths.push(path.clone());
            }
        }
        let is_built = |file: &File| {
            let holds =
                |it: &Kustomization| file.path() == it.file || (file.in_folder && file.path().starts_with(it.folder()));
            targets.kustomizations.iter().any(holds)
        };
        paths.retain(|path| !targets.kustomizations.iter().any(|kustomization| kustomization.folder() == path));
        let loose: Vec<_> = manifest::find_files(&paths)?.into_iter().filter(|file| !is_built(file)).collect();
        targets.files.extend(loose);
        targets.kustomizations.retain(|kustomization| !kustomization.is_component());
        Ok(targets)
    }

    pub fn read(self, each: EachDocuments<'_>) -> Result<()> {
        for kustomization in &self.kustomizations {
            each(kustomization.build()?)?;
        }
        manifest::stream_large(self.files, each)
    }
}

/// Fetches an `https://` address into a nameless temporary file.
pub async fn download(url: &str, name: &str) -> Result<File> {
    let mut file = BufWriter::new(tempfile::tempfile().with_context(cannot_write)?);
    cluster::download(url, &["https"], &mut file).await.with_context(|| format!("{name}: cannot fetch it"))?;
    file.rewind().with_context(cannot_write)?;
    Ok(File::from_reader(name, file.into_inner()?))
}

/// Every document. One that Kustomize has built is located at the resource that it was built from, where one has its name.
pub async fn read_manifests(arguments: &[PathBuf]) -> Result<Vec<Document>> {
    let Targets { files, kustomizations } = Targets::find(arguments).await?;
    let mut documents = Vec::new();
    for kustomization in kustomizations {
        let mut built = kustomization.build()?;
        locate_in_sources(&mut built, &kustomization.references().resources, Vec::new());
        documents.extend(built);
    }
    manifest::stream_large(files, |batch| {
        documents.extend(batch);
        anyhow::Ok(())
    })?;
    Ok(documents)
}
