//! What a Kustomize build in the checkout reads, and what its text shows of the result before it is built.
//!
//! A repository often has a folder for each release, and a build starts a program. So a folder that is the same in the
//! base is built only if the pull request can reach it, or if something else needs what it defines.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::tree::{self, Checkout};
use crate::crd::object;
use crate::input::kustomize::Kustomization;
use crate::manifest;

/// A text without any of these installs no object that reads more of the checkout, and no CRD but those of a chart.
const WORDS_THAT_LEAD_FURTHER: [&str; 6] = [
    "CustomResourceDefinition",
    "GitRepository",
    "ExternalArtifact",
    "ArtifactGenerator",
    "HelmChart",
    "argoproj.io/v1alpha1",
];
const GENERATORS: [(&str, &str); 2] = [("configmapgenerator", "ConfigMap"), ("secretgenerator", "Secret")];

#[derive(PartialEq)]
pub struct Inputs {
    digest: String,
    /// Whether the digest covers every file that the build may read.
    is_complete: bool,
    /// None if the build has to run in any case.
    preview: Option<Preview>,
}

#[derive(PartialEq)]
struct Preview {
    kinds: BTreeSet<String>,
    /// That of all its files and settings.
    text: String,
}

pub struct BuildFiles<'a> {
    pub root: &'a Path,
    /// Those with a kustomization, components included.
    pub folders: Vec<PathBuf>,
    pub loose: Vec<PathBuf>,
    /// What the object of Flux or Argo CD adds, such as patches.
    pub settings: String,
}

impl Inputs {
    /// None if its files cannot be read.
    pub fn of(build: BuildFiles<'_>, substitute: impl Fn(&str) -> String, checkout: &Checkout) -> Option<Self> {
        let BuildFiles { root, folders, loose, settings } = build;
        let mut files: BTreeSet<_> = loose.iter().cloned().collect();
        let mut resources = files.clone();
        let (mut is_complete, mut has_other_inputs) = (true, false);
        for folder in folders {
            let references = Kustomization::in_folder(&folder)?.references();
            is_complete &= !references.may_be_incomplete;
            has_other_inputs |= references.has_other_inputs;
            files.extend(references.files().cloned());
            resources.extend(references.resources.iter().filter_map(|file| file.canonicalize().ok()));
        }
        let files = Vec::from_iter(files);
        let digest = tree::digest(root, &files).ok()?;
        let leads_further = |text: &str| {
            WORDS_THAT_LEAD_FURTHER.iter().any(|word| text.contains(word)) || checkout.is_mentioned_in(text)
        };
        let preview = || {
            let mut preview =
                Preview { kinds: BTreeSet::new(), text: Some(substitute(&settings)).filter(|it| !leads_further(it))? };
            for file in &files {
                let text = fs::read_to_string(file).ok().map(|it| substitute(&it)).filter(|it| !leads_further(it))?;
                if resources.contains(file) {
                    let documents = manifest::read_text("", text.as_bytes()).ok()?;
                    preview.kinds.extend(documents.iter().map(|document| object::kind(&document.value).to_owned()));
                }
                preview.text += &text;
            }
            let lower_case = preview.text.to_lowercase();
            let generated = GENERATORS.iter().filter(|(field, _)| lower_case.contains(field));
            preview.kinds.extend(generated.map(|(_, kind)| (*kind).to_owned()));
            Some(preview).filter(|preview| !preview.kinds.contains("Kustomization"))
        };
        Some(Self { digest, is_complete, preview: (is_complete && !has_other_inputs).then(preview).flatten() })
    }

    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub fn can_wait(&self) -> bool {
        self.preview.is_some()
    }

    pub fn may_define(&self, kind: &str) -> bool {
        self.preview.as_ref().is_none_or(|preview| preview.kinds.contains(kind))
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.preview.as_ref().is_none_or(|preview| preview.text.contains(name))
    }
}
