//! The CRDs that some paths held at an earlier commit, read with the user's own `git`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::release_contents::ONLY_RELEASE;
use super::releases::{read_release_documents, release_of};
use crate::manifest::Document;
use crate::plan::releases::CrdSet;
use crate::program::Command;

/// Copies of one commit, by the top folder of their repository.
type Checkouts = HashMap<PathBuf, TempDir>;

/// A path that the commit does not have contributes no CRD.
pub async fn read_crds_at(reference: &str, paths: &[PathBuf]) -> Result<CrdSet> {
    let mut checkouts = Checkouts::new();
    let mut documents = Vec::new();
    for path in paths {
        let found = read_at(reference, path, &mut checkouts).await;
        documents.extend(found.with_context(|| format!("--base {reference}: {}", path.display()))?);
    }
    Ok(release_of(ONLY_RELEASE.into(), documents)?.crds)
}

async fn read_at(reference: &str, path: &Path, checkouts: &mut Checkouts) -> Result<Vec<Document>> {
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
    if !checkouts.contains_key(&top) {
        checkouts.insert(top.clone(), check_out(&top, reference)?);
    }
    let tree = checkouts[&top].path().canonicalize()?.join("tree");
    let old_path: PathBuf = tree.iter().chain(folder.strip_prefix(&top)?).chain(name).collect();
    if old_path.symlink_metadata().is_err() {
        return Ok(Vec::new());
    }
    let documents = read_release_documents(std::slice::from_ref(&old_path)).await;
    let mut documents = documents.context("in a copy of that commit")?;
    for Document { location, .. } in &mut documents {
        let file = Path::new(&*location.file);
        let shown: PathBuf = path.iter().chain(file.strip_prefix(&old_path)?).collect();
        ensure!(file.canonicalize()?.starts_with(&tree), "{} links to a file outside the repository", shown.display());
        location.file = format!("{reference}:{}", shown.display()).into();
    }
    Ok(documents)
}

/// The whole commit, in the folder `tree`, since a link or a kustomization can lead anywhere in it.
fn check_out(top: &Path, reference: &str) -> Result<TempDir> {
    let revision = format!("{reference}^{{commit}}");
    let commit = output(git(top, "rev-parse").args(["--verify", "--end-of-options", &revision]))
        .context("git finds no such commit (a shallow clone needs `git fetch` first)")?;
    let copy = tempfile::tempdir()?;
    let index = copy.path().join("index");
    output(git(top, "read-tree").arg(commit).env("GIT_INDEX_FILE", &index))?;
    let prefix = copy.path().join("tree/");
    output(git(top, "checkout-index").args(["--all", "--prefix"]).arg(prefix).env("GIT_INDEX_FILE", &index))?;
    // This marks the top of the repository, as it does in the working tree.
    std::fs::create_dir_all(copy.path().join("tree/.git"))?;
    Ok(copy)
}

fn git(folder: &Path, subcommand: &'static str) -> Command {
    let mut command = Command::new("git");
    // A Git hook is run with these set, relative to the top of the working tree.
    command.current_dir(folder).env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").subcommand(subcommand);
    command
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output_blocking().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?.trim_end_matches('\n').to_owned())
}
