//! Sends requests: each with a deadline, rate limited, and retried while the server is busy or away.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::{StatusCode, header};
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::client::Body;
use kube::core::Status;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::concurrency::with_jitter;
use super::kubeconfig::Target;
use super::rate_limiter::RateLimiter;
use super::request::Purpose;
use super::transport::{Login, Pool, Route, Transport};
use super::warnings::Warnings;
use super::{ApiRequest, Connection, Error, FIELD_MANAGER, MigrationMark, refusal};
use crate::crd::KubeVersion;
use crate::json::{self, Value};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(3);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(12);
/// With the backoff, these span a leader election in etcd.
const MAX_ETCD_RETRIES: u32 = 4;
/// A server that has never answered is more likely a wrong address than a restart.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_CONTACT_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Cluster {
    pub address: String,
    pub(super) deadlines: Deadlines,
    pub(super) required_mark: Option<MigrationMark>,
    /// Of creates and replaces.
    pub(super) field_manager: String,
    transport: Arc<Transport>,
    /// Set where requests must stay off the shared connections.
    separate_pool: Option<Pool>,
    limiter: Arc<RateLimiter>,
    pub(super) warnings: Arc<Warnings>,
}

#[derive(Clone, Copy)]
pub(super) struct Deadlines {
    /// How long one attempt may take.
    pub attempt: Duration,
    /// How long after the first attempt another may begin.
    pub retry: Duration,
    /// Whether an attempt that hung is repeated once even after `retry`, as one dead connection uses all of that.
    pub repeats_hung_attempt: bool,
}

impl Deadlines {
    pub fn strict(limit: Duration) -> Self {
        Self { attempt: limit, retry: limit, repeats_hung_attempt: false }
    }
}

struct FailedAttempt {
    error: Error,
    retry_after: Option<Duration>,
}

impl From<Error> for FailedAttempt {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None }
    }
}

impl Cluster {
    pub async fn connect(connection: &Connection) -> anyhow::Result<(Self, KubeVersion)> {
        let limit = connection.limit();
        let target = connection.target()?;
        let deadlines = Deadlines { repeats_hung_attempt: true, ..Deadlines::strict(limit) };
        let mut cluster = Self::new(&Route::to_api_server(&target)?, &target, deadlines).await?;
        cluster.warnings = Arc::new(Warnings::new(connection.print_warning));

        let first_contact = cluster.with_deadlines(Deadlines {
            attempt: limit.min(FIRST_CONTACT_TIMEOUT),
            ..Deadlines::strict(limit.min(FIRST_CONTACT_RETRY))
        });
        let info: Info = first_contact
            .call_for(ApiRequest::get_path("/version")?, "a Kubernetes version")
            .await
            .with_context(|| format!("cannot reach the API server at {}", cluster.address))?;
        let version = match info.emulation_minor {
            Some(minor) if !minor.is_empty() => format!("1.{minor}"),
            _ => info.git_version,
        };
        Ok((cluster, version.parse().map_err(anyhow::Error::msg)?))
    }

    pub(super) async fn new(route: &Route, target: &Target, deadlines: Deadlines) -> anyhow::Result<Self> {
        // Errors name the address, so it leaves out a user and password.
        let user_info = route.url.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
        let user_info = user_info.map(|(user_info, _)| format!("{user_info}@")).unwrap_or_default();
        let address = route.url.to_string().replacen(&user_info, "", 1).trim_end_matches('/').to_owned();
        let transport = Transport::new(route, target).await;
        Ok(Self {
            transport: Arc::new(transport.with_context(|| format!("cannot set up a client for {address}"))?),
            address,
            deadlines,
            required_mark: None,
            field_manager: FIELD_MANAGER.into(),
            separate_pool: None,
            limiter: Arc::default(),
            warnings: Arc::default(),
        })
    }

    /// A client that is not held up by this one's rate limit or Lease, and gives up after `limit`.
    pub fn with_timeout(&self, limit: Duration) -> Self {
        Self { limiter: Arc::default(), ..self.with_deadlines(Deadlines::strict(limit)) }
    }

