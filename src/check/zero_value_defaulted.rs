use super::context::{Context, Evidence};
use super::probe::{Probe, Test};
use super::tally::FindingKey;
use super::{Check, Finding, Severity, suggest};
use crate::json::Value;

pub const CHECK: Check = Check {
    id: "zero-value-defaulted",
    title: "A stored zero value may turn into the new default",
    what: "An object holds `false`, `0` or `\"\"` where the new CRD adds a different default. If a client leaves the field out when it writes the object, the default takes its place.",
    why: "Go clients omit zero values of fields marked `omitempty` that are not pointers. A schema does not say which fields those are, so this is a risk and not a fact.",
    example: "`spec.compress: false` is stored, and the field gains `default: true`. The controller adds a finalizer with a full update, and compression is on.",
    way_out: "Look at the operator's Go type. If the field is a pointer, or has no `omitempty`, accept the finding. If not, the operator needs fixing before these objects are safe.",
};

pub fn is_zero(value: &Value) -> bool {
    *value == false || value == "" || value.as_f64() == Some(0.0)
}

pub fn probes(context: &Context) -> Vec<Probe> {
    let Some((old, new)) = context.main_pair().filter(|_| context.changed) else { return Vec::new() };
    let mut probes = Vec::new();
    new.schema.walk(&mut |path, node| {
        let Some(default) = node.default.as_ref().filter(|default| !is_zero(default) && path.name().is_some()) else {
            return;
        };
        let zero = match default {
            Value::Bool(_) => false.into(),
            Value::Number(_) => 0.into(),
            Value::String(_) => "".into(),
            _ => return,
        };
        // Under an older non-zero default, a zero that is still there has shown that clients keep it.
        if old.schema.at(path).and_then(|old| old.default.as_ref()).is_none_or(is_zero) {
            probes.push(Probe::new(
                FindingKey::new(&CHECK, &new.name, path.clone(), default.to_string()),
                Test::Equals(zero),
            ));
        }
    });
    probes
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    evidence.each(&CHECK, Severity::Warning, |mut finding, cause| {
        finding.suggestions.push(suggest::accept_rule(&finding.crd, &CHECK, &cause.path));
        finding.saying(
            format!("The zero value at {} may turn into {} when a Go client writes the object.", cause.path, cause.detail),
            "The default is new, and a client with omitempty leaves zero values out. The schema does not say whether this one does.",
            "Check that the operator's field is a pointer or has no omitempty. No step can prevent this.",
        )
    })
}
