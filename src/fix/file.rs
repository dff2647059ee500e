//! Converts the text of one file.

use super::additions::AdditionsOfCrd;
use super::changes::Changes;
use super::document::Converter;
use super::outcome::{FixedText, Left, Role, steps};
use crate::crd::object;
use crate::json::Value;
use crate::manifest::edit::{Editor, Step, split_documents};

const TEMPLATE: &str = "this is a template, which only its author can edit safely";
const ENCRYPTED: &str = "this document is encrypted with SOPS, and an edit would break its checksum";

/// Each document is converted on its own. One that cannot be edited stays as it is.
pub fn fix_text(changes: &Changes, additions: &[&AdditionsOfCrd], text: &str, role: Role<'_>) -> FixedText {
    let mut fixed = FixedText::default();
    if matches!(role, Role::Manifests | Role::Template) && additions.is_empty() && !changes.may_concern(text) {
        return fixed;
    }
    let (mut result, mut lines_before) = (String::with_capacity(text.len()), 0);
    for document in split_documents(text) {
        let one = fix_document(changes, additions, document, role);
        result += one.text.as_deref().unwrap_or(document);
        fixed.left.extend(one.left.into_iter().map(|left| Left { line: lines_before + left.line, ..left }));
        fixed.has_additions_of.extend(one.has_additions_of);
        lines_before += document.matches('\n').count();
    }
    FixedText { text: Some(result).filter(|result| result != text), ..fixed }
}

fn left_at(line: usize, reason: impl Into<String>) -> FixedText {
    FixedText { left: vec![Left { line, reason: reason.into() }], ..FixedText::default() }
}

fn fix_document(changes: &Changes, additions: &[&AdditionsOfCrd], text: &str, role: Role<'_>) -> FixedText {
    let editor = match Editor::open(text) {
        Ok(editor) => editor,
        Err(error) => {
            let Some(line) = changes.outdated_line_in(text) else { return FixedText::default() };
            let is_template = matches!(role, Role::Template) || text.contains("{{");
            return if is_template { left_at(line, TEMPLATE) } else { left_at(error.line, error.reason) };
        }
    };
    // A plan or a rules file names old versions and fields on purpose.
    if object::group_version(editor.value()).0 == "crdplan" {
        return FixedText::default();
    }
    let fix_patch = |patch: &str, target: &Value| fix_text(changes, &[], patch, Role::Patch(target));
    let mut converter = Converter::new(changes, additions, &fix_patch);
    let mut wanted = editor.value().clone();
    converter.document(&mut wanted, role);
    let Converter { moves, obstacles, has_additions_of, .. } = converter;
    let mut left: Vec<_> = (obstacles.into_iter())
        .map(|it| Left { line: editor.line_of(&steps(&it.path)) + it.lines_below, reason: it.reason })
        .collect();
    if wanted == *editor.value() {
        return FixedText { text: None, left, has_additions_of };
    }
    let first_line = editor.line_of(&[Step::Key("apiVersion".into())]);
    if matches!(role, Role::Template) {
        return left_at(first_line, TEMPLATE);
    } else if editor.value()["sops"]["mac"].is_string() {
        return left_at(first_line, ENCRYPTED);
    }
    match editor.rewrite(&wanted, &moves) {
        Ok(text) => FixedText { text: Some(text), left, has_additions_of },
        Err(error) => {
            left.push(Left { line: error.line, reason: error.reason });
            FixedText { left, ..FixedText::default() }
        }
    }
}
