//! The fields that a version names by JSONPath: in its scale subresource, printer columns and selectable fields.

use std::fmt;

use super::{FieldPath, Segment, Version};
use crate::json::Value;

const SCALE_SETTINGS: [&str; 3] = ["specReplicasPath", "statusReplicasPath", "labelSelectorPath"];

/// What a version uses a JSONPath for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathUse {
    /// With the name of the setting, such as `specReplicasPath`.
    Scale(&'static str),
    SelectableField,
    /// With the name of the column.
    PrinterColumn(String),
}

impl fmt::Display for PathUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scale(setting) => write!(f, "the {setting} of the scale subresource"),
            Self::SelectableField => f.write_str("a selectable field"),
            Self::PrinterColumn(name) => write!(f, "the printer column {name}"),
        }
    }
}

impl Version {
    pub fn json_paths(&self) -> Vec<(PathUse, FieldPath)> {
        let list = |key: &str| self.settings.get(key).and_then(Value::as_array).into_iter().flatten();
        let mut written = Vec::new();
        if let Some(scale) = self.subresource("scale") {
            written.extend(SCALE_SETTINGS.map(|setting| (PathUse::Scale(setting), &scale[setting])));
        }
        for field in list("selectableFields") {
            written.push((PathUse::SelectableField, &field["jsonPath"]));
        }
        for column in list("additionalPrinterColumns") {
            let name = column["name"].as_str().unwrap_or_default().to_owned();
            written.push((PathUse::PrinterColumn(name), &column["jsonPath"]));
        }
        written.into_iter().filter_map(|(path_use, text)| Some((path_use, parse(text.as_str()?)?))).collect()
    }
}

/// The field that a JSONPath leads to. An index, a slice or a filter stands for every item of its list. Of a path with
/// a wildcard or a recursive descent, only the part before that is returned.
fn parse(text: &str) -> Option<FieldPath> {
    let mut segments = Vec::new();
    let mut rest = text;
    while !rest.is_empty() && !rest.starts_with("..") && !rest.starts_with(".*") {
        let (segment, after) = match rest.strip_prefix('[') {
            Some(inside) => bracket(inside)?,
            None => key(rest.strip_prefix('.')?),
        };
        segments.push(segment);
        rest = after;
    }
    (!segments.is_empty()).then_some(FieldPath(segments))
}

fn bracket(inside: &str) -> Option<(Segment, &str)> {
    if let Some(quoted) = inside.strip_prefix('\'') {
        let (name, rest) = quoted.split_once("']")?;
        return Some((Segment::Field(name.replace("\\.", ".")), rest));
    }
    let end = if inside.starts_with("?(") { ")]" } else { "]" };
    Some((Segment::EachItem, inside.split_once(end)?.1))
}

fn key(text: &str) -> (Segment, &str) {
    let mut name = String::new();
    let mut chars = text.chars();
    while !chars.as_str().is_empty() && !chars.as_str().starts_with(['.', '[']) {
        match chars.next() {
            Some('\\') => name.extend(chars.next()),
            plain => name.extend(plain),
        }
    }
    (Segment::Field(name), chars.as_str())
}

#[test]
fn a_json_path_is_read_as_far_as_it_names_fields() {
    let cases = [
        (".spec.replicas", Some("spec.replicas")),
        (r#".status.conditions[?(@.type=="Ready")].status"#, Some("status.conditions[].status")),
        (r".metadata.labels.a\.b/c", Some(r#"metadata.labels["a.b/c"]"#)),
        (".spec['a'].hosts[0:2]", Some("spec.a.hosts[]")),
        (".spec..name", Some("spec")),
        ("spec", None),
        (".spec[", None),
    ];
    for (text, expected) in cases {
        assert_eq!(parse(text).map(|path| path.to_string()).as_deref(), expected, "{text}");
    }
}
