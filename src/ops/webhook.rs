//! Calls a release's conversion webhook at an address that the user gave.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Uri;

use crate::cluster::{self, Connection, ConversionWebhook};
use crate::crd::Crd;
use crate::json::Value;
use crate::plan::releases::Release;
use crate::runtime::block_on;
use crate::simulate::Converter;

const OBJECTS_PER_BATCH: usize = 50;

#[derive(Clone)]
pub struct WebhookAddress {
    pub url: Uri,
    /// In place of the CRD's `caBundle`.
    pub ca_file: Option<PathBuf>,
}

impl WebhookAddress {
    /// No call is made until an object has to be converted.
    pub(super) fn converter(&self, release: &Release, connection: &Connection) -> Result<WebhookConverter> {
        ensure!(
            release.crds.values().any(|crd| crd.conversion.is_webhook()),
            "--conversion-webhook: no CRD of the new release has spec.conversion.strategy Webhook"
        );
        Ok(WebhookConverter { address: self.clone(), timeout: connection.limit(), clients: Mutex::default() })
    }
}

pub(super) struct WebhookConverter {
    address: WebhookAddress,
    timeout: Duration,
    /// By CRD, since each names its own path, certificate and version of ConversionReview.
    clients: Mutex<HashMap<String, Arc<ConversionWebhook>>>,
}

impl WebhookConverter {
    fn client(&self, crd: &Crd) -> Result<Arc<ConversionWebhook>> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&crd.name) {
            return Ok(Arc::clone(client));
        }
        let WebhookAddress { url, ca_file } = &self.address;
        let client = Arc::new(block_on(ConversionWebhook::at(url, ca_file.as_deref(), crd, self.timeout))?);
        clients.insert(crd.name.clone(), Arc::clone(&client));
        Ok(client)
    }
}

impl Converter for WebhookConverter {
    fn convert(&self, crd: &Crd, objects: &[Value], version: &str) -> Result<Vec<Result<Value, String>>> {
        let client = self.client(crd)?;
        let mut results = Vec::with_capacity(objects.len());
        for batch in objects.chunks(OBJECTS_PER_BATCH) {
            convert_or_halve(&client, batch, &crd.api_version(version), &mut results).with_context(|| {
                format!("the conversion webhook at {} did not convert {}", self.address.url, crd.name)
            })?;
        }
        Ok(results)
    }
}

/// A webhook refuses a whole batch for the sake of one object, so a refused batch is halved until that object is alone.
fn convert_or_halve(
    client: &ConversionWebhook,
    batch: &[Value],
    api_version: &str,
    results: &mut Vec<Result<Value, String>>,
) -> Result<()> {
    match block_on(client.convert(batch, api_version)) {
        Ok(converted) => results.extend(converted.into_iter().map(Ok)),
        Err(error) if error.is::<cluster::Error>() => return Err(error),
        Err(refusal) if batch.len() == 1 => {
            let words =
                refusal.downcast_ref().map(|cluster::ConversionRefused { words }| format!("it answered: {words}"));
            results.push(Err(words.unwrap_or_else(|| refusal.to_string())));
        }
        Err(_) => {
            let (first, second) = batch.split_at(batch.len() / 2);
            convert_or_halve(client, first, api_version, results)?;
            convert_or_halve(client, second, api_version, results)?;
        }
    }
    Ok(())
}
