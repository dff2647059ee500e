//! Kubernetes releases.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A minor release of Kubernetes 1.x: `KubeVersion(34)` is 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct KubeVersion(pub u32);

impl KubeVersion {
    /// The newest release that the simulator is tested against.
    pub const NEWEST: Self = Self(34);
    /// The newest release whose changes the simulator has, from the source of Kubernetes.
    pub const NEWEST_MODELLED: Self = Self(37);
}

impl fmt::Display for KubeVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

impl FromStr for KubeVersion {
    type Err = String;

    /// Reads `1.30`, `v1.30.2` and vendors' forms such as `v1.30.2-eks-1552ad0`.
    fn from_str(text: &str) -> Result<Self, String> {
        let minor = text.trim_start_matches('v').strip_prefix("1.").and_then(|rest| rest.split(['.', '+', '-']).next());
        match minor.and_then(|minor| minor.parse().ok()) {
            Some(minor @ 16..) => Ok(Self(minor)),
            _ => Err(format!("{text:?} is not a Kubernetes version from 1.16 on, such as 1.30")),
        }
    }
}

impl TryFrom<String> for KubeVersion {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<KubeVersion> for String {
    fn from(version: KubeVersion) -> Self {
        version.to_string()
    }
}

#[test]
fn vendor_versions_are_read() {
    for text in ["1.30", "v1.30.2", "v1.30.2-eks-1552ad0", "1.30+"] {
        assert_eq!(text.parse(), Ok(KubeVersion(30)));
    }
    assert!("2.0".parse::<KubeVersion>().is_err());
}
