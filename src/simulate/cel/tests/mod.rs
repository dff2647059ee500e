mod corpus;
mod hostile;
mod table;

use super::validate_rules::RuleValidation;
use super::*;
use crate::json::{Value, json};

fn failures(schema: &Value, value: &Value, old: Option<&Value>) -> Vec<RuleFailure> {
    let rules = NodeRules::compile(&Schema::from_json(schema), true, KubeVersion::NEWEST).unwrap();
    let mut failures = Vec::new();
    rules.evaluate(value, old, &mut RequestBudget::new(), &mut failures);
    failures
}

fn reviewed(schema: &Value) -> RuleValidation {
    validate_rules(&Schema::from_json(schema), None, KubeVersion::NEWEST)
}

/// What we make of a rule over the table's object, in the table's words.
fn outcome(rule: &str) -> &'static str {
    let schema = table::schema(json!([{"rule": rule, "message": "m"}]));
    if !reviewed(&schema).refused.is_empty() {
        return "refused";
    }
    match failures(&schema, &table::object("example.com"), None).first().map(|failure| failure.outcome) {
        None => "true",
        Some(FailureKind::False) => "false",
        Some(FailureKind::Error) => "error",
        Some(FailureKind::NotEvaluated) => "unknown",
    }
}

#[test]
fn each_expression_has_the_outcome_in_the_table() {
    let outcomes = table::expressions().into_iter().map(|(rule, expected)| (rule, expected, outcome(rule)));
    let wrong = outcomes.filter(|(_, expected, actual)| expected != actual);
    let wrong: Vec<_> = wrong.map(|(rule, expected, actual)| format!("{actual}, not {expected}: {rule}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_schema_has_the_verdict_in_the_table() {
    for (schema, is_accepted) in table::schemas() {
        let review = reviewed(&schema);
        assert_eq!((review.refused.is_empty(), &review.unchecked), (is_accepted, &Vec::new()), "{schema}: {review:?}");
    }
}

/// Kubernetes 1.37 adds `includes`, so these are not in the table, which also runs on a real 1.34 server.
const INCLUDES: [(&str, bool); 4] = [
    ("[1, 2].includes(2)", true),
    ("[1, 2].includes(3)", false),
    ("'a'.includes('a')", true),
    ("'ab'.includes('a')", false),
];

#[test]
fn includes_takes_a_list_or_a_single_value() {
    for (rule, holds) in INCLUDES {
        let schema = Schema::from_json(&table::schema(json!([{"rule": rule}])));
        let mut failures = Vec::new();
        let rules = NodeRules::compile(&schema, true, KubeVersion(37)).unwrap();
        rules.evaluate(&table::object("a"), None, &mut RequestBudget::new(), &mut failures);
        let outcomes: Vec<_> = failures.iter().map(|failure| failure.outcome).collect();
        assert_eq!(outcomes, if holds { vec![] } else { vec![FailureKind::False] }, "{rule}");
    }
}

#[test]
fn the_table_calls_every_function() {
    let rules = table::expressions().into_iter().map(|(rule, _)| rule);
    let text: String = rules.chain(INCLUDES.map(|(rule, _)| rule)).collect();
    let named = library::all().map(|function| function.name).filter(|name| name.starts_with(char::is_alphabetic));
    assert_eq!(named.filter(|name| !text.contains(&format!("{name}("))).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn stored_rules_may_use_the_list_extensions_of_their_release() {
    for (rule, expected) in table::LIST_EXTENSIONS {
        let json = table::schema(json!([{"rule": rule}]));
        let schema = Schema::from_json(&json);
        assert!(validate_rules(&schema, Some(&schema), KubeVersion(34)).refused.is_empty(), "{rule}");
        assert!(validate_rules(&schema, None, KubeVersion(35)).refused.is_empty(), "{rule}");
        assert!(!validate_rules(&schema, None, KubeVersion(34)).refused.is_empty(), "{rule}");
        let outcomes: Vec<_> =
            failures(&json, &table::object("a"), None).iter().map(|failure| failure.outcome).collect();
        assert_eq!(outcomes, if expected == "true" { vec![] } else { vec![FailureKind::Error] }, "{rule}");
    }
}

#[test]
fn a_server_without_cel_has_no_rules() {
    let schema = Schema::from_json(&table::schema(json!([{"rule": "not CEL"}])));
    assert!(NodeRules::compile(&schema, true, KubeVersion(24)).is_none());
    assert_eq!(validate_rules(&schema, None, KubeVersion(24)), RuleValidation::default());
}

#[test]
fn a_newer_server_may_know_more_functions() {
    let json = table::schema(json!([{"rule": "self.text.isPalindrome()"}]));
    let review = validate_rules(&Schema::from_json(&json), None, KubeVersion(KubeVersion::NEWEST.0 + 1));
    assert_eq!((review.refused.len(), review.unchecked.len()), (0, 1));
    assert_eq!(failures(&json, &table::object("a"), None)[0].outcome, FailureKind::NotEvaluated);
}

#[test]
fn a_cost_that_hangs_on_an_underived_size_is_unchecked() {
    let review = reviewed(&table::schema(json!([{"rule": "true", "messageExpression": "'n is ' + string(self.n)"}])));
    assert_eq!((review.refused.len(), review.unchecked.len()), (0, 1));
}

#[test]
fn an_installed_schema_is_not_refused_for_its_cost() {
    let rule = json!([{"rule": "self.all(a, self.all(b, a == b))"}]);
    let schema =
        Schema::from_json(&json!({"type": "array", "items": {"type": "string"}, "x-kubernetes-validations": rule}));
    assert_eq!(validate_rules(&schema, None, KubeVersion::NEWEST).refused.len(), 1);
    assert_eq!(validate_rules(&schema, Some(&schema), KubeVersion::NEWEST).refused, []);
}

#[test]
fn transition_rules_need_an_old_value_unless_it_is_optional() {
    let schema = json!({"type": "integer", "x-kubernetes-validations": [
        {"rule": "self > oldSelf", "message": "grows"},
        {"rule": "oldSelf.hasValue()", "message": "existed", "optionalOldSelf": true},
        {"rule": "'oldSelf' == ''", "message": "plain"},
    ]});
    let failed = |old: Option<Value>| -> Vec<_> {
        failures(&schema, &json!(1), old.as_ref()).into_iter().map(|f| (f.message, f.uses_old_self)).collect()
    };
    let plain = || ("plain".to_owned(), false);
    assert_eq!(failed(None), [("existed".into(), true), plain()]);
    assert_eq!(failed(Some(Value::Null)), failed(None));
    assert_eq!(failed(Some(json!(1))), [("grows".into(), true), plain()]);
    assert_eq!(failed(Some(json!(0))), [plain()]);

    let (rules, mut found) =
        (NodeRules::compile(&Schema::from_json(&schema), false, KubeVersion::NEWEST).unwrap(), vec![]);
    rules.evaluate_transition_rules(&json!(1), Some(&json!(1)), &mut RequestBudget::new(), &mut found);
    assert!(rules.has_transition_rules());
    assert_eq!(found.iter().map(|failure| &failure.rule).collect::<Vec<_>>(), ["grows"]);
}

#[test]
fn the_grouping_text_of_a_failure_holds_no_stored_value() {
    let mut object = table::object("a");
    for field in ["text", "day", "moment", "span", "blob", "n", "template", "badPattern"] {
        object[field] = "(%SECRET".into();
    }
    let extra =
        ["self.labels[self.text] == ''", "cidr(self.text) == cidr('::/0')", "timestamp(0).getHours(self.text) == 0"];
    let rules = table::expressions().into_iter().map(|(rule, _)| rule).chain(extra);
    let rules = rules.map(|rule| json!({"rule": rule, "messageExpression": "self.text"})).collect();
    let found = failures(&table::schema(rules), &object, None);
    assert!(found.iter().any(|failure| failure.outcome == FailureKind::Error && failure.message.contains("SECRET")));
    assert_eq!(found.iter().find(|failure| failure.rule.contains("SECRET")), None);
}

#[test]
fn costly_rules_are_never_taken_to_pass() {
    let outcomes = |length: usize, copies: usize| -> Vec<_> {
        let rules = vec![json!({"rule": "self.contains(self)"}); copies];
        let schema = json!({"type": "string", "x-kubernetes-validations": rules});
        failures(&schema, &"a".repeat(length).into(), None).iter().map(|failure| failure.outcome).collect()
    };
    assert_eq!(outcomes(8_000, 1), []);
    assert_eq!(outcomes(10_000, 1), [FailureKind::NotEvaluated]);
    assert_eq!(outcomes(15_000, 1), [FailureKind::Error]);
    assert_eq!(outcomes(8_000, 14), [FailureKind::NotEvaluated; 2]);
}

#[test]
fn corner_cases_that_older_servers_get_wrong_are_not_evaluated_for_them() {
    for rule in [
        "self.records[4] == self.records[5]",
        "self.empty.lastIndexOf('a') == -1",
        "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16')",
    ] {
        let schema = Schema::from_json(&table::schema(json!([{"rule": rule}])));
        let (rules, mut found) = (NodeRules::compile(&schema, true, KubeVersion(32)).unwrap(), Vec::new());
        rules.evaluate(&table::object("a"), None, &mut RequestBudget::new(), &mut found);
        assert_eq!((found[0].outcome, outcome(rule)), (FailureKind::NotEvaluated, "true"), "{rule}");
    }
}

/// From the source of Kubernetes 1.37 (`pkg/cel/common/valuesunstructured.go`), since no such server is at hand.
#[test]
fn sets_and_map_lists_compare_by_their_converted_elements_from_1_37() {
    use FailureKind::{Error, False};
    for (rule, before, after) in [
        ("self.sets[0] == ['a', 'a']", None, Some(False)),
        ("self.sets[0] == self.sets[1] && self.ports[0] == self.ports[1]", None, None),
        ("self.ports[0] == self.ports[0].map(port, self.ports[0][0])", None, Some(False)),
        ("self.numberSet == self.numberSet", Some(False), None),
        ("size(self.numberSet + self.numberSet) == 2", Some(False), None),
        ("self.objectSet == self.objectSet || true", Some(Error), None),
        ("self.refs + self.refs == self.refs", Some(False), None),
    ] {
        let schema = Schema::from_json(&table::schema(json!([{"rule": rule}])));
        let outcome = |minor| {
            let (rules, mut failures) = (NodeRules::compile(&schema, true, KubeVersion(minor)).unwrap(), Vec::new());
            rules.evaluate(&table::object("a"), None, &mut RequestBudget::new(), &mut failures);
            failures.first().map(|failure| failure.outcome)
        };
        assert_eq!((outcome(36), outcome(37)), (before, after), "{rule}");
    }
}
