use super::{Check, Context, Evidence, Finding, FindingKey, Harm, Hook, Probe, Severity, Test};
use crate::json::Value;

pub const CHECK: Check = Check {
    id: "zero-value-defaulted",
    harm: Some(Harm::Unknown),
    title: "A stored zero value may turn into the new default",
    what: "An object holds `false`, `0` or `\"\"` where the new CRD adds a different default. If a client leaves the field out when it writes the object, the default takes its place.",
    why: "Go clients omit zero values of fields marked `omitempty` that are not pointers. A schema does not say which fields those are, so this is a risk and not a fact.",
    example: "`spec.compress: false` is stored, and the field gains `default: true`. The controller adds a finalizer with a full update, and compression is on.",
    way_out: "Look at the operator's Go type. If the field is a pointer, or has no `omitempty`, accept the finding. If not, the operator needs fixing before these objects are safe.",
};

pub const HOOKS: &[Hook] = &[Hook::Probes(probes), Hook::ReportUpgraded(report)];

/// The new default, as JSON.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct NewDefault(String);

pub fn is_zero(value: &Value) -> bool {
    *value == false || value == "" || value.as_f64() == Some(0.0)
}

fn probes(context: &Context) -> Vec<Probe> {
    let mut probes = Vec::new();
    let Some((old, new)) = context.compared_versions() else { return probes };
    if !context.changed {
        return probes;
    }
    new.schema.walk(&mut |path, node| {
        let Some(default) = &node.default else { return };
        if is_zero(default) || path.name().is_none() {
            return;
        }
        let zero = match default {
            Value::Bool(_) => false.into(),
            Value::Number(_) => 0.into(),
            Value::String(_) => "".into(),
            _ => return,
        };
        // Under an older non-zero default, a zero that is still there has shown that clients keep it.
        if old.schema.at(path).and_then(|old| old.default.as_ref()).is_none_or(is_zero) {
            let key = FindingKey::new(&CHECK, &new.name, path.clone()).because(NewDefault(default.to_string()));
            probes.push(Probe::new(key, Test::Equals(zero)));
        }
    });
    probes
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    evidence.each_with_reason(&CHECK, Severity::Warning, |mut finding, key, NewDefault(default)| {
        finding.offer_acceptance(&key.path);
        finding.saying(
            format!("The zero value at {} may turn into {default} when a Go client writes the object.", key.path),
            "The default is new, and a client with omitempty leaves zero values out. The schema does not say whether this one does.",
            "Check that the operator's field is a pointer or has no omitempty. No step can prevent this.",
        )
    })
}
