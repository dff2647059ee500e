//! A small HTTP server on loopback, for webhooks and for faults that a real API server cannot be made to show.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::harness::{Certificates, Upstream, crypto};

pub struct Request {
    pub method: String,
    pub path: String,
    pub content_type: String,
    pub accept: String,
    pub authorization: String,
    pub body: Value,
}

pub enum Reply {
    Json(u16, Value),
    /// Status 200, with a body that lasts until the reader ends, as that of a watch does.
    Stream(Box<dyn Read>),
}

/// What a real API server answers, for a proxy to pass on.
pub fn forward(upstream: &Upstream, request: &Request) -> Reply {
    let response = upstream.send(&request.method, &request.path, &request.content_type, &request.accept, &request.body);
    let status = response.status().as_u16();
    let body = response.into_body().into_reader();
    if status == 200 && request.path.contains("watch=true") {
        return Reply::Stream(Box::new(body));
    }
    Reply::Json(status, serde_json::from_reader(BufReader::new(body)).unwrap_or_default())
}

type Handler = dyn Fn(Request) -> Reply + Send + Sync;

fn json_handler(handler: impl Fn(Request) -> (u16, Value) + Send + Sync + 'static) -> Arc<Handler> {
    Arc::new(move |request| {
        let (status, body) = handler(request);
        Reply::Json(status, body)
    })
}

/// It stops listening on drop.
pub struct Server {
    address: SocketAddr,
    authority: Option<String>,
    is_stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn plain(handler: impl Fn(Request) -> (u16, Value) + Send + Sync + 'static) -> Self {
        Self::start(None, json_handler(handler))
    }

    /// As `plain`, for a handler that may stream.
    pub fn replying(handler: impl Fn(Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(None, Arc::new(handler))
    }

    pub fn tls(handler: impl Fn(Request) -> (u16, Value) + Send + Sync + 'static) -> Self {
        Self::start(Some(Certificates::generate()), json_handler(handler))
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.authority.is_some() { "https" } else { "http" }, self.address)
    }

    /// The certificate to trust for a server with TLS, in PEM.
    pub fn authority(&self) -> &str {
        self.authority.as_deref().unwrap()
    }

    /// A webhook's `clientConfig`.
    pub fn client_config(&self) -> Value {
        json!({"url": format!("{}/hook", self.url()), "caBundle": BASE64_STANDARD.encode(self.authority.as_ref().unwrap())})
    }

    fn start(certificates: Option<Certificates>, handler: Arc<Handler>) -> Self {
        let tls = certificates.as_ref().map(|pem| {
            let chain = vec![CertificateDer::from_pem_slice(pem.certificate.as_bytes()).unwrap()];
            Arc::new(
                ServerConfig::builder_with_provider(crypto())
                    .with_safe_default_protocol_versions()
                    .unwrap()
                    .with_no_client_auth()
                    .with_single_cert(chain, PrivateKeyDer::from_pem_slice(pem.key.as_bytes()).unwrap())
                    .unwrap(),
            )
        });
        let (listener, is_stopped) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
        let server = Self {
            address: listener.local_addr().unwrap(),
            authority: certificates.map(|pem| pem.authority),
            is_stopped: is_stopped.clone(),
        };
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !is_stopped.load(Ordering::SeqCst)) {
                let (tls, handler) = (tls.clone(), handler.clone());
                socket.set_nodelay(true).ok();
                thread::spawn(move || match tls {
                    Some(config) => answer(StreamOwned::new(ServerConnection::new(config).unwrap(), socket), &*handler),
                    None => answer(socket, &*handler),
                });
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        TcpStream::connect(self.address).ok();
    }
}

fn answer(stream: impl Read + Write, handler: &Handler) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let head: Vec<String> = stream
            .by_ref()
            .lines()
            .take_while(|line| !matches!(line.as_deref(), Ok("")))
            .take(100)
            .collect::<io::Result<_>>()?;
        let mut words = head.iter().take(1).flat_map(|line| line.split(' ')).map(str::to_owned);
        let Some((method, path)) = words.next().zip(words.next()) else { return Ok(()) };
        let header = |name: &str| {
            let mut fields = head.iter().filter_map(|line| line.split_once(':'));
            let found = fields.find(|(own, _)| own.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.trim().to_owned()).unwrap_or_default()
        };
        let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
        stream.read_exact(&mut body)?;
        let reply = handler(Request {
            method,
            path,
            content_type: header("content-type"),
            accept: header("accept"),
            authorization: header("authorization"),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        });
        let (status, body) = match reply {
            Reply::Json(status, body) => (status, body),
            Reply::Stream(mut body) => {
                stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")?;
                return io::copy(&mut body, stream.get_mut()).map(drop);
            }
        };
        // As the API server does, repeat a Status's `retryAfterSeconds` in a header.
        let seconds = body["details"]["retryAfterSeconds"].as_u64();
        let retry_after = seconds.map(|seconds| format!("Retry-After: {seconds}\r\n")).unwrap_or_default();
        // A redirect gives its target as `location`.
        let location = body["location"].as_str().map(|target| format!("Location: {target}\r\n")).unwrap_or_default();
        let body = body.to_string();
        stream.get_mut().write_all(
            format!(
                "HTTP/1.1 {status} -\r\n{retry_after}{location}Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .as_bytes(),
        )?;
        stream.get_mut().flush()?;
    }
}

/// A conversion webhook. `convert` gets each object with the version that is wanted, and answers 503 by giving none.
pub fn conversion_webhook(convert: impl Fn(Value, &str) -> Option<Value> + Send + Sync + 'static) -> Server {
    conversion_webhook_with(Certificates::generate(), convert)
}

pub fn conversion_webhook_with(
    certificates: Certificates,
    convert: impl Fn(Value, &str) -> Option<Value> + Send + Sync + 'static,
) -> Server {
    conversion_webhook_at("", certificates, convert)
}

/// As a real webhook does, it answers 400 at any path that does not begin with `own_path`.
pub fn conversion_webhook_at(
    own_path: &'static str,
    certificates: Certificates,
    convert: impl Fn(Value, &str) -> Option<Value> + Send + Sync + 'static,
) -> Server {
    let handler = move |Request { body, path, .. }| {
        if !path.starts_with(own_path) {
            return (400, json!({}));
        }
        let wanted = body["request"]["desiredAPIVersion"].as_str().unwrap();
        let converted = body["request"]["objects"].as_array().unwrap().iter().map(|object| {
            let mut converted = convert(object.clone(), wanted.rsplit('/').next().unwrap())?;
            converted["apiVersion"] = wanted.into();
            Some(converted)
        });
        let Some(objects) = converted.collect::<Option<Value>>() else { return (503, json!({})) };
        let response =
            json!({"uid": body["request"]["uid"], "convertedObjects": objects, "result": {"status": "Success"}});
        (200, json!({"apiVersion": body["apiVersion"], "kind": "ConversionReview", "response": response}))
    };
    Server::start(Some(certificates), json_handler(handler))
}

pub fn with_webhook(mut crd: Value, webhook: &Server) -> Value {
    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": webhook.client_config()}});
    crd
}

/// Gives whichever of `names` the spec has the name `wanted`.
pub fn renamed(mut object: Value, names: &[&str], wanted: &str) -> Value {
    let spec = object["spec"].as_object_mut().unwrap();
    if let Some(value) = names.iter().find_map(|name| spec.remove(*name)) {
        spec.insert(wanted.to_owned(), value);
    }
    object
}
