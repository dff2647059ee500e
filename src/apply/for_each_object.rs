//! Works through objects with bounded concurrency, going on past those that are refused.

use std::fmt::Write;

use anyhow::{Result, bail};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::apply::session::Session;
use crate::cluster::{self, WholeObjects};
use crate::crd::ObjectName;
use crate::json::Value;
use crate::words::counted;

const MAX_NAMED: usize = 50;

pub enum Failure {
    /// This object cannot be dealt with. The others can.
    Object(String),
    Fatal(anyhow::Error),
}

impl From<cluster::Error> for Failure {
    fn from(error: cluster::Error) -> Self {
        match error.code() {
            Some(code) if code != 401 && !error.is_unauthorised() => Self::Object(error.without_values()),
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

    /// An error if there are any. `headline` goes on from "3 objects".
    pub fn refuse(&self, headline: &str, advice: &str) -> Result<()> {
        if self.count > 0 {
            bail!("{}\n{advice}", self.list(headline));
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Tally {
    pub seen: u64,
    pub written: u64,
    pub problems: Problems,
    /// That of the list, from which a watch can go on.
    pub resource_version: Option<String>,
}

impl Session {
    /// Calls `work` in list order. It says whether it wrote the object.
    pub async fn each_object<F>(
        &self,
        label: &str,
        objects: WholeObjects,
        work: impl FnMut(Value) -> F,
    ) -> Result<Tally>
    where
        F: Future<Output = Result<bool, Failure>>,
    {
        let (meter, mut total, mut resource_version) = (self.console.meter(label), 0, None);
        let pages = stream::try_unfold(objects, async |mut objects| {
            anyhow::Ok(objects.next().await?.map(|page| (page, objects)))
        });
        let items = pages.map_ok(|page| {
            total += page.items.len() as u64;
            meter.expect(total + page.remaining.unwrap_or(0));
            resource_version.get_or_insert(page.resource_version);
            stream::iter(page.items).map(Ok)
        });
        let tally = self.each(items.try_flatten(), work, || meter.advance(1)).await?;
        Ok(Tally { resource_version, ..tally })
    }

    /// After a stop or a fatal failure it begins no more, and lets those in flight finish.
    pub async fn each<F>(
        &self,
        objects: impl Stream<Item = Result<Value>>,
        mut work: impl FnMut(Value) -> F,
        tick: impl Fn(),
    ) -> Result<Tally>
    where
        F: Future<Output = Result<bool, Failure>>,
    {
        let (mut tally, fatal) = (Tally::default(), std::cell::RefCell::new(None));
        let wanted = objects.take_while(|_| std::future::ready(self.stop.check().is_ok() && fatal.borrow().is_none()));
        let begun = wanted.map(|object| {
            let begun = object.map(|object| (ObjectName::of(&object), work(object)));
            async move {
                let (name, work) = begun?;
                anyhow::Ok((name, work.await))
            }
        });
        let mut results = std::pin::pin!(begun.buffer_unordered(self.options.concurrency));
        while let Some(result) = results.next().await {
            tally.seen += 1;
            tick();
            match result {
                Ok((_, Ok(is_written))) => tally.written += u64::from(is_written),
                Ok((name, Err(Failure::Object(problem)))) => tally.problems.add(&name, &problem),
                Ok((name, Err(Failure::Fatal(error)))) => {
                    _ = fatal.borrow_mut().get_or_insert(error.context(format!("at {name}")))
                }
                Err(error) => _ = fatal.borrow_mut().get_or_insert(error),
            }
        }
        self.stop.check()?;
        fatal.take().map_or(Ok(tally), Err)
    }
}
