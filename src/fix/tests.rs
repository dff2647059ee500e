use super::*;
use crate::crd::Crd;
use crate::json::{Value, json};
use crate::plan::releases::CrdSet;
use crate::rules::Rules;

fn crd(group: &str, version: &str, spec: Value) -> Crd {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": {"properties": spec}}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("buses.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": "buses", "kind": "Bus"},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    Crd::from_json(&crd).unwrap()
}

fn changes_to(group: &str) -> Changes {
    let list = |fields: Value| json!({"items": {"properties": fields}});
    let old = json!({"depot": {}, "minutes": {}, "seats": {"type": "string"}, "bell": {}, "old": {"properties": {"depot": {}}}, "stops": list(json!({"wait": {}}))});
    let new = json!({"garage": {}, "seconds": {}, "seats": {"type": "integer"}, "doors": {}, "stops": list(json!({"dwell": {}}))});
    let mut rules = vec![
        json!({"move": {"from": "spec.depot", "to": "spec.garage"}}),
        json!({"move": {"from": "spec.stops[].wait", "to": "spec.stops[].dwell"}}),
        json!({"when": "has(parent.minutes)", "set": {"path": "spec.seconds", "expression": "parent.minutes * 60"}}),
        json!({"drop": {"path": "spec.minutes"}}),
        json!({"move": {"from": "spec.old.depot", "to": "spec.garage"}}),
        json!({"convert": {"path": "spec.seats", "to": "integer"}}),
        json!({"set": {"path": "spec.doors", "value": 2}}),
    ];
    rules.extend((group != "a.io").then(|| json!({"copy": {"to": format!("buses.{group}")}})));
    rules.iter_mut().for_each(|rule| rule["crd"] = "buses.a.io".into());
    let rules = Rules::from_json(&json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": rules})).unwrap();
    let set = |crd: Crd| CrdSet::from([(crd.name.clone(), crd)]);
    Changes::between(&set(crd("a.io", "v1beta1", old)), &set(crd(group, "v1", new)), &rules)
}

const BUS: &str = "apiVersion: a.io/v1beta1\nkind: Bus\n";
const NEW_BUS: &str = "apiVersion: a.io/v1\nkind: Bus\n";

#[track_caller]
fn check_with(changes: &Changes, role: Role<'_>, before: &str, after: &str) {
    let fixed = fix_text(changes, &[], before, role);
    assert_eq!((fixed.text.as_deref().unwrap_or(before), fixed.left), (after, Vec::new()));
    let again = fix_text(changes, &[], after, role);
    assert_eq!((again.text, again.left), (None, Vec::new()), "a second run");
}

#[track_caller]
fn check(role: Role<'_>, before: &str, after: &str) {
    check_with(&changes_to("a.io"), role, before, after);
}

#[track_caller]
fn check_left(role: Role<'_>, text: &str, line: usize, reason: &str) {
    let fixed = fix_text(&changes_to("a.io"), &[], text, role);
    let [left] = &fixed.left[..] else { panic!("{:?}", fixed.left) };
    assert!(left.line == line && left.reason.contains(reason), "{left:?}");
    assert_eq!(fixed.text, None);
}

#[test]
fn manifests_and_the_items_of_a_list_are_converted_and_other_documents_stay() {
    let other = "---\napiVersion:   b.io/v1beta1 # odd\nkind: Bus\nspec: {depot: x}\n";
    check(
        Role::Manifests,
        &format!("{BUS}spec:\n  # Where.\n  depot: '${{D}}'  # yes\n  minutes: 2 # m\n{other}"),
        &format!("{NEW_BUS}spec:\n  # Where.\n  garage: '${{D}}'  # yes\n  seconds: 120 # m\n  doors: 2\n{other}"),
    );
    let list = |version: &str, spec: &str| {
        format!(
            "apiVersion: v1\nkind: List\nitems:\n- apiVersion: a.io/{version}\n  kind: Bus\n  spec: {{{spec}, doors: 1}}\n"
        )
    };
    check(Role::Manifests, &list("v1beta1", "depot: a, seats: \"4\""), &list("v1", "garage: a, seats: 4"));
    let typed = |version: &str, field: &str| {
        format!("apiVersion: a.io/{version}\nkind: BusList\nitems:\n- spec: {{{field}: a, doors: 1}}\n")
    };
    check(Role::Manifests, &typed("v1beta1", "depot"), &typed("v1", "garage"));
}

#[test]
fn references_follow_a_version_or_a_group_that_goes() {
    let referrer = |typed: &str, group: &str| {
        format!(
            "apiVersion: c.io/v1\nkind: Scaler\nspec:\n  to: {{apiVersion: {typed}, kind: Bus}}\n  by: {{group: {group}, kind: Bus}}\n  other: {{apiVersion: a.io/v1beta1, kind: Tram}}\n"
        )
    };
    check(Role::Manifests, &referrer("a.io/v1beta1", "a.io"), &referrer("a.io/v1", "a.io"));
    let owned = |version: &str| {
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata:\n  ownerReferences: [{{apiVersion: a.io/{version}, kind: Bus}}]\n"
        )
    };
    check(Role::Manifests, &owned("v1beta1"), &owned("v1"));
    check_with(&changes_to("z.io"), Role::Manifests, &referrer("a.io/v1beta1", "a.io"), &referrer("z.io/v1", "z.io"));
}

