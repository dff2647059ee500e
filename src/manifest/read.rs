//! Reading files: while the caller uses one batch, the next is parsed on all cores and the one after it is split.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{mem, panic};

use rayon::prelude::*;

use super::error::{Error, ErrorKind, ParseError};
use super::file::{self, File};
use super::parse::{self, Syntax};
use super::split::{Lists, Piece, Splitter};
use super::{Document, Location, limits, unpack, yaml};
use crate::json::Value;
use crate::threads;

const STREAM_BATCH_BYTES: usize = 1 << 20;
/// Several CRDs of a megabyte each, so that every core has one.
const LARGE_BATCH_BYTES: usize = 8 << 20;

/// Hands every object in `files` to `each`, in batches, in file order, on the calling thread.
///
/// A dump that is cut short is only known for one at its end, so an error may follow some batches.
pub fn stream<E: From<Error>>(files: Vec<File>, each: impl FnMut(Vec<Document>) -> Result<(), E>) -> Result<(), E> {
    stream_in_batches(files, STREAM_BATCH_BYTES, each)
}

/// As [`stream`], for objects as large as CRDs.
pub fn stream_large<E: From<Error>>(
    files: Vec<File>,
    each: impl FnMut(Vec<Document>) -> Result<(), E>,
) -> Result<(), E> {
    stream_in_batches(files, LARGE_BATCH_BYTES, each)
}

/// Every object under `paths`, in file order.
pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    stream_large(file::find(paths)?, |batch| {
        documents.extend(batch);
        Ok::<_, Error>(())
    })?;
    Ok(documents)
}

/// The only document of a plan or rules file, whatever it holds.
pub fn read_one(path: &Path) -> Result<Document, Error> {
    let source = File::named(path);
    only_document(&source).map_err(|error| error.in_file(&source.name))
}

/// The first document of a file, if it is short.
pub fn first_document(head: &[u8]) -> Option<Value> {
    const SHORT_BYTES: usize = 1024;
    let head = &head[..head.len().min(SHORT_BYTES)];
    let mut splitter = Splitter::new(Box::new(file::decoded(head)), limits::OBJECT, Lists::KeepWhole);
    let piece = splitter.next_piece().ok()??;
    parse::document(&piece.text, piece.syntax, limits::OBJECT).ok()
}

/// As [`read_all`] for text that is in memory already, on this thread. `name` stands for the file in locations.
pub fn read_text(name: &str, text: &[u8]) -> Result<Vec<Document>, Error> {
    let file = File::named(Path::new(name));
    let mut splitter = Splitter::new(Box::new(text), limits::OBJECT, Lists::Split);
    let mut documents = Vec::new();
    while let Some(piece) = splitter.next_piece().map_err(|error| error.in_file(&file.name))? {
        documents.extend(unpack::objects(&piece, &file).map_err(|error| error.in_file(&file.name))?);
    }
    Ok(documents)
}

/// The first document of a text, whatever it holds. Null if there is none.
pub fn read_value(name: &str, text: &str) -> Result<Value, Error> {
    let first = Splitter::new(Box::new(text.as_bytes()), limits::OBJECT, Lists::KeepWhole).next_piece();
    let parse = |piece: Piece| parse::document(&piece.text, piece.syntax, limits::OBJECT);
    first.and_then(|piece| piece.map_or(Ok(Value::Null), parse)).map_err(|error| error.in_file(&name.into()))
}

fn only_document(source: &File) -> Result<Document, ParseError> {
    let mut splitter = Splitter::new(source.open()?, limits::OWN_FILE, Lists::KeepWhole);
    let piece = splitter.next_piece()?.ok_or(ParseError { line: None, kind: ErrorKind::Empty })?;
    let value = parse::document(&piece.text, piece.syntax, limits::OWN_FILE)?;
    match splitter.next_piece()? {
        Some(second) => Err(ErrorKind::SecondDocument.at(second.text.line)),
        None => Ok(Document {
            value,
            location: Location { file: source.name.clone(), line: piece.text.line },
            helm_source: None,
        }),
    }
}

fn stream_in_batches<E: From<Error>>(
    sources: Vec<File>,
    batch_bytes: usize,
    mut each: impl FnMut(Vec<Document>) -> Result<(), E>,
) -> Result<(), E> {
    let Some(first_file) = sources.first().map(|source| source.name.clone()) else { return Ok(()) };
    let unreadable = |cause| ParseError::from(cause).in_file(&first_file);
    let (split_sender, split) = mpsc::sync_channel(1);
    let (parsed_sender, parsed) = mpsc::sync_channel(0);
    let splitting = spawn(move || split_into_batches(sources, batch_bytes, |batch| split_sender.send(batch).is_ok()))
        .map_err(unreadable)?;
    let parsing = spawn(move || split.into_iter().try_for_each(|batch| parsed_sender.send(parse_batch(batch)).ok()))
        .map_err(unreadable)?;
    for documents in parsed {
        let documents = documents?;
        if !documents.is_empty() {
            each(documents)?;
        }
    }
    join(parsing);
    Ok(join(splitting)?)
}

/// Not scoped: after an error, nobody should wait for a thread that waits for standard input.
fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> std::io::Result<JoinHandle<T>> {
    thread::Builder::new().stack_size(threads::stack_size()).spawn(work)
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
}

type Batch = Vec<(Piece, Arc<File>)>;

/// Splits until the input ends or `send` returns false.
fn split_into_batches(sources: Vec<File>, batch_bytes: usize, send: impl Fn(Batch) -> bool) -> Result<(), Error> {
    let mut batch = Batch::new();
    let mut weight = 0;
    for source in sources.into_iter().map(Arc::new) {
        let reader = source.open().map_err(|error| error.in_file(&source.name))?;
        let mut splitter = Splitter::new(reader, limits::OBJECT, Lists::Split);
        while let Some(piece) = splitter.next_piece().or_else(|error| source.fail_if_manifest(error).map(|()| None))? {
            weight += weight_of(&piece);
            batch.push((piece, source.clone()));
            if weight >= batch_bytes {
                weight = 0;
                if !send(mem::take(&mut batch)) {
                    return Ok(());
                }
            }
        }
    }
    send(batch);
    Ok(())
}

/// The bytes of a piece, counting those that its aliases may add.
fn weight_of(piece: &Piece) -> usize {
    let may_expand = piece.syntax == Syntax::Yaml && yaml::may_have_anchors(&piece.text.bytes);
    size_of::<Piece>() + piece.text.bytes.len() * if may_expand { limits::ALIAS_EXPANSION } else { 1 }
}

fn parse_batch(batch: Batch) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::with_capacity(batch.len());
    // Collected in order before any is looked at, so that the first error in the file is the one reported.
    let parsed: Vec<_> =
        batch.into_par_iter().map(|(piece, source)| (unpack::objects(&piece, &source), source)).collect();
    for (objects, source) in parsed {
        match objects {
            Ok(objects) => documents.extend(objects),
            Err(error) => source.fail_if_manifest(error)?,
        }
    }
    Ok(documents)
}
