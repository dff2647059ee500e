//! `--base`: what the paths of `--to` held at an earlier commit.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::git::{Commit, git, output};
use super::releases::read_release_documents;
use crate::manifest::Document;

pub struct Base {
    reference: String,
    /// By the top folder of their repository.
    commits: HashMap<PathBuf, Arc<Commit>>,
}

impl Base {
    pub fn new(reference: &str) -> Self {
        Self { reference: reference.into(), commits: HashMap::new() }
    }

    pub fn commit_of(&mut self, top: &Path) -> Result<Arc<Commit>> {
        if !self.commits.contains_key(top) {
            self.commits.insert(top.to_owned(), Arc::new(Commit::check_out(top, &self.reference)?));
        }
        Ok(Arc::clone(&self.commits[top]))
    }

    /// A path that the commit does not have contributes nothing.
    pub async fn read(&mut self, paths: &[PathBuf]) -> Result<Vec<Document>> {
        let mut documents = Vec::new();
        for path in paths {
            let found = self.read_path(path).await;
            documents.extend(found.with_context(|| format!("--base {}: {}", self.reference, path.display()))?);
        }
        Ok(documents)
    }

    async fn read_path(&mut self, path: &Path) -> Result<Vec<Document>> {
        ensure!(path != Path::new("-"), "standard input has no history; give the old CRDs with --from");
        // A link may have led elsewhere at that commit, so only the folder that holds it is resolved.
        let (folder, name) = match path.file_name() {
            Some(name) if path.with_file_name(name).is_symlink() || !path.is_dir() => {
                (std::path::absolute(path)?.with_file_name(""), Some(name))
            }
            _ => (path.to_owned(), None),
        };
        let folder = folder.canonicalize()?;
        let top = PathBuf::from(output(git(&folder, "rev-parse").arg("--show-toplevel"))?).canonicalize()?;
        let tree = self.commit_of(&top)?.root.clone();
        let old_path: PathBuf = tree.iter().chain(folder.strip_prefix(&top)?).chain(name).collect();
        if old_path.symlink_metadata().is_err() {
            return Ok(Vec::new());
        }
        let documents = read_release_documents(std::slice::from_ref(&old_path)).await;
        let mut documents = documents.context("in a copy of that commit")?;
        for Document { location, .. } in &mut documents {
            let file = Path::new(&*location.file);
            let shown: PathBuf = path.iter().chain(file.strip_prefix(&old_path)?).collect();
            ensure!(
                file.canonicalize()?.starts_with(&tree),
                "{} links to a file outside the repository",
                shown.display()
            );
            location.file = format!("{}:{}", self.reference, shown.display()).into();
        }
        Ok(documents)
    }
}
