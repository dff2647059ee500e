use super::{Check, Contexts, Evidence, Finding, FindingKey, Harm, Hook, MatchesByCrd, Severity, StepKind};
use crate::crd::{FieldPath, ObjectName, object};
use crate::json::Value;

pub const CHECK: Check = Check {
    id: "conversion-webhook-address",
    harm: Some(Harm::CutOff),
    title: "The conversion webhook's address changes, or its Service does not exist",
    what: "While nothing answers at the address, every request that needs a conversion fails. That includes the lists of the garbage collector and of namespace deletion.",
    why: "The server accepts a CRD without calling its webhook, or looking for the Service.",
    example: "A manifest that was not rendered names the Service `webhook-service` in the placeholder namespace `system`.",
    way_out: "Correct the address in the CRD, or have the Service answer before the CRD is applied. If the operator's upgrade creates the Service, add its manifest to `--to`.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveAnyObject(observe), Hook::ReportUpgraded(report)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SeenService {
    OfTheWebhook,
    /// Every cluster has the Service `default/kubernetes`, so an input that has it lists the cluster's Services.
    OfTheApiServer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    Present,
    /// Neither the release nor the input has the Service, and the input does not list all Services.
    NotSeen,
    Absent,
}

fn observe(service: &Value, contexts: &Contexts, matches: &mut MatchesByCrd) {
    if object::kind(service) != "Service" || service["apiVersion"] != "v1" {
        return;
    }
    let name = ObjectName::of(service);
    for context in contexts.converted_by(&name) {
        matches.of(context.installed()).add(FindingKey::for_crd(&CHECK).because(SeenService::OfTheWebhook), None);
    }
    if name.namespace.as_deref() == Some("default") && name.name == "kubernetes" {
        for context in contexts.iter().filter(|context| context.target().conversion.is_webhook()) {
            matches.of(context.installed()).add(FindingKey::for_crd(&CHECK).because(SeenService::OfTheApiServer), None);
        }
    }
}

fn presence(service: &ObjectName, evidence: &Evidence<'_>) -> Presence {
    let has_seen = |seen: SeenService| evidence.counts.get(&FindingKey::for_crd(&CHECK).because(seen)).is_some();
    // An installer gives a manifest without a namespace the release's own.
    let is_in_release = evidence.release.services.iter().any(|released| {
        released.name == service.name && (released.namespace.is_none() || released.namespace == service.namespace)
    });
    if is_in_release || has_seen(SeenService::OfTheWebhook) {
        Presence::Present
    } else if has_seen(SeenService::OfTheApiServer) {
        Presence::Absent
    } else {
        Presence::NotSeen
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let old = &context.installed().conversion;
    let new = &context.target().conversion;
    if !new.is_webhook() {
        return Vec::new();
    }
    let moves = old.is_webhook() && !old.has_endpoint_of(new);
    let service = new.service();
    let presence = service.as_ref().map_or(Presence::Present, |service| presence(service, evidence));
    // A release of CRDs alone says nothing of the Services that its operator brings.
    let release_lists_services = !evidence.release.services.is_empty();
    let is_new_and_not_released = !old.is_webhook() && presence != Presence::Present && release_lists_services;
    if !moves && !is_new_and_not_released && presence != Presence::Absent {
        return Vec::new();
    }

    let mut causes = Vec::new();
    if moves {
        causes.push(format!("The webhook's address changes from {} to {}.", old.address(), new.address()));
    }
    match (service, presence) {
        (Some(service), Presence::Absent) => {
            causes.push(format!("Neither the cluster nor the release has the Service {service}."))
        }
        (Some(service), Presence::NotSeen) => {
            causes.push(format!("Neither the given objects nor the release have the Service {service}."))
        }
        _ => {}
    }
    let will_not_answer = presence == Presence::Absent && (moves || is_new_and_not_released);
    let severity = evidence.if_in_use(if will_not_answer { Severity::Error } else { Severity::Warning });
    let mut finding = context.finding(&CHECK, severity).affecting(evidence.objects).saying(
        format!("Every request that needs a conversion would fail until a webhook answers at {}.", new.address()),
        causes.join(" "),
        "Correct the address in the CRD. If the operator's upgrade creates the Service, add its manifest to --to.",
    );
    if severity == Severity::Error {
        finding.offer_acceptance(&FieldPath::root());
        return vec![finding];
    }
    let remedy = "Check that the address is right. The run calls the webhook there, and stops unless it answers.";
    let step = evidence.step(&[StepKind::CheckConversion, StepKind::Bridge, StepKind::Install]);
    vec![finding.harming(Harm::Unknown).remedied_by(step, remedy)]
}
