//! The `check-conversion` step: every object through the live webhook and back, with nothing written.

use std::time::Duration;

use anyhow::{Context, Result};

use super::unit::{EarlierChanges, StepUnit};
use crate::apply::compare::shortfalls;
use crate::apply::context::{Outcome, StepContext};
use crate::apply::for_each_object::Problems;
use crate::apply::session::Poll;
use crate::cluster::Resource;
use crate::crd::{Crd, ObjectName, Version};
use crate::json::Value;
use crate::simulate::Server;
use crate::words::{counted, listed, named};

const BATCH: usize = 50;
/// An operator that has just been upgraded may need a moment.
const STARTUP: Duration = Duration::from_secs(15);

pub struct CheckConversion<'a> {
    pub crd: Crd,
    /// The version to convert to, and back from.
    pub version: &'a str,
}

impl StepUnit for CheckConversion<'_> {
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        self.round_trip_all(cx).await.map(Outcome::done)
    }

    async fn dry_run(&self, cx: &StepContext<'_>, earlier: EarlierChanges) -> Result<Option<String>> {
        match earlier {
            EarlierChanges::Made => self.round_trip_all(cx).await.map(Some),
            EarlierChanges::Pending => Ok(None),
        }
    }
}

impl CheckConversion<'_> {
    async fn round_trip_all(&self, cx: &StepContext<'_>) -> Result<String> {
        let Self { crd, version } = self;
        let session = cx.session;
        let server = Server::new(crd.clone(), session.kube_version);
        let (from, to) = (crd.request_version(), crd.version(version).context("the CRD lacks that version")?);
        let safe = format!("Storage has not moved, and the objects can be read as {}.", from.name);
        let webhook = session.cluster.webhook(crd)?;
        let convert = async |objects: &[Value], into: &Version| {
            let converted = webhook.convert(objects, &crd.api_version(&into.name)).await;
            let converted =
                converted.with_context(|| format!("{safe} The conversion webhook failed when crdplan called it"))?;
            anyhow::Ok(
                converted
                    .iter()
                    .zip(objects)
                    .map(|(converted, sent)| as_the_server_takes_it(&server, into, converted, sent))
                    .collect::<Vec<_>>(),
            )
        };

        let (mut pages, meter) =
            (session.cluster.pages(&Resource::of(crd, &from.name)), session.console.meter("convert"));
        let (mut seen, mut problems) = (0, Problems::default());
        while let Some(page) = pages.next().await? {
            if let Some(first) = page.items.first().filter(|_| seen == 0 && to.served) {
                self.wait_for_webhook(cx, &ObjectName::of(first))
                    .await
                    .with_context(|| format!("{safe} The API server cannot use the conversion webhook"))?;
            }
            seen += page.items.len() as u64;
            meter.expect(seen + page.remaining.unwrap_or(0));
            for originals in page.items.chunks(BATCH) {
                session.stop.check()?;
                let converted = convert(originals, to).await?;
                for ((original, converted), back) in
                    originals.iter().zip(&converted).zip(convert(&converted, from).await?)
                {
                    let allowed = &session.options.allowed_conversion_losses;
                    let lost: Vec<_> = shortfalls(original, &back)
                        .into_iter()
                        .map(|found| found.path)
                        .filter(|path| !allowed.iter().any(|allowed| allowed.contains(path)))
                        .collect();
                    let refusals = if self.becomes_storage(cx) {
                        server.validate_noop_update(converted, to).blocking
                    } else {
                        Vec::new()
                    };
                    if !lost.is_empty() {
                        problems.add(&ObjectName::of(original), &format!("loses or changes {}", listed(lost)));
                    } else if let Some(refusal) = refusals.first() {
                        problems.add(
                            &ObjectName::of(original),
                            &format!(
                                "could not be written as {version}, at {}: {}",
                                named(&refusal.path),
                                refusal.rule
                            ),
                        );
                    }
                }
                meter.advance(originals.len() as u64);
            }
        }
        let advice = format!(
            "{safe} Correct the webhook or the objects, or name paths that may go with --allow-conversion-loss."
        );
        problems.refuse(&format!("did not survive the webhook, to {version} and back"), &advice)?;
        Ok(format!("{} went to {version} and back whole", counted(seen, "object")))
    }

    fn becomes_storage(&self, cx: &StepContext<'_>) -> bool {
        let switch = crate::plan::Action::SwitchStorage { version: self.version.to_owned() };
        cx.plan.steps.iter().any(|step| step.concerns(&self.crd.name) && step.action == switch)
    }

    /// A plain GET is never answered from the watch cache, so it shows whether the API server reaches the webhook.
    async fn wait_for_webhook(&self, cx: &StepContext<'_>, name: &ObjectName) -> Result<()> {
        let resource = Resource::of(&self.crd, self.version);
        let converts = async || match cx.session.cluster.get_object(&resource, name).await {
            Ok(_) => Ok(Poll::Ready(())),
            Err(error) => Ok(Poll::Waiting(error.to_string())),
        };
        cx.session.wait_for("the conversion webhook", STARTUP.min(cx.session.options.wait_limit / 4), converts).await
    }
}

/// Of a webhook's metadata the server takes only labels and annotations. It prunes the rest, and defaults it once stored.
fn as_the_server_takes_it(server: &Server, version: &Version, converted: &Value, sent: &Value) -> Value {
    let mut object = server.read(converted, &version.name, version).object.into_owned();
    let mut metadata = sent["metadata"].clone();
    for key in ["labels", "annotations"] {
        metadata[key] = converted["metadata"][key].clone();
    }
    metadata.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object["metadata"] = metadata;
    object
}
