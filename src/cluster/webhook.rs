//! Calls a conversion webhook as the API server would. No API request shows the way back to the storage version.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{ServiceReference, WebhookConversion};

use super::client::Deadlines;
use super::kubeconfig::Target;
use super::tls::{self, Trust};
use super::transport::{Route, origin};
use super::{ApiRequest, Cluster, Permission, proxy, url_encode};
use crate::crd::{Crd, ObjectName};
use crate::json::{Value, json};

const OBJECTS_PER_CALL: usize = 50;
const REVIEW_UID: &str = "00000000-0000-4000-8000-000000000000";
const DEFAULT_PORT: i32 = 443;
/// The API server's own limit for one call.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DEADLINE: Duration = Duration::from_secs(2);

/// The webhook's words can quote a stored value, so the error's text has none of them.
#[derive(Debug, thiserror::Error)]
#[error("it refused the conversion")]
pub struct ConversionRefused {
    pub words: String,
}

pub struct ConversionWebhook {
    endpoint: Cluster,
    path: String,
    review_version: &'static str,
}

/// `spec.conversion.webhook` of a CRD.
struct Settings {
    url: Option<Uri>,
    service: Option<ServiceReference>,
    /// None where the CRD has no `caBundle`, or only a placeholder.
    ca_bundle: Option<Vec<u8>>,
    review_version: &'static str,
}

impl Settings {
    fn of(crd: &Crd) -> Result<Self> {
        let malformed = || format!("spec.conversion.webhook of {} is malformed", crd.name);
        let mut webhook = WebhookConversion::default();
        if crd.conversion.is_webhook() {
            webhook = crd.conversion.with_ca_bundle(None).json["webhook"].decode().with_context(malformed)?;
        }
        let speaks_v1 = webhook.conversion_review_versions.iter().any(|version| version == "v1");
        let speaks_only_v1beta1 = !speaks_v1 && !webhook.conversion_review_versions.is_empty();
        let client_config = webhook.client_config.unwrap_or_default();
        let decoded_bundle = crd.conversion.ca_bundle().and_then(|bundle| BASE64_STANDARD.decode(bundle).ok());
        Ok(Self {
            url: client_config.url.map(|url| url.parse()).transpose().with_context(malformed)?,
            service: client_config.service,
            ca_bundle: decoded_bundle.filter(|pem| tls::certificates(pem).is_ok()),
            review_version: if speaks_only_v1beta1 {
                "apiextensions.k8s.io/v1beta1"
            } else {
                "apiextensions.k8s.io/v1"
            },
        })
    }

    fn path(&self) -> &str {
        match (&self.url, &self.service) {
            (Some(url), _) => url.path(),
            (None, Some(ServiceReference { path: Some(path), .. })) => path,
            (None, _) => "/",
        }
    }

    /// The name that the API server expects in the webhook's certificate.
    fn certificate_name(&self) -> Option<String> {
        match &self.service {
            Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
            None => Some(self.url.as_ref()?.host()?.trim_matches(['[', ']']).to_owned()),
        }
    }
}

/// What it takes to call the CRD's webhook, if that is a Service.
pub fn permissions_to_call_webhook(crd: &Crd) -> Vec<Permission> {
    let Some(service) = Settings::of(crd).ok().and_then(|settings| settings.service) else { return Vec::new() };
    let target = format!("https:{}:{}", service.name, service.port.unwrap_or(DEFAULT_PORT));
    vec![Permission::new("create", "", "services/proxy").within(&service.namespace).named(&target)]
}

impl Cluster {
    /// The webhook that a CRD names. A Service is reached through the API server's proxy, as its address means
    /// nothing outside the cluster. A `url` or an ExternalName is called directly, with no credentials.
    pub async fn conversion_webhook(&self, crd: &Crd) -> Result<ConversionWebhook> {
        let settings = Settings::of(crd)?;
        let deadlines = deadlines(self.deadlines.attempt);
        let (url, server_name) = match (&settings.url, &settings.service) {
            (Some(url), _) => (origin(url)?, None),
            (None, Some(service)) => match self.external_address(service).await? {
                Some(url) => (url, settings.certificate_name()),
                None => {
                    let endpoint = self.with_deadlines(deadlines);
                    let path = proxy_path(service, settings.path());
                    return Ok(ConversionWebhook { endpoint, path, review_version: settings.review_version });
                }
            },
            (None, None) => anyhow::bail!("{} names no conversion webhook", crd.name),
        };
        let trust = settings.ca_bundle.clone().map_or(Trust::System, |pem| Trust::Bundle { pem, alias: None });
        let route = Route { proxy: proxy::from_environment(&url)?, url, trust, server_name };
        let mut endpoint = Self::new(&route, &Target::default(), deadlines).await?;
        endpoint.warnings = self.warnings.clone();
        Ok(ConversionWebhook { endpoint, path: settings.path().to_owned(), review_version: settings.review_version })
    }

    /// Where an ExternalName Service leads. The proxy cannot follow one, since it needs endpoints.
    async fn external_address(&self, reference: &ServiceReference) -> Result<Option<Uri>> {
        let name = format!("{}/{}", reference.namespace, reference.name);
        let service = match self.get_built_in::<Service>(&reference.namespace, &reference.name).await {
            Err(error) if error.is_unauthorised() => return Ok(None),
            found => found.with_context(|| format!("cannot read the Service {name}"))?,
        };
        let spec = service.with_context(|| format!("the Service {name} does not exist"))?.spec.unwrap_or_default();
        match (spec.type_.as_deref(), spec.external_name) {
            (Some("ExternalName"), Some(host)) => {
                Ok(Some(format!("https://{host}:{}", reference.port.unwrap_or(DEFAULT_PORT)).parse()?))
            }
            _ => Ok(None),
        }
    }
}

