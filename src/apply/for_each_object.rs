//! Works through objects with bounded concurrency, going on past those that are refused.

use std::cell::RefCell;
use std::fmt::Write;

use anyhow::{Result, bail};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::apply::events::StopReason;
use crate::apply::session::Session;
use crate::cluster::{self, Revision};
use crate::crd::{Crd, ObjectName};
use crate::json::Value;
use crate::words::counted;

const MAX_NAMED: usize = 50;

pub enum Failure {
    /// Only this object failed, and the pass goes on. Holds the reason.
    Object(String),
    /// The pass cannot go on.
    Fatal(anyhow::Error),
}

impl From<cluster::Error> for Failure {
    fn from(error: cluster::Error) -> Self {
        match error.code() {
            Some(code) if code != 401 && !error.is_unauthorised() => Self::Object(error.to_string()),
            _ => Self::Fatal(error.into()),
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(error)
    }
}

/// Objects with something wrong: all are counted, and the first are named.
#[derive(Default)]
pub struct Problems {
    pub count: u64,
    named: Vec<String>,
}

impl Problems {
    pub fn add(&mut self, name: &ObjectName, problem: &str) {
        self.count += 1;
        if self.named.len() < MAX_NAMED {
            self.named.push(format!("{name}: {problem}"));
        }
    }

    pub fn list(&self, headline: &str) -> String {
        let mut named = self.named.clone();
        named.sort();
        let mut text = format!("{} {headline}:\n  {}", counted(self.count, "object"), named.join("\n  "));
        if self.count > named.len() as u64 {
            write!(text, "\n  and {} more", self.count - named.len() as u64).unwrap_or_default();
        }
        text
    }

    pub fn note(&self, session: &Session, headline: &str) {
        if self.count > 0 {
            session.say(&format!("  {}", self.list(headline)));
        }
    }

    pub fn warn(&self, session: &Session, headline: &str) {
        if self.count > 0 {
            session.say(&format!("warning: {}", self.list(headline)));
        }
    }

    /// Fails if there are any. `headline` continues a sentence that begins "3 objects".
    pub fn refuse(&self, headline: &str, advice: &str) -> Result<()> {
        if self.count > 0 {
            bail!(StopReason::ObjectsRefused { objects: self.list(headline), advice: advice.to_owned() });
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct PassResult {
    pub seen: u64,
    pub written: u64,
    pub problems: Problems,
    /// The resourceVersion of the list, from which a watch shows every later write.
    pub resource_version: Option<String>,
}

impl PassResult {
    pub fn revision(&self) -> Option<Revision> {
        self.resource_version.as_ref()?.parse().ok()
    }
}

impl Session {
    /// Calls `work` with each object of a CRD, in list order. `work` returns whether it wrote the object.
    pub async fn for_each_object<F>(&self, label: &str, crd: &Crd, work: impl FnMut(Value) -> F) -> Result<PassResult>
    where
        F: Future<Output = Result<bool, Failure>>,
    {
        self.for_each_object_as(label, crd, &crd.request_version().name, work).await
    }

    /// As `for_each_object`, through a version of the caller's choice.
    pub async fn for_each_object_as<F>(
        &self,
        label: &str,
        crd: &Crd,
        version: &str,
        work: impl FnMut(Value) -> F,
    ) -> Result<PassResult>
    where
        F: Future<Output = Result<bool, Failure>>,
    {
        let _turn = self.turn_for_pass().await;
        let objects = self.cluster.objects(crd, version)?;
        let meter = self.observer.meter(label);
        let mut listed = 0;
        let mut resource_version = None;
        let pages = stream::try_unfold(objects, async |mut objects| {
            anyhow::Ok(objects.next().await?.map(|page| (page, objects)))
        });
        let items = pages.map_ok(|page| {
            listed += page.items.len() as u64;
            meter.expect(listed + page.remaining.unwrap_or(0));
            resource_version.get_or_insert(page.resource_version);
            stream::iter(page.items).map(Ok)
        });
        let pass = self.for_each(items.try_flatten(), work, || meter.advance(1)).await?;
        Ok(PassResult { resource_version, ..pass })
    }

    /// After a request to stop or a fatal failure, no more objects are begun, and those in flight finish.
    pub async fn for_each<F>(
        &self,
        objects: impl Stream<Item = Result<Value>>,
        mut work: impl FnMut(Value) -> F,
        on_progress: impl Fn(),
    ) -> Result<PassResult>
    where
        F: Future<Output = Result<bool, Failure>>,
    {
        let fatal = RefCell::new(None);
        let may_go_on = || self.stop.check().is_ok() && fatal.borrow().is_none();
        let begun = objects.take_while(|_| std::future::ready(may_go_on())).map(|object| {
            let begun = object.map(|object| (ObjectName::of(&object), work(object)));
            async move {
                let (name, work) = begun?;
                let _turn = self.turn_for_object().await;
                anyhow::Ok((name, work.await))
            }
        });
        let mut results = std::pin::pin!(begun.buffer_unordered(self.options.concurrency));
        let mut pass = PassResult::default();
        while let Some(result) = results.next().await {
            pass.seen += 1;
            on_progress();
            match result {
                Ok((_, Ok(is_written))) => pass.written += u64::from(is_written),
                Ok((name, Err(Failure::Object(problem)))) => pass.problems.add(&name, &problem),
                Ok((name, Err(Failure::Fatal(error)))) => {
                    fatal.borrow_mut().get_or_insert(error.context(format!("at {name}")));
                }
                Err(error) => {
                    fatal.borrow_mut().get_or_insert(error);
                }
            }
        }
        self.stop.check()?;
        match fatal.take() {
            Some(error) => Err(error),
            None => Ok(pass),
        }
    }
}
