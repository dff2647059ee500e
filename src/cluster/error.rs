//! How a request to an API server can fail.

use std::io;
use std::time::Duration;

use kube::core::Status;
use kube::core::response::reason;
use tower::BoxError;

use crate::crd::Unreadable;

/// Its text holds no stored value: `refusal` has taken those out of what the server said.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server answered with an error status. A denial by admission is one, even where its code is 403.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// The server answered 403, and an access review confirms that the user lacks the permission.
    #[error("{}", .0.message)]
    Unauthorised(Box<Status>),
    #[error("the connection failed")]
    Connection(#[source] BoxError),
    #[error("cannot get credentials")]
    Credentials(#[source] BoxError),
    #[error("no answer to {method} {path}")]
    TimedOut { method: http::Method, path: String },
    /// A write was held back, because another run could have taken the Lease.
    #[error("waiting to renew the Lease")]
    LeaseNotRenewed,
    #[error("the write went to an API server that has not loaded the current CRD")]
    ServerLags,
    #[error("gave up on {address} after {} s", after.as_secs().max(1))]
    GaveUp {
        address: String,
        after: Duration,
        #[source]
        last: Box<Error>,
    },
    #[error("the answer from {address} is not {expected}")]
    UnexpectedAnswer { address: String, expected: &'static str },
    #[error(transparent)]
    InvalidRequest(#[from] kube::core::request::Error),
}

impl Error {
    /// The server's answer, if it gave a final one.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) | Self::Unauthorised(status) => Some(status),
            _ => None,
        }
    }

    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether a resourceVersion precondition failed, or an object to create exists already.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the object itself is absent. A missing namespace or version gives 404 as well.
    pub fn is_absent(&self) -> bool {
        self.absent_resource().is_some_and(|resource| resource != "namespaces")
    }

    /// The resource of the object that a 404 names.
    pub(super) fn absent_resource(&self) -> Option<&str> {
        let Some(Status { code: 404, details: Some(details), .. }) = self.status() else { return None };
        (!details.name.is_empty()).then_some(&details.kind)
    }

    /// Whether the server is there and knows the user, so that other requests may succeed though this one has failed.
    pub fn concerns_only_this_request(&self) -> bool {
        match self {
            Self::GaveUp { last, .. } => last.concerns_only_this_request(),
            Self::UnexpectedAnswer { .. } => true,
            _ => self.code().is_some_and(|code| code != 401),
        }
    }

    /// The cause, if the server could not convert an object that etcd holds.
    pub fn unreadable(&self) -> Option<Unreadable> {
        if let Self::GaveUp { last, .. } = self {
            return last.unreadable();
        }
        let message = &self.status()?.message;
        if let Some(start) = message.find("conversion webhook for ") {
            return Some(Unreadable::Webhook(message[start..].to_owned()));
        }
        let api_version = message.split_once("request to convert CR from an invalid group/version: ")?.1;
        let is_in_name = |letter: &char| letter.is_ascii_alphanumeric() || *letter == '-';
        Some(Unreadable::Versions(vec![api_version.split_once('/')?.1.chars().take_while(is_in_name).collect()]))
    }

    /// Whether the user's role lacks a permission.
    pub fn is_unauthorised(&self) -> bool {
        matches!(self, Self::Unauthorised(_))
    }

    /// Whether the server is busy, restarting or out of reach, so that the same request may succeed later.
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::Refused(status) => matches!(status.code, 429 | 502..=504),
            Self::Connection(cause) => !is_tls_failure(cause.as_ref()),
            Self::TimedOut { .. } | Self::LeaseNotRenewed => true,
            _ => false,
        }
    }

    /// The API server passes errors from etcd on as a 500 with no reason. Some go away, as after a leader election,
    /// and others do not, as for an object that is too large. No field of the answer tells them apart.
    pub(super) fn may_come_from_etcd(&self) -> bool {
        self.status().is_some_and(|status| status.code == 500 && status.reason == reason::UNKNOWN)
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Auth(cause) => Self::Credentials(cause.into()),
            kube::Error::Service(cause) => Self::Connection(cause),
            kube::Error::HyperError(cause) => Self::Connection(cause.into()),
            other => Self::Connection(other.into()),
        }
    }
}

fn is_tls_failure(error: &(dyn std::error::Error + 'static)) -> bool {
    if error.is::<rustls::Error>() {
        return true;
    }
    // `io::Error::source` skips the error that it wraps.
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => is_tls_failure(wrapped),
        None => error.source().is_some_and(is_tls_failure),
    }
}