    /// A client whose `patch_object` fails with `ServerLags` unless an API server with this mark handled the write.
    pub fn requiring_mark(&self, mark: &MigrationMark) -> Self {
        Self { required_mark: Some(mark.clone()), ..self.clone() }
    }

    /// A client whose creates and replaces appear in `managedFields` under this name.
    pub fn writing_as(&self, field_manager: &str) -> Self {
        Self { field_manager: field_manager.to_owned(), ..self.clone() }
    }

    pub(super) fn with_deadlines(&self, deadlines: Deadlines) -> Self {
        Self { deadlines, ..self.clone() }
    }

    /// A client on a new connection, which a load balancer may send to another API server.
    pub async fn with_new_connection(&self) -> Result<Self, Error> {
        let login = self.transport.login(None).await?;
        Ok(Self { separate_pool: Some(self.transport.separate_pool(&login)), ..self.clone() })
    }

    pub fn limit_rate(&self, per_second: u32) {
        self.limiter.set_rate(per_second);
    }

    pub fn allow_writes_until(&self, deadline: Instant) {
        self.limiter.allow_writes_until(deadline);
    }

    pub(super) async fn call(&self, request: ApiRequest) -> Result<Value, Error> {
        let bytes = self.send(&request).await?.collect_bytes().await?;
        json::parse(&bytes).map_err(|_| self.unexpected("JSON"))
    }

    /// As `call`, for an answer of a fixed shape. `expected` names that shape in an error.
    pub(super) async fn call_for<T: DeserializeOwned>(
        &self,
        request: ApiRequest,
        expected: &'static str,
    ) -> Result<T, Error> {
        self.decode(self.send(&request).await?, expected).await
    }

    /// The parser's own message is left out, since it can quote a value.
    pub(super) async fn decode<T: DeserializeOwned>(&self, body: Body, expected: &'static str) -> Result<T, Error> {
        serde_json::from_slice(&body.collect_bytes().await?).map_err(|_| self.unexpected(expected))
    }

    /// As `call`, with None for an object that does not exist.
    pub(super) async fn find(&self, request: ApiRequest) -> Result<Option<Value>, Error> {
        match self.call(request).await {
            // Only a create or an update is refused for want of a namespace, so here that is the object itself.
            Err(error) if error.absent_resource().is_some() => Ok(None),
            found => found.map(Some),
        }
    }

