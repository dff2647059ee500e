//! The objects that a piece of input holds.

use std::sync::Arc;

use super::error::{ErrorKind, ParseError};
use super::file::File;
use super::list::{ItemType, continues, is_list, is_list_cut_short, is_named, text};
use super::parse::{self, Syntax};
use super::split::Piece;
use super::{Document, Location, limits, lines};
use crate::json::Value;

pub fn objects(piece: &Piece, source: &File) -> Result<Vec<Document>, ParseError> {
    let mut value = parse::document(&piece.text, piece.syntax, limits::OBJECT)?;
    let mut unpacker = Unpacker { source, helm_source: &piece.helm_source, objects: Vec::with_capacity(1) };
    let line = piece.text.line;
    match &piece.item_of {
        Some(item_type) => {
            let item = if piece.syntax == Syntax::Yaml {
                value.as_array_mut().and_then(|items| items.first_mut()).map(Value::take)
            } else {
                Some(value)
            };
            unpacker.add_item(item.unwrap_or_default(), item_type, line)?;
        }
        None if value.is_null() || (source.in_folder && !is_meant_as_manifest(&value)) => {}
        None if is_list(&value) => unpacker.add_list(value, line, &lines::lines_of_items(piece))?,
        None => unpacker.add_object(value, line)?,
    }
    Ok(unpacker.objects)
}

/// Tells a manifest, even a faulty one, from `Chart.yaml`, `values.yaml` and the like.
fn is_meant_as_manifest(value: &Value) -> bool {
    let is_object = |value: &Value| {
        let type_keys = ["apiVersion", "kind"].iter().filter(|key| value.get(key).is_some()).count();
        type_keys == 2 || (type_keys == 1 && (is_named(value) || value.get("items").is_some()))
    };
    let is_array_of_objects = is_object(&value[0]) && is_named(&value[0]);
    is_object(value) || is_array_of_objects
}

struct Unpacker<'a> {
    source: &'a File,
    helm_source: &'a Option<Arc<str>>,
    objects: Vec<Document>,
}

impl Unpacker<'_> {
    fn add_list(&mut self, mut list: Value, line: usize, item_lines: &[usize]) -> Result<(), ParseError> {
        if continues(&list) {
            return Err(ErrorKind::ListContinues.at(line));
        }
        let item_type = ItemType::of(&list);
        match list["items"].take() {
            Value::Null => Ok(()),
            Value::Array(items) => {
                for (index, item) in items.into_iter().enumerate() {
                    self.add_item(item, &item_type, item_lines.get(index).copied().unwrap_or(line))?;
                }
                Ok(())
            }
            _ => Err(ErrorKind::Untyped("array under `items`").at(line)),
        }
    }

    fn add_item(&mut self, mut item: Value, item_type: &ItemType, line: usize) -> Result<(), ParseError> {
        let lacks_api_version = item.is_object() && text(&item, "apiVersion").is_none();
        let lacks_kind = item.is_object() && text(&item, "kind").is_none();
        match item_type {
            ItemType::Given { api_version, kind } => {
                if lacks_api_version {
                    item["apiVersion"] = api_version.as_str().into();
                }
                if lacks_kind {
                    item["kind"] = kind.as_str().into();
                }
            }
            ItemType::Unknown if lacks_api_version && lacks_kind => return Err(ErrorKind::ListKindComesLate.at(line)),
            _ => {}
        }
        if is_list(&item) { self.add_list(item, line, &[]) } else { self.add_object(item, line) }
    }

    fn add_object(&mut self, value: Value, line: usize) -> Result<(), ParseError> {
        if let Some(kind) = why_not_an_object(&value) {
            return Err(kind.at(line));
        }
        self.objects.push(Document {
            value,
            location: Location { file: self.source.name.clone(), line },
            helm_source: self.helm_source.clone(),
        });
        Ok(())
    }
}

fn why_not_an_object(value: &Value) -> Option<ErrorKind> {
    Some(match value {
        Value::Object(_) if is_list_cut_short(value) => ErrorKind::ListCutShort,
        Value::Object(_) => match (text(value, "apiVersion"), text(value, "kind")) {
            (None, None) => ErrorKind::Untyped("apiVersion and no kind"),
            (None, _) => ErrorKind::Untyped("apiVersion"),
            (_, None) => ErrorKind::Untyped("kind"),
            (Some(api_version), Some("Table")) if api_version.starts_with("meta.k8s.io/") => ErrorKind::Table,
            (Some("v1"), Some("Status")) if value["status"] == "Failure" => ErrorKind::FailedRequest,
            // A template whose actions are all inside strings is valid YAML.
            _ if text(&value["metadata"], "name").is_some_and(|name| name.contains("{{")) => ErrorKind::HelmTemplate,
            _ => return None,
        },
        Value::Array(_) if text(&value[0], "kind").is_some() => ErrorKind::BareArray,
        Value::Array(_) => ErrorKind::NotAnObject("an array"),
        Value::Null => ErrorKind::NotAnObject("nothing"),
        _ => ErrorKind::NotAnObject("plain text"),
    })
}
