//! Paths to fields, such as `spec.ports[].label`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::json::Value;

/// One step from a value to its children.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    /// A named key.
    Field(String),
    /// One element of a list: `[2]`.
    Index(usize),
    /// Every element of a list: `[]`.
    EachItem,
    /// Every value of a map: `*`.
    EachValue,
}

impl Segment {
    pub fn is_wildcard(&self) -> bool {
        matches!(self, Self::EachItem | Self::EachValue)
    }

    /// Whether the two can lead to the same child.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::EachItem, Self::Index(_)) | (Self::Index(_), Self::EachItem) => true,
            (Self::EachValue, Self::Field(_)) | (Self::Field(_), Self::EachValue) => true,
            _ => self == other,
        }
    }
}

/// A path from the root of an object. It is *concrete* when it has no wildcard.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(pub Vec<Segment>);

impl FieldPath {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn of(names: &[&str]) -> Self {
        Self(names.iter().map(|name| Segment::Field((*name).to_owned())).collect())
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn join(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    pub fn field(&self, name: &str) -> Self {
        self.join(Segment::Field(name.to_owned()))
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.split_last().map(|(_, rest)| Self(rest.to_vec()))
    }

    /// The last segment, if it is a key.
    pub fn name(&self) -> Option<&str> {
        match self.0.last()? {
            Segment::Field(name) => Some(name),
            _ => None,
        }
    }

    /// The keys that lead from the root of an OpenAPI schema to the node for this path.
    pub fn schema_keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flat_map(|segment| match segment {
            Segment::Field(name) => vec!["properties", name],
            Segment::EachValue => vec!["additionalProperties"],
            Segment::EachItem | Segment::Index(_) => vec!["items"],
        })
    }

    pub fn begins_with(&self, name: &str) -> bool {
        matches!(self.0.first(), Some(Segment::Field(first)) if first == name)
    }

    /// Whether `other` is this path or lies below it, with wildcards matching on either side.
    pub fn contains(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len() && self.touches(other)
    }

    /// Whether either path contains the other.
    pub fn touches(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a.overlaps(b))
    }

    /// The value at a concrete path.
    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, segment| match segment {
            Segment::Field(name) => value.as_object()?.get(name),
            Segment::Index(index) => value.as_array()?.get(*index),
            _ => None,
        })
    }

    pub fn get_mut<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(root, |value, segment| match segment {
            Segment::Field(name) => value.as_object_mut()?.get_mut(name),
            Segment::Index(index) => value.as_array_mut()?.get_mut(*index),
            _ => None,
        })
    }

    /// Takes the value at a concrete path out of its parent.
    pub fn remove(&self, root: &mut Value) -> Option<Value> {
        match (self.parent()?.get_mut(root)?, self.0.last()?) {
            (Value::Object(fields), Segment::Field(name)) => fields.remove(name),
            (Value::Array(items), Segment::Index(index)) if *index < items.len() => Some(items.remove(*index)),
            _ => None,
        }
    }

    /// Calls `visit` with each value that the path reaches.
    pub fn visit<'a>(&self, root: &'a Value, visit: &mut impl FnMut(&'a Value)) {
        fn walk<'a>(rest: &[Segment], value: &'a Value, visit: &mut impl FnMut(&'a Value)) {
            let Some((first, rest)) = rest.split_first() else { return visit(value) };
            match (first, value) {
                (Segment::Field(name), Value::Object(fields)) if let Some(child) = fields.get(name) => {
                    walk(rest, child, visit)
                }
                (Segment::Index(index), Value::Array(items)) if let Some(item) = items.get(*index) => {
                    walk(rest, item, visit)
                }
                (Segment::EachValue, Value::Object(fields)) => {
                    for child in fields.values() {
                        walk(rest, child, visit);
                    }
                }
                (Segment::EachItem, Value::Array(items)) => {
                    for item in items {
                        walk(rest, item, visit);
                    }
                }
                _ => {}
            }
        }
        walk(&self.0, root, visit);
    }

    /// The first value that the path reaches and `wanted` accepts.
    pub fn find<'a>(&self, root: &'a Value, wanted: impl Fn(&Value) -> bool) -> Option<&'a Value> {
        let mut found = None;
        self.visit(root, &mut |value| {
            if found.is_none() && wanted(value) {
                found = Some(value);
            }
        });
        found
    }

    /// The concrete paths of the values that this one reaches, in document order.
    pub fn expand(&self, root: &Value) -> Vec<Self> {
        let mut reached = vec![(Self::root(), root)];
        for segment in &self.0 {
            let mut next = Vec::new();
            for (path, value) in reached {
                let children: Vec<(Segment, &Value)> = match (segment, value) {
                    (Segment::EachValue, Value::Object(fields)) => {
                        fields.iter().map(|(k, v)| (Segment::Field(k.to_string()), v)).collect()
                    }
                    (Segment::EachItem, Value::Array(items)) => {
                        items.iter().enumerate().map(|(i, v)| (Segment::Index(i), v)).collect()
                    }
                    (Segment::Field(name), Value::Object(fields)) => {
                        fields.get(name).map(|v| (segment.clone(), v)).into_iter().collect()
                    }
                    (Segment::Index(i), Value::Array(items)) => {
                        items.get(*i).map(|v| (segment.clone(), v)).into_iter().collect()
                    }
                    _ => Vec::new(),
                };
                next.extend(children.into_iter().map(|(step, child)| (path.join(step), child)));
            }
            reached = next;
        }
        reached.into_iter().map(|(path, _)| path).collect()
    }
}

