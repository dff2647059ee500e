//! The findings turned around: for each namespace its objects, and for each object its findings.

use std::collections::BTreeMap;

use super::outline::{self, is_minor};
use crate::check::Finding;
use crate::crd::ObjectName;
use crate::words::counted;

pub struct ByObject<'a> {
    /// Cluster-scoped objects first, then by name.
    pub namespaces: Vec<Namespace<'a>>,
    /// The findings that affect more objects than they name. Any object of their CRD may be among those.
    pub incomplete: Vec<&'a Finding>,
}

pub struct Namespace<'a> {
    pub name: Option<&'a str>,
    pub objects: Vec<AffectedObject<'a>>,
    /// Each finding that affects an object here, with those objects.
    pub findings: Vec<(&'a Finding, Vec<&'a ObjectName>)>,
}

pub struct AffectedObject<'a> {
    pub name: &'a ObjectName,
    pub crd: &'a str,
    pub findings: Vec<&'a Finding>,
}

impl<'a> ByObject<'a> {
    pub fn of(findings: &'a [Finding], with_notes: bool) -> Self {
        #[derive(Default)]
        struct Groups<'a> {
            by_object: BTreeMap<(&'a ObjectName, &'a str), Vec<&'a Finding>>,
            by_finding: BTreeMap<usize, Vec<&'a ObjectName>>,
        }
        let mut namespaces: BTreeMap<Option<&str>, Groups<'a>> = BTreeMap::new();
        let mut incomplete = Vec::new();
        for (position, finding) in findings.iter().enumerate().filter(|(_, it)| with_notes || !is_minor(it)) {
            for example in &finding.examples {
                let groups = namespaces.entry(example.object.namespace.as_deref()).or_default();
                groups.by_object.entry((&example.object, &finding.crd)).or_default().push(finding);
                groups.by_finding.entry(position).or_default().push(&example.object);
            }
            if outline::unnamed(finding) > 0 {
                incomplete.push(finding);
            }
        }
        let namespace = |(name, groups): (Option<&'a str>, Groups<'a>)| Namespace {
            name,
            objects: groups
                .by_object
                .into_iter()
                .map(|((name, crd), findings)| AffectedObject { name, crd, findings })
                .collect(),
            findings: groups.by_finding.into_iter().map(|(position, objects)| (&findings[position], objects)).collect(),
        };
        Self { namespaces: namespaces.into_iter().map(namespace).collect(), incomplete }
    }

    pub fn object_count(&self) -> u64 {
        self.namespaces.iter().map(|namespace| namespace.objects.len() as u64).sum()
    }

    /// Says why an object that is not listed may be affected all the same.
    pub fn caveat(&self) -> Option<String> {
        let crds = outline::crds_of(&self.incomplete)?;
        Some(format!(
            "This list is incomplete for {crds}: {} more objects than the plan has names for. Plan again with a higher `--max-names`.",
            if self.incomplete.len() == 1 {
                "1 finding affects".into()
            } else {
                format!("{} affect", counted(self.incomplete.len() as u64, "finding"))
            }
        ))
    }
}

impl Namespace<'_> {
    pub fn title(&self) -> &str {
        self.name.unwrap_or("(cluster-scoped)")
    }
}
