//! Sends one made-up object for each field through the conversion webhook to every other version, and back.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::witness::{Generator, created, paths_below};
use crate::check::{self, Finding, Severity};
use crate::crd::wording::named;
use crate::crd::{Crd, FieldPath, KubeVersion, Version};
use crate::json::Value;
use crate::simulate::{Converter, Server};
use crate::words::{clipped, counted};

/// The longest message of a webhook that a finding quotes.
const LONGEST_MESSAGE: usize = 300;

/// `new` has a conversion webhook.
pub fn findings(
    old: Option<&Crd>,
    new: &Crd,
    kube_version: KubeVersion,
    converter: Option<&dyn Converter>,
) -> Result<Vec<Finding>> {
    let Some(converter) = converter else { return Ok(Vec::from_iter(not_verified(old, new))) };
    let old = old.map(|old| Server::new(old.clone(), kube_version));
    let new = Server::new(new.clone(), kube_version);
    let in_use = || new.crd.versions.iter().filter(|version| version.served || version.storage);
    let mut findings = Vec::new();
    for start in &new.crd.versions {
        // Only an object that the old CRD accepts can be a witness. A new version's objects are tried all the same.
        let old_version =
            old.as_ref().and_then(|old| Some((old, old.crd.version(&start.name).filter(|it| it.served)?)));
        if old_version.is_none() && !start.served {
            continue;
        }
        let (server, version) = old_version.unwrap_or((&new, start));
        let probes = probes(server, version, &new, start);
        for other in in_use().filter(|other| other.name != start.name) {
            let trip = RoundTrip { server: &new, start, other, objects_are_witnesses: old_version.is_some() };
            findings.extend(trip.findings(&probes, converter)?);
        }
    }
    Ok(findings)
}

fn not_verified(old: Option<&Crd>, new: &Crd) -> Option<Finding> {
    let old = old.filter(|old| !old.same_spec(new) && new.versions.len() > 1)?;
    let has_new_conversions = !old.conversion.is_webhook()
        || old.storage().name != new.storage().name
        || new.served().any(|version| !old.serves(&version.name));
    let severity = if has_new_conversions { Severity::Warning } else { Severity::Note };
    Some(Finding::new(&check::conversion_webhook_unverified::CHECK, severity, &new.name).saying(
        "Whether objects keep their values on the way between versions is unknown.",
        "A conversion webhook converts them. Each version was compared only with its own old schema.",
        "Run the new release's webhook, and give its address with --conversion-webhook.",
    ))
}

/// An object that exists for the sake of one field.
struct Probe {
    field: FieldPath,
    manifest: Value,
    /// As the API server would send it to the webhook.
    stored: Value,
}

fn probes(source: &Server, source_version: &Version, new: &Server, start: &Version) -> Vec<Probe> {
    let mut generator = Generator::new(&source.crd, source_version, source.kube_version);
    let mut probes = Vec::new();
    for (field, node) in paths_below(generator.root(), &FieldPath::root()) {
        let is_leaf = node.schema.children().next().is_none();
        // Go drops a zero value on the way, which is no loss, and a default would come back by itself.
        let is_telling = |value: &&Value| **value != false && **value != 0 && **value != "";
        let values = if is_leaf { generator.valid_scalars(node) } else { continue };
        let mut telling = values.iter().filter(is_telling);
        let Some(value) = telling.clone().find(|it| node.schema.default.as_ref() != Some(it)).or(telling.next()) else {
            continue;
        };
        generator.restart();
        if let Some(manifest) = generator.object_with(&field, Some(value))
            && let Some(stored) = created(source, source_version, &manifest)
        {
            let stored = new.read(&stored, &start.name, start).object.into_owned();
            // A field that the new schema prunes has its finding already.
            if field.find(&stored, |_| true).is_some() {
                probes.push(Probe { field, manifest, stored });
            }
        }
    }
    probes
}

struct RoundTrip<'a> {
    server: &'a Server,
    start: &'a Version,
    other: &'a Version,
    objects_are_witnesses: bool,
}

