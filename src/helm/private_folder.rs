//! Files for Helm that hold secrets, and that must not outlast crdplan even if it is killed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// A temporary folder that only its owner can open.
pub struct PrivateFolder {
    folder: TempDir,
    /// Files without a name, which the system frees when this process ends. The folder holds only links to them.
    open: Vec<File>,
    /// Where files need names.
    #[cfg(unix)]
    cleaner: Option<std::process::Child>,
}

impl PrivateFolder {
    pub fn new() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("crdplan-helm-").tempdir().context("cannot create a temporary folder")?;
        Ok(Self {
            #[cfg(unix)]
            cleaner: own_descriptors().is_none().then(|| remove_once_closed(folder.path())).transpose()?,
            folder,
            open: Vec::new(),
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Returns the path at which other programs of this user can read and write the file.
    pub fn write(&mut self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let path = self.path().join(name);
        let mut write = || -> io::Result<()> {
            let mut file = self.create(&path)?;
            // Helm 3 warns about a kubeconfig that others could read, whatever its folder allows.
            #[cfg(unix)]
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
            file.write_all(content)?;
            self.open.push(file);
            Ok(())
        };
        write().context("cannot write a temporary file for Helm")?;
        Ok(path)
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        #[cfg(unix)]
        if let Some(descriptors) = own_descriptors() {
            let file = tempfile::tempfile_in(self.path())?;
            std::os::unix::fs::symlink(descriptors.join(std::os::fd::AsRawFd::as_raw_fd(&file).to_string()), path)?;
            return Ok(file);
        }
        fs::File::create(path)
    }
}

/// The folder in which Linux shows this process's open files to the user's other programs.
#[cfg(unix)]
fn own_descriptors() -> Option<PathBuf> {
    fs::canonicalize("/proc/self/fd").ok().filter(|_| cfg!(target_os = "linux"))
}

/// Starts a shell that removes the folder when its standard input closes, as it does however crdplan ends. It has a
/// process group of its own, so Ctrl-C does not reach it.
#[cfg(unix)]
fn remove_once_closed(folder: &Path) -> io::Result<std::process::Child> {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#"read -r _; rm -rf -- "$0""#]).arg(folder).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

#[cfg(unix)]
impl Drop for PrivateFolder {
    fn drop(&mut self) {
        // `wait` closes its standard input first.
        self.cleaner.as_mut().map(std::process::Child::wait);
    }
}

#[cfg(unix)]
#[test]
fn the_shell_removes_the_folder_once_its_input_closes() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("kubeconfig"), "token").unwrap();
    remove_once_closed(folder.path()).unwrap().wait().unwrap();
    assert!(!folder.path().exists());
}
