//! HTTP connections to one server: through its proxy, over TLS, with the user's current credential.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri, header};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::decompression::DecompressionLayer;

use super::Error;
use super::credentials::{Credential, CredentialSource};
use super::kubeconfig::Target;
use super::proxy;
use super::tls::Trust;
use crate::log::Entry;

/// Opens a stream to the server, directly or through a proxy.
type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// Open connections, kept for later requests.
pub type Pool = Client<HttpsConnector<Connector>, Body>;

/// A credential, and the connections that were opened with its client certificate.
pub struct Login {
    credential: Credential,
    pool: Pool,
}

/// How to reach a server.
pub struct Route {
    pub url: Uri,
    pub proxy: Option<Uri>,
    pub trust: Trust,
    /// The name to send in the TLS handshake and to expect in the certificate, if not the URL's host.
    pub server_name: Option<String>,
}

pub struct Transport {
    client: kube::Client,
    host: String,
    dialer: Dialer,
    credentials: CredentialSource,
    login: Mutex<Arc<Login>>,
}

impl Route {
    pub fn to_api_server(target: &Target) -> Result<Self> {
        let cluster = &target.cluster;
        let url = target.server()?;
        let proxy = match cluster.proxy_url.as_deref() {
            None | Some("") => proxy::from_environment(&url)?,
            Some(configured) => Some(proxy::parse(configured)?),
        };
        let trust = match target.certificate_authority()? {
            _ if cluster.insecure_skip_tls_verify == Some(true) => Trust::Anything,
            Some(pem) => Trust::Bundle { pem, alias: None },
            None => Trust::System,
        };
        Ok(Self { url, proxy, trust, server_name: cluster.tls_server_name.clone().filter(|name| !name.is_empty()) })
    }
}

/// The scheme, host and port of a URL.
pub fn origin(url: &Uri) -> Result<Uri> {
    match (url.scheme_str(), url.authority()) {
        (Some(scheme @ ("https" | "http")), Some(authority)) => Ok(format!("{scheme}://{authority}").parse()?),
        _ => bail!("the address {url} is not a URL such as https://HOST:9443/convert"),
    }
}

impl Transport {
    /// Runs the user's exec plugin, if there is one, for as long as a login takes.
    pub async fn new(route: &Route, target: &Target) -> Result<Self> {
        let dialer = Dialer::new(route)?;
        let credentials = CredentialSource::of(target)?;
        let credential = credentials.issue().await?;
        let login = Login { pool: dialer.pool(&credential), credential };

        let mut config = kube::Config::new(route.url.clone());
        config.auth_info = kube::config::AuthInfo { exec: None, token_file: None, ..target.user.clone() };
        // Each request brings its pool along, so that all pools share one auth provider and its refresh token.
        let send = |mut request: http::Request<Body>| async move {
            let pool: Pool = request.extensions_mut().remove().expect("`Transport::send` gives each request a pool");
            pool.request(request).await.map_err(BoxError::from)
        };
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .layer(DecompressionLayer::new().gzip(target.cluster.disable_compression != Some(true)))
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .service_fn(send);
        let client = kube::Client::new(service, config.default_namespace);
        let host = route.url.host().unwrap_or_default().to_owned();
        Ok(Self { client, host, dialer, credentials, login: Mutex::new(Arc::new(login)) })
    }

    pub fn can_renew_credential(&self) -> bool {
        self.credentials.is_renewable()
    }

    /// The current login, renewed first if it has expired or is the one that the server `rejected`.
    pub async fn login(&self, rejected: Option<&Arc<Login>>) -> Result<Arc<Login>, Error> {
        let mut current = self.login.lock().await;
        if current.credential.has_expired() || rejected.is_some_and(|rejected| Arc::ptr_eq(rejected, &current)) {
            let credential = self.credentials.issue().await.map_err(|cause| Error::Credentials(cause.into()))?;
            // A connection keeps the client certificate that it was opened with.
            let needs_new_connections = credential.certificate.is_some();
            let pool = if needs_new_connections { self.dialer.pool(&credential) } else { current.pool.clone() };
            *current = Arc::new(Login { credential, pool });
        }
        Ok(current.clone())
    }

    /// A pool that shares no connection with any other.
    pub fn separate_pool(&self, login: &Login) -> Pool {
        self.dialer.pool(&login.credential)
    }

    pub async fn send(
        &self,
        request: http::Request<Vec<u8>>,
        login: &Login,
        separate_pool: Option<&Pool>,
    ) -> Result<http::Response<Body>, Error> {
        let entry = Entry::begin(|| self.describe(&request));
        let mut request = request.map(Body::from);
        request.extensions_mut().insert(separate_pool.unwrap_or(&login.pool).clone());
        let headers = request.headers_mut();
        headers.insert(header::USER_AGENT, HeaderValue::from_static(concat!("crdplan/", env!("CARGO_PKG_VERSION"))));
        if let Some(authorization) = &login.credential.authorization {
            headers.insert(header::AUTHORIZATION, authorization.clone());
        }
        Ok(self.client.send(request).await.inspect(|response| entry.end(response.status()))?)
    }

    /// Most of the query is left out: a download's can be a signature, and a selector can hold a stored value.
    fn describe(&self, request: &http::Request<Vec<u8>>) -> String {
        let parameters = request.uri().query().unwrap_or_default().split('&');
        let shown: String = parameters
            .filter(|pair| ["dryRun=All", "watch=true"].contains(pair))
            .flat_map(|pair| ["?", pair])
            .collect();
        format!("{} {}{}{shown}", request.method(), self.host, request.uri().path())
    }
}

struct Dialer {
    connector: Connector,
    tls: ClientConfig,
    server_name: Option<ServerName<'static>>,
}

impl Dialer {
    fn new(route: &Route) -> Result<Self> {
        let tls = route.trust.client_config().context("cannot use the certificate authority")?;
        let server_name = route.server_name.clone().map(ServerName::try_from).transpose();
        let server_name = server_name.context("the TLS server name is malformed")?;
        Ok(Self { connector: connector(route.proxy.as_ref(), &tls)?, tls, server_name })
    }

    fn pool(&self, credential: &Credential) -> Pool {
        let mut tls = self.tls.clone();
        if let Some(certificate) = &credential.certificate {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate.clone()));
        }
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = &self.server_name {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        let https = https.enable_http1().wrap_connector(self.connector.clone());
        Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(https)
    }
}

fn connector(proxy: Option<&Uri>, tls: &ClientConfig) -> Result<Connector> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = proxy else {
        return Ok(Connector::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    let user_info = proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
    let user_info = user_info.map(|(user_info, _)| percent_decode_str(user_info).decode_utf8_lossy());
    match proxy.scheme_str().unwrap_or_default() {
        "http" | "https" => {
            let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
            let mut tunnel = Tunnel::new(proxy.clone(), to_proxy.wrap_connector(tcp));
            if let Some(user_info) = user_info {
                tunnel = tunnel.with_auth(format!("Basic {}", BASE64_STANDARD.encode(&*user_info)).try_into()?);
            }
            Ok(Connector::new(tunnel.map_err(BoxError::from)))
        }
        "socks5" | "socks5h" => {
            let mut socks = SocksV5::new(proxy.clone(), tcp);
            if let Some((user, password)) = user_info.as_deref().and_then(|user_info| user_info.split_once(':')) {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Ok(Connector::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)))
        }
        other => bail!("a proxy must speak http, https or socks5, not {other}"),
    }
}
