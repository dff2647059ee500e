//! Calls the webhook with every object, and again with what it returned.

use anyhow::{Context, Result};

use super::Conversion;
use crate::apply::for_each_object::Problems;
use crate::cluster::ConversionWebhook;
use crate::crd::wording::named;
use crate::crd::{ObjectName, Version};
use crate::json::Value;
use crate::simulate::Server;
use crate::words::{counted, listed};

impl Conversion<'_> {
    pub(super) async fn round_trip_all(&self, webhook: &ConversionWebhook) -> Result<String> {
        let session = self.session;
        let server = Server::new(self.crd.clone(), session.kube_version);
        // The API server prunes what a webhook returns, and defaults it once it is stored.
        let convert = async |objects: &[Value], into: &Version| {
            session.stop.check()?;
            let failed = || format!("{} The conversion webhook failed when crdplan called it", self.state());
            let converted = webhook.convert(objects, &self.crd.api_version(&into.name)).await.with_context(failed)?;
            let as_read = converted.iter().map(|object| server.read(object, &into.name, into).object.into_owned());
            anyhow::Ok(as_read.collect::<Vec<_>>())
        };

        let _turn = session.turn_for_pass().await;
        let mut pages = session.cluster.pages(&self.resource(self.from));
        let meter = session.observer.meter("convert");
        let mut seen = 0;
        let mut problems = Problems::default();
        while let Some(page) = pages.next().await? {
            seen += page.items.len() as u64;
            meter.expect(seen + page.remaining.unwrap_or(0));
            let converted = convert(&page.items, self.to).await?;
            let returned = convert(&converted, self.from).await?;
            for ((original, converted), returned) in page.items.iter().zip(&converted).zip(&returned) {
                if let Some(problem) = self.problem(&server, original, converted, returned) {
                    problems.add(&ObjectName::of(original), &problem);
                }
            }
            meter.advance(page.items.len() as u64);
        }
        problems.refuse(&format!("did not survive the webhook, to {} and back", self.to.name), &self.advice())?;
        let unchecked = match self.allowed_losses.as_slice() {
            [] => String::new(),
            allowed => format!(", but for {}, which may be lost", listed(allowed)),
        };
        Ok(format!("{} went to {} and back whole{unchecked}", counted(seen, "object"), self.to.name))
    }

    fn problem(&self, server: &Server, original: &Value, converted: &Value, returned: &Value) -> Option<String> {
        let lost = self.lost_paths(self.from, original, returned);
        if !lost.is_empty() {
            return Some(format!("loses or changes {}", listed(lost)));
        }
        if !self.becomes_storage {
            return None;
        }
        let refusal = server.validate_noop_update(converted, self.to).blocking.into_iter().next()?;
        Some(format!("could not be written as {}, at {}: {}", self.to.name, named(&refusal.path), refusal.rule))
    }
}
