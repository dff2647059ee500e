//! The values of one upgrade, as arguments for Helm that name only private files.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::assignments::{Assignments, SetFlag, visit_leaves};
use super::private_folder::PrivateFolder;
use crate::address;
use crate::cluster;
use crate::crd::FieldPath;
use crate::json::Value;

/// A shorter value is more likely to be a word of Helm's own message than a secret.
const SHORTEST_SECRET: usize = 6;

pub struct Values {
    /// Helm runs several times, and a pipe can be read once. So it is given copies.
    folder: PrivateFolder,
    files: Vec<String>,
    assignments: Assignments,
    /// The strings of the files.
    strings: Vec<String>,
}

impl Values {
    pub fn new() -> Result<Self> {
        Ok(Self {
            folder: PrivateFolder::new()?,
            files: Vec::new(),
            assignments: Assignments::default(),
            strings: Vec::new(),
        })
    }

    pub fn add_content(&mut self, name: &str, content: &[u8]) -> Result<()> {
        // What is wrong with a file is for Helm to say.
        if let Ok(mut values) = serde_yaml::from_slice::<Value>(content) {
            visit_leaves(&mut values, &FieldPath::root(), &mut |_, leaf| {
                self.strings.extend(leaf.as_str().map(str::to_owned))
            });
        }
        // Helm reads `--values` as a row of CSV.
        let name = format!("{}-{}", self.files.len(), name.replace([',', '"'], "_"));
        self.files.push(self.folder.write(&name, content)?.display().to_string());
        Ok(())
    }

    /// `file` is a path, `-` or a URL.
    pub async fn add_file(&mut self, file: &str) -> Result<()> {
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

    pub fn assign(&mut self, mut given: Vec<(SetFlag, String)>) -> Result<()> {
        given.sort_by_key(|(flag, _)| *flag);
        for (flag, text) in given {
            // Helm 4 also takes a whole JSON object, which it merges as it does a file.
            if flag == SetFlag::Json && text.trim_start().starts_with('{') {
                self.add_content("set.json", text.as_bytes())?;
            } else if self.assignments.read(flag, &text).is_none() {
                let key = text.split_once('=').map_or(String::new(), |(key, _)| format!(" that begins with {key}="));
                return Err(anyhow!(
                    "a --set{key} is not of the form KEY=VALUE[,KEY=VALUE]; write a comma in a value as \\,"
                ));
            }
        }
        Ok(())
    }

    pub fn assign_first(&mut self, first: Assignments) {
        self.assignments = std::mem::take(&mut self.assignments).over(first);
    }

    /// The files that the arguments name last as long as `folder` and these values do.
    pub fn to_arguments(&self, folder: &mut PrivateFolder) -> Result<Vec<String>> {
        let files = self.files.iter().map(|file| format!("--values={file}"));
        Ok(files.chain(self.assignments.to_arguments(folder)?).collect())
    }

    /// A message of Helm's without the values that it quotes, whether plain or in base64. `public` ones stay.
    pub fn hide_in(&self, message: &str, public: &[&str]) -> String {
        let strings = self.strings.iter().map(String::as_str).chain(self.assignments.strings());
        let lines = strings.flat_map(|text| text.lines().map(str::trim).chain([text]));
        let secrets = lines.filter(|text| text.len() >= SHORTEST_SECRET && !public.contains(text));
        let mut forms: Vec<_> = secrets.flat_map(|text| [text.to_owned(), STANDARD.encode(text)]).collect();
        forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
        forms.iter().fold(message.to_owned(), |message, form| message.replace(form, "<value>"))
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
        return std::fs::read(file);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}
