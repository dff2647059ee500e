//! The one answer to "which CRD of a release replaces this one, which the release lacks?".

use foldhash::{HashMap, HashSet};

use super::{Crd, diff};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    /// Worth naming to a person who knows that the old CRD belongs to this release.
    Possible,
    /// The same kind of the same project, wherever the old CRD was found.
    Likely,
}

#[derive(Clone, Copy)]
pub struct Successor<'a> {
    pub crd: &'a Crd,
    pub confidence: Confidence,
}

/// The CRDs of a release, indexed for the search.
#[derive(Default)]
pub struct Successors<'a> {
    by_kind: HashMap<&'a str, Vec<&'a Crd>>,
    installed: HashSet<&'a str>,
    not_installed_by_group: HashMap<&'a str, Vec<&'a Crd>>,
}

impl<'a> Successors<'a> {
    pub fn new(release: impl IntoIterator<Item = &'a Crd>, is_installed: impl Fn(&Crd) -> bool) -> Self {
        let mut index = Self::default();
        for crd in release {
            index.by_kind.entry(&crd.kind).or_default().push(crd);
            if is_installed(crd) {
                index.installed.insert(&crd.name);
            } else {
                index.not_installed_by_group.entry(&crd.group).or_default().push(crd);
            }
        }
        index
    }

    /// The same kind under another name, or else a new CRD of the same group that declares all the fields of `old`.
    pub fn of(&self, old: &Crd) -> Option<Successor<'a>> {
        let same_kind = self.by_kind.get(old.kind.as_str()).into_iter().flatten().filter(|new| new.name != old.name);
        // Unrelated projects live side by side under groups that begin alike: `cluster.x-k8s.io`, `cluster.karmada.io`.
        let is_unrelated = |new: &Crd| self.installed.contains(new.name.as_str()) && !declares_half_the_spec(new, old);
        let judged = same_kind
            .filter(|new| !is_unrelated(new))
            .map(|crd| Successor { crd, confidence: confidence_in_same_kind(old, crd) });
        if let Some(best) = judged.min_by_key(|successor| std::cmp::Reverse(successor.confidence)) {
            return Some(best);
        }
        let new_in_group = self.not_installed_by_group.get(old.group.as_str())?;
        let crd = new_in_group.iter().find(|new| new.name != old.name && declares_all_fields(new, old))?;
        Some(Successor { crd, confidence: Confidence::Possible })
    }
}

fn confidence_in_same_kind(old: &Crd, new: &Crd) -> Confidence {
    // One owner can have unrelated kinds of one name in different groups, so there the fields must agree too.
    let is_likely = is_same_project(&old.group, &new.group)
        || (have_same_owner(&old.group, &new.group) && declares_all_fields(new, old));
    if is_likely { Confidence::Likely } else { Confidence::Possible }
}

fn declares_half_the_spec(new: &Crd, old: &Crd) -> bool {
    let Some(old_spec) = old.storage().schema.properties.get("spec") else { return true };
    let new_spec = new.storage().schema.properties.get("spec");
    let shared =
        old_spec.properties.keys().filter(|name| new_spec.is_some_and(|spec| spec.properties.get(name).is_some()));
    2 * shared.count() >= old_spec.properties.len()
}

fn declares_all_fields(new: &Crd, old: &Crd) -> bool {
    diff::gaps(&old.storage().schema, &new.storage().schema).is_empty()
}

/// Whether `new` may replace a CRD of the same plural in `old_group`. It narrows a cluster's CRDs, by their names alone,
/// to those that are worth fetching for [`Successors::of`].
pub fn has_related_group(new: &Crd, is_installed: bool, old_group: &str) -> bool {
    is_same_project(old_group, &new.group) || (!is_installed && have_same_owner(old_group, &new.group))
}

/// Whether two API groups begin alike, as `traefik.containo.us` and `traefik.io` do.
fn is_same_project(a: &str, b: &str) -> bool {
    a.split('.').next() == b.split('.').next()
}

/// Whether two API groups share a DNS label, other than a top-level domain or one of the Kubernetes project.
fn have_same_owner(a: &str, b: &str) -> bool {
    fn owners(group: &str) -> impl Iterator<Item = &str> {
        group.rsplit('.').skip(1).filter(|label| !label.ends_with("k8s"))
    }
    owners(a).any(|owner| owners(b).any(|other| other == owner))
}

#[test]
fn a_successor_is_found_by_kind_or_by_fields() {
    use crate::json::json;
    let crd = |kind: &str, group: &str, field: &str| {
        let plural = format!("{}s", kind.to_lowercase());
        let version =
            json!({"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"spec": {"properties": {field: {}}}}}}});
        let manifest = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": [version]},
        });
        Crd::from_json(&manifest).unwrap()
    };
    let old = crd("Mill", "mills.example.com", "sails");
    let judge = |new: Crd| Successors::new([&new], |_| false).of(&old).map(|successor| successor.confidence);
    assert_eq!(judge(crd("Mill", "mills.example.org", "blades")), Some(Confidence::Likely));
    assert_eq!(judge(crd("Mill", "energy.example.com", "sails")), Some(Confidence::Likely));
    assert_eq!(judge(crd("Mill", "energy.example.com", "blades")), Some(Confidence::Possible));
    assert_eq!(judge(crd("Turbine", "mills.example.com", "sails")), Some(Confidence::Possible));
    assert_eq!(judge(crd("Turbine", "mills.example.com", "blades")), None);

    let judge_installed = |new: Crd| Successors::new([&new], |_| true).of(&old).map(|successor| successor.confidence);
    assert_eq!(judge_installed(crd("Mill", "mills.example.org", "sails")), Some(Confidence::Likely));
    assert_eq!(judge_installed(crd("Mill", "mills.example.org", "blades")), None);
}
