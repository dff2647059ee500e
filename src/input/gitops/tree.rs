//! The files of a Git repository: the checkout's own, or those of a revision that is fetched.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use semver::{Version, VersionReq};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::address;
use crate::input::git::{Commit, REMOTE_PROTOCOLS, git, output};

/// The repository that holds `--to`, as the working tree or one commit has it.
#[derive(Clone)]
pub struct Checkout {
    /// The top of the working tree.
    top: PathBuf,
    commit: Option<Arc<Commit>>,
    /// As `comparable` gives them.
    remotes: Vec<String>,
}

impl Checkout {
    pub fn new(top: PathBuf) -> Self {
        // Outside a repository there is none.
        let listed = output(git(&top, "remote").arg("--verbose")).unwrap_or_default();
        let remotes = listed.lines().filter_map(|line| Some(comparable(line.split_once('\t')?.1.rsplit_once(' ')?.0)));
        Self { remotes: remotes.collect(), top, commit: None }
    }

    pub fn at(&self, commit: Arc<Commit>) -> Self {
        Self { commit: Some(commit), ..self.clone() }
    }

    pub fn root(&self) -> &Path {
        self.commit.as_ref().map_or(&self.top, |commit| &commit.root)
    }

    pub fn has_remote(&self, url: &str) -> bool {
        self.remotes.contains(&comparable(url))
    }

    pub fn is_mentioned_in(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.remotes
            .iter()
            .any(|remote| text.contains(remote.split_once('/').map_or(remote.as_str(), |(_, path)| path)))
    }

    pub fn has_tag(&self, name: &str) -> bool {
        output(git(&self.top, "show-ref").args(["--verify", "--", &format!("refs/tags/{name}")])).is_ok()
    }

    /// The path of one of its files from the working folder. None for any other file.
    pub fn shown(&self, file: &Path) -> Option<String> {
        let file = self.top.join(file.strip_prefix(self.root()).ok()?);
        let working_folder = Path::new(".").canonicalize().ok()?;
        Some(file.strip_prefix(working_folder).unwrap_or(&file).display().to_string())
    }
}

/// The host and path, which are the same over HTTPS and SSH.
fn comparable(url: &str) -> String {
    let (rest, has_scheme) = url.split_once("://").map_or((url, false), |(_, rest)| (rest, true));
    let (authority, path) = rest.split_once(if has_scheme { '/' } else { ':' }).unwrap_or(("", rest));
    let host = authority.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
    format!("{host}/{}", path.trim_matches('/').trim_end_matches(".git")).to_lowercase()
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Tree {
    Checkout,
    Fetched { url: String, revision: Revision },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Revision {
    /// A branch, a tag, a commit or `HEAD`.
    Named(String),
    /// The newest tag in a range of versions.
    Range(String),
}

#[derive(Clone, PartialEq)]
pub struct Folder {
    pub tree: Tree,
    pub path: String,
}

impl Folder {
    pub fn is_in_checkout(&self) -> bool {
        self.tree == Tree::Checkout
    }
}

/// Each revision is fetched once.
#[derive(Default)]
pub struct Trees(HashMap<Tree, Commit>);

impl Trees {
    /// Its top folder, with links resolved.
    pub fn open(&mut self, tree: &Tree, checkout: &Checkout) -> Result<PathBuf> {
        let Tree::Fetched { url, revision } = tree else { return Ok(checkout.root().to_owned()) };
        if !self.0.contains_key(tree) {
            let own = match revision {
                Revision::Named(name) if checkout.has_remote(url) => Commit::check_out(&checkout.top, name).ok(),
                _ => None,
            };
            let commit = own.map_or_else(|| fetch(url, revision), Ok);
            self.0.insert(tree.clone(), commit.with_context(|| format!("{} cannot be fetched", address::shown(url)))?);
        }
        Ok(self.0[tree].root.clone())
    }
}

fn fetch(url: &str, revision: &Revision) -> Result<Commit> {
    let repository = TempDir::new()?;
    let remote = |subcommand, flags: &[&str]| {
        let mut command = git(repository.path(), subcommand);
        command
            .env("GIT_ALLOW_PROTOCOL", REMOTE_PROTOCOLS)
            .env("GIT_TERMINAL_PROMPT", "0")
            .args(flags)
            .args(["--", url]);
        command
    };
    output(git(repository.path(), "init").arg("--quiet"))?;
    let name = match revision {
        Revision::Named(name) => name.clone(),
        Revision::Range(range) => {
            let listing = output(&mut remote("ls-remote", &["--tags", "--refs"]))?;
            let tags = listing.lines().filter_map(|line| Some(line.split_once("refs/tags/")?.1));
            format!("refs/tags/{}", newest_in_range(tags, range).with_context(|| format!("no tag matches {range}"))?)
        }
    };
    output(remote("fetch", &["--quiet", "--depth=1"]).arg(name))?;
    Commit::check_out(repository.path(), "FETCH_HEAD")
}

/// In the ranges of Flux and Argo CD, a space means "and", and a bare version means that version alone.
fn newest_in_range<'a>(tags: impl Iterator<Item = &'a str>, range: &str) -> Option<&'a str> {
    static TERM: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new(r"([<>=~^]*)\s*v?([0-9*xX][^\s,]*)").expect("a valid pattern"));
    let requirement = |alternative: &str| {
        let term = |term: regex::Captures<'_>| {
            let is_bare = term[1].is_empty() && !term[2].contains(['*', 'x', 'X']);
            format!("{}{}", if is_bare { "=" } else { &term[1] }, &term[2])
        };
        let terms: Vec<_> = TERM.captures_iter(alternative).map(term).collect();
        VersionReq::parse(&terms.join(", ")).ok()
    };
    // Neither "not" nor a span from one version to another is known here.
    let is_known = !range.contains('!') && !range.contains(" - ");
    let alternatives: Vec<_> = range.split("||").map(requirement).collect::<Option<_>>().filter(|_| is_known)?;
    let versions = tags.filter_map(|tag| Some((Version::parse(tag.trim_start_matches('v')).ok()?, tag)));
    Some(versions.filter(|(version, _)| alternatives.iter().any(|range| range.matches(version))).max()?.1)
}

