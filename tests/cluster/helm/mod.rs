//! Upgrades of Helm releases, with real Helm 3 and Helm 4. No pod runs, so a ConfigMap stands for the operator.

mod additions;
mod charts;
mod failures;
mod guard;
mod installers;
mod objects;
mod packagings;
mod records;
mod release;
mod upgrades;
mod values;

use release::Release;

use crate::harness::{self, Helm, Test};

type Scenario = fn(&Release<'_>);

pub fn tests() -> Vec<Test> {
    let scenarios: &[(&str, Scenario)] = &[
        ("additions_outlive_later_upgrades", additions::outlive_later_upgrades),
        ("guard_refuses_a_plain_upgrade", additions::guard_refuses_a_plain_upgrade),
        ("gated_upgrade_leaves_helm_working", upgrades::gated_upgrade_leaves_helm_working),
        ("rollback_takes_the_release_back", upgrades::rollback_takes_the_release_back),
        ("subcharts_lookups_and_generated_values", charts::subcharts_lookups_and_generated_values),
        ("own_object_of_a_crd_in_crds", charts::own_object_of_a_crd_in_crds),
        ("ownership_and_hooks_need_decisions", charts::ownership_and_hooks_need_decisions),
        ("changed_input_is_refused", failures::changed_input_is_refused),
        ("failed_and_killed_helm_is_resumed", failures::failed_and_killed_helm_is_resumed),
        ("piped_render", installers::piped_render),
        ("version_stays_served_for_other_releases", installers::version_stays_served_for_other_releases),
        ("assignments_mean_what_they_mean_to_helm", values::assignments_mean_what_they_mean_to_helm),
        ("large_integers_keep_their_digits", values::large_integers_keep_their_digits),
        ("secrets_stay_out_of_files_and_errors", values::secrets_stay_out_of_files_and_errors),
        (
            "credentials_stay_off_the_command_line_and_the_terminal",
            values::credentials_stay_off_the_command_line_and_the_terminal,
        ),
        ("first_install_adopts_the_crds", records::first_install_adopts_the_crds),
        ("release_of_flux_is_refused", records::release_of_flux_is_refused),
        ("record_that_would_not_fit_is_a_decision", records::record_that_would_not_fit_is_a_decision),
        ("uninstalled_release_and_chart_without_crds", records::uninstalled_release_and_chart_without_crds),
        (
            "rollback_ignores_a_record_of_an_earlier_installation",
            records::rollback_ignores_a_record_of_an_earlier_installation,
        ),
        (
            "objects::one_rollback_elsewhere_brings_back_what_helm_deleted",
            objects::one_rollback_elsewhere_brings_back_what_helm_deleted,
        ),
        (
            "objects::copies_are_left_to_whoever_made_the_originals",
            objects::copies_are_left_to_whoever_made_the_originals,
        ),
    ];
    let mut tests = installers::tests_without_helm();
    tests.extend(guard::tests());
    tests.extend(packagings::tests());
    let on_old_server = Test::private("helm_waits_for_the_openapi_document", harness::Release::LEGACY, |plane| {
        failures::helm_waits_for_the_openapi_document(&Release::new(plane, Helm::Three, "openapi"))
    });
    tests.push(on_old_server.needing(|| Helm::Three.program().map(drop)));
    for helm in Helm::BOTH {
        for (index, (name, scenario)) in scenarios.iter().copied().enumerate() {
            let namespace = format!("{}-{index}", helm.name());
            let test = Test::shared(format!("{}::{name}", helm.name()), move |plane| {
                scenario(&Release::new(plane, helm, &namespace))
            });
            tests.push(test.needing(move || helm.program().map(drop)));
        }
    }
    tests
}
