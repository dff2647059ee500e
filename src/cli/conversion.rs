//! `--conversion-webhook`, for the commands that judge objects under a release's webhook.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use http::Uri;

use crate::cluster::{self, Connection, ConversionWebhook};
use crate::crd::Crd;
use crate::json::Value;
use crate::runtime::block_on;
use crate::simulate::Converter;

const OBJECTS_PER_BATCH: usize = 50;

#[derive(clap::Args)]
pub struct ConversionArgs {
    /// Send the objects through the new release's conversion webhook at this address, such as a port-forward
    #[arg(long, value_name = "URL")]
    conversion_webhook: Option<Uri>,
    /// The CA certificate of that webhook [default: the CRD's caBundle, or else the system's]
    #[arg(long, value_name = "FILE", requires = "conversion_webhook")]
    conversion_ca: Option<PathBuf>,
}

impl ConversionArgs {
    /// None without `--conversion-webhook`. No call is made until an object has to be converted.
    pub fn converter(&self, connection: &Connection) -> Option<WebhookAtUrl> {
        Some(WebhookAtUrl {
            url: self.conversion_webhook.clone()?,
            ca_file: self.conversion_ca.clone(),
            timeout: connection.limit(),
            clients: Mutex::default(),
        })
    }
}

pub struct WebhookAtUrl {
    url: Uri,
    ca_file: Option<PathBuf>,
    timeout: Duration,
    /// By CRD, since each names its own path, certificate and version of ConversionReview.
    clients: Mutex<HashMap<String, Arc<ConversionWebhook>>>,
}

impl WebhookAtUrl {
    fn client(&self, crd: &Crd) -> Result<Arc<ConversionWebhook>> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&crd.name) {
            return Ok(Arc::clone(client));
        }
        let client = Arc::new(block_on(ConversionWebhook::at(&self.url, self.ca_file.as_deref(), crd, self.timeout))?);
        clients.insert(crd.name.clone(), Arc::clone(&client));
        Ok(client)
    }
}

impl Converter for WebhookAtUrl {
    fn convert(&self, crd: &Crd, objects: &[Value], version: &str) -> Result<Vec<Result<Value, String>>> {
        let client = self.client(crd)?;
        let mut results = Vec::with_capacity(objects.len());
        for batch in objects.chunks(OBJECTS_PER_BATCH) {
            convert_or_halve(&client, batch, &crd.api_version(version), &mut results)
                .with_context(|| format!("the conversion webhook at {} did not convert {}", self.url, crd.name))?;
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
        Err(refusal) if batch.len() == 1 => results.push(Err(refusal.to_string())),
        Err(_) => {
            let (first, second) = batch.split_at(batch.len() / 2);
            convert_or_halve(client, first, api_version, results)?;
            convert_or_halve(client, second, api_version, results)?;
        }
    }
    Ok(())
}
