//! `fix`: edits the manifests of a repository in place, as an upgrade changes their objects.

mod repository;
mod sorted_paths;
mod text_file;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use repository::Repository;
use text_file::TextFile;

use super::planning::read_releases;
use crate::fix::{AdditionsOfCrd, Changes, FixedText, Left, Place, fix_text};
use crate::input::RulesFromFile;
use crate::progress::Progress;
use crate::stored;

/// How many files are in memory at once.
const BATCH_FILES: usize = 256;

pub struct FixRequest {
    pub paths: Vec<PathBuf>,
    pub upgrade: Upgrade,
    /// Write nothing, and give each change as a diff.
    pub only_checks: bool,
}

pub enum Upgrade {
    Plan(PathBuf),
    /// `from` is empty if the old CRDs are not given.
    Crds {
        from: Vec<PathBuf>,
        to: Vec<PathBuf>,
        rules: RulesFromFile,
    },
}

/// A file that changes, or in which something is left to a person.
pub struct FixedFile {
    pub path: PathBuf,
    pub is_changed: bool,
    /// Empty unless the request only checks.
    pub diff: String,
    pub left: Vec<Left>,
    has_additions_of: Vec<String>,
}

/// One pass over the files.
struct Pass<'a> {
    repository: &'a Repository,
    changes: &'a Changes,
    additions: &'a [AdditionsOfCrd],
    only_checks: bool,
}

/// `each` gets the files in order. Returns the additions that have no place in these paths.
pub fn fix(
    request: &FixRequest,
    progress: &dyn Progress,
    mut each: impl FnMut(FixedFile) -> Result<()>,
) -> Result<Vec<AdditionsOfCrd>> {
    for path in &request.paths {
        let is_link_to_file = path.is_symlink() && path.is_file();
        ensure!(!is_link_to_file, "{}: this is a link; name the file that it leads to", path.display());
    }
    let (changes, mut unplaced) = changes_of(&request.upgrade, progress)?;
    let repository = &Repository::open(&request.paths)?;
    // Their places are found first, so that each file is edited once, and has one diff.
    let mut placed = Vec::new();
    for place in Place::ALL {
        let tried: Vec<_> = unplaced.iter().filter_map(|additions| additions.at(place)).collect();
        if !tried.is_empty() {
            let trial = Pass { repository, changes: &Changes::new(Vec::new()), additions: &tried, only_checks: true };
            let found = trial.run(&mut |_| Ok(()))?;
            unplaced.retain(|additions| !found.contains(additions.crd()));
            placed.extend(tried.into_iter().filter(|additions| found.contains(additions.crd())));
        }
    }
    let pass = Pass { repository, changes: &changes, additions: &placed, only_checks: request.only_checks };
    pass.run(&mut each)?;
    Ok(unplaced)
}

fn changes_of(upgrade: &Upgrade, progress: &dyn Progress) -> Result<(Changes, Vec<AdditionsOfCrd>)> {
    match upgrade {
        Upgrade::Plan(path) => {
            let plan = stored::plan::read(path)?;
            plan.check_may_run()?;
            Ok((Changes::of_plan(&plan).with_context(|| path.display().to_string())?, AdditionsOfCrd::of_plan(&plan)))
        }
        Upgrade::Crds { from, to, rules } => {
            let releases = read_releases(to, progress)?;
            let new = &releases.last().context("--to holds no CRD")?.crds;
            let older = if from.is_empty() { Vec::new() } else { read_releases(from, progress)? };
            let old = older.last().map_or(new, |release| &release.crds);
            rules.check_against(old, &releases)?;
            Ok((Changes::between(old, new, &rules.rules), Vec::new()))
        }
    }
}

impl Pass<'_> {
    /// Returns the CRDs whose additions some file has.
    fn run(&self, each: &mut impl FnMut(FixedFile) -> Result<()>) -> Result<BTreeSet<String>> {
        let mut placed = BTreeSet::new();
        let mut files = self.repository.files()?;
        loop {
            let batch: Vec<_> = files.by_ref().take(BATCH_FILES).collect();
            if batch.is_empty() {
                return Ok(placed);
            }
            let fixed: Vec<_> = batch.into_par_iter().map(|path| self.fix_file(path?)).collect();
            // Every file that was written is reported, also if another one of its batch fails.
            let (fixed, failed): (Vec<_>, Vec<_>) = fixed.into_iter().partition(Result::is_ok);
            for file in fixed.into_iter().chain(failed) {
                let mut file = file?;
                placed.extend(std::mem::take(&mut file.has_additions_of));
                if file.is_changed || !file.left.is_empty() {
                    each(file)?;
                }
            }
        }
    }

    fn fix_file(&self, path: PathBuf) -> Result<FixedFile> {
        let file = TextFile::read(&path).with_context(|| format!("{}: cannot be read", path.display()))?;
        let FixedText { text, left, has_additions_of } = self.fix_in_every_role(&path, &file);
        let mut diff = String::new();
        match &text {
            Some(text) if self.only_checks => {
                diff = unified_diff(&path, &file.with_mark(&file.text), &file.with_mark(text))
            }
            Some(text) => file.replace(&path, text).with_context(stored::file::cannot_write(&path))?,
            None => {}
        }
        Ok(FixedFile { path, is_changed: text.is_some(), diff, left, has_additions_of })
    }

    fn fix_in_every_role(&self, path: &Path, file: &TextFile) -> FixedText {
        let left_whole =
            |reason: &str| FixedText { left: vec![Left { line: 1, reason: reason.into() }], ..FixedText::default() };
        // A snapshot is JSON lines, and starts with such a header.
        let is_own_file = file.text.lines().next().is_some_and(|line| line.contains(r#""apiVersion":"crdplan/"#));
        if is_own_file {
            return FixedText::default();
        }
        if let Some(flaw) = file.flaw {
            return if self.changes.outdated_line_in(&file.text).is_some() {
                left_whole(flaw)
            } else {
                FixedText::default()
            };
        }
        let is_its_place =
            |it: &&AdditionsOfCrd| it.may_go_into(&std::path::absolute(path).unwrap_or_default(), &file.text);
        let additions: Vec<_> = self.additions.iter().filter(is_its_place).collect();
        let results =
            self.repository.roles_of(path).into_iter().map(|role| fix_text(self.changes, &additions, &file.text, role));
        let agreed = results.reduce(|mut first, other| {
            if first.text != other.text {
                return left_whole("this patch is used for several targets, which need different edits");
            }
            first.left.extend(other.left);
            first
        });
        let mut fixed = agreed.unwrap_or_default();
        fixed.left.sort();
        fixed.left.dedup();
        fixed
    }
}

fn unified_diff(path: &Path, before: &str, after: &str) -> String {
    let name = path.strip_prefix(".").unwrap_or(path).display();
    let diff = similar::TextDiff::from_lines(before, after);
    diff.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string()
}
