//! Upgrades of Helm releases, with real Helm 3 and Helm 4. No pod runs, so a ConfigMap stands for the operator.

mod additions;
mod charts;
mod failures;
mod installers;
mod packagings;
mod release;
mod upgrades;

use release::Release;

use crate::harness::{Helm, Test};

type Scenario = fn(&Release<'_>);

pub fn tests() -> Vec<Test> {
    let scenarios: [(&str, Scenario); 11] = [
        ("additions_outlive_later_upgrades", additions::outlive_later_upgrades),
        ("policy_refuses_a_plain_upgrade", additions::policy_refuses_a_plain_upgrade),
        ("gated_upgrade_leaves_helm_working", upgrades::gated_upgrade_leaves_helm_working),
        ("rollback_takes_the_release_back", upgrades::rollback_takes_the_release_back),
        ("subcharts_lookups_and_generated_values", charts::subcharts_lookups_and_generated_values),
        ("own_object_of_a_crd_in_crds", charts::own_object_of_a_crd_in_crds),
        ("ownership_and_hooks_need_decisions", charts::ownership_and_hooks_need_decisions),
        ("changed_input_is_refused", failures::changed_input_is_refused),
        ("failed_and_killed_helm_is_resumed", failures::failed_and_killed_helm_is_resumed),
        ("piped_render", installers::piped_render),
        ("version_stays_served_for_other_releases", installers::version_stays_served_for_other_releases),
    ];
    let mut tests = installers::tests_without_helm();
    tests.extend(packagings::tests());
    for helm in Helm::BOTH {
        for (index, (name, scenario)) in scenarios.into_iter().enumerate() {
            let namespace = format!("{}-{index}", helm.name());
            let test = Test::shared(format!("{}::{name}", helm.name()), move |plane| {
                scenario(&Release::new(plane, helm, &namespace))
            });
            tests.push(test.needing(move || helm.program().map(drop)));
        }
    }
    tests
}
