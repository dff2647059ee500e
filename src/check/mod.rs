//! The checks: one file each, complete in that file.
//!
//! To add one:
//!
//! 1. Write `NAME.rs`, named for the check's id. It has `CHECK`, the text of `crdplan explain`, and `HOOKS`, the points at
//!    which planning calls it. `framework/hook.rs` lists those. A check that looks at objects counts them in an observer,
//!    and reports with `evidence.each`. One that only compares CRDs starts from `evidence.context.finding`.
//! 2. Declare the module here, and add it to `register!`.
//! 3. Add a folder to `testdata` with `old.yaml`, `new.yaml` and `objects.yaml` that show it. The CRDs in `old.yaml` need
//!    their `status.storedVersions`. If it takes rules or flags to show, add that command to `every_check_has_a_fixture`.
//! 4. Run `UPDATE_DOCS=1 INSTA_UPDATE=always cargo test --lib --test planning`, and read the difference.
//!
//! `crdplan diff` calls no hooks. To report the check there too, make its finding in `diff`.
//!
//! | If the check needs to | Use |
//! |---|---|
//! | Make several findings at one path | `.because(reason)` on the key or the finding, with a type of its own |
//! | Stop the plan until a person decides | A `harm`. An error or a warning with one is a decision, unless it is `.remedied_by(..)` a step, `.averted()`, `.left_to_user()` or accepted. `.not_acceptable()` rules out the last |
//! | Change the steps | `matches.need(..)`. Steps come from what objects need, never from findings |
//! | See objects of other kinds | `Hook::ObserveAnyObject`. `input/related.rs` says which are read from a cluster |
//! | Know anything else | A field of `Facts`, which the command fills in, since checks do no I/O |

mod framework;

pub mod addition_unneeded;
pub mod ca_bundle_expiring;
pub mod ca_bundle_overwritten;
pub mod conversion_lossy;
pub mod conversion_respelled;
pub mod conversion_verified;
pub mod conversion_webhook_address;
pub mod conversion_webhook_failing;
pub mod conversion_webhook_removed;
pub mod conversion_webhook_unverified;
pub mod crd_deleted;
pub mod crd_duplicated;
pub mod crd_managed;
pub mod crd_missing;
pub mod crd_refusal_unchecked;
pub mod crd_refused;
pub mod crd_terminating;
pub mod crd_too_large;
pub mod crd_write_policy;
pub mod default_added;
pub mod default_changed;
pub mod default_unreachable;
pub mod dependents_collected;
pub mod dependents_stranded;
pub mod field_pruned;
pub mod field_renamed;
pub mod field_type_changed;
pub mod field_unwritable;
pub mod helm_hook_writes_crds;
pub mod helm_ownership_missing;
pub mod helm_record_too_large;
pub mod helm_skips_crd;
pub mod json_path_broken;
pub mod kind_unreadable;
pub mod kubernetes_version_untested;
pub mod legacy_preserve_unknown_fields;
pub mod managed_fields_stale;
pub mod manifest_drift;
pub mod manifest_not_compared;
pub mod manifest_pruned;
pub mod manifest_refused;
pub mod manifest_sets_status;
pub mod manifest_version_unserved;
pub mod name_conflict;
pub mod object_frozen;
pub mod object_invalid;
pub mod objects_absent;
pub mod objects_deleted;
pub mod objects_stranded;
pub mod olm_writes_crd;
pub mod owner_reference_stale;
pub mod removal_unknown;
pub mod rule_failed;
pub mod rule_unused;
pub mod schema_change_unrecognised;
pub mod schema_changed;
pub mod served_version_narrower;
pub mod served_version_stricter;
pub mod server_side_apply_fails;
pub mod source_not_rendered;
pub mod status_subresource_changed;
pub mod step_unproved;
pub mod storage_migration_pending;
pub mod stored_version_dropped;
pub mod validation_not_evaluated;
pub mod values_hidden;
pub mod values_lost;
pub mod values_not_restored;
pub mod values_unseen;
pub mod version_in_use;
pub mod version_stranded;
pub mod version_unserved;
pub mod zero_value_defaulted;
pub mod zero_value_dropped;

