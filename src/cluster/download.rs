//! Fetches a file over HTTPS, with the system's certificate authorities and proxy, and no credentials.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::{Uri, header};
use http_body_util::{BodyExt, Limited};

use super::kubeconfig::Target;
use super::proxy;
use super::tls::Trust;
use super::transport::{Route, Transport};

const MAX_BYTES: usize = 256 << 20;
const MAX_REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(120);

pub async fn download(url: &str) -> Result<Vec<u8>> {
    let answer = tokio::time::timeout(TIMEOUT, follow_redirects(url)).await;
    answer.map_err(|_| anyhow!("no whole answer within {} s", TIMEOUT.as_secs()))?
}

async fn follow_redirects(url: &str) -> Result<Vec<u8>> {
    let mut url: Uri = url.parse()?;
    for _ in 0..=MAX_REDIRECTS {
        // What is fetched is installed with the user's rights, so no step of the way may be open to tampering.
        ensure!(url.scheme_str() == Some("https"), "only https:// addresses are read");
        let origin = format!("https://{}", url.authority().context("the address has no host")?);
        let route = Route {
            url: origin.parse()?,
            proxy: proxy::from_environment(&url)?,
            trust: Trust::System,
            server_name: None,
        };
        let transport = Transport::new(&route, &Target::default()).await?;
        let request = http::Request::get(url.path_and_query().map_or("/", |path| path.as_str())).body(Vec::new())?;
        let response = transport.send(request, &*transport.login(None).await?, None).await?;

        let location = response.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
        if let (true, Some(location)) = (response.status().is_redirection(), location) {
            url = resolve(&origin, url.path(), location).parse()?;
            continue;
        }
        ensure!(response.status().is_success(), "the server answered {}", response.status());
        let body = Limited::new(response.into_body(), MAX_BYTES).collect().await;
        let body = body.map_err(|cause| anyhow!("{cause} (at most {} MiB are read)", MAX_BYTES >> 20))?;
        return Ok(body.to_bytes().into());
    }
    bail!("it redirects more than {MAX_REDIRECTS} times")
}

/// The address that a `Location` header leads to.
fn resolve(origin: &str, path: &str, location: &str) -> String {
    if location.starts_with("https://") || location.starts_with("http://") {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("https:{location}")
    } else if location.starts_with('/') {
        format!("{origin}{location}")
    } else {
        format!("{origin}{}/{location}", path.rsplit_once('/').map_or("", |(folder, _)| folder))
    }
}
