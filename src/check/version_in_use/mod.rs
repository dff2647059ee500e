//! Everything that still names a version which goes or is deprecated. Each kind of user has a file.

mod admission;
mod helm_releases;
mod managers;
mod references;

pub use managers::count_writers_of_narrower_version;

use super::{Check, Context, Harm, Hook};

pub const CHECK: Check = Check {
    id: "version-in-use",
    harm: Some(Harm::CutOff),
    title: "Something still names a version that goes or is deprecated",
    what: "A field manager that writes through the version gets 404. A Helm release whose stored manifest names it can no longer be upgraded or uninstalled. An admission policy or webhook whose rules name only that version stops enforcing, with no error. A reference by `apiVersion` and `kind` leads nowhere.",
    why: "A storage version migration changes how objects are stored. It changes no manifest in Git or in a Helm release, no admission rule, and no field that names another object.",
    example: "`v1beta1` is removed. A ValidatingAdmissionPolicy still has `apiVersions: [v1beta1]`, and from then on admits everything.",
    way_out: "Change `apiVersion` in that field manager's manifests, upgrade each Helm release while both versions are served, and add the new version to the admission rules. A `map` rule changes references inside custom resources.",
};

pub const HOOKS: &[Hook] = &[
    Hook::ObserveObject(managers::observe),
    Hook::ObserveObject(helm_releases::observe),
    Hook::ObserveAnyObject(admission::observe),
    Hook::ObserveAnyObject(references::observe),
    Hook::ReportUpgraded(managers::report),
    Hook::ReportUpgraded(helm_releases::report),
    Hook::ReportUpgraded(admission::report),
    Hook::ReportUpgraded(references::report),
];

/// Why a version should no longer be named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outdated {
    StopsBeingServed,
    NewlyDeprecated,
    AlreadyDeprecated,
    AlreadyUnserved,
    /// Only in an audit: the version is older than the storage version, so a later release is likely to remove it.
    Superseded,
}

impl Outdated {
    fn of(context: &Context, version: &str) -> Option<Self> {
        let old = context.installed().version(version).filter(|old| old.served);
        let new = context.target().version(version).filter(|new| new.served);
        match (old, new) {
            (Some(_), None) => Some(Self::StopsBeingServed),
            (None, None) => Some(Self::AlreadyUnserved),
            (_, Some(new)) if !new.is_deprecated() => is_superseded(context, version).then_some(Self::Superseded),
            (Some(old), Some(_)) if old.is_deprecated() => Some(Self::AlreadyDeprecated),
            (_, Some(_)) => Some(Self::NewlyDeprecated),
        }
    }

    /// Completes a sentence whose subject is the version.
    fn predicate(self) -> &'static str {
        match self {
            Self::StopsBeingServed => "the new CRD does not serve",
            Self::NewlyDeprecated => "the new CRD deprecates",
            Self::AlreadyDeprecated => "is deprecated",
            Self::AlreadyUnserved => "is not served today",
            Self::Superseded => "is older than the storage version",
        }
    }
}

/// The versions that an audit's rewrite takes out of `managedFields`. An entry may be years old, and once it is changed
/// the next audit shows who still writes. The paths in an entry cannot be translated across a conversion webhook.
pub fn versions_to_replace_in_managed_fields(context: &Context) -> Vec<String> {
    let crd = context.installed();
    if !context.is_audit() || crd.conversion.is_webhook() {
        return Vec::new();
    }
    let others = crd.served().map(|version| &version.name).filter(|name| **name != crd.request_version().name);
    others.filter(|name| Outdated::of(context, name).is_some()).cloned().collect()
}

fn is_superseded(context: &Context, version: &str) -> bool {
    let age = |name: &str| kube::core::Version::parse(name).generation();
    let storage = context.target().storage();
    context.is_audit() && storage.served && age(version) < age(&storage.name)
}

/// The `apiVersion` to use in place of an outdated one.
fn replacement(context: &Context) -> String {
    let target = context.target();
    let mut served = [target.request_version()].into_iter().chain(target.served());
    target.api_version(&served.find(|version| !version.is_deprecated()).unwrap_or(target.request_version()).name)
}