#[test]
fn a_patch_gets_no_set_that_needs_the_rest_of_its_object() {
    let role = Role::Patch(&Value::Null);
    check(role, &format!("{BUS}spec:\n  depot: null\n"), &format!("{NEW_BUS}spec:\n  garage: null\n"));
    check(role, &format!("{BUS}spec:\n  minutes: 1\n"), &format!("{NEW_BUS}spec:\n  seconds: 60\n"));
    check(role, &format!("{BUS}spec:\n  old:\n    depot: a # c\n"), &format!("{NEW_BUS}spec:\n  garage: a # c\n"));
    let target = json!({"kind": "Bus"});
    check(Role::Patch(&target), "kind: any\nspec:\n  depot: a\n", "kind: any\nspec:\n  garage: a\n");
}

#[test]
fn a_kustomizations_targets_and_inline_patches_are_converted() {
    let kustomization = |version: &str, depot: &str, wait: &str, seats: &str| {
        format!(
            "patches:\n- target: {{version: {version}, kind: Bus}}\n  patch: |-\n    - op: replace # c\n      path: /spec/stops/3/{wait}\n      value: 1\n    - {{op: add, path: /spec/seats, value: {seats}}}\n\
             - patch: |\n    apiVersion: a.io/{version}\n    kind: Bus\n    spec:\n      {depot}: a # d\n"
        )
    };
    check(
        Role::Kustomization,
        &kustomization("v1beta1", "depot", "wait", "'4'"),
        &kustomization("v1", "garage", "dwell", "4"),
    );
    let text = "patches: [{path: a.yaml, target: {kind: Bus}}]\npatchesStrategicMerge: [b.yaml]";
    assert_eq!(patch_files(text), [("a.yaml".into(), json!({"kind": "Bus"})), ("b.yaml".into(), Value::Null)]);
    let transformer = "{apiVersion: builtin, kind: PatchTransformer, path: c.yaml, target: {kind: Bus}}";
    assert_eq!(patch_files(transformer), [("c.yaml".into(), json!({"kind": "Bus"}))]);
}

#[test]
fn a_patch_whose_target_names_no_single_kind_is_left_if_it_may_have_to_change() {
    let operation = |field: &str| format!("- {{op: add, path: /spec/{field}, value: a}}\n");
    for target in [json!({"name": "night"}), json!({"kind": "Bus|Car"})] {
        check_left(Role::Patch(&target), &operation("depot"), 1, "no single kind");
        check_left(Role::Patch(&target), "kind: any\nspec: {depot: a}\n", 1, "no single kind");
        check(Role::Patch(&target), &operation("colour"), &operation("colour"));
    }
    check(Role::Patch(&json!({"kind": "Tram|Car"})), &operation("depot"), &operation("depot"));
    check_left(Role::Kustomization, "patches:\n- target: {kind: Bus|Car, version: v1beta1}\n", 2, "version that goes");
}

