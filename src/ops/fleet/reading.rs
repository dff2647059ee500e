//! Reads many clusters, several at a time.

use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::Result;
use glob::Pattern;

use super::saving::Saved;
use super::selection::select;
use crate::cluster::{self, Connection};
use crate::progress::{Meter, Progress};
use crate::{address, threads};

/// Each one holds its CRDs and a page of objects in memory.
const CLUSTERS_AT_ONCE: usize = 8;

pub enum ReadingEvent<'a> {
    Began {
        clusters: usize,
    },
    Warning {
        context: &'a str,
        message: &'a str,
    },
    /// With the whole error, if it failed.
    Finished {
        context: &'a str,
        error: Option<&'a anyhow::Error>,
    },
    Saved(Saved<'a>),
}

pub type Notify<'a> = &'a (dyn Fn(ReadingEvent<'_>) + Sync);

/// The kubeconfig's contexts that match, in the order of the patterns.
pub fn contexts(patterns: &[Pattern], connection: &Connection) -> Result<Vec<String>> {
    connection.check_each_context_decides_its_server()?;
    select(patterns, &connection.context_names()?, "the kubeconfig")
}

/// The result of `read` for each context, in their order. A cluster that fails does not stop the others.
pub fn read_each<T: Send>(
    contexts: &[String],
    connection: &Connection,
    notify: Notify<'_>,
    read: impl Fn(&Connection, &dyn Progress) -> Result<T> + Sync,
) -> Result<Vec<Result<T>>> {
    notify(ReadingEvent::Began { clusters: contexts.len() });
    in_parallel(contexts, |context| {
        let result = read(&connection.for_context(context), &WarningsOnly { context, notify });
        notify(ReadingEvent::Finished { context, error: result.as_ref().err() });
        result
    })
}

/// The results are in the order of the items.
pub(super) fn in_parallel<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Result<Vec<T>> {
    let waiting = Mutex::new(items.iter().enumerate());
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
    // These threads wait for servers, so they are not those of the pool that computes.
    let mut results = thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..CLUSTERS_AT_ONCE.min(items.len()) {
            let work = || std::iter::from_fn(next).map(|(position, item)| (position, work(item))).collect::<Vec<_>>();
            workers.push(thread::Builder::new().stack_size(threads::stack_size()).spawn_scoped(scope, work)?);
        }
        let joined =
            workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        anyhow::Ok(joined.flatten().collect::<Vec<_>>())
    })?;
    results.sort_by_key(|(position, _)| *position);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// For the folder and the report, which are shared. A server, a webhook or Helm can quote any value in an error, so
/// none of their words are kept.
pub fn cause_to_keep(error: &anyhow::Error, show_values: bool) -> String {
    if show_values {
        return address::scrub(&format!("{error:#}")).into_owned();
    }
    let cause = match error.chain().find_map(|cause| cause.downcast_ref::<cluster::Error>()) {
        Some(cluster::Error::Credentials(_)) => "there were no credentials for it".into(),
        Some(error) => match error.code().and_then(|code| http::StatusCode::from_u16(code).ok()) {
            Some(status) => format!("its API server answered {status}"),
            None => "its API server gave no usable answer".into(),
        },
        None => "it could not be checked".into(),
    };
    format!("{cause}; the whole error was printed on standard error")
}

/// A fleet's progress is counted in clusters, and not in objects.
struct WarningsOnly<'a> {
    context: &'a str,
    notify: Notify<'a>,
}

impl Progress for WarningsOnly<'_> {
    fn meter(&self, _: &str) -> Box<dyn Meter> {
        Box::new(Unwatched)
    }

    fn warn(&self, message: &str) {
        (self.notify)(ReadingEvent::Warning { context: self.context, message });
    }
}

struct Unwatched;

impl Meter for Unwatched {
    fn expect(&self, _: u64) {}

    fn advance(&self, _: u64) {}
}
