mod helm_releases;

use super::{Check, Hook};

pub const CHECK: Check = Check {
    id: "version-in-use",
    title: "Something still names a version that goes",
    what: "A Helm release whose stored manifest names the version can no longer be upgraded or uninstalled.",
    why: "Helm looks up every `apiVersion` of the stored manifest before it does either.",
    example: "An application's chart installed its objects as `v1beta1`. After the CRD's upgrade, even the corrected chart fails.",
    way_out: "Upgrade each release to a version that stays, while both are served. The run waits for that.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveObject(helm_releases::observe), Hook::ReportUpgraded(helm_releases::report)];
