//! Fetches a file over HTTPS, with the system's certificate authorities and proxy, and no credentials.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use http::{Request, Response};
use http_body_util::{BodyExt, Empty, Limited};
use kube::client::Body;
use tower::{ServiceExt, service_fn};
use tower_http::follow_redirect::{FollowRedirect, policy};

use super::kubeconfig::Target;
use super::proxy;
use super::tls::Trust;
use super::transport::{Route, Transport, origin};

const MAX_BYTES: usize = 256 << 20;
const MAX_REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(120);

pub async fn download(url: &str) -> Result<Vec<u8>> {
    let answer = tokio::time::timeout(TIMEOUT, follow_redirects(url)).await;
    answer.map_err(|_| anyhow!("no whole answer within {} s", TIMEOUT.as_secs()))?
}

async fn follow_redirects(url: &str) -> Result<Vec<u8>> {
    let client = FollowRedirect::with_policy(service_fn(get), policy::Limited::new(MAX_REDIRECTS));
    let response = client.oneshot(Request::get(url).body(Empty::new())?).await?;
    ensure!(!response.status().is_redirection(), "it redirects more than {MAX_REDIRECTS} times, or to no address");
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    let body = Limited::new(response.into_body(), MAX_BYTES).collect().await;
    let body = body.map_err(|cause| anyhow!("{cause} (at most {} MiB are read)", MAX_BYTES >> 20))?;
    Ok(body.to_bytes().into())
}

/// Each address on the way can have a proxy of its own.
async fn get(request: Request<Empty<&'static [u8]>>) -> Result<Response<Body>> {
    let url = request.uri();
    // What is fetched is installed with the user's rights, so no step of the way may be open to tampering.
    ensure!(url.scheme_str() == Some("https"), "only https:// addresses are read");
    let route =
        Route { url: origin(url)?, proxy: proxy::from_environment(url)?, trust: Trust::System, server_name: None };
    let transport = Transport::new(&route, &Target::default()).await?;
    let request = Request::get(url.path_and_query().map_or("/", |path| path.as_str())).body(Vec::new())?;
    Ok(transport.send(request, &*transport.login(None).await?, None).await?)
}