impl RoundTrip<'_> {
    fn findings(&self, probes: &[Probe], converter: &dyn Converter) -> Result<Vec<Finding>> {
        let mut refusals = Vec::new();
        let sent: Vec<_> = probes.iter().map(|probe| (probe, probe.stored.clone())).collect();
        let there = self.convert(sent, self.other, converter, &mut refusals)?;
        let mut findings = self.invalid_results(&there);
        let back = self.convert(there, self.start, converter, &mut refusals)?;

        let survives = |(probe, result): &(&Probe, Value)| {
            let sent = probe.field.find(&probe.stored, |_| true);
            probe.field.find(result, |value| Some(value) == sent).is_some()
        };
        let (kept, lost): (Vec<_>, Vec<_>) = back.into_iter().partition(survives);
        let ancestors = |field: &FieldPath| {
            (1..=field.0.len()).map(|depth| FieldPath(field.0[..depth].to_vec())).collect::<Vec<_>>()
        };
        let partly_kept: BTreeSet<_> = kept.iter().flat_map(|(probe, _)| ancestors(&probe.field)).collect();
        // Where every field below a node is lost, the node is the one cause.
        let mut causes = BTreeMap::new();
        for (probe, _) in lost {
            let highest = ancestors(&probe.field).into_iter().skip(1).find(|path| !partly_kept.contains(path));
            causes.entry(highest.unwrap_or_else(|| probe.field.clone())).or_insert(probe);
        }
        findings.extend(causes.iter().map(|(path, probe)| self.lost(path, probe)));
        findings.extend(self.refused(&refusals));
        Ok(findings)
    }

    /// The objects as the API server keeps them in `version`, without those that the webhook refuses.
    fn convert<'p>(
        &self,
        objects: Vec<(&'p Probe, Value)>,
        version: &Version,
        converter: &dyn Converter,
        refusals: &mut Vec<(&'p Probe, String)>,
    ) -> Result<Vec<(&'p Probe, Value)>> {
        let (probes, objects): (Vec<_>, Vec<_>) = objects.into_iter().unzip();
        let mut converted = Vec::new();
        for (probe, result) in probes.into_iter().zip(converter.convert(&self.server.crd, &objects, &version.name)?) {
            match result {
                Ok(object) => {
                    converted.push((probe, self.server.read(&object, &version.name, version).object.into_owned()))
                }
                Err(message) => refusals.push((probe, message)),
            }
        }
        Ok(converted)
    }

    fn finding(&self, check: &check::Check, path: &FieldPath, probe: &Probe) -> Finding {
        let severity = if self.objects_are_witnesses { Severity::Error } else { Severity::Warning };
        let mut finding = Finding::new(check, severity, &self.server.crd.name).at(path);
        finding.witness = self.objects_are_witnesses.then(|| probe.manifest.clone());
        finding.offer_acceptance(path);
        finding
    }

    fn lost(&self, path: &FieldPath, probe: &Probe) -> Finding {
        let (start, other) = (&self.start.name, &self.other.name);
        let occasion = if self.other.storage { "once the object is stored as" } else { "on any write through" };
        self.finding(&check::conversion_lossy::CHECK, path, probe).in_version(start).saying(
            format!("{} would be lost or changed {occasion} {other}.", named(path)),
            format!("The webhook converted an object from {start} to {other} and back, and {} differed.", probe.field),
            format!("Convert the field in both directions. If {other} has no place for it, keep it in an annotation."),
        )
    }

    /// Stored objects that the webhook makes invalid in the storage version.
    fn invalid_results(&self, converted: &[(&Probe, Value)]) -> Vec<Finding> {
        let mut findings = BTreeMap::new();
        if !self.other.storage || !self.other.served {
            return Vec::new();
        }
        for (probe, object) in converted {
            for violation in self.server.validate_noop_update(object, self.other).invalid {
                let path = self.other.schema.generalise(&violation.path);
                findings.entry((path.clone(), violation.rule.clone())).or_insert_with(|| {
                    self.finding(&check::object_invalid::CHECK, &path, probe).in_version(&self.other.name).saying(
                        format!("Objects could be invalid at {} once the webhook has converted them.", named(&path)),
                        format!(
                            "An object of {} became one of {} that is refused with: {}.",
                            self.start.name, self.other.name, violation.message
                        ),
                        "Correct the conversion, or accept this if no real object has such a value.",
                    )
                });
            }
        }
        findings.into_values().collect()
    }

    /// A webhook may parse strings that the schema does not constrain, so it can refuse made-up values with good reason.
    fn refused(&self, refusals: &[(&Probe, String)]) -> Option<Finding> {
        let (probe, message) = refusals.first()?;
        let check = &check::conversion_webhook_unverified::CHECK;
        let mut finding = Finding::new(check, Severity::Warning, &self.server.crd.name).in_version(&self.start.name);
        finding.witness = self.objects_are_witnesses.then(|| probe.manifest.clone());
        Some(finding.saying(
            format!(
                "The webhook refused {} on the way to {} and back. One stored object like that makes every list fail.",
                counted(refusals.len() as u64, "valid object"),
                self.other.name
            ),
            format!("For the object with {}, it answered: {}", probe.field, clipped(message, LONGEST_MESSAGE)),
            "Constrain those fields in the schema, or convert every value that it allows.",
        ))
    }
}