/// Concrete paths, each with all that lies below it.
#[derive(Default)]
pub struct Subtrees<'a>(foldhash::HashSet<&'a [Segment]>);

impl<'a> Subtrees<'a> {
    pub fn add(&mut self, path: &'a FieldPath) {
        self.0.insert(&path.0);
    }

    pub fn contain(&self, path: &FieldPath) -> bool {
        (0..=path.0.len()).any(|depth| self.0.contains(&path.0[..depth]))
    }
}

impl<'a> FromIterator<&'a FieldPath> for Subtrees<'a> {
    fn from_iter<I: IntoIterator<Item = &'a FieldPath>>(paths: I) -> Self {
        Self(paths.into_iter().map(|path| path.0.as_slice()).collect())
    }
}

/// A concrete path that lives on the stack of a recursive walk, so that descending allocates nothing.
#[derive(Clone, Copy)]
pub enum Trail<'a> {
    Root,
    Field(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

impl Trail<'_> {
    pub fn to_path(self) -> FieldPath {
        let (parent, last) = match self {
            Self::Root => return FieldPath::root(),
            Self::Field(parent, name) => (parent, Segment::Field(name.to_owned())),
            Self::Index(parent, index) => (parent, Segment::Index(index)),
        };
        let mut path = parent.to_path();
        path.0.push(last);
        path
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bare = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-/$@:".contains(c));
        for (position, segment) in self.0.iter().enumerate() {
            let dot = if position == 0 { "" } else { "." };
            match segment {
                Segment::Field(name) if bare(name) => write!(f, "{dot}{name}")?,
                Segment::Field(name) => write!(f, "[{}]", Value::from(name.as_str()))?,
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::EachItem => f.write_str("[]")?,
                Segment::EachValue => write!(f, "{dot}*")?,
            }
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a field path: {cause}")]
pub struct PathError {
    text: String,
    cause: &'static str,
}

impl FromStr for FieldPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let mut segments = Vec::new();
        let mut rest = text;
        while !rest.is_empty() {
            let (segment, after) =
                next_segment(rest, segments.is_empty()).map_err(|cause| PathError { text: text.to_owned(), cause })?;
            segments.push(segment);
            rest = after;
        }
        Ok(Self(segments))
    }
}

fn next_segment(text: &str, is_first: bool) -> Result<(Segment, &str), &'static str> {
    if let Some(inside) = text.strip_prefix('[').or_else(|| text.strip_prefix(".[")) {
        if let Some((name, rest)) = quoted(inside)? {
            return Ok((Segment::Field(name), rest.strip_prefix(']').ok_or("`]` must follow a quoted key")?));
        }
        return match inside.split_once(']').ok_or("`[` is never closed")? {
            ("" | "*", rest) => Ok((Segment::EachItem, rest)),
            (digits, rest) => Ok((
                Segment::Index(digits.parse().map_err(|_| "brackets hold nothing, a number or a quoted key")?),
                rest,
            )),
        };
    }
    let text = match text.strip_prefix('.') {
        Some(after_dot) => after_dot,
        None if is_first => text,
        None => return Err("a `.` is missing between two keys"),
    };
    if let Some((name, rest)) = quoted(text)? {
        return Ok((Segment::Field(name), rest));
    }
    let mut name = String::new();
    let mut chars = text.chars();
    while !chars.as_str().is_empty() && !chars.as_str().starts_with(['.', '[']) {
        match chars.next() {
            Some('\\') => name.push(chars.next().ok_or("it ends in a backslash")?),
            other => name.extend(other),
        }
    }
    match name.as_str() {
        "" => Err("a key is empty"),
        "*" if text.starts_with('*') => Ok((Segment::EachValue, chars.as_str())),
        _ => Ok((Segment::Field(name), chars.as_str())),
    }
}