use std::sync::LazyLock;

pub use framework::affected::{Affected, DEFAULT_MAX_NAMES, Example};
pub use framework::context::{Context, Contexts, EndState, Fate, Seen};
pub use framework::counts::{FindingCounts, FindingKey, MatchesByCrd, ObjectMatches, quotable};
pub use framework::evidence::{CopyEvidence, Evidence, InputEvidence, ReleaseEvidence, Replacement, WrittenCrd};
pub use framework::facts::{Audit, Facts, LastRun};
pub use framework::finding::{Finding, Severity};
pub use framework::harm::{Handler, Harm};
pub use framework::hook::{Hook, PreparedObserver};
pub use framework::metadata::Check;
pub use framework::need::Need;
pub use framework::probe::{Probe, Test};
pub use framework::registry::Registry;
pub use framework::renames::{self, Renames};
pub use framework::steps::{PlannedSteps, StepKind};
pub use framework::suggest;
pub use framework::validity::{self, Validity};
pub use framework::verdict::Verdict;
pub use framework::violation::{self, Constraint};

macro_rules! register {
    ($($check:ident,)*) => {
        pub const ALL: &[&Check] = &[$(&$check::CHECK),*];
        /// Calls the hooks of every check.
        pub static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::new(&[$((&$check::CHECK, $check::HOOKS)),*]));
    };
}

register! {
    addition_unneeded,
    ca_bundle_expiring,
    ca_bundle_overwritten,
    conversion_lossy,
    conversion_respelled,
    conversion_verified,
    conversion_webhook_address,
    conversion_webhook_failing,
    conversion_webhook_removed,
    conversion_webhook_unverified,
    crd_deleted,
    crd_duplicated,
    crd_managed,
    crd_missing,
    crd_refusal_unchecked,
    crd_refused,
    crd_terminating,
    crd_too_large,
    crd_write_policy,
    default_added,
    default_changed,
    default_unreachable,
    dependents_collected,
    dependents_stranded,
    field_pruned,
    field_renamed,
    field_type_changed,
    field_unwritable,
    helm_hook_writes_crds,
    helm_ownership_missing,
    helm_record_too_large,
    helm_skips_crd,
    json_path_broken,
    kind_unreadable,
    kubernetes_version_untested,
    legacy_preserve_unknown_fields,
    managed_fields_stale,
    manifest_drift,
    manifest_not_compared,
    manifest_pruned,
    manifest_refused,
    manifest_sets_status,
    manifest_version_unserved,
    source_not_rendered,
    name_conflict,
    object_frozen,
    object_invalid,
    objects_absent,
    objects_deleted,
    objects_stranded,
    olm_writes_crd,
    owner_reference_stale,
    removal_unknown,
    rule_failed,
    rule_unused,
    schema_change_unrecognised,
    schema_changed,
    served_version_narrower,
    served_version_stricter,
    server_side_apply_fails,
    status_subresource_changed,
    step_unproved,
    storage_migration_pending,
    stored_version_dropped,
    validation_not_evaluated,
    values_hidden,
    values_lost,
    values_not_restored,
    values_unseen,
    version_in_use,
    version_stranded,
    version_unserved,
    zero_value_defaulted,
    zero_value_dropped,
}

pub fn find(id: &str) -> Option<&'static Check> {
    ALL.iter().copied().find(|check| check.id == id)
}

#[test]
fn every_file_is_a_registered_check_named_after_its_id() {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/check")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name != "mod.rs" && name != "framework" {
            files.push(name.trim_end_matches(".rs").replace('_', "-"));
        }
    }
    files.sort();
    let mut ids: Vec<_> = ALL.iter().map(|check| check.id).collect();
    ids.sort_unstable();
    assert_eq!(
        files, ids,
        "each file in src/check needs a line in `register!`, and an id that is its name with dashes"
    );
}
