//! Creates the copy of one object, or brings it up to date.

use std::collections::BTreeSet;

use crate::apply::context::StepContext;
use crate::apply::field_managers;
use crate::apply::for_each_object::Failure;
use crate::apply::object_client::ObjectClient;
use crate::apply::session::Session;
use crate::apply::steps::new_object::{managers_of, write_status};
use crate::check::objects_stranded;
use crate::cluster::{FIELD_MANAGER, Past, Resource, Revision, Tried, WriteMode, revision_of};
use crate::crd::object::{self, managed_fields};
use crate::crd::{Crd, ObjectName};
use crate::json::{Value, json};
use crate::loss::LossPolicy;
use crate::rules::copy::{Copier, content_hash, is_copied, note_written, origin_of, same_content, updated, was_edited};
use crate::rules::moves::MissingValues;
use crate::rules::removed_paths;
use crate::simulate::Server;
use crate::stored::annotations::upgrade_copy;

/// What shows whether the first pass saw an original.
#[derive(Clone, Copy)]
pub struct FirstPass {
    /// The revision of the list that it worked through.
    pub revision: Revision,
    pub is_in_backup: bool,
}

pub fn accepts_loss(session: &Session) -> bool {
    session.options.missing_values == MissingValues::Accept
}

pub struct CopyWriter<'a> {
    session: &'a Session,
    copier: Copier<'a>,
    originals: Resource,
    copies: ObjectClient<'a>,
    server: Server,
    /// Helm creates these. It would take a copy for its own object, and leave it as it is.
    made_by_chart: Option<&'a BTreeSet<ObjectName>>,
    /// Whether an object may stay without a copy, where the rule's `when` is false.
    may_leave_objects: bool,
}

impl<'a> CopyWriter<'a> {
    pub fn new(cx: &StepContext<'a>, source: &Crd, copier: Copier<'a>) -> Self {
        let session = cx.session;
        Self {
            session,
            copier,
            originals: Resource::of(source, &source.request_version().name),
            copies: ObjectClient::custom(
                cx,
                copier.destination,
                &copier.destination.request_version().name,
                WriteMode::Persist,
            ),
            server: Server::new(copier.destination.clone(), session.kube_version),
            may_leave_objects: cx.timeline.accepted(&objects_stranded::CHECK).next().is_some() || accepts_loss(session),
            made_by_chart: cx
                .run
                .upgrade
                .plan
                .helm
                .as_ref()
                .and_then(|helm| helm.objects.get(&copier.destination.name)),
        }
    }

    /// `first_pass` is None in the first pass itself. Returns whether the copy's content was written.
    pub async fn copy(&self, original: &Value, first_pass: Option<FirstPass>) -> Result<bool, Failure> {
        let name = self.copier.name_of_copy(&ObjectName::of(original));
        if object::is_being_deleted(original) || self.made_by_chart.is_some_and(|names| names.contains(&name)) {
            return Ok(false);
        }
        if !is_copied(self.copier.when, original).map_err(|problem| Failure::Object(problem.to_string()))? {
            let problem = "the rule's `when` is false for it; --missing-values accept leaves it in the old CRD";
            return if self.may_leave_objects { Ok(false) } else { Err(Failure::Object(problem.into())) };
        }
        let wanted = self.wanted_copy(original)?;
        let cluster = &self.session.cluster;
        let (mut existing, is_new) = match cluster.get_object(&self.copies.resource, &name).await? {
            Some(existing) => (existing, false),
            None => {
                // If the first pass made a copy, a client has deleted it, and it must not come back.
                if let Some(first_pass) = first_pass
                    && self.existed_at(original, first_pass).await?
                {
                    return Ok(false);
                }
                let mut new = wanted.clone();
                note_written(&mut new, 1);
                match self.copies.create(&new).await? {
                    Tried::Done(created) => (created, true),
                    // The request may have been sent twice, with the first answer lost.
                    Tried::Conflict => (
                        cluster
                            .get_object(&self.copies.resource, &name)
                            .await?
                            .ok_or_else(|| Failure::Object("its copy was deleted at once".into()))?,
                        true,
                    ),
                }
            }
        };
        upgrade_copy(&mut existing);
        if origin_of(&existing) != origin_of(&wanted) {
            return Err(Failure::Object(format!(
                "{} already has an object named {name}",
                self.copier.destination.name
            )));
        }
        let is_updated = !same_content(&existing, &wanted) && !was_edited(&existing);
        let update = async |existing: &Value| self.update_content(existing, &wanted).await;
        let Some(existing) = self.copies.until_written(existing, update).await? else { return Ok(false) };
        let update = async |existing: &Value| self.give_to_managers_of(original, existing).await;
        let Some(existing) = self.copies.until_written(existing, update).await? else { return Ok(false) };
        let update = async |existing: &Value| {
            write_status(&self.copies, self.server.crd.request_version(), existing, &wanted, FIELD_MANAGER).await
        };
        self.copies.until_written(existing, update).await?;
        Ok(is_new || is_updated)
    }

