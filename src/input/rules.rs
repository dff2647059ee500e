//! The files of `--rules`.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::targets::download;
use crate::address;
use crate::manifest::edit::{Editor, Step, split_documents};
use crate::manifest::{self, File, MAX_OBJECT_BYTES};
use crate::plan::releases::{CrdSet, Release};
use crate::rules::{Rules, RulesError};

/// The rules of all the files, in their order. Empty without `--rules`.
#[derive(Default)]
pub struct RulesFromFile {
    pub rules: Rules,
    documents: Vec<RulesDocument>,
}

/// Kept for the lines of errors, since an address or a pipe cannot be read again.
struct RulesDocument {
    name: String,
    lines_before: usize,
    editor: Editor,
    /// The position of its first rule among all.
    first_rule: usize,
}

impl RulesFromFile {
    /// Each source is a path, or an `https://` address.
    pub async fn read(sources: &[PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        for source in sources {
            let (name, text) = read_text(source).await?;
            let (documents_before, mut lines_before) = (all.documents.len(), 0);
            for part in split_documents(&text) {
                let editor =
                    Editor::open(part).map_err(|error| anyhow!("{name}:{}: {error}", lines_before + error.line))?;
                if !editor.value().is_null() {
                    let document =
                        RulesDocument { name: name.clone(), lines_before, editor, first_rule: all.rules.0.len() };
                    all.rules.0.extend(
                        Rules::from_json(document.editor.value()).map_err(|error| document.at_its_line(error))?.0,
                    );
                    all.documents.push(document);
                }
                lines_before += part.matches('\n').count();
            }
            ensure!(all.documents.len() > documents_before, "{name}: the file is empty");
        }
        Ok(all)
    }

    /// Refuses a rule that names a CRD or a path that does not exist.
    pub fn check_against(&self, installed: &CrdSet, releases: &[Release]) -> Result<()> {
        let Err(mut error) = crate::plan::check_rules(&self.rules, installed, releases) else { return Ok(()) };
        let position: usize = error.place[1].parse()?;
        let document = self.documents.iter().rfind(|it| it.first_rule <= position).expect("each rule is in a document");
        error.place[1] = (position - document.first_rule).to_string();
        Err(document.at_its_line(error))
    }
}

impl RulesDocument {
    fn at_its_line(&self, error: RulesError) -> anyhow::Error {
        let step = |key: &String| key.parse().map_or_else(|_| Step::Key(key.clone()), Step::Index);
        let line = self.editor.line_of(&error.place.iter().map(step).collect::<Vec<_>>());
        anyhow!("{}:{}: {error}", self.name, self.lines_before + line)
    }
}

/// Returns the name to show, and the text.
async fn read_text(source: &Path) -> Result<(String, String)> {
    let given = source.to_string_lossy();
    let name = manifest::display_name(&address::shown(&given)).to_owned();
    let file = match given.split_once("://") {
        Some(("https", _)) => download(&given, &name).await?,
        Some(("http", _)) => bail!("{name}: rules can drop values, so they are fetched only over https://"),
        _ => File::named(source),
    };
    let mut text = String::new();
    let read = manifest::decoded(file.bytes()?).take(MAX_OBJECT_BYTES as u64 + 1).read_to_string(&mut text);
    read.with_context(|| format!("{name}: cannot be read"))?;
    ensure!(text.len() <= MAX_OBJECT_BYTES, "{name}: the file is over the limit of {} MiB", MAX_OBJECT_BYTES >> 20);
    Ok((name, text))
}
