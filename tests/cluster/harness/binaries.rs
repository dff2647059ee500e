//! Finds or installs etcd, kube-apiserver and kubectl.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

const INSTALLED_BY_DEFAULT: &str = "1.34.3";
/// From here on every write ratchets, which the tests take for granted.
const OLDEST_CURRENT_MINOR: u32 = 33;

/// Which Kubernetes a test runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    /// Any recent one that the machine has, or else 1.34.3.
    Current,
    /// This minor version and no other. The patch version is the one to install.
    Minor(&'static str),
}

#[derive(Clone)]
pub struct Binaries {
    pub apiserver: PathBuf,
    pub etcd: PathBuf,
    pub kubectl: PathBuf,
    /// As in `1.34.3`.
    pub version: String,
}

impl Release {
    /// The last release that serves `apiextensions.k8s.io/v1beta1`. It has no CEL and no ratcheting.
    pub const LEGACY: Self = Self::Minor("1.21.2");

    /// The programs of this release, or why they cannot be had.
    pub fn binaries(self) -> Result<Binaries, String> {
        static FOUND: Mutex<BTreeMap<Release, Result<Binaries, String>>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        found.entry(self).or_insert_with(|| self.provided().map_or_else(|| self.install(), Ok)).clone()
    }

    fn provided(self) -> Option<Binaries> {
        ["KUBEBUILDER_ASSETS", "PATH"]
            .into_iter()
            .filter_map(|variable| Binaries::find(&env::split_paths(&env::var_os(variable)?).collect::<Vec<_>>()))
            .find(|binaries| match self {
                Self::Current => minor(&binaries.version) >= Some(OLDEST_CURRENT_MINOR),
                Self::Minor(version) => minor(&binaries.version) == minor(version),
            })
    }

    fn install(self) -> Result<Binaries, String> {
        let version = match self {
            Self::Current => INSTALLED_BY_DEFAULT,
            Self::Minor(version) => version,
        };
        install(version).map_err(|error| {
            format!(
                "kube-apiserver {version}, etcd and kubectl are not in KUBEBUILDER_ASSETS or PATH, \
                 and micromamba could not install them: {error}"
            )
        })
    }
}

fn install(version: &str) -> Result<Binaries, Box<dyn std::error::Error>> {
    let packages = [format!("kubernetes-server={version}"), format!("kubernetes-client={version}"), "etcd".into()];
    install_with_micromamba(version, &packages, |folder| Binaries::find(&[folder]))
}

/// Installs packages into the cache under `name`, unless `find` gets what it needs from the programs already there.
pub(super) fn install_with_micromamba<T>(
    name: &str,
    packages: &[String],
    find: impl Fn(PathBuf) -> Option<T>,
) -> Result<T, Box<dyn std::error::Error>> {
    let home_cache = || env::home_dir().map(|home| home.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home_cache).ok_or("no home folder")?;
    let cache = cache.join("crdplan-tests");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    let prefix = cache.join(name);
    if let Some(found) = find(prefix.join("bin")) {
        return Ok(found);
    }
    let output = Command::new("micromamba")
        .args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"])
        .arg(&prefix)
        .args(packages)
        .output()?;
    find(prefix.join("bin")).ok_or_else(|| String::from_utf8_lossy(&output.stderr).trim().into())
}

impl Binaries {
    pub fn minor(&self) -> u32 {
        minor(&self.version).expect("a version such as 1.34.3")
    }

    fn find(folders: &[PathBuf]) -> Option<Self> {
        let program = |name: &str| folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let apiserver = program("kube-apiserver")?;
        Some(Self { etcd: program("etcd")?, kubectl: program("kubectl")?, version: version_of(&apiserver)?, apiserver })
    }
}

fn version_of(apiserver: &Path) -> Option<String> {
    let output = String::from_utf8(Command::new(apiserver).arg("--version").output().ok()?.stdout).ok()?;
    Some(output.trim().strip_prefix("Kubernetes v")?.split(['-', '+']).next()?.to_owned())
}

fn minor(version: &str) -> Option<u32> {
    version.split('.').nth(1)?.parse().ok()
}
