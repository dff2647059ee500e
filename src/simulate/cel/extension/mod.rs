//! The types that Kubernetes' libraries add to CEL, and timestamps.

pub mod cidr;
pub mod timestamp;

use crate::simulate::quantity::Quantity;

/// A value of one of Kubernetes' own types.
#[derive(Debug, PartialEq)]
pub enum Extension {
    Url(crate::simulate::url::Url),
    Quantity(Quantity),
    Ip(std::net::IpAddr),
    Cidr(cidr::Cidr),
    Semver(semver::Version),
    Format(&'static str),
}

impl Extension {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Url(_) => "kubernetes.URL",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Format(_) => "kubernetes.NamedFormat",
        }
    }
}
