//! Why input could not be read. Messages never quote a value: objects can hold secrets.

use std::io;
use std::sync::Arc;

use super::display_name;
use crate::json::MAX_DEPTH;

/// Unreadable input: the file, the line where known, and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {kind}", display_name(.file), .line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct Error {
    pub(super) file: Arc<str>,
    pub(super) line: Option<usize>,
    pub(super) kind: ErrorKind,
}

/// An [`Error`] that does not know its file yet.
#[derive(Debug)]
pub struct ParseError {
    pub line: Option<usize>,
    pub kind: ErrorKind,
}

impl ParseError {
    pub fn in_file(self, file: &Arc<str>) -> Error {
        Error { file: file.clone(), line: self.line, kind: self.kind }
    }
}

impl From<io::Error> for ParseError {
    fn from(error: io::Error) -> Self {
        Self { line: None, kind: ErrorKind::Io(error) }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ErrorKind {
    #[error("cannot be read: {0}")]
    Io(io::Error),
    #[error("invalid YAML: {0}")]
    Yaml(String),
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("invalid YAML document separator: only a comment may follow `---`")]
    Separator,
    #[error("two documents run together: a top-level key is repeated; put a `---` line between them")]
    RunTogether,
    #[error("the file is cut short: it ends in the middle of a document")]
    CutShort,
    #[error("the dump is cut short: the list that starts here lacks its closing `kind: List`")]
    ListCutShort,
    #[error(
        "the dump is cut short: this list is one page, and its `metadata.continue` says that more follow; \
         dump it with `kubectl get`, or join all its pages with `jq '.items[]'`"
    )]
    ListContinues,
    #[error("this is the API server's answer to a request that failed, and not what was asked for; dump it again")]
    FailedRequest,
    #[error("this is an unrendered Helm template; render it first, as in `helm template CHART --include-crds`")]
    HelmTemplate,
    #[error("this is kubectl's table output, not YAML or JSON; run `kubectl get` again with `-o json` or `-o yaml`")]
    Table,
    #[error("not a Kubernetes object: expected a mapping with apiVersion and kind, found {0}")]
    NotAnObject(&'static str),
    #[error("not a Kubernetes object: it has no {0}")]
    Untyped(&'static str),
    #[error("the objects are in a bare array; put them under `items` in a `kind: List`, or write one after another")]
    BareArray,
    #[error("the document is too large for one object, and its items have no kind; if it is a list, put `kind` first")]
    ListKindComesLate,
    #[error("the document is too large: its size is over the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the document is too large: it is over the limit of {0} keys and values")]
    TooManyNodes(usize),
    #[error("the nesting is too deep: over the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("YAML aliases expand past the limit (an alias bomb?)")]
    AliasExpansion,
    #[error("it was given twice, but a pipe can be read only once; save it to a file first")]
    PipeReadTwice,
    #[error("the file is empty")]
    Empty,
    #[error("a second document starts here, and the file must hold only one")]
    SecondDocument,
}

impl ErrorKind {
    pub fn at(self, line: usize) -> ParseError {
        ParseError { line: Some(line), kind: self }
    }
}

pub fn invalid(reason: &str) -> ErrorKind {
    ErrorKind::Yaml(reason.into())
}