#[test]
fn what_cannot_be_edited_safely_is_named_with_its_line() {
    let manifests = Role::Manifests;
    check_left(manifests, &format!("a: 1\n---\n{{{{- if .Values.bus }}}}\n{BUS}{{{{- end }}}}\n"), 4, "template");
    check_left(Role::Template, &format!("{BUS}metadata: {{name: \"{{{{ .Release.Name }}}}\"}}\n"), 1, "template");
    check_left(manifests, &format!("{BUS}spec:\n  depot: ENC[x]\nsops:\n  mac: ENC[y]\n"), 1, "SOPS");
    let indented = BUS.replace("kind", "    kind");
    check_left(
        manifests,
        &format!("apiVersion: v1\nkind: ConfigMap\ndata:\n  bus: |\n    # c\n    {indented}"),
        6,
        "string",
    );
    let values = "extra:\n- {apiVersion: a.io/v1beta1, kind: Bus, spec: {}}";
    check_left(manifests, values, 2, "values");
    check_left(
        manifests,
        &format!(
            "apiVersion: h/v2\nkind: HelmRelease\nspec:\n  values: {{{}}}",
            "a: {apiVersion: a.io/v1beta1, kind: Bus}"
        ),
        4,
        "values",
    );
    check_left(
        manifests,
        &format!("{BUS}spec: &s\n  depot: a\nstatus: *s\n").replace("status", "metadata"),
        5,
        "anchor",
    );
    check_left(manifests, &format!("{BUS}spec:\n  depot: a\n  bell: true\n"), 5, "v1 has no spec.bell");
    check_left(manifests, &format!("{BUS}spec:\n  seats: ${{SEATS}}\n"), 4, "VARIABLE");
    check_left(manifests, &format!("{BUS}spec:\n  minutes: ${{WAIT}}\n"), 4, "VARIABLE");
    let ignored = "apiVersion: p/v1\nkind: Application\nspec:\n  ignoreDifferences:\n  - {kind: Bus, jqPathExpressions: ['.spec.stops[]?.wait']}";
    check_left(manifests, ignored, 5, "spec.stops[].wait");
    check_left(manifests, &format!("{BUS}spec:\n  seats: many\n"), 4, "cannot be converted");
    check_left(manifests, &format!("{BUS}spec:\n\tdepot: a\n"), 4, "tab");
    check_left(
        Role::Patch(&json!({"kind": "Bus"})),
        "- op: add\n  path: /spec/minutes\n  value: 1\n",
        1,
        "drop or replace",
    );
    let replacement = "replacements:\n- targets:\n  - select: {kind: Bus}\n    fieldPaths: [spec.stops.0.wait]\n";
    check_left(Role::Kustomization, replacement, 3, "spec.stops[].wait");
}

#[test]
fn a_template_or_a_string_that_needs_no_change_is_passed_over() {
    let text =
        format!("{{{{- if .Values.bus }}}}\n{NEW_BUS}spec:\n  garage: {{{{ .Values.depot }}}}\n{{{{- end }}}}\n");
    check(Role::Template, &text, &text);
}

#[test]
fn additions_go_into_the_releases_crd_or_into_what_applies_it() {
    use super::additions::{Place, source_by_labels};
    use crate::additions::{Addition, AdditionKind};
    use crate::manifest::to_yaml;

    let released = crd("a.io", "v1", json!({"seats": {}}));
    let mut result = released.clone();
    let marker = Addition::new("v1", "spec".parse().unwrap(), AdditionKind::Marker).apply(&mut result, &[]).unwrap();
    let mut installed = released.clone();
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "crds", "kustomize.toolkit.fluxcd.io/namespace": "flux"});
    installed.metadata.insert("labels", labels);
    let additions = AdditionsOfCrd::new(result.clone(), vec![marker], source_by_labels(&installed));

    let fixed = |additions: &AdditionsOfCrd, text: &str| {
        fix_text(&Changes::new(Vec::new()), &[additions], text, Role::Manifests)
    };
    let text = |crd: &Crd| to_yaml(&crd.to_manifest());
    assert_eq!(fixed(&additions, &text(&released)).text, Some(text(&result)));
    let again = fixed(&additions, &text(&result));
    assert!(again.text.is_none() && again.has_additions_of == ["buses.a.io"]);
    let other_release = fixed(&additions, &text(&crd("a.io", "v1", json!({"doors": {}}))));
    assert!(other_release.text.is_none() && other_release.has_additions_of.is_empty());

    let owner = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata:\n  name: crds\nspec:\n  path: ./crds\n";
    let patch = r#"  patches:
  - patch: |-
      - {"op":"test","path":"/spec/versions/0/name","value":"v1"}
      - {"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/x-kubernetes-preserve-unknown-fields","value":true}
    target:
      kind: CustomResourceDefinition
      name: buses\.a\.io
"#;
    let in_owner = additions.at(Place::Source { is_in_same_folder: false, has_same_namespace: true }).unwrap();
    assert_eq!(fixed(&in_owner, owner).text, Some(format!("{owner}{patch}")));
    assert_eq!(fixed(&in_owner, &format!("{owner}{patch}")).text, None);
}
