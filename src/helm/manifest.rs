//! A stream of rendered manifests, as Helm gives it to a post-renderer and stores it in a release's record.
//!
//! Documents that are not edited keep their text byte for byte.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result};

use crate::crd::{CRD_API_VERSION, CRD_KIND, Crd, object};
use crate::installer::helm::{ChartFolder, HOOK_ANNOTATION};
use crate::json::Value;
use crate::manifest;

/// Helm 4 gives a post-renderer this annotation in place of the `# Source:` comment.
const FILENAME_ANNOTATION: &str = "postrenderer.helm.sh/postrender-filename";
const UNNAMED: &str = "the rendered chart";

#[derive(Clone)]
pub struct Manifest {
    documents: Vec<Document>,
}

#[derive(Clone)]
struct Document {
    /// Begins with its `---` line, unless it is the first.
    text: String,
    /// The path in the latest `# Source:` comment. A file of crds/ has one comment for all its documents.
    source: Option<String>,
    /// Several for a List.
    resources: Vec<Value>,
}

/// One rendered resource.
#[derive(Clone, Copy)]
pub struct Rendered<'a> {
    pub value: &'a Value,
    /// The chart's file that it comes from.
    pub source: Option<&'a str>,
}

impl Rendered<'_> {
    pub fn is_crd(&self) -> bool {
        Crd::is_crd(self.value)
    }

    pub fn is_in_crds_folder(&self) -> bool {
        self.source.and_then(ChartFolder::of_source) == Some(ChartFolder::Crds)
    }

    pub fn to_crd(self) -> Result<Crd> {
        let mut value = self.value.clone();
        object::remove_annotation(&mut value, FILENAME_ANNOTATION);
        let crd = Crd::from_json(&value).with_context(|| self.source.unwrap_or(UNNAMED).to_owned())?;
        Ok(Crd { helm_source: self.source.map(Into::into), ..crd })
    }

    pub fn to_document(self) -> manifest::Document {
        let location = manifest::Location { file: self.source.unwrap_or(UNNAMED).into(), line: 1 };
        manifest::Document { value: self.value.clone(), location, helm_source: self.source.map(Into::into) }
    }
}

pub fn is_hook(resource: &Value) -> bool {
    object::annotation(resource, HOOK_ANNOTATION).is_some()
}

pub fn is_upgrade_hook(resource: &Value) -> bool {
    let events = object::annotation(resource, HOOK_ANNOTATION).unwrap_or_default();
    events.split(',').any(|event| ["pre-upgrade", "post-upgrade"].contains(&event.trim()))
}

impl Manifest {
    pub fn parse(text: &str) -> Result<Self> {
        let mut documents = Vec::new();
        let mut source = None;
        for text in split_documents(text) {
            if let Some(path) = leading_comments(text).find_map(|line| line.strip_prefix("# Source: ")) {
                source = Some(path.trim().to_owned());
            }
            let resources = match manifest::read_text(source.as_deref().unwrap_or(UNNAMED), text.as_bytes()) {
                Ok(found) => found.into_iter().map(|document| document.value).collect(),
                Err(error) if text.contains(CRD_KIND) => return Err(error.into()),
                // What is wrong with any other document is for Helm to say.
                Err(_) => Vec::new(),
            };
            documents.push(Document { text: text.to_owned(), source: source.clone(), resources });
        }
        Ok(Self { documents })
    }

