//! A state for each decision, and what its reader does about a remedy that is no rule.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Decision, State, replace, text};
use crate::backups::RECOVER;
use crate::verdicts::webhook::plan_with_lossy_webhook;
use crate::verdicts::{bus, crd, object, stored_as, texts, v1, written_by};

pub fn decisions() -> Vec<Decision> {
    [of_objects(), of_crds(), of_installers(), of_webhooks(), of_inputs()].into_iter().flatten().collect()
}

fn case(check: &'static str, case: &str) -> Decision {
    Decision::new(check, State::of_case(case))
}

fn buses(old: Value, new: Value, bus: Value) -> State {
    State::of(old.to_string(), new.to_string(), bus.to_string())
}

fn command(command: impl Into<String>) -> State {
    State { command: command.into(), ..State::default() }
}

fn of_objects() -> Vec<Decision> {
    let number = |limit: Value| v1(object(json!({"seats": limit})));
    let text_to_number =
        buses(v1(texts(&["seats"])), number(json!({"type": "integer"})), bus("a", json!({"seats": "many"})));
    let convert = "{crd: buses.example.com, convert: {path: spec.seats, to: integer}}";
    let two_versions = stored_as(crd(&[("v1alpha1", texts(&["route"])), ("v1*", texts(&["route"]))]), &["v1"]);
    let mut stricter = two_versions.clone();
    stricter["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-validations"] =
        json!([{"rule": "has(self.spec.route)"}]);
    let through_v1alpha1 = written_by(bus("a", json!({})), "flux", "v1alpha1", json!({}));
    let mut copy =
        State::of(text("copy-into-namespace/installed.yaml"), text("copy-into-namespace/new.yaml"), String::new());
    copy.command = "plan --from {old} --to {new}".into();
    copy.rules = vec!["{crd: kilns.old.example.com, copy: {to: kilns.new.example.com, namespace: kilns}}".into()];
    vec![
        case("field-renamed", "field-renamed"),
        case("field-type-changed", "field-type-changed"),
        Decision::new("rule-failed", text_to_number.with(|state| state.rules = vec![convert.into()])),
        case("object-frozen", "cel-rule-added"),
        case("object-frozen", "required-field-added").with_flags("--kubernetes-version 1.29"),
        case("object-invalid", "required-blocks-scale"),
        Decision { value: "{wheels: 4}", ..case("step-unproved", "many-hazards") },
        case("objects-stranded", "group-renamed"),
        Decision::new("served-version-stricter", buses(two_versions, stricter, through_v1alpha1))
            .or("Move the clients of v1alpha1 to v1", |state, _| replace(&mut state.objects, "/v1alpha1", "/v1"))
            .or("correct the objects", |state, _| {
                replace(&mut state.objects, r#""spec":{}"#, r#""spec":{"route":"7"}"#)
            }),
        Decision::new("dependents-stranded", copy).or("Remove their ownerReferences", |state, _| {
            replace(&mut state.old, "  ownerReferences", "  # ownerReferences")
        }),
        case("version-in-use", "version-in-use")
            .or("Add v1 to apiVersions", |state, _| replace(&mut state.objects, "[v1beta1]", "[v1beta1, v1]")),
    ]
}

fn of_crds() -> Vec<Decision> {
    let asn = |node: Value| v1(object(json!({"asn": node})));
    let too_wide = asn(json!({"type": "integer", "format": "int32", "maximum": 4_294_967_295_i64}));
    let unwritable = buses(asn(json!({"type": "integer"})), too_wide, bus("a", json!({"asn": 64512})));
    let scaled = |field: &str| {
        let mut crd = v1(object(json!({field: {"type": "integer"}})));
        let version = &mut crd["spec"]["versions"][0];
        version["schema"]["openAPIV3Schema"]["properties"]["status"] = object(json!({"size": {"type": "integer"}}));
        version["subresources"] =
            json!({"scale": {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}});
        crd
    };
    let mut unscalable = buses(scaled("size"), scaled("count"), bus("a", json!({"size": 3})));
    unscalable.rules = vec!["{crd: buses.example.com, move: {from: spec.size, to: spec.count}}".into()];
    vec![
        case("crd-refused", "cel-cost-over-budget").or("Correct the CRD", |state, _| {
            replace(
                &mut state.new,
                "items:\n",
                "maxItems: 20\n                items:\n                  maxLength: 20\n",
            )
        }),
        case("crd-refused", "scope-changed").or("another name or group, and add a copy rule", |state, _| {
            let (changed, other) = state.new.split_once("---").unwrap();
            state.new = format!("{}---{other}", changed.replace("example.com", "example.org"));
            state.rules.push("{crd: tariffs.tariffs.example.com, copy: {to: tariffs.tariffs.example.org}}".into());
        }),
        case("crd-terminating", "crd-terminating")
            .or("let the deletion finish, install the CRD", |state, _| state.old = state.new.clone()),
        case("name-conflict", "short-name-conflict"),
        case("name-conflict", "plural-renamed")
            .or("Keep the plural cactuses", |state, _| replace(&mut state.new, "cacti", "cactuses")),
        case("server-side-apply-fails", "list-set-of-objects")
            .or("Keep the list atomic", |state, _| replace(&mut state.new, "list-type: set", "list-type: atomic")),
        Decision::new("field-unwritable", unwritable)
            .with_flags("--kubernetes-version 1.36")
            .or("a wider format", |state, _| replace(&mut state.new, "int32", "int64")),
        Decision::new("json-path-broken", unscalable)
            .or("Correct the path in the CRD", |state, _| replace(&mut state.new, ".spec.size", ".spec.count")),
    ]
}

fn of_installers() -> Vec<Decision> {
    let olm = "testdata/installers/olm-refuses-ratcheted-object";
    let refused_by_olm = command(format!("plan --from {olm}/old.yaml --objects {olm}/objects.yaml --to {olm}/bundle"));
    let mut under_olm = v1(texts(&["depot"]));
    under_olm["metadata"]["labels"] = json!({"olm.managed": "true"});
    let annotated = |name: &str| case("crd-deleted", name).or("kubectl annotate", State::run_kubectl);
    vec![
        annotated("crd-dropped-from-release"),
        annotated("flux-prunes-crd"),
        annotated("installers/crd-moved-within-chart"),
        case("helm-ownership-missing", "installers/crd-becomes-template").or("kubectl label", State::run_kubectl),
        case("helm-hook-writes-crds", "installers/hook-applies-crds").or("Switch it off", |state, _| {
            state.new.truncate(state.new.find("---\n# Source: kilns/templates/upgrade-job").unwrap())
        }),
        Decision { map: "{1400: 1200}", ..Decision::new("object-invalid", refused_by_olm) },
        Decision::new("olm-writes-crd", buses(under_olm, v1(texts(&["route"])), bus("a", json!({"depot": "north"}))))
            .or("a move or drop rule", |state, _| {
                state.rules.push("{crd: buses.example.com, drop: {path: spec.depot}}".into())
            }),
    ]
}

fn of_webhooks() -> Vec<Decision> {
    let converted = |mut crd: Value, namespace: &str, authority: String| {
        let client = json!({"service": {"namespace": namespace, "name": "hook"}, "caBundle": authority});
        crd["spec"]["conversion"] =
            json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
        crd
    };
    let serving = |versions: &[&str]| crd(&versions.iter().map(|name| (*name, texts(&["route"]))).collect::<Vec<_>>());
    let in_namespace = move |namespace: &str, year| {
        converted(stored_as(serving(&["v1beta1", "v1*"]), &["v1"]), namespace, authority_until(year)).to_string()
    };
    let service = |namespace: &str, name: &str| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": namespace, "name": name}});
    let cluster =
        format!("{}\n{}\n{}", bus("a", json!({})), service("default", "kubernetes"), service("depot", "hook"));
    let moved = State::of(in_namespace("depot", 2900), in_namespace("system", 2900), cluster.clone());
    let expired = State {
        old: in_namespace("depot", 2020),
        objects: cluster,
        ..command("audit --from {old} --objects {objects}")
    };
    vec![
        Decision::new("conversion-lossy", command(plan_with_lossy_webhook())),
        Decision::new("conversion-webhook-address", moved)
            .or("Correct the address", |state, _| replace(&mut state.new, "system", "depot"))
            .or("add its manifest to --to", move |state, _| state.new += &format!("\n{}", service("system", "hook"))),
        Decision::new("ca-bundle-expiring", expired)
            .or("Renew", move |state, _| state.old = in_namespace("depot", 2900)),
        case("version-stranded", "stranded").or("Add it to --to", move |state, _| {
            let between = converted(serving(&["v1alpha1", "v1beta1*"]), "depot", String::new());
            state.between = between.to_string();
            replace(&mut state.command, "{new}", "{between} {new}");
        }),
    ]
}

fn authority_until(year: i32) -> String {
    let mut parameters = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap();
    parameters.not_after = rcgen::date_time_ymd(year, 1, 1);
    BASE64_STANDARD.encode(parameters.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem())
}

fn of_inputs() -> Vec<Decision> {
    let renamed = || State::of_case("field-renamed");
    let recovery = || State {
        old: text("backups/silos-after.yaml"),
        ..command(RECOVER.replace("testdata/backups/silos-after.yaml", "{old}"))
    };
    let moved = "{crd: silos.silos.example.com, move: {from: spec.auger, to: spec.augerMetres}}";
    vec![
        Decision::new("objects-absent", renamed().with(|state| state.objects.clear()))
            .or("Give a dump", move |state, _| state.objects = renamed().objects)
            .or("--complete-dump", |state, _| state.command += " --complete-dump"),
        Decision::new("values-unseen", renamed().with(|state| state.old = text("field-type-changed/old.yaml")))
            .or("Add that CRD to --from", move |state, _| state.old += &format!("---\n{}", renamed().old)),
        Decision::new(
            "removal-unknown",
            recovery().with(|state| replace(&mut state.old, "uid: uid-east", "uid: uid-east, generation: 9")),
        ),
        Decision::new("values-lost", recovery().with(|state| state.rules = vec![moved.into()]))
            .or("a rule that makes the value fit", |state, _| {
                state
                    .rules
                    .push("{crd: silos.silos.example.com, map: {path: spec.augerMetres, values: {long: 12}}}".into())
            })
            .or("a drop rule", |state, _| {
                state.rules.push("{crd: silos.silos.example.com, drop: {path: spec.augerMetres}}".into())
            }),
    ]
}