/// The file or folder that `path` names from `from`, with links resolved. A leading slash stands for `root`.
pub fn inside(root: &Path, from: &Path, path: &str) -> Result<PathBuf> {
    let joined = path.strip_prefix('/').map_or_else(|| from.join(path), |rest| root.join(rest));
    match joined.canonicalize() {
        Ok(real) if real.starts_with(root) => Ok(real),
        _ => bail!("its source has no {path}"),
    }
}

/// The files at or below a path, in the order of their names. No link may lead out of `root`.
pub fn files_below(root: &Path, path: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    // A link that dangles or loops leads to no further file.
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git").flatten() {
        let stays_inside = !entry.path_is_symlink() || entry.path().canonicalize()?.starts_with(root);
        let name = entry.path().strip_prefix(root).unwrap_or(entry.path());
        ensure!(stays_inside, "{} is a link that leads out of its source", name.display());
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// Of the names and the content of these files.
pub fn digest(root: &Path, files: &[PathBuf]) -> Result<String> {
    let mut hash = Sha256::new();
    for file in files {
        hash.update(file.strip_prefix(root)?.as_os_str().as_encoded_bytes());
        hash.update(Sha256::digest(fs::read(file)?));
    }
    Ok(format!("{:x}", hash.finalize()))
}

#[test]
fn a_remote_is_the_same_over_any_protocol() {
    for url in [
        "https://example.com/Org/repo",
        "https://ci:token@example.com/org/repo.git/",
        "ssh://git@example.com:2222/org/repo.git",
        "git@example.com:org/repo.git",
    ] {
        assert_eq!(comparable(url), "example.com/org/repo");
    }
    assert_eq!(comparable("file:///srv/repo.git"), comparable("/srv/repo"));
}

#[test]
fn a_range_gives_its_newest_tag() {
    let tags = ["v1.2.0", "v1.10.1", "2.0.0", "v2.1.0-rc.1", "nightly"];
    for (range, expected) in [
        ("*", Some("2.0.0")),
        ("1.x", Some("v1.10.1")),
        (">= 1.0.0 <v1.10.0", Some("v1.2.0")),
        ("1.2.0", Some("v1.2.0")),
        ("~1.2 || ^3", Some("v1.2.0")),
        ("!=2.0.0", None),
    ] {
        assert_eq!(newest_in_range(tags.into_iter(), range), expected, "{range}");
    }
}
