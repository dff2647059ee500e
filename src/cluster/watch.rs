//! A watch on one resource. The server closes it once the handler that serves it is replaced.

use std::io;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::params::WatchParams;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::client::Deadlines;
use super::{ApiRequest, Cluster, Resource, Revision, revision_of};
use crate::json::{self, Value};

/// The server answers 429 until its watch cache has filled, which takes a moment after each change to a CRD. A cache
/// that needs a conversion webhook that is down never fills.
const OPEN_DEADLINE: Duration = Duration::from_secs(20);
const BUFFERED_EVENTS: usize = 64;

pub struct Watch {
    events: mpsc::Receiver<(Event, Instant)>,
    reader: JoinHandle<()>,
    seen_through: Revision,
    ended_at: Option<Instant>,
}

pub enum Event {
    Written(Value),
    /// The stream ended without an error. A proxy, or the server shedding a slow reader, ends it in the same way.
    Closed,
    /// The connection broke, or the server sent an error such as "too old resource version".
    Broken,
}

impl Cluster {
    /// Writes after `resource_version`, or from now on. None if the watch cannot be opened.
    pub async fn watch(&self, resource: &Resource, resource_version: Option<&str>) -> Option<Watch> {
        let from = match resource_version {
            Some(version) => version.parse().ok()?,
            None => self.current_revision(resource).await.ok()?,
        };
        let request = ApiRequest::watch(resource, &WatchParams::default(), &from.to_string()).ok()?;
        let cluster = self.with_deadlines(Deadlines::strict(self.deadlines.attempt.min(OPEN_DEADLINE)));
        let body = cluster.send(&request).await.ok()?;
        let (sender, events) = mpsc::channel(BUFFERED_EVENTS);
        Some(Watch { events, reader: tokio::spawn(read_events(body, sender)), seen_through: from, ended_at: None })
    }
}

/// Runs as a task of its own, so that the end of the stream is timed even while the caller waits for something else.
async fn read_events(body: Body, events: mpsc::Sender<(Event, Instant)>) {
    let mut lines = body.into_data_stream().map_err(io::Error::other).into_async_read().lines();
    let end = loop {
        let Some(line) = lines.next().await else { break Event::Closed };
        let Some(mut event) = line.ok().and_then(|line| json::parse(line.as_bytes()).ok()) else { break Event::Broken };
        match event["type"].as_str() {
            Some("ADDED" | "MODIFIED") => {
                events.send((Event::Written(event["object"].take()), Instant::now())).await.ok();
            }
            Some("DELETED" | "BOOKMARK") => {}
            _ => break Event::Broken,
        }
    };
    events.send((end, Instant::now())).await.ok();
}

impl Watch {
    /// Has no deadline of its own: callers set one.
    pub async fn next(&mut self) -> Event {
        let Some((event, received_at)) = self.events.recv().await else { return Event::Broken };
        match &event {
            Event::Written(object) => self.seen_through = revision_of(object).unwrap_or(self.seen_through),
            Event::Closed | Event::Broken => self.ended_at = Some(received_at),
        }
        event
    }

    /// Every write up to this revision has been returned by `next`, or came before the watch.
    pub fn seen_through(&self) -> Revision {
        self.seen_through
    }

    pub fn ended_at(&self) -> Option<Instant> {
        self.ended_at
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.reader.abort();
    }
}
