//! Records each object's `metadata.generation` before a run stops watching at the gate.
//!
//! If the revisions are gone by the next run, only the generation shows how often an object was written meanwhile.

use anyhow::Result;

use crate::apply::context::Run;
use crate::crd::Crd;
use crate::json::{Value, json};
use crate::plan::at_risk::identified;
use crate::stored::saved_values::Reason;

pub async fn save_all(run: &Run<'_>, crd: &Crd) -> Result<()> {
    let saved = run.upgrade.saved;
    let save_one = async |object: Value| {
        if latest(run, &object)? != object["metadata"]["generation"].as_i64() {
            saved.add(Reason::Generation, &crd.name, identified(json!({}), &object))?;
        }
        Ok(saved.flush_if_many().await.map(|()| false)?)
    };
    run.session.for_each_object("save", crd, &save_one).await?;
    saved.flush().await
}

pub fn latest(run: &Run<'_>, object: &Value) -> Result<Option<i64>> {
    let record = run.upgrade.saved.of(Reason::Generation, object)?.pop();
    Ok(record.and_then(|record| record["metadata"]["generation"].as_i64()))
}
