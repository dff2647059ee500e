//! Earlier commits, read with the user's own `git`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::program::Command;

/// For an address that the text of a pull request gives. `file` would read outside the checkout, and `ext` run a program.
pub const REMOTE_PROTOCOLS: &str = "https:http:ssh:git";

/// A copy of all the files of a commit, since a link or a kustomization can lead anywhere in it.
pub struct Commit {
    /// With links resolved.
    pub root: PathBuf,
    _folder: TempDir,
}

impl Commit {
    pub fn check_out(top: &Path, reference: &str) -> Result<Self> {
        let revision = format!("{reference}^{{commit}}");
        let commit = output(git(top, "rev-parse").args(["--verify", "--end-of-options", &revision]))
            .context("git finds no such commit (a shallow clone needs `git fetch` first)")?;
        let folder = tempfile::tempdir()?;
        let root = folder.path().canonicalize()?.join("tree");
        write_files(top, &commit, &root)?;
        // This marks the top of the repository, as it does in the working tree.
        std::fs::create_dir_all(root.join(".git"))?;
        Ok(Self { root, _folder: folder })
    }
}

/// Also those of each submodule that the working tree has, at the commit that was recorded for it.
fn write_files(top: &Path, commit: &str, into: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let index = scratch.path().join("index");
    output(git(top, "read-tree").arg(commit).env("GIT_INDEX_FILE", &index))?;
    output(git(top, "checkout-index").args(["--all", "--prefix"]).arg(into.join("")).env("GIT_INDEX_FILE", &index))?;
    if !into.join(".gitmodules").exists() {
        return Ok(());
    }
    for entry in output(git(top, "ls-tree").args(["-r", "-z", commit]))?.split('\0') {
        if let Some((commit, path)) = entry.strip_prefix("160000 commit ").and_then(|rest| rest.split_once('\t'))
            && top.join(path).join(".git").exists()
        {
            let written = write_files(&top.join(path), commit, &into.join(path));
            written.with_context(|| format!("the submodule {path} lacks {commit}; run `git fetch` in it"))?;
        }
    }
    Ok(())
}

pub fn git(folder: &Path, subcommand: &'static str) -> Command {
    let mut command = Command::new("git");
    // A Git hook is run with these set, relative to the top of the working tree.
    command.current_dir(folder).env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").subcommand(subcommand);
    command
}

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output_blocking().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?.trim_end_matches('\n').to_owned())
}
