//! The `check-conversion` step: every object through the live conversion webhook and back, with nothing written.
//!
//! Only a call of crdplan's own shows the whole round trip (`round_trip`). Where the API server reaches the webhook
//! and crdplan does not, `through_server` checks what API requests can show.

mod round_trip;
mod through_server;

use anyhow::{Context, Result, bail, ensure};

use crate::apply::context::StepContext;
use crate::apply::session::{Poll, Session};
use crate::apply::webhook_probe::{TRUST_FLAG, startup_limit};
use crate::cluster::Resource;
use crate::crd::{Crd, FieldPath, ObjectName, Version};
use crate::json::Value;
use crate::plan::Action;
use crate::simulate::round_trip::{Deviation, deviations};
use crate::words::listed;

/// One conversion to check, whichever way the webhook is reached.
struct Conversion<'a> {
    session: &'a Session,
    cx: &'a StepContext<'a>,
    crd: &'a Crd,
    from: &'a Version,
    to: &'a Version,
    /// Whether the plan makes `to` the storage version, so that every object has to be valid in it.
    becomes_storage: bool,
    allowed_losses: Vec<FieldPath>,
}

/// `version` is the one to convert to, and back from. Returns what was checked, for the user.
pub async fn run(cx: &StepContext<'_>, crd: &Crd, version: &str) -> Result<String> {
    let switch = Action::SwitchStorage { version: version.to_owned() };
    let conversion = Conversion {
        session: cx.session,
        cx,
        crd,
        from: crd.request_version(),
        to: crd.version(version).context("the CRD lacks that version")?,
        becomes_storage: cx.timeline.actions().any(|(_, action)| *action == switch),
        allowed_losses: cx.allowed_conversion_losses(),
    };
    let checked = conversion.check().await?;
    let mut dropped = cx.run.progress_of(&crd.name).dropped_by_webhook;
    dropped.retain(|path| !conversion.allowed_losses.iter().any(|allowed| allowed.contains(path)));
    ensure!(
        dropped.is_empty() || cx.is_undoing(),
        "the conversion webhook has dropped {} from objects that clients wrote through {version}. The values are saved, and a rollback puts them back. If they may go, name the paths with --allow-conversion-loss",
        listed(dropped)
    );
    Ok(checked)
}

impl Conversion<'_> {
    async fn check(&self) -> Result<String> {
        let cluster = &self.session.cluster;
        let Some(sample) = cluster.first_object(&self.resource(self.from)).await? else {
            return Ok("there is no object to convert, so the webhook was not called".into());
        };
        if self.to.served {
            let cannot = || format!("{} The API server cannot use the conversion webhook", self.state());
            self.wait_for_server_to_convert(&ObjectName::of(&sample)).await.with_context(cannot)?;
        }
        let reach = async {
            let webhook = cluster.conversion_webhook(self.crd).await?;
            webhook.convert(&[sample], &self.crd.api_version(&self.to.name)).await?;
            anyhow::Ok(webhook)
        };
        let error = match reach.await {
            Ok(webhook) => return self.round_trip_all(&webhook).await,
            Err(error) => error,
        };
        if self.to.served {
            self.session.say(&format!(
                "  the API server reaches the conversion webhook, but crdplan does not ({error:#}); checking through the API server"
            ));
            return self.check_through_server().await;
        }
        if !self.session.options.trusts_conversion_webhook {
            bail!(
                "{} The conversion webhook failed when crdplan called it: {error:#}\n{} is not served, so the API server cannot be asked instead. Mend the webhook, or go on unchecked with {TRUST_FLAG}.",
                self.state(),
                self.to.name
            );
        }
        self.session.say(&format!(
            "  warning: the conversion is not checked: crdplan cannot call the webhook, and {} is not served",
            self.to.name
        ));
        Ok("not checked".into())
    }

    fn resource(&self, version: &Version) -> Resource {
        Resource::of(self.crd, &version.name)
    }

    /// What holds if the step fails.
    fn state(&self) -> String {
        format!("Storage has not moved, and the objects can be read as {}.", self.from.name)
    }

    fn advice(&self) -> String {
        let state = self.state();
        format!("{state} Correct the webhook or the objects, or name paths that may go with --allow-conversion-loss.")
    }

    /// What became of the values of `before`, which is in `version`, less those that the user lets go.
    fn deviations(&self, version: &Version, before: &Value, after: &Value) -> Vec<(FieldPath, Deviation)> {
        let mut found = deviations(&version.schema, before, after);
        found.retain(|(path, _)| !self.allowed_losses.iter().any(|allowed| allowed.contains(path)));
        found
    }

    fn lost_paths(&self, version: &Version, before: &Value, after: &Value) -> Vec<FieldPath> {
        let found = self.deviations(version, before, after).into_iter();
        found.filter(|(_, deviation)| deviation.is_loss()).map(|(path, _)| path).collect()
    }

    /// A plain GET is never answered from the watch cache, so it shows whether the API server reaches the webhook.
    async fn wait_for_server_to_convert(&self, name: &ObjectName) -> Result<()> {
        let resource = self.resource(self.to);
        let converts = async || match self.session.cluster.get_object(&resource, name).await {
            Ok(_) => Ok(Poll::Ready(())),
            Err(error) => Ok(Poll::Waiting(format!("{:#}", anyhow::Error::from(error)))),
        };
        self.session.wait_for("the conversion webhook", startup_limit(self.session), converts).await
    }
}
