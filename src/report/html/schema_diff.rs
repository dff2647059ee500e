//! The differences between two CRDs' schemas, as rows of a table.

use crate::crd::diff::{self, Change, Difference};
use crate::crd::schema::VALIDATIONS;
use crate::crd::{Crd, Version};
use crate::json::Value;
use crate::words::clipped;

/// The longest default or `enum`. A CEL rule is never cut.
const LONGEST_VALUE: usize = 1_500;

pub struct SchemaDiff {
    pub old_version: String,
    pub new_version: String,
    /// Counted and worded as in the finding `schema-changed`.
    pub summary: String,
    /// Removals first, then changes, then additions.
    pub rows: Vec<DiffRow>,
}

pub struct DiffRow {
    /// `removed` or `added` for a whole field, and otherwise the keyword that differs.
    pub what: String,
    pub path: String,
    pub before: Vec<Entry>,
    pub after: Vec<Entry>,
}

/// A keyword's value, or one CEL rule.
pub struct Entry {
    pub text: String,
    /// A rule's message.
    pub remark: Option<String>,
}

impl SchemaDiff {
    /// The old storage version against the new one, and each version against its namesake.
    pub fn all(old: &Crd, new: &Crd) -> Vec<Self> {
        let mut pairs = Vec::new();
        if old.storage().name != new.storage().name {
            pairs.push((old.storage(), new.storage()));
        }
        pairs.extend(old.versions.iter().filter_map(|version| Some((version, new.version(&version.name)?))));
        pairs.into_iter().map(|(old, new)| Self::between(old, new)).filter(|it| !it.rows.is_empty()).collect()
    }

    fn between(old: &Version, new: &Version) -> Self {
        let mut changes = diff::changes(&old.schema, &new.schema);
        changes.sort_by_key(|change| match change.difference {
            Difference::Removed => 0,
            Difference::Keyword { .. } => 1,
            Difference::Added => 2,
        });
        Self {
            old_version: old.name.clone(),
            new_version: new.name.clone(),
            summary: diff::summary(&changes),
            rows: changes.iter().map(|change| row(change, old, new)).collect(),
        }
    }

    /// One version's name, or the two that are compared.
    pub fn versions(&self) -> String {
        if self.old_version == self.new_version {
            self.old_version.clone()
        } else {
            format!("{} → {}", self.old_version, self.new_version)
        }
    }

    pub fn anchor(&self, crd: &str) -> String {
        super::anchors::within_crd(&format!("diff-{}-{}", self.old_version, self.new_version), crd)
    }
}

fn row(change: &Change, old: &Version, new: &Version) -> DiffRow {
    let type_in = |version: &Version| {
        let node = version.schema.at(&change.path);
        Vec::from_iter(node.map(|node| Entry { text: node.type_name().to_owned(), remark: None }))
    };
    let path = if change.path.is_root() { "(root)".into() } else { change.path.to_string() };
    match &change.difference {
        Difference::Removed => DiffRow { what: "removed".into(), path, before: type_in(old), after: Vec::new() },
        Difference::Added => DiffRow { what: "added".into(), path, before: Vec::new(), after: type_in(new) },
        Difference::Keyword { name, before, after } => {
            let entries = if name == VALIDATIONS { rules_only_in } else { value_apart_from };
            DiffRow {
                what: name.trim_start_matches("x-kubernetes-").to_owned(),
                path,
                before: entries(before.as_ref(), after.as_ref()),
                after: entries(after.as_ref(), before.as_ref()),
            }
        }
    }
}

fn entries_of(list: Option<&Value>) -> &[Value] {
    list.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The CEL rules that the other side lacks, each with its settings.
fn rules_only_in(rules: Option<&Value>, other: Option<&Value>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for rule in entries_of(rules).iter().filter(|rule| !entries_of(other).contains(rule)) {
        let settings = rule.as_object().into_iter().flatten().filter(|(key, _)| *key != "rule");
        let settings: Vec<_> = settings
            .map(|(key, value)| format!("{key}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
            .collect();
        let text = rule["rule"].as_str().unwrap_or_default().trim().to_owned();
        entries.push(Entry { text, remark: (!settings.is_empty()).then(|| settings.join("; ")) });
    }
    entries
}

/// A keyword's value. Of two lists, such as enums, the entries that both have are reduced to an ellipsis.
fn value_apart_from(value: Option<&Value>, other: Option<&Value>) -> Vec<Entry> {
    let text = match (value, other) {
        (None, _) => return Vec::new(),
        (Some(Value::Array(entries)), Some(Value::Array(others))) => {
            let own: Vec<_> = entries.iter().filter(|entry| !others.contains(entry)).map(Value::to_string).collect();
            let shared = (own.len() < entries.len()).then(|| "…".to_owned());
            format!("[{}]", shared.into_iter().chain(own).collect::<Vec<_>>().join(", "))
        }
        (Some(value), _) => value.to_string(),
    };
    vec![Entry { text: clipped(&text, LONGEST_VALUE), remark: None }]
}