fn quoted(text: &str) -> Result<Option<(String, &str)>, &'static str> {
    const UNCLOSED: &str = "a quoted key is never closed";
    if let Some(inside) = text.strip_prefix('\'') {
        let (name, rest) = inside.split_once('\'').ok_or(UNCLOSED)?;
        return Ok(Some((name.to_owned(), rest)));
    }
    if !text.starts_with('"') {
        return Ok(None);
    }
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let name = strings.next().and_then(Result::ok).ok_or(UNCLOSED)?;
    Ok(Some((name, &text[strings.byte_offset()..])))
}

impl Serialize for FieldPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for FieldPath {
    fn schema_name() -> Cow<'static, str> {
        "FieldPath".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "description": "Keys joined by dots; [] is every list element, * every map value, [\"a.b\"] a key with dots."})
    }
}

#[cfg(test)]
mod tests {
    use crate::json::json;

    use super::*;

    fn path(text: &str) -> FieldPath {
        text.parse().unwrap()
    }

    #[test]
    fn every_spelling_of_a_dotted_key_is_the_same_path() {
        for text in [r#"spec["a.b"].c"#, "spec['a.b'].c", r#"spec."a.b".c"#, r"spec.a\.b.c", r#".spec.["a.b"].c"#] {
            assert_eq!(path(text), FieldPath::of(&["spec", "a.b", "c"]), "{text}");
        }
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in ["a..b", "a[", "a[x]", "a[]b", "a.", r#"a["b"#, "a\\", "a[-1]"] {
            assert!(text.parse::<FieldPath>().is_err(), "{text}");
        }
    }

    #[test]
    fn any_path_reads_back_from_its_text() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet = ['a', '.', '[', ']', '"', '\'', '\\', '*', 'é', '\n', '0', ' '];
        for _ in 0..20_000 {
            let text: String = (0..random.usize(0..8)).filter_map(|_| random.choice(alphabet)).collect();
            let with_key = FieldPath(vec![Segment::Field(text.clone()), Segment::EachItem, Segment::EachValue]);
            for original in text.parse().into_iter().chain([with_key]) {
                assert_eq!(path(&original.to_string()), original, "{text:?}");
            }
        }
    }

    #[test]
    fn wildcards_reach_through_lists_and_maps() {
        let object = json!({"a": [{"m": {"x": {"v": 1}, "y": {}}}, {"m": {"z": {"v": 2}}}]});
        assert_eq!(path("a[].m.*.v").expand(&object), [path("a[0].m.x.v"), path("a[1].m.z.v")]);
        assert!(path("a[].m").contains(&path("a[1].m.z")));
        assert!(!path("a[].m.z").contains(&path("a[1].m")));
    }
}
