//! Gets the files of a source, each only once: a Git revision, an OCI artifact, or a chart's package.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};
use semver::{Version, VersionReq};
use tempfile::TempDir;

use super::artifact::Artifact;
use super::tree::{Checkout, Revision, Tree, is_commit};
use crate::address;
use crate::helm::template::{self, ChartReference};
use crate::input::git::{Commit, REMOTE_PROTOCOLS, git, output};
use crate::program::Command;

#[derive(Default)]
pub struct Sources {
    commits: HashMap<Tree, Commit>,
    pulled: HashMap<Tree, TempDir>,
    /// Also by the root of the checkout that they were made from.
    generated: HashMap<(Tree, PathBuf), Artifact>,
    packages: HashMap<ChartReference, Vec<u8>>,
    /// Whether only what has been fetched already can be had.
    pub is_offline: bool,
}

impl Sources {
    /// Its top folder, with links resolved.
    pub fn open(&mut self, tree: &Tree, checkout: &Checkout) -> Result<PathBuf> {
        match tree {
            Tree::Checkout => Ok(checkout.root().to_owned()),
            Tree::Fetched { url, revision } => {
                if !self.commits.contains_key(tree) {
                    self.check_may_fetch()?;
                    let commit = fetch(url, revision, checkout).with_context(|| cannot_fetch(url))?;
                    self.commits.insert(tree.clone(), commit);
                }
                Ok(self.commits[tree].root.clone())
            }
            Tree::Pulled { url, revision, is_plain_http } => {
                if !self.pulled.contains_key(tree) {
                    self.check_may_fetch()?;
                    let folder = pull(url, revision, *is_plain_http).with_context(|| cannot_fetch(url))?;
                    self.pulled.insert(tree.clone(), folder);
                }
                Ok(self.pulled[tree].path().canonicalize()?)
            }
            Tree::Generated(operations) => {
                let key = (tree.clone(), checkout.root().to_owned());
                if !self.generated.contains_key(&key) {
                    let mut artifact = Artifact::new()?;
                    for (source, operation) in operations {
                        artifact.copy(&self.open(source, checkout)?, operation)?;
                    }
                    self.generated.insert(key.clone(), artifact);
                }
                Ok(self.generated[&key].root.clone())
            }
        }
    }

    /// As `open`, for a tree that a pull request can change. None for any other, which is fetched only when it is needed.
    pub fn open_local(&mut self, tree: &Tree, checkout: &Checkout) -> Result<Option<PathBuf>> {
        tree.is_local().then(|| self.open(tree, checkout)).transpose()
    }

    /// For a file of a generated artifact, the file that it is a copy of.
    pub fn original<'a>(&'a self, file: &'a Path) -> &'a Path {
        self.generated.values().find_map(|artifact| artifact.original(file)).unwrap_or(file)
    }

    pub async fn package(&mut self, chart: &ChartReference) -> Result<&[u8]> {
        if !self.packages.contains_key(chart) {
            self.check_may_fetch()?;
            self.packages.insert(chart.clone(), template::pull(chart).await?);
        }
        Ok(&self.packages[chart])
    }

    fn check_may_fetch(&self) -> Result<()> {
        ensure!(!self.is_offline, "it has not been fetched");
        Ok(())
    }
}

fn cannot_fetch(url: &str) -> String {
    format!("{} cannot be fetched", address::shown(url))
}

fn fetch(url: &str, revision: &Revision, checkout: &Checkout) -> Result<Commit> {
    let own_url = checkout.own_url(url);
    // A branch of the checkout may be behind its remote, or ahead.
    if let (Some(_), Revision::Named(name)) = (own_url, revision)
        && (is_commit(name) || checkout.has_tag(name))
        && let Ok(commit) = checkout.check_out(name)
    {
        return Ok(commit);
    }
    let is_trusted = own_url.is_some() || !checkout.is_proposal();
    let protocols = format!("{REMOTE_PROTOCOLS}{}", if is_trusted { ":file" } else { "" });
    let repository = TempDir::new()?;
    let remote = |subcommand, flags: &[&str]| {
        let mut command = git(repository.path(), subcommand);
        command.env("GIT_ALLOW_PROTOCOL", &protocols).env("GIT_TERMINAL_PROMPT", "0");
        // The user's credentials are for the address that the checkout has.
        command.args(flags).args(["--", own_url.unwrap_or(url)]);
        command
    };
    output(git(repository.path(), "init").arg("--quiet"))?;
    let name = match revision {
        Revision::Named(name) => name.clone(),
        Revision::Range(range) => {
            let listing = output(&mut remote("ls-remote", &["--tags", "--refs"]))?;
            let tags = listing.lines().filter_map(|line| Some(line.split_once("refs/tags/")?.1));
            format!("refs/tags/{}", newest_in_range(tags, range)?)
        }
    };
    output(remote("fetch", &["--quiet", "--depth=1"]).arg(name))?;
    Commit::check_out(repository.path(), "FETCH_HEAD")
}

/// With the user's own `flux`, which has the credentials of `docker login`.
fn pull(url: &str, revision: &Revision, is_plain_http: bool) -> Result<TempDir> {
    let folder = TempDir::new()?;
    let flux = |subcommand, words: &[&str], address: &str| {
        let mut command = Command::new("flux");
        command.subcommand(subcommand).args(words).args(is_plain_http.then_some("--insecure-registry"));
        let output = command.current_dir(folder.path()).args(["--", address]).output_blocking();
        let output = output.context("cannot run flux")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8(output.stdout)?)
    };
    let address = match revision {
        Revision::Named(digest) if digest.contains(':') => format!("{url}@{digest}"),
        Revision::Named(tag) => format!("{url}:{tag}"),
        Revision::Range(range) => {
            let table = flux("list", &["artifacts"], url)?;
            let tags = table.lines().filter_map(|row| Some(row.split_whitespace().next()?.rsplit_once(':')?.1));
            format!("{url}:{}", newest_in_range(tags, range)?)
        }
    };
    flux("pull", &["artifact", "--output=."], &address)?;
    Ok(folder)
}

/// In the ranges of Flux and Argo CD, a space means "and", and a bare version means that version alone.
fn newest_in_range<'a>(tags: impl Iterator<Item = &'a str>, range: &str) -> Result<&'a str> {
    static TERM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([<>=~^]*)\s*v?([0-9*xX][^\s,]*)").expect("a valid pattern"));
    let requirement = |alternative: &str| {
        let term = |term: Captures<'_>| {
            let is_bare = term[1].is_empty() && !term[2].contains(['*', 'x', 'X']);
            format!("{}{}", if is_bare { "=" } else { &term[1] }, &term[2])
        };
        let terms: Vec<_> = TERM.captures_iter(alternative).map(term).collect();
        VersionReq::parse(&terms.join(", ")).ok()
    };
    // Neither "not" nor a span from one version to another is known here.
    let is_known = !range.contains('!') && !range.contains(" - ");
    let alternatives = range.split("||").map(requirement).collect::<Option<Vec<_>>>().filter(|_| is_known);
    let alternatives = alternatives.with_context(|| format!("crdplan cannot read the range {range}"))?;
    let versions = tags.filter_map(|tag| Some((Version::parse(tag.trim_start_matches('v')).ok()?, tag)));
    let newest = versions.filter(|(version, _)| alternatives.iter().any(|range| range.matches(version))).max();
    Ok(newest.with_context(|| format!("no tag matches {range}"))?.1)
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
        assert_eq!(newest_in_range(tags.into_iter(), range).ok(), expected, "{range}");
    }
}
