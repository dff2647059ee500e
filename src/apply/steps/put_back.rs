//! The passes of `verify` that put back what the server took out of crdplan's own writes.

use anyhow::Result;

use crate::apply::context::StepContext;
use crate::apply::for_each_object::Failure;
use crate::apply::saved::conversion;
use crate::apply::writer::Writer;
use crate::cluster::{Tried, WriteMode};
use crate::crd::Crd;
use crate::crd::object::shortfall::shortfalls;
use crate::json::Value;
use crate::rules::moves::MissingValues;
use crate::stored::saved_values::Reason;
use crate::words::{counted, listed};

const ADVICE: &str = "`crdplan saved` prints the values. Correct these or what refuses them and run the same command again, or add --missing-values accept.";

/// What a mutating admission webhook removed from a write, which stopped an earlier run.
pub async fn restore_dropped_by_server(cx: &StepContext<'_>, crd: &Crd) -> Result<()> {
    let mut records = cx.run.upgrade.saved.all_of(Reason::Dropped)?;
    records.retain(|record| record.crd == crd.name);
    // A value that was put back once, and has gone again, was removed by a client.
    let due = &records[cx.run.progress_of(&crd.name).dropped_put_back.unwrap_or(0).min(records.len())..];
    if due.is_empty() {
        return Ok(());
    }
    // A transform has put the values of its rules back already.
    let rules = cx.run.upgrade.timeline.crd(&crd.name).all_rules();
    put_back(cx, crd, "the server had dropped", |object| {
        let mut restored = object.clone();
        let is_its_own = |dropped: &&Value| dropped["metadata"]["uid"] == object["metadata"]["uid"];
        for mut dropped in due.iter().map(|record| &record.object).filter(is_its_own).cloned() {
            let mut missing = shortfalls(&dropped, object);
            missing.retain(|found| found.is_missing);
            missing
                .extract_if(.., |found| rules.iter().any(|rule| rule.changes(&found.path)))
                .for_each(|found| drop(found.path.remove(&mut dropped)));
            // Lists are paired by position, which holds only while nothing else in them has changed.
            if shortfalls(&dropped, object).iter().any(|found| !found.is_missing) && !missing.is_empty() {
                let paths = listed(missing.iter().map(|found| &found.path));
                return Err(Failure::Object(format!(
                    "{paths}: the server dropped it, and the object has been edited since"
                )));
            }
            if !missing.is_empty() {
                restored.fill_in(dropped);
            }
        }
        Ok(restored)
    })
    .await?;
    cx.run.edit_progress(&crd.name, |progress| progress.dropped_put_back = Some(records.len()));
    Ok(())
}

/// In a rollback: what the conversion webhook dropped or added on the way there and back.
pub async fn restore_converted(cx: &StepContext<'_>, crd: &Crd) -> Result<()> {
    let mut lossy = cx.allowed_conversion_losses();
    lossy.extend(cx.run.progress_of(&crd.name).dropped_by_webhook);
    put_back(cx, crd, "the conversion webhook had changed", |object| Ok(conversion::restored(cx.run, object, &lossy)?))
        .await
}

async fn put_back(
    cx: &StepContext<'_>,
    crd: &Crd,
    whose: &str,
    restored: impl Fn(&Value) -> Result<Value, Failure>,
) -> Result<()> {
    if cx.session.options.missing_values == MissingValues::Accept {
        return Ok(());
    }
    let writer = Writer::new(cx, crd, WriteMode::Persist);
    let attempt = async |object: &Value| {
        let restored = restored(object)?;
        if restored == *object {
            return Ok(Tried::Done(false));
        }
        Ok(writer.replace(object, &restored, &[]).await?.map(|_| true))
    };
    let update = async |object: Value| Ok(writer.objects.until_written(object, &attempt).await? == Some(true));
    let pass = cx.session.for_each_object("restore", crd, &update).await?;
    if pass.written > 0 {
        cx.session.say(&format!("  put back what {whose} in {}", counted(pass.written, "object")));
    }
    pass.problems.refuse("lack values that could not be put back", ADVICE)
}