impl ConversionWebhook {
    /// The CRD's webhook at an address of the user's choice, such as a port-forward. Objects go to that address
    /// alone: no proxy is used and no redirect is followed. A `url` with no path gets the one that the CRD gives.
    pub async fn at(url: &Uri, ca_file: Option<&Path>, crd: &Crd, timeout: Duration) -> Result<Self> {
        let settings = Settings::of(crd)?;
        let mut bundle = settings.ca_bundle.clone();
        if let Some(file) = ca_file {
            let pem = std::fs::read(file).with_context(|| format!("{}: cannot read it", file.display()))?;
            tls::certificates(&pem).with_context(|| format!("{}: not a certificate", file.display()))?;
            bundle = Some(pem);
        }
        let trust = bundle.map_or(Trust::System, |pem| Trust::Bundle { pem, alias: settings.certificate_name() });
        let route = Route { url: origin(url)?, proxy: None, trust, server_name: None };
        let endpoint = Cluster::new(&route, &Target::default(), deadlines(timeout)).await?;
        let path = if url.path() == "/" { settings.path() } else { url.path() };
        Ok(Self { endpoint, path: path.to_owned(), review_version: settings.review_version })
    }

    /// The objects in `api_version`, in the same order, as the API server takes them before it prunes.
    pub async fn convert(&self, objects: &[Value], api_version: &str) -> Result<Vec<Value>> {
        let mut converted = Vec::with_capacity(objects.len());
        for batch in objects.chunks(OBJECTS_PER_CALL) {
            let mut response = self.review(batch, api_version).await?;
            if response["result"]["status"] != "Success" {
                let words = response["result"]["message"].as_str().unwrap_or("failure").to_owned();
                self.endpoint.warnings.show_once(format!("the conversion webhook says: {words}"));
                return Err(ConversionRefused { words }.into());
            }
            let returned = response["convertedObjects"].as_array_mut().map(std::mem::take).unwrap_or_default();
            let is_complete = returned.len() == batch.len() && returned.iter().all(Value::is_object);
            ensure!(is_complete, "it did not return one object for each that was sent");
            for (returned, sent) in returned.into_iter().zip(batch) {
                converted.push(accept_converted(returned, sent, api_version)?);
            }
        }
        Ok(converted)
    }

    /// Succeeds if the webhook answers a ConversionReview of no objects, whatever its result.
    pub async fn ping(&self, api_version: &str) -> Result<()> {
        self.review(&[], api_version).await.map(drop)
    }

    async fn review(&self, objects: &[Value], api_version: &str) -> Result<Value> {
        let request = json!({"uid": REVIEW_UID, "desiredAPIVersion": api_version, "objects": objects});
        let review = json!({"apiVersion": self.review_version, "kind": "ConversionReview", "request": request});
        let response = self.endpoint.call(ApiRequest::review(&self.path, &review)?).await?["response"].take();
        ensure!(response.is_object(), "its answer is not a ConversionReview");
        // The API server checks the uid only in v1.
        let has_own_uid = response["uid"] == REVIEW_UID || self.review_version.ends_with("v1beta1");
        ensure!(has_own_uid, "its answer does not carry the uid of the request");
        Ok(response)
    }
}

/// Mirrors `validateConvertedObject` and `restoreObjectMeta` in apiextensions-apiserver: a webhook must keep an
/// object's identity, and of its changes to metadata only labels and annotations count.
fn accept_converted(mut returned: Value, sent: &Value, api_version: &str) -> Result<Value> {
    let name = ObjectName::of(sent);
    ensure!(returned["apiVersion"] == api_version, "it did not return {name} as {api_version}");
    let keeps_identity = returned["kind"] == sent["kind"]
        && ObjectName::of(&returned) == name
        && returned["metadata"]["uid"] == sent["metadata"]["uid"];
    ensure!(keeps_identity, "it changed the kind, name, namespace or uid of {name}");
    let mut metadata = sent["metadata"].as_object().cloned().unwrap_or_default();
    for key in ["labels", "annotations"] {
        match &returned["metadata"][key] {
            Value::Null => drop(metadata.remove(key)),
            entries => metadata.insert(key, entries.clone()),
        }
    }
    returned["metadata"] = metadata.into();
    Ok(returned)
}

fn deadlines(request_timeout: Duration) -> Deadlines {
    Deadlines { attempt: request_timeout.min(CALL_TIMEOUT), ..Deadlines::strict(RETRY_DEADLINE) }
}

fn proxy_path(service: &ServiceReference, path: &str) -> String {
    // A `..` segment would lead out of the proxy, to another API path and with the user's credentials.
    let segments: Vec<_> =
        path.split('/').filter(|segment| !["", ".", ".."].contains(segment)).map(url_encode).collect();
    format!(
        "/api/v1/namespaces/{}/services/https:{}:{}/proxy/{}",
        url_encode(&service.namespace),
        url_encode(&service.name),
        service.port.unwrap_or(DEFAULT_PORT),
        segments.join("/")
    )
}