    /// The answer to a lookup that a command can do without. A role that lacks the right, or a server that lacks the
    /// API, is ordinary. Any other failure is shown, with `what` it leaves unknown.
    pub(super) fn unless_unknown<T>(&self, what: &str, answer: Result<T, Error>) -> Result<Option<T>, Error> {
        match answer {
            Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(None),
            Err(error) if error.concerns_only_this_request() => {
                self.warnings.show_once(format!("warning: {what} is unknown: {error}"));
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }

    pub(super) fn unexpected(&self, expected: &'static str) -> Error {
        Error::UnexpectedAnswer { address: self.address.clone(), expected }
    }

    /// The body of a successful answer. Only that of a watch can still fail or keep its reader waiting.
    pub(super) async fn send(&self, request: &ApiRequest) -> Result<Body, Error> {
        match self.send_with_retries(request).await {
            Err(Error::Refused(status)) if status.code == 403 => {
                // Authorization and admission both answer 403, with the same reason and with text of anyone's choice.
                let is_denied_by_admission = match &request.permission {
                    Some(permission) => self.is_allowed(permission).await?,
                    None => false,
                };
                Err(if is_denied_by_admission { Error::Refused(status) } else { Error::Unauthorised(status) })
            }
            answer => answer,
        }
    }

    /// A write is safe to send twice: an update names a resourceVersion and a create names its object. If the first
    /// one arrived and its answer was lost, the second ends in a conflict, and the caller reads the object again.
    pub(super) async fn send_with_retries(&self, request: &ApiRequest) -> Result<Body, Error> {
        let start = Instant::now();
        let mut backoff = FIRST_BACKOFF;
        let mut etcd_retries = 0;
        let mut may_repeat_hung_attempt = self.deadlines.repeats_hung_attempt;
        loop {
            let FailedAttempt { error, retry_after } = match self.attempt(request).await {
                Ok(body) => return Ok(body),
                Err(failure) => failure,
            };
            let wait = with_jitter(retry_after.unwrap_or(backoff).min(MAX_RETRY_AFTER));
            let is_out_of_time = start.elapsed() + wait >= self.deadlines.retry;
            let server_asks_for_retry = retry_after.is_some() && error.code().is_some_and(|code| code >= 500);

            if matches!(error, Error::TimedOut { .. }) && may_repeat_hung_attempt {
                may_repeat_hung_attempt = false;
            } else if error.is_transient() || server_asks_for_retry {
                if is_out_of_time {
                    let address = self.address.clone();
                    return Err(Error::GaveUp { address, after: start.elapsed(), last: Box::new(error) });
                }
            } else if error.may_come_from_etcd() && etcd_retries < MAX_ETCD_RETRIES && !is_out_of_time {
                etcd_retries += 1;
            } else {
                return Err(error);
            }

            sleep(wait).await;
            backoff = (backoff * 2).min(MAX_BACKOFF);
        }
    }

    /// One exchange, and a second with a renewed credential if the server no longer accepts the current one.
    async fn attempt(&self, request: &ApiRequest) -> Result<Body, FailedAttempt> {
        self.limiter.wait_for_turn().await;
        let _seat = self.limiter.concurrency.wait_for_seat().await;
        let login = self.transport.login(None).await?;
        let mut response = self.exchange(request, &login).await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.transport.can_renew_credential() {
            let renewed = self.transport.login(Some(&login)).await?;
            response = self.exchange(request, &renewed).await?;
        }

        let (head, body) = response.into_parts();
        if request.purpose != Purpose::Search {
            self.warnings.show(&head.headers);
        }
        if head.status.is_success() {
            return Ok(body);
        }
        let bytes = body.collect_bytes().await.map_err(Error::from)?;
        let mut status: Status = serde_json::from_slice(&bytes).unwrap_or_default();
        status.code = head.status.as_u16();
        if status.message.is_empty() {
            status.message = format!("the answer was {}", head.status);
        }
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = seconds.map(Duration::from_secs);
        // A watch cache that is still loading, as after each write of a CRD, answers 429 however few requests come.
        let is_throttled = status.code == 429 && !status.message.contains("initializing");
        if is_throttled && !self.limiter.concurrency.lower() {
            self.limiter.pause_for(retry_after.unwrap_or(FIRST_BACKOFF).min(MAX_RETRY_AFTER));
        }
        if refusal::can_hold_values(request.http.uri().path())
            && let Some(words) = refusal::remove_values(&mut status)
        {
            self.warnings.show_once(format!("the API server says: {words}"));
        }
        Err(FailedAttempt { error: Error::Refused(status.boxed()), retry_after })
    }

    /// Sends the request once, and reads the whole answer within the deadline unless it is a watch's stream.
    async fn exchange(&self, request: &ApiRequest, login: &Login) -> Result<http::Response<Body>, Error> {
        if request.purpose == Purpose::Write && !self.limiter.allows_writes() {
            return Err(Error::LeaseNotRenewed);
        }
        let exchange = async {
            let response = self.transport.send(request.http.clone(), login, self.separate_pool.as_ref()).await?;
            if request.purpose == Purpose::Watch && response.status().is_success() {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            Ok(http::Response::from_parts(head, Body::from(body.collect_bytes().await?)))
        };
        timeout(self.deadlines.attempt, exchange).await.unwrap_or_else(|_| {
            Err(Error::TimedOut { method: request.http.method().clone(), path: request.http.uri().path().to_owned() })
        })
    }
}
