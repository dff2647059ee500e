//! Fetches a file with the system's certificate authorities and proxy, and with no credentials but those in its address.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Empty, Limited};
use kube::client::Body;
use percent_encoding::percent_decode_str;
use tower::{ServiceExt, service_fn};
use tower_http::follow_redirect::{FollowRedirect, policy};

use super::kubeconfig::Target;
use super::proxy;
use super::tls::Trust;
use super::transport::{Route, Transport};

const MAX_BYTES: usize = 256 << 20;
const MAX_REDIRECTS: usize = 10;
const TIMEOUT: Duration = Duration::from_secs(120);

/// `schemes` are those that the address, and each one that it redirects to, may have. Without TLS, what is fetched is
/// open to tampering.
pub async fn download(url: &str, schemes: &[&str], into: &mut dyn Write) -> Result<()> {
    let answer = tokio::time::timeout(TIMEOUT, follow_redirects(url, schemes, into)).await;
    answer.map_err(|_| anyhow!("no whole answer within {} s", TIMEOUT.as_secs()))?
}

async fn follow_redirects(url: &str, schemes: &[&str], into: &mut dyn Write) -> Result<()> {
    let get = service_fn(|request| get(request, schemes));
    let client = FollowRedirect::with_policy(get, policy::Limited::new(MAX_REDIRECTS));
    let response = client.oneshot(Request::get(url).body(Empty::new())?).await?;
    ensure!(!response.status().is_redirection(), "it redirects more than {MAX_REDIRECTS} times, or to no address");
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    let mut body = Limited::new(response.into_body(), MAX_BYTES);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|cause| match cause.is::<http_body_util::LengthLimitError>() {
            true => anyhow!("at most {} MiB are read", MAX_BYTES >> 20),
            false => anyhow!("the download broke off: {cause}"),
        })?;
        into.write_all(frame.data_ref().map_or(&[], |data| data))?;
    }
    Ok(())
}

/// Each address on the way can have a proxy of its own. A password goes only to the address that holds it.
async fn get(request: Request<Empty<&'static [u8]>>, schemes: &[&str]) -> Result<Response<Body>> {
    let url = request.uri();
    let scheme = url.scheme_str().unwrap_or_default();
    ensure!(schemes.contains(&scheme), "only {}:// addresses are read", schemes.join(":// and "));
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let (user_info, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
    let origin = format!("{scheme}://{host}").parse()?;
    let route =
        Route { proxy: proxy::from_environment(&origin)?, url: origin, trust: Trust::System, server_name: None };
    let transport = Transport::new(&route, &Target::default()).await?;
    let mut request = Request::get(url.path_and_query().map_or("/", |path| path.as_str()));
    if let Some(user_info) = user_info {
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let pair: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
        request = request.header(header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair)));
    }
    Ok(transport.send(request.body(Vec::new())?, &*transport.login(None).await?, None).await?)
}
