//! The ExternalArtifact that Flux's source-watcher makes for an ArtifactGenerator, by copying files of other sources.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glob::{MatchOptions, Pattern};
use tempfile::TempDir;

use super::objects::{items, text};
use super::{tree, values};
use crate::json::Value;
use crate::manifest;

const WITHIN_ONE_FOLDER: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: false };

/// One entry of an artifact's `copy`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CopyOperation {
    /// A path or a pattern in the source.
    from: String,
    to: String,
    exclude: Vec<String>,
    /// Whether a file of values is merged into one that is there already.
    merges: bool,
}

impl CopyOperation {
    /// Also returns the alias of its source.
    pub fn read(entry: &Value) -> Result<(String, Self)> {
        let (from, to, strategy) = (text(&entry["from"]), text(&entry["to"]), text(&entry["strategy"]));
        let (alias, from) = from.strip_prefix('@').and_then(|it| it.split_once('/')).context("a copy has no source")?;
        let to = to.strip_prefix("@artifact/").context("a copy has no destination")?;
        let stays_inside = Path::new(to).components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
        ensure!(stays_inside, "a copy leads out of its artifact");
        ensure!(strategy != "Extract", "crdplan does not extract archives for an ArtifactGenerator");
        let exclude: Vec<_> = items(&entry["exclude"]).map(text).collect();
        ensure!(!exclude.iter().any(|it| it.contains('{')), "crdplan reads no braces in what a copy excludes");
        Ok((alias.into(), Self { from: from.into(), to: to.into(), exclude, merges: strategy == "Merge" }))
    }
}

pub struct Artifact {
    /// With links resolved.
    pub root: PathBuf,
    originals: HashMap<PathBuf, PathBuf>,
    _folder: TempDir,
}

impl Artifact {
    pub fn new() -> Result<Self> {
        let folder = TempDir::new()?;
        Ok(Self { root: folder.path().canonicalize()?, originals: HashMap::new(), _folder: folder })
    }

    pub fn original(&self, file: &Path) -> Option<&Path> {
        self.originals.get(file).map(PathBuf::as_path)
    }

    /// Follows `applyCopyOperation` in source-watcher's builder.
    pub fn copy(&mut self, source: &Path, operation: &CopyOperation) -> Result<()> {
        let CopyOperation { from, to, exclude, merges } = operation;
        let parts: Vec<_> = from.split('/').filter(|part| !["", "."].contains(part)).collect();
        let fixed_parts = parts.iter().take_while(|part| !part.contains(['*', '?', '['])).count();
        let (start, is_pattern) = (parts[..fixed_parts].join("/"), fixed_parts < parts.len());
        let real_start = tree::inside(source, source, &start)?;
        ensure!(!parts.contains(&".."), "a copy leads out of its source");
        // `**` matches one name, as `*` does. A folder that matches is copied whole.
        let pattern = Pattern::new(&parts.join("/").replace("**", "*"))?;
        let exclude = exclude.iter().map(|it| Pattern::new(it)).collect::<Result<Vec<_>, _>>()?;
        let is_excluded = |path: &Path| {
            let mut names = [Some(path), path.strip_prefix(&start).ok(), path.file_name().map(Path::new)].into_iter();
            names.any(|name| {
                name.is_some_and(|name| exclude.iter().any(|it| it.matches_path_with(name, WITHIN_ONE_FOLDER)))
            })
        };
        let destination = self.root.join(to);
        for file in tree::files_below(source, &real_start)? {
            let below_start = file.strip_prefix(&real_start)?;
            let name: PathBuf = Path::new(&start).iter().chain(below_start).collect();
            let matched: PathBuf = name.iter().take(parts.len()).collect();
            let mut from_match = name.ancestors().take_while(|path| path.starts_with(&matched));
            if !pattern.matches_path_with(&matched, WITHIN_ONE_FOLDER) && is_pattern || from_match.any(is_excluded) {
                continue;
            }
            let copy = if is_pattern {
                let keeps_only_the_rest = from.ends_with("/**") && fixed_parts + 1 == parts.len();
                destination.join(if keeps_only_the_rest { below_start } else { &name })
            } else if real_start.is_dir() || to.ends_with('/') || destination.is_dir() {
                destination.join(name.iter().skip(parts.len().saturating_sub(1)).collect::<PathBuf>())
            } else {
                destination.clone()
            };
            self.write(&copy, &file, *merges && name == matched)?;
        }
        Ok(())
    }

    fn write(&mut self, copy: &Path, original: &Path, merges: bool) -> Result<()> {
        if merges && copy.exists() {
            let mut merged = values::read(copy)?;
            values::merge(&mut merged, &values::read(original)?);
            return Ok(fs::write(copy, manifest::to_yaml(&merged))?);
        }
        fs::create_dir_all(copy.parent().unwrap_or(&self.root))?;
        fs::write(copy, fs::read(original)?)?;
        self.originals.insert(copy.to_owned(), original.to_owned());
        Ok(())
    }
}

#[test]
fn files_are_placed_as_source_watcher_places_them() {
    use crate::json::json;
    let folder = TempDir::new().unwrap();
    let source = folder.path().canonicalize().unwrap();
    fs::create_dir_all(source.join("apps/base/deep")).unwrap();
    for name in ["apps/base/a.yaml", "apps/base/notes.md", "apps/base/deep/b.yaml"] {
        fs::write(source.join(name), "").unwrap();
    }
    let copied = |from: &str, to: &str, exclude: &[&str]| {
        let entry = json!({"from": format!("@repo/{from}"), "to": format!("@artifact/{to}"), "exclude": exclude});
        let mut artifact = Artifact::new().unwrap();
        artifact.copy(&source, &CopyOperation::read(&entry)?.1)?;
        let files = tree::files_below(&artifact.root, &artifact.root)?;
        let name = |file: &PathBuf| file.strip_prefix(&artifact.root).unwrap().to_str().unwrap().replace('\\', "/");
        anyhow::Ok(files.iter().map(name).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(copied("apps/base/**", "", &["*.md"]).unwrap(), "a.yaml deep/b.yaml");
    assert_eq!(copied("apps/base/", "x/", &["deep"]).unwrap(), "x/base/a.yaml x/base/notes.md");
    assert_eq!(copied("apps/base/*.yaml", "x/", &[]).unwrap(), "x/apps/base/a.yaml");
    assert_eq!(copied("apps/base/a.yaml", "x/", &[]).unwrap(), "x/a.yaml");
    assert_eq!(copied("apps/base/a.yaml", "x/values.yaml", &[]).unwrap(), "x/values.yaml");
    assert!(copied("apps/**", "../x", &[]).is_err() && copied("../**", "", &[]).is_err());
}