    /// The copy as the server would store it, with the defaults of its CRD.
    fn wanted_copy(&self, original: &Value) -> Result<Value, Failure> {
        let version = self.server.crd.request_version();
        let copy = self.copier.copy(original).map_err(|error| Failure::Object(error.to_string()))?;
        let policy = LossPolicy::default().with_removed_by_rules(removed_paths(self.copier.transform.rules));
        for pruned in self.server.pruned_fields(version, &copy) {
            if policy.is_loss(&pruned, &copy) {
                return Err(Failure::Object(format!("its copy would lose {}", pruned.path)));
            }
        }
        Ok(self.server.read(&copy, &version.name, version).object.into_owned())
    }

    /// Decided by revisions and uids. Creation timestamps would have to be compared with another machine's clock.
    async fn existed_at(&self, original: &Value, first_pass: FirstPass) -> Result<bool, Failure> {
        let revision = first_pass.revision;
        if first_pass.is_in_backup || revision_of(original).is_some_and(|written_at| written_at <= revision) {
            return Ok(true);
        }
        match self.session.cluster.object_at(&self.originals, &ObjectName::of(original), revision).await? {
            Past::Object(earlier) => Ok(earlier["metadata"]["uid"] == original["metadata"]["uid"]),
            // Where it cannot be known, a missing copy is the greater harm.
            Past::Absent | Past::Unavailable => Ok(false),
        }
    }

    async fn update_content(&self, existing: &Value, wanted: &Value) -> Result<Tried<Value>, Failure> {
        if same_content(existing, wanted) {
            return Ok(Tried::Done(existing.clone()));
        }
        let existing = &mut existing.clone();
        upgrade_copy(existing);
        if was_edited(existing) && content_hash(existing) != content_hash(wanted) {
            const PROBLEM: &str = "both the original and the copy were edited";
            if !accepts_loss(self.session) {
                let advice = "make them agree, or keep the copy as it is with --missing-values accept";
                return Err(Failure::Object(format!("{PROBLEM}; {advice}")));
            }
            self.session.say(&format!("  {}: {PROBLEM}; the copy stays as it is", ObjectName::of(existing)));
            return Ok(Tried::Done(existing.clone()));
        }
        self.copies.replace(existing, &updated(existing, wanted)).await
    }

    /// Whoever applied the original can then change and remove the fields of the copy. A status that is a subresource
    /// stays crdplan's, which is how `write_status` sees that no operator has written one.
    async fn give_to_managers_of(&self, original: &Value, existing: &Value) -> Result<Tried<Value>, Failure> {
        let before = managers_of(original, &self.copies, &[]);
        let (of_status, others): (Vec<_>, Vec<_>) =
            managed_fields::entries(existing).iter().cloned().partition(|entry| entry["subresource"] == "status");
        match field_managers::restored(&before, &others, self.copier.transform.rules) {
            Some(entries) => {
                self.copies.patch_metadata(existing, json!({"managedFields": ([entries, of_status].concat())})).await
            }
            None => Ok(Tried::Done(existing.clone())),
        }
    }
}
