//! A watch on one resource. The server closes it once the handler that serves it is replaced.

use std::io;
use std::pin::Pin;

use futures::{AsyncBufReadExt, Stream, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::core::params::{ListParams, WatchParams};

use super::{Cluster, Error, Request, Resource};
use crate::json::{self, Value};

pub struct Watch {
    lines: Pin<Box<dyn Stream<Item = io::Result<String>> + Send>>,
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
            Some(version) => version.to_owned(),
            None => {
                let list =
                    self.call(Request::list(resource, None, &ListParams::default().limit(1)).ok()?).await.ok()?;
                list["metadata"]["resourceVersion"].as_str()?.to_owned()
            }
        };
        self.open_watch(resource, &WatchParams::default(), &from).await.ok()
    }

    /// The server answers 429 until its watch cache has filled, as after each change to a CRD, so this retries.
    async fn open_watch(&self, resource: &Resource, params: &WatchParams, from: &str) -> Result<Watch, Error> {
        let body = self.send(&Request::watch(resource, params, from)?).await?;
        let lines = body.into_data_stream().map_err(io::Error::other).into_async_read().lines();
        Ok(Watch { lines: Box::pin(lines) })
    }
}

impl Watch {
    /// Has no deadline of its own: callers set one.
    pub async fn next(&mut self) -> Event {
        while let Some(line) = self.lines.next().await {
            let Some(mut event) = line.ok().and_then(|line| json::parse(line.as_bytes()).ok()) else {
                return Event::Broken;
            };
            match event["type"].as_str() {
                Some("ADDED" | "MODIFIED") => return Event::Written(event["object"].take()),
                Some("DELETED" | "BOOKMARK") => {}
                _ => return Event::Broken,
            }
        }
        Event::Closed
    }
}