    pub fn resources(&self) -> impl Iterator<Item = Rendered<'_>> {
        self.documents.iter().flat_map(|document| {
            document.resources.iter().map(|value| Rendered {
                value,
                source: object::annotation(value, FILENAME_ANNOTATION).or(document.source.as_deref()),
            })
        })
    }

    /// The CRDs that belong to the release, which hooks do not.
    pub fn templated_crds(&self) -> impl Iterator<Item = Rendered<'_>> {
        self.resources().filter(|resource| resource.is_crd() && !is_hook(resource.value))
    }

    pub fn has_objects_of(&self, crds: &[Crd]) -> bool {
        self.resources().any(|resource| crds.iter().any(|crd| crd.group == object::group_version(resource.value).0))
    }

    pub fn templated_crd_names(&self) -> BTreeSet<String> {
        self.templated_crds().map(|crd| object::name(crd.value).to_owned()).collect()
    }

    /// Lets `edit` change the spec of each CRD that `live` has too, which it is given first.
    pub fn edit_specs(&mut self, live: &[Crd], mut edit: impl FnMut(&Crd, &mut Crd) -> Result<()>) -> Result<()> {
        for document in &mut self.documents {
            let mut is_edited = false;
            for resource in document.resources.iter_mut().filter(|resource| Crd::is_crd(resource)) {
                let Some(live) = live.iter().find(|live| live.name == object::name(resource)) else { continue };
                let rendered = Crd::from_json(resource)?;
                let mut edited = rendered.clone();
                edit(live, &mut edited)?;
                if !edited.same_spec(&rendered) {
                    resource["apiVersion"] = CRD_API_VERSION.into();
                    resource["spec"] = edited.spec();
                    is_edited = true;
                }
            }
            if is_edited {
                document.write_text();
            }
        }
        Ok(())
    }

    pub fn retain(&mut self, keep: impl Fn(&Value) -> bool) {
        for document in self.documents.iter_mut().filter(|document| !document.resources.iter().all(&keep)) {
            document.resources.retain(&keep);
            document.write_text();
        }
    }
}

impl Document {
    /// A List becomes one document for each item.
    fn write_text(&mut self) {
        let comments: String = leading_comments(&self.text).map(|line| format!("{line}\n")).collect();
        self.text = self.resources.iter().map(|item| format!("---\n{comments}{}", manifest::to_yaml(item))).collect();
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.documents.iter().try_for_each(|document| f.write_str(&document.text))
    }
}

fn is_separator(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
}

fn split_documents(text: &str) -> Vec<&str> {
    let mut documents = Vec::new();
    let mut start = 0;
    let mut position = 0;
    for line in text.split_inclusive('\n') {
        if is_separator(line) && position > start {
            documents.push(&text[start..position]);
            start = position;
        }
        position += line.len();
    }
    documents.push(&text[start..]);
    documents
}

fn leading_comments(document: &str) -> impl Iterator<Item = &str> {
    let lines = document.lines().filter(|line| !line.trim().is_empty() && line.trim_end() != "---");
    lines.take_while(|line| line.starts_with('#'))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CRD: &str = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\n";

    #[test]
    fn a_source_comment_holds_until_the_next() {
        let text = format!(
            "---\n# Source: demo/crds/all.yaml\n---\n{CRD}metadata: {{name: a}}\n---\n{CRD}metadata: {{name: b}}\n\
             ---\n# Source: demo/templates/c.yaml\n{CRD}metadata: {{name: c}}\n"
        );
        let manifest = Manifest::parse(&text).unwrap();
        let in_crds_folder: Vec<_> = manifest.resources().map(|resource| resource.is_in_crds_folder()).collect();
        assert_eq!(in_crds_folder, [true, true, false]);
        assert_eq!(manifest.to_string(), text);
    }

    #[test]
    fn only_the_edited_document_is_written_anew() {
        let untouched = "---\n# Source: demo/templates/a.yaml\nkind:   ConfigMap # as it is\napiVersion: v1\n\
                         metadata: {name: a}\ndata:\n  file: |\n    ---\n    x: yes\n";
        let list = "---\n# Source: demo/templates/b.yaml\napiVersion: v1\nkind: List\nitems:\n\
                    - {apiVersion: v1, kind: Pod, metadata: {name: b}}\n- {apiVersion: v1, kind: Secret, metadata: {name: c}}\n";
        let mut manifest = Manifest::parse(&format!("{untouched}{list}")).unwrap();
        manifest.retain(|resource| resource["kind"] != "Pod");
        let rest = "---\n# Source: demo/templates/b.yaml\napiVersion: v1\nkind: Secret\nmetadata:\n  name: c\n";
        assert_eq!(manifest.to_string(), format!("{untouched}{rest}"));
    }
}
