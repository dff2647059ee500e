//! Checks a conversion with API requests alone.
//!
//! A read through the new version shows the way there, but no request shows that result converted back. So each value
//! of the stored object has to be found again in the converted one, under any path. A dry-run write through the new
//! version shows the other round trip, from the new version to the stored one and back.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;

use super::Conversion;
use crate::apply::for_each_object::{Failure, Problems};
use crate::apply::object_client::ObjectClient;
use crate::apply::webhook_probe::TRUST_FLAG;
use crate::cluster::{Tried, WriteMode, revision_of};
use crate::crd::object::shortfall::shortfalls;
use crate::crd::{FieldPath, ObjectName};
use crate::json::{Value, json};
use crate::simulate::round_trip::Deviation;
use crate::words::{counted, listed};

impl Conversion<'_> {
    pub(super) async fn check_through_server(&self) -> Result<String> {
        let session = self.session;
        let to = &self.to.name;
        let stored = self.dry_run_client(self.from);
        let untraced = RefCell::new(Problems::default());
        let check = async |object: Value| {
            let name = ObjectName::of(&object);
            let paths = stored.until_written(object, async |object: &Value| self.check_object(object).await).await?;
            if let Some(paths) = paths.filter(|paths| !paths.is_empty()) {
                untraced.borrow_mut().add(&name, &listed(paths));
            }
            Ok(false)
        };
        let pass = session.for_each_object("convert", self.crd, &check).await?;
        pass.problems.refuse("did not survive the webhook", &self.advice())?;

        let untraced = untraced.take();
        let objects = counted(pass.seen, "object");
        if untraced.count == 0 {
            return Ok(format!("{objects} went to {to} through the API server, and every value was found again"));
        }
        let headline = format!("had values that do not appear in {to}, so the webhook drops or transforms them");
        if !session.options.trusts_conversion_webhook {
            let advice = format!(
                "{} Only a direct call can tell which: run from where the webhook can be reached. Or go on with --allow-conversion-loss for these paths, or with {TRUST_FLAG}.",
                self.state()
            );
            untraced.refuse(&headline, &advice)?;
        }
        untraced.warn(session, &headline);
        Ok(format!("{objects} went to {to} through the API server; values of {} were not checked", untraced.count))
    }

    fn dry_run_client(&self, version: &crate::crd::Version) -> ObjectClient<'_> {
        ObjectClient::custom(self.cx, self.crd, &version.name, WriteMode::DryRun)
    }

    /// Returns the paths whose values were not found in the converted object.
    async fn check_object(&self, original: &Value) -> Result<Tried<Vec<FieldPath>>, Failure> {
        let client = self.dry_run_client(self.to);
        let found = client.cluster.get_object(&client.resource, &ObjectName::of(original)).await?;
        let Some(converted) = found.filter(|converted| revision_of(converted) == revision_of(original)) else {
            return Ok(Tried::Conflict);
        };
        match client.patch_metadata(&converted, json!({})).await {
            Ok(Tried::Conflict) => return Ok(Tried::Conflict),
            Ok(Tried::Done(returned)) => {
                let lost = self.lost_paths(self.to, &converted, &returned);
                if !lost.is_empty() {
                    let (lost, from) = (listed(lost), &self.from.name);
                    return Err(Failure::Object(format!("loses or changes {lost} on the way back to {from}")));
                }
            }
            Err(Failure::Object(refusal)) if self.becomes_storage => {
                return Err(Failure::Object(format!("could not be written as {}: {refusal}", self.to.name)));
            }
            // An object need not be valid in a version that it is never stored in.
            Err(Failure::Object(_)) => {}
            Err(fatal) => return Err(fatal),
        }
        let mut gone = self.deviations(self.from, original, &converted);
        gone.retain(|(_, deviation)| !matches!(deviation, Deviation::Respelled | Deviation::ZeroOmitted));
        Ok(Tried::Done(not_found_again(original, gone.into_iter().map(|(path, _)| path).collect(), &converted)))
    }
}

/// Those of the `changed` paths of `original` with a value that is not among the new values of `converted`. Each new
/// value accounts for one old value only.
fn not_found_again(original: &Value, mut changed: Vec<FieldPath>, converted: &Value) -> Vec<FieldPath> {
    let mut unclaimed = BTreeMap::<String, usize>::new();
    for new in shortfalls(converted, original) {
        for scalar in scalars_at(&new.path, converted) {
            *unclaimed.entry(scalar).or_default() += 1;
        }
    }
    let mut claim = |scalar: &String| match unclaimed.get_mut(scalar) {
        Some(count @ 1..) => {
            *count -= 1;
            true
        }
        _ => false,
    };
    changed.retain(|path| !scalars_at(path, original).iter().all(&mut claim));
    changed
}

/// Each as JSON text.
fn scalars_at(path: &FieldPath, object: &Value) -> Vec<String> {
    let mut scalars = Vec::new();
    let mut pending: Vec<_> = path.get(object).into_iter().collect();
    while let Some(value) = pending.pop() {
        match value {
            Value::Null => {}
            Value::Object(fields) => pending.extend(fields.values()),
            Value::Array(items) => pending.extend(items),
            scalar => scalars.push(scalar.to_string()),
        }
    }
    scalars
}

#[test]
fn a_moved_value_is_found_again_but_accounts_for_no_other() {
    let original = json!({"spec": {"same": 1, "wait": 5, "seats": 5, "stops": [{"at": "a"}], "delay": "5m"}});
    let converted = json!({"spec": {"same": 1, "dwell": 5, "route": {"names": ["a"]}, "seconds": 300}});
    let changed = shortfalls(&original, &converted).into_iter().map(|found| found.path).collect();
    assert_eq!(listed(not_found_again(&original, changed, &converted)), listed(["spec.delay", "spec.wait"]));
}
