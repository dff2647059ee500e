//! What planning is given, and what it asks of its caller.

use anyhow::Result;

use crate::check::Facts;
use crate::crd::{Crd, Unsimulated};
use crate::json::Value;
use crate::manifest::Location;
use crate::plan::model::file::ReleaseChoice;
use crate::plan::model::helm::HelmUpgrade;
use crate::plan::model::identity::Identity;
use crate::plan::model::step::OwnerKind;
use crate::plan::releases::{CrdSet, Release};
use crate::rules::Rules;
use crate::simulate::Converter;

pub struct Request<'a> {
    pub installed: &'a CrdSet,
    /// The releases ahead, in the order of the upgrade. There is at least one.
    pub releases: &'a [Release],
    /// The releases that were given but are not ahead, for the report.
    pub releases_aside: Vec<ReleaseChoice>,
    pub rules: &'a Rules,
    pub identity: Identity,
    pub facts: Facts,
    /// Calls the conversion webhook of the last release, if the user has said where it runs.
    pub converter: Option<&'a dyn Converter>,
    /// Whether findings and samples may hold stored values.
    pub show_values: bool,
    /// The `helm upgrade` that the plan is to run. `releases` is then that one chart.
    pub helm: Option<HelmUpgrade>,
    /// Whether the releases are what Flux or Argo CD would install.
    pub is_from_git: bool,
    /// Whether the plan may install and remove the guard of the additions.
    pub guards: bool,
}

impl<'a> Request<'a> {
    pub fn new(installed: &'a CrdSet, releases: &'a [Release], rules: &'a Rules, facts: Facts) -> Self {
        Self {
            installed,
            releases,
            releases_aside: Vec::new(),
            identity: Identity::default(),
            rules,
            facts,
            converter: None,
            show_values: false,
            helm: None,
            is_from_git: false,
            guards: true,
        }
    }
}

/// The objects that planning has to see.
pub struct ObjectRequest {
    /// Each installed CRD, with the version to read its objects through.
    pub reads: Vec<(Crd, String)>,
    /// The kinds whose dependents, of any kind, may name a version that is not served afterwards.
    pub owners: Vec<OwnerKind>,
}

/// An API server's answer to a dry run of writing a CRD.
pub enum DryRun {
    /// The input is files, so there is no server to ask.
    NoServer,
    Accepted,
    /// The user's role may not write CRDs.
    Forbidden,
    /// With the server's message.
    Refused(String),
}

/// The I/O that planning needs, done by the caller.
pub trait Input {
    /// Passes every object to `each` in batches, and keeps the objects that `each` returns. It is called once, and
    /// returns the resources that could not be listed in the search for dependents.
    fn scan(&mut self, wanted: &ObjectRequest, each: &mut dyn FnMut(Vec<Value>) -> Vec<Value>) -> Result<Vec<String>>;

    /// The objects that the scan came across and could not pass on.
    fn unsimulated(&self) -> &[Unsimulated] {
        &[]
    }

    /// Passes the objects that were kept.
    fn rescan(&mut self, each: &mut dyn FnMut(Vec<Value>)) -> Result<()>;

    fn dry_run(&mut self, _crd: &Crd) -> Result<DryRun> {
        Ok(DryRun::NoServer)
    }

    /// For each document, the line of each node in it. A node is given as keys and decimal list indexes.
    fn lines_of(&mut self, documents: &[(Location, Vec<Vec<String>>)]) -> Vec<Vec<usize>> {
        documents.iter().map(|(start, nodes)| vec![start.line; nodes.len()]).collect()
    }
}
