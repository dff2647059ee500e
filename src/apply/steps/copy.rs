//! The `copy` step: objects into the CRD that replaces theirs, and their dependents after them.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};

use crate::apply::for_each_object::Failure;
use crate::apply::managed_fields;
use crate::apply::run::Run;
use crate::apply::writer::{Try, send, until_written};
use crate::cluster::{FIELD_MANAGER, Request, Resource};
use crate::crd::{Crd, ObjectName, object};
use crate::json::Value;
use crate::plan::Action;
use crate::plan::rules::{Transform, Verb};
use crate::plan::steps::copy::{CONTENT, Copier, origin_of, same_content};
use crate::simulate::Server;
use crate::words::counted;

/// Allowed between this machine's clock and the API server's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

impl Run<'_> {
    pub async fn copy(
        &self,
        index: usize,
        source: &Crd,
        to: &str,
        namespace: Option<&str>,
        rules: &[Verb],
    ) -> Result<String> {
        let session = self.session;
        let destination = session.cluster.crd(to).await?.with_context(|| format!("{to} is not installed"))?.crd;
        let transform = Transform { rules, schema: &source.request_version().schema };
        let copier = Copier { source: &source.name, destination: &destination, namespace, transform };
        if self.undo.is_some() {
            let repointed = self.repoint(&copier, source, true).await?;
            return Ok(format!(
                "{} pointed back at the originals; the copies stay in {to}",
                counted(repointed, "dependent")
            ));
        }
        let is_first_pass =
            |step: &&crate::plan::Step| step.concerns(&source.name) && matches!(step.action, Action::Copy { .. });
        let first_pass = self.plan.steps[..index]
            .iter()
            .find(is_first_pass)
            .and_then(|step| self.records().get(&step.id))
            .map(|record| record.started_at - CLOCK_SKEW);
        let server = &Server::new(destination.clone(), session.kube_version);
        let work = async |original: Value| self.copy_one(&copier, server, &original, first_pass).await;
        let tally =
            session.each_object("copy", session.cluster.objects(source, &source.request_version().name)?, work).await?;
        tally
            .problems
            .refuse("could not be copied", "The others were. Correct these, then run the same command again.")?;
        if first_pass.is_some() {
            self.name_orphans(source, &destination).await?;
        }
        let repointed = self.repoint(&copier, source, false).await?;
        Ok(format!(
            "{} of {} copied, {} pointed at the copies",
            tally.written,
            counted(tally.seen, "object"),
            counted(repointed, "dependent")
        ))
    }

    /// crdplan deletes nothing, so the copy of an original that has gone since the first pass lives on.
    async fn name_orphans(&self, source: &Crd, destination: &Crd) -> Result<()> {
        let (session, originals) = (self.session, &Resource::of(source, &source.request_version().name));
        let check = |copy: Value| async move {
            let Some(origin) = origin_of(&copy).and_then(|origin| origin.strip_prefix(&source.name)?.strip_prefix('/'))
            else {
                return Ok(false);
            };
            let (namespace, name) =
                origin.split_once('/').map_or((None, origin), |(namespace, name)| (Some(namespace.into()), name));
            let path = originals.path(&ObjectName { namespace, name: name.into() });
            match session.cluster.find(Request::get(path).metadata_only()).await? {
                Some(original) if !object::is_being_deleted(&original) => Ok(false),
                _ => Err(Failure::Object("its original has been deleted".into())),
            }
        };
        let orphans = session
            .each_object("copies", session.cluster.objects(destination, &destination.request_version().name)?, check)
            .await?
            .problems;
        if orphans.count > 0 {
            session.console.say(&format!(
                "warning: {}",
                orphans.list(&format!("in {} may have to be deleted too", destination.name))
            ));
        }
        Ok(())
    }

    async fn copy_one(
        &self,
        copier: &Copier<'_>,
        server: &Server,
        original: &Value,
        first_pass: Option<Timestamp>,
    ) -> Result<bool, Failure> {
        if object::is_being_deleted(original) {
            return Ok(false);
        }
        let (cluster, version) = (&self.session.cluster, copier.destination.request_version());
        let copy = copier.copy(original).map_err(|error| Failure::Object(error.to_string()))?;
        let is_lost = |pruned: &crate::simulate::prune::PrunedField| {
            pruned.cause != crate::simulate::prune::PruneCause::Null
                && !crate::plan::rules::gives_up(copier.transform.rules, &pruned.path, &copy)
        };
        if let Some(pruned) = server.pruned_fields(version, &copy).into_iter().find(is_lost) {
            return Err(Failure::Object(format!("its copy would lose {}", pruned.path)));
        }
        let (resource, name) = (Resource::of(copier.destination, &version.name), ObjectName::of(&copy));
        let path = resource.path(&name);
        let (existing, mut is_written) = match cluster.find(Request::get(&path)).await? {
            Some(existing) => (existing, false),
            // The first pass copied this one, so someone has deleted its copy on purpose.
            None if first_pass
                .zip(object::meta(original, "creationTimestamp").parse::<Timestamp>().ok())
                .is_some_and(|(pass, created)| created < pass) =>
            {
                return Ok(false);
            }
            None => (cluster.call(Request::post(resource.collection(name.namespace.as_deref()), &copy)).await?, true),
        };
        if origin_of(&existing) != origin_of(&copy) {
            return Err(Failure::Object(format!("{} already has an object named {name}", copier.destination.name)));
        }
        let catch_up = async |existing: &Value| {
            if same_content(existing, &copy) {
                return Ok(Try::Done(existing.clone()));
            }
            if existing["metadata"]["generation"] != 1 {
                self.session
                    .console
                    .say(&format!("  {name}: both the original and the copy were edited; the copy stays as it is"));
                return Ok(Try::Done(existing.clone()));
            }
            let mut body = copy.clone();
            body["metadata"] = existing["metadata"].clone();
            copy["metadata"]["annotations"]
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| *key == CONTENT || object::annotation(existing, key).is_none())
                .for_each(|(key, value)| body["metadata"]["annotations"][key] = value.clone());
            send(cluster, Request::put(&path, &body)).await
        };
        is_written |= !same_content(&existing, &copy);
        let Some(existing) = until_written(cluster, &path, existing, catch_up).await? else { return Ok(false) };
        // A create discards status. Once anyone else has written one, it is newer than the original's.
        let add_status = async |existing: &Value| {
            let has_status = managed_fields::entries(existing)
                .iter()
                .any(|entry| entry["manager"] != FIELD_MANAGER && entry["fieldsV1"].get("f:status").is_some());
            if !version.has_status_subresource()
                || copy["status"].is_null()
                || has_status
                || existing["status"] == copy["status"]
            {
                return Ok(Try::Done(Value::Null));
            }
            let mut body = existing.clone();
            body["status"] = copy["status"].clone();
            send(cluster, Request::put(format!("{path}/status"), &body)).await
        };
        until_written(cluster, &path, existing, add_status).await.map(|_| is_written)
    }

    /// Points dependents from originals to their copies, or `backwards`. Originals keep their own references.
    async fn repoint(&self, copier: &Copier<'_>, source: &Crd, backwards: bool) -> Result<u64> {
        let (cluster, destination) = (&self.session.cluster, copier.destination);
        let (from, to) = if backwards { (destination, source) } else { (source, destination) };
        let copies = self.plan.steps.iter().filter_map(|step| match &step.action {
            Action::Copy { to, .. } if backwards => Some(to.as_str()),
            Action::Copy { .. } => step.crd.as_deref(),
            _ => None,
        });
        let (group, kind) = (&from.group, &from.kind);
        let is_from =
            |reference: &Value| object::kind(reference) == kind && object::group_version(reference).0 == group;
        let change = async |dependent: &Value, reference: &Value| {
            let namespace = object::namespace(dependent).filter(|_| source.is_namespaced()).map(str::to_owned);
            let name = ObjectName { namespace, name: reference["name"].as_str().unwrap_or_default().to_owned() };
            let read = async |crd: &Crd, name: &ObjectName| {
                cluster.find(Request::get(Resource::of(crd, &crd.request_version().name).path(name))).await
            };
            let copy = read(destination, &copier.name_of_copy(&name))
                .await?
                .filter(|copy| origin_of(copy) == Some(&copier.origin(&name)));
            let Some((original, copy)) = read(source, &name).await?.zip(copy) else { return Ok(reference.clone()) };
            let (old, new) = if backwards { (copy, original) } else { (original, copy) };
            // The garbage collector would delete a dependent whose owner is in another namespace.
            let may_own =
                object::namespace(&new).is_none_or(|namespace| object::namespace(dependent) == Some(namespace));
            let mut changed = reference.clone();
            if may_own && reference["uid"] == old["metadata"]["uid"] {
                (changed["apiVersion"], changed["kind"], changed["uid"]) =
                    (new["apiVersion"].clone(), to.kind.as_str().into(), new["metadata"]["uid"].clone());
            }
            Ok(changed)
        };
        self.change_references(&copies.collect::<Vec<_>>(), &is_from, change).await
    }
}
