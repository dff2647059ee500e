//! The CRDs that some paths held at an earlier commit, read with the user's own `git`.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::releases::parse_crds;
use crate::crd::Crd;
use crate::manifest::{self, Document};
use crate::plan::releases::{CrdSet, by_name};
use crate::program::Command;

/// A path that the commit does not have contributes no CRD.
pub fn read_crds_at(reference: &str, paths: &[PathBuf]) -> Result<CrdSet> {
    let mut documents = Vec::new();
    for path in paths {
        documents.extend(read_at(reference, path).with_context(|| format!("--base {reference}: {}", path.display()))?);
    }
    documents.retain(|document| Crd::is_crd(&document.value));
    by_name(parse_crds(documents)?)
}

fn read_at(reference: &str, path: &Path) -> Result<Vec<Document>> {
    ensure!(path != Path::new("-"), "standard input has no history; give the old CRDs with --from");
    let real_path = path.canonicalize()?;
    let (folder, name) = match (real_path.parent(), real_path.file_name()) {
        (Some(parent), Some(name)) if !real_path.is_dir() => (parent, name),
        _ => (real_path.as_path(), OsStr::new(".")),
    };
    let revision = format!("{reference}^{{commit}}");
    let commit = output(git(folder, "rev-parse").args(["--verify", "--end-of-options", &revision]))
        .context("git finds no such commit (a shallow clone needs `git fetch` first)")?;
    let commit = String::from_utf8(commit)?.trim().to_owned();

    let listing = output(git(folder, "ls-tree").args(["-r", "-z", "--name-only", &commit, "--"]).arg(name))?;
    let listing = String::from_utf8(listing)?;
    let mut files: Vec<_> = listing.split_terminator('\0').collect();
    if real_path.is_dir() {
        files.retain(|file| manifest::may_be_manifest(Path::new(file)));
    }
    // The ordinary reader then treats the old files exactly as it treats the new ones.
    let copy = tempfile::tempdir()?;
    files.par_iter().try_for_each(|file| -> Result<()> {
        let target = copy.path().join(file);
        fs::create_dir_all(target.parent().unwrap_or(copy.path()))?;
        Ok(fs::write(target, content(folder, &commit, file)?)?)
    })?;
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let mut documents =
        manifest::read_all(&[copy.path().join(name)]).with_context(|| format!("in a copy of {commit}"))?;
    for document in &mut documents {
        let file = Path::new(&*document.location.file);
        let shown = if real_path.is_dir() { path.join(file.strip_prefix(copy.path())?) } else { path.to_owned() };
        document.location.file = format!("{reference}:{}", shown.display()).into();
    }
    Ok(documents)
}

/// A file at a commit. A symbolic link within the repository is followed, as it is in the working tree.
fn content(folder: &Path, commit: &str, file: &str) -> Result<Vec<u8>> {
    let request = format!("{commit}:./{file}\n");
    let answer = output(git(folder, "cat-file").args(["--batch=%(objecttype)", "--follow-symlinks"]).input(request))?;
    match answer.strip_prefix(b"blob\n").and_then(|rest| rest.strip_suffix(b"\n")) {
        Some(content) => Ok(content.to_vec()),
        None => bail!("{file} is not a file at that commit, or links to one outside the repository"),
    }
}

fn git(folder: &Path, subcommand: &'static str) -> Command {
    let mut command = Command::new("git");
    // A Git hook is run with these set, relative to the top of the working tree.
    command.current_dir(folder).env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").arg("--literal-pathspecs");
    command.subcommand(subcommand);
    command
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output_blocking().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}
