//! The ids that links point at. Each comes from what it names, so a link still works in the report of the next plan.

use std::collections::HashMap;

use crate::check::Finding;
use crate::crd::digest;
use crate::json::json;
use crate::plan::Step;

const DIGEST_CHARACTERS: usize = 8;

/// The anchor of each finding of a report, by its address.
pub struct FindingAnchors(HashMap<*const Finding, String>);

impl FindingAnchors {
    pub fn of(findings: &[Finding]) -> Self {
        let place = |finding: &Finding| json!([finding.check, finding.crd, finding.version, finding.path]);
        let mut findings_at: HashMap<_, usize> = HashMap::new();
        for finding in findings {
            *findings_at.entry(place(finding)).or_default() += 1;
        }
        let mut uses: HashMap<String, usize> = HashMap::new();
        let mut anchors = HashMap::new();
        for finding in findings {
            // Several CEL rules can fail at one path. Their evidence tells them apart.
            let mut identity = place(finding);
            if findings_at[&identity] > 1 {
                identity = json!([identity, finding.evidence]);
            }
            let mut anchor = format!("{}-{}", slug(&finding.check), &digest(&identity)[..DIGEST_CHARACTERS]);
            let earlier = uses.entry(anchor.clone()).or_default();
            *earlier += 1;
            if *earlier > 1 {
                anchor += &format!("-{earlier}");
            }
            anchors.insert(std::ptr::from_ref(finding), anchor);
        }
        Self(anchors)
    }

    pub fn get(&self, finding: &Finding) -> &str {
        &self.0[&std::ptr::from_ref(finding)]
    }
}

pub fn step(step: &Step) -> String {
    format!("step-{}", slug(&step.id))
}

/// The anchor of a CRD's chapter, or of a part of it.
pub fn within_crd(part: &str, crd: &str) -> String {
    format!("{}-{}", slug(part), slug(crd))
}

/// Text that needs no escape in a URL or a CSS selector. Different names of CRDs and steps stay different.
fn slug(text: &str) -> String {
    let mut slug = String::new();
    for character in text.chars() {
        match character {
            plain if plain.is_ascii_alphanumeric() || plain == '-' => slug.push(plain),
            '.' => slug.push('_'),
            '/' => slug.push_str("__"),
            other => slug += &format!("_{:X}_", u32::from(other)),
        }
    }
    slug
}
