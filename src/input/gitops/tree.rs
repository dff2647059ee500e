//! Where the files of a source are: in the checkout, or in something that is fetched.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::artifact::CopyOperation;
use crate::input::git::{Commit, git, output};

/// The repository that holds `--to`, as the working tree or one commit has it.
#[derive(Clone)]
pub struct Checkout {
    /// The top of the working tree.
    top: PathBuf,
    commit: Option<Arc<Commit>>,
    remotes: Vec<Remote>,
    tags: HashSet<String>,
    is_proposal: bool,
}

#[derive(Clone)]
struct Remote {
    url: String,
    /// As `comparable` gives it.
    key: String,
}

impl Checkout {
    pub fn new(top: PathBuf) -> Self {
        // Outside a repository there are none.
        let listed = output(git(&top, "remote").arg("--verbose")).unwrap_or_default();
        let urls = listed.lines().filter_map(|line| Some(line.split_once('\t')?.1.split_once(" (")?.0));
        let remotes = urls.map(|url| Remote { url: url.into(), key: comparable(url) }).collect();
        let tags = output(git(&top, "tag").args(["--list", "--no-column"])).unwrap_or_default();
        Self { remotes, tags: tags.lines().map(str::to_owned).collect(), top, commit: None, is_proposal: true }
    }

    /// For objects that come from a cluster. It only spares the fetching of commits that it has.
    pub fn for_commits(top: PathBuf) -> Self {
        Self { is_proposal: false, ..Self::new(top) }
    }

    /// Whether its files stand for the branches of its remotes, and its text is not trusted.
    pub fn is_proposal(&self) -> bool {
        self.is_proposal
    }

    pub fn check_out(&self, reference: &str) -> Result<Commit> {
        Commit::check_out(&self.top, reference)
    }

    pub fn at(&self, commit: Arc<Commit>) -> Self {
        Self { commit: Some(commit), ..self.clone() }
    }

    pub fn root(&self) -> &Path {
        self.commit.as_ref().map_or(&self.top, |commit| &commit.root)
    }

    /// The address by which the checkout knows that repository, if it is one of its remotes.
    pub fn own_url(&self, url: &str) -> Option<&str> {
        let key = comparable(url);
        Some(&self.remotes.iter().find(|remote| remote.key == key)?.url)
    }

    pub fn stands_for(&self, url: &str) -> bool {
        self.is_proposal && self.own_url(url).is_some()
    }

    /// Whether a folder on a branch elsewhere may be the checkout's own, as it is for a fork or a mirror.
    pub fn resembles(&self, folder: &Folder) -> bool {
        let Tree::Fetched { url, revision: Revision::Named(name) } = &folder.tree else { return false };
        let last_part = |key: &str| key.rsplit('/').next().map(str::to_owned);
        self.own_url(url).is_none()
            && !self.is_pinned(name)
            && self.remotes.iter().any(|remote| last_part(&remote.key) == last_part(&comparable(url)))
            && inside(self.root(), self.root(), &folder.path).is_ok()
    }

    pub fn is_mentioned_in(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.remotes
            .iter()
            .any(|Remote { key, .. }| text.contains(key.split_once('/').map_or(&**key, |(_, path)| path)))
    }

    pub fn has_tag(&self, name: &str) -> bool {
        self.tags.contains(name.trim_start_matches("refs/tags/"))
    }

    /// Whether a revision is a commit or a tag, and not a branch.
    pub fn is_pinned(&self, name: &str) -> bool {
        is_commit(name) || is_version(name) || name.starts_with("refs/tags/") || self.has_tag(name)
    }

    /// The folder of a file that is named from the working folder, as a path from the top. Empty for any other file.
    pub fn folder_of(&self, file: &str) -> String {
        let real = Path::new(file).canonicalize().unwrap_or_default();
        let folder = real.strip_prefix(&self.top).ok().and_then(Path::parent).unwrap_or(Path::new(""));
        folder.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
    }

    /// The path of one of its files from the working folder. None for any other file.
    pub fn shown(&self, file: &Path) -> Option<String> {
        let file = self.top.join(file.strip_prefix(self.root()).ok()?);
        let working_folder = Path::new(".").canonicalize().ok()?;
        Some(file.strip_prefix(working_folder).unwrap_or(&file).display().to_string())
    }
}

pub fn is_commit(revision: &str) -> bool {
    revision.len() >= 7 && revision.chars().all(|character| character.is_ascii_hexdigit())
}

pub fn is_version(revision: &str) -> bool {
    semver::Version::parse(revision.trim_start_matches('v')).is_ok()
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
    /// From a Git repository.
    Fetched {
        url: String,
        revision: Revision,
    },
    /// From an OCI registry.
    Pulled {
        url: String,
        revision: Revision,
        is_plain_http: bool,
    },
    /// An ExternalArtifact.
    Generated(Vec<(Tree, CopyOperation)>),
}

impl Tree {
    /// Whether it has files of the checkout.
    pub fn is_local(&self) -> bool {
        match self {
            Self::Checkout => true,
            Self::Fetched { .. } | Self::Pulled { .. } => false,
            Self::Generated(operations) => operations.iter().any(|(source, _)| source.is_local()),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Revision {
    /// A branch, a tag, a commit, a digest or `HEAD`.
    Named(String),
    /// The newest tag in a range of versions.
    Range(String),
}

#[derive(Clone, PartialEq)]
pub struct Folder {
    pub tree: Tree,
    pub path: String,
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
