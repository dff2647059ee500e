//! The values of one upgrade, as one private file for Helm: every local user can read a command line.
//!
//! Integers are the exception. Helm reads each number of a file as a float, which a template prints as `1e+06` and cannot
//! compare with an integer. Only `--set` gives it an integer, so those that are no credentials are set a second time.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

use super::assignments::{self, Assignment, SetFlag};
use super::private_folder::PrivateFolder;
use super::program::Helm;
use super::record::Record;
use super::secrets::{Redaction, is_credential, visit_leaves};
use crate::address;
use crate::cluster;
use crate::crd::{FieldPath, Segment};
use crate::installer::helm::HelmRelease;
use crate::json::{Value, json};

/// From here on, a template prints a float with an exponent.
const FIRST_WITH_EXPONENT: u64 = 1_000_000;

pub struct Values {
    pub merged: Value,
    /// Where `merged` holds a number that has to reach the templates as an integer.
    integers: Vec<FieldPath>,
}

impl Values {
    /// Puts `files` on top of the release's values, and `set` on top of both. Each file is a path, `-` or a URL.
    pub async fn merge(
        helm: &Helm,
        release: &HelmRelease,
        of_release: Value,
        files: &[&String],
        mut set: Vec<(SetFlag, String)>,
    ) -> Result<Self> {
        let mut layers = Layers { folder: PrivateFolder::new()?, files: Vec::new() };
        layers.add_content("values-of-the-release", as_yaml(&of_release).as_bytes())?;
        for file in files {
            layers.add_file(file).await?;
        }
        set.sort_by_key(|(flag, _)| *flag);
        let mut assigned = Vec::new();
        for (flag, text) in set {
            // Helm 4 also takes a whole JSON object, which it merges as it does a file.
            if flag == SetFlag::Json && text.trim_start().starts_with('{') {
                layers.add_content("set.json", text.as_bytes())?;
            } else {
                assigned.extend(assignments::read(flag, &text)?);
            }
        }
        let merged = if layers.files.len() > 1 { layers.merge(helm, release).await? } else { of_release.clone() };
        let mut values = Self { merged, integers: Vec::new() };
        values.keep_large_integers(&of_release);
        assigned.into_iter().for_each(|assignment| values.assign(assignment));
        Ok(values)
    }

    /// A record does not say which numbers were integers. Large ones would lose their digits as floats.
    fn keep_large_integers(&mut self, of_release: &Value) {
        visit_leaves(of_release, &FieldPath::root(), &mut |path, value| {
            let can_be_set = !path.0.contains(&Segment::Field(String::new()));
            if is_large(value) && can_be_set && path.get(&self.merged).and_then(Value::as_f64) == value.as_f64() {
                self.assign(Assignment { path: path.clone(), value: value.clone(), is_integer: true });
            }
        });
    }

    fn assign(&mut self, Assignment { path, mut value, is_integer }: Assignment) {
        self.integers.retain(|earlier| !earlier.touches(&path));
        if is_integer && !is_credential(&path, &value.to_string()) {
            self.integers.push(path.clone());
        } else if is_integer && is_large(&value) {
            // A template prints the same digits for a string.
            value = value.to_string().into();
        }
        assignments::put(&mut self.merged, &path, value);
    }

    /// The file that the arguments name lasts as long as `folder` does.
    pub fn to_arguments(&self, folder: &mut PrivateFolder) -> Result<Vec<String>> {
        let file = folder.write("values.yaml", as_yaml(&self.merged).as_bytes())?;
        let set = |path: &FieldPath| Some(format!("--set={}={}", assignments::key_of(path), path.get(&self.merged)?));
        Ok([format!("--values={}", file.display())].into_iter().chain(self.integers.iter().filter_map(set)).collect())
    }
}

fn is_large(value: &Value) -> bool {
    value.as_i64().is_some_and(|number| number.unsigned_abs() >= FIRST_WITH_EXPONENT)
}

/// JSON, with escapes for the characters that YAML refuses or takes for line breaks.
fn as_yaml(values: &Value) -> String {
    let mut text = String::new();
    for character in values.to_string().chars() {
        match u32::from(character) {
            code @ (0x7f..=0x9f | 0x2028 | 0x2029 | 0xfeff | 0xfffe | 0xffff) => text += &format!("\\u{code:04x}"),
            _ => text.push(character),
        }
    }
    text
}

/// Values files, in the order in which they override each other.
struct Layers {
    folder: PrivateFolder,
    files: Vec<String>,
}

impl Layers {
    fn add_content(&mut self, name: &str, content: &[u8]) -> Result<()> {
        // Helm reads `--values` as a row of CSV.
        let name = format!("{}-{}", self.files.len(), name.replace([',', '"'], "_"));
        self.files.push(self.folder.write(&name, content)?.display().to_string());
        Ok(())
    }

    async fn add_file(&mut self, file: &str) -> Result<()> {
        let shown = address::shown(file);
        let content = match download_if_private(file).await? {
            Some(content) => content,
            None if file.contains("://") => {
                self.files.push(file.to_owned());
                return Ok(());
            }
            None => read(file).with_context(|| format!("{shown}: cannot read these values"))?,
        };
        self.add_content(&Path::new(&*shown).file_name().unwrap_or_default().to_string_lossy(), &content)
    }

    /// Only Helm can fetch and read the files as Helm does. So it is asked for the values of an empty chart's install.
    async fn merge(&self, helm: &Helm, release: &HelmRelease) -> Result<Value> {
        let chart = self.folder.path().join("chart");
        fs::create_dir(&chart)?;
        fs::write(
            chart.join("Chart.yaml"),
            json!({"apiVersion": "v2", "name": "empty", "version": "1.0.0"}).to_string(),
        )?;
        let mut command = helm.release_command("install", release);
        command.arg(chart).args(["--dry-run=client", "--output=json"]);
        command.args(self.files.iter().map(|file| format!("--values={file}")));
        let printed = helm.output(&mut command).await?.map_err(|refusal| refusal.print(&Redaction::default()));
        Ok(Record::from_dry_run(&printed.context("Helm cannot read the values")?)?.user_values())
    }
}

/// What a web address with credentials holds. Helm could be given such an address only on its command line.
pub async fn download_if_private(url: &str) -> Result<Option<Vec<u8>>> {
    if !url.starts_with("http") || address::shown(url) == url {
        return Ok(None);
    }
    let mut content = Vec::new();
    let downloaded = cluster::download(url, &["https", "http"], &mut content).await;
    downloaded.map(|()| Some(content)).with_context(|| format!("{}: cannot download it", address::shown(url)))
}

fn read(file: &str) -> std::io::Result<Vec<u8>> {
    if file != "-" {
        return fs::read(file);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}
