use super::*;
use crate::json::{MAX_DEPTH, STACK_SIZE};

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, start: &str) {
    let message = refusal(text);
    assert!(message.starts_with(start), "{message}");
}

#[test]
fn a_syntax_error_has_its_line_in_the_file() {
    assert_refused(format!("{HEAD}---\n{HEAD}spec: a: b\n"), ":6: invalid YAML: mapping values are not allowed");
    assert_refused(format!("{}\n{{\"a\":\n1 2 :}}", bus("a")), ":3: invalid JSON: expected `,` or `}`");
    assert_refused(format!("{HEAD}--- {{a: 1}}\n"), ":3: invalid YAML document separator");
    let dump = to_yaml(&list(&buses(300, 3_000))).replace("name: bus-250", "name: a: b");
    let line = dump.lines().position(|line| line.ends_with("a: b")).unwrap() + 1;
    assert_refused(dump, &format!(":{line}: invalid YAML"));
}

#[test]
fn slips_of_editors_and_pasting_are_named() {
    assert_refused(format!("```yaml\n{HEAD}```\n"), ":1: invalid YAML: this is a Markdown code fence");
    assert_refused(format!("{HEAD}spec:\n\ta: 1\n"), ":4: invalid YAML: this line is indented with a tab");
    assert_refused(HEAD.replacen(' ', "\u{a0}", 1), ":1: invalid YAML: this line has a no-break space");
    assert_refused(format!("// note\n{}", pretty(&bus("a"))), ":1: invalid YAML: only `#` starts a comment");
}

#[test]
fn messages_quote_no_value() {
    for spec in ["!!int hunter2", "*hunter2", "{hunter2: .inf}", "\"hunter2\\q\"", "!!binary hunter2!", "[hunter2"] {
        let message = refusal(format!("{HEAD}spec: {spec}\n"));
        assert!(message.contains("invalid YAML") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_document_needs_its_type() {
    assert_refused("kind: Bus\n", ":1: not a Kubernetes object: it has no apiVersion");
    assert_refused(pretty(&list(&[json!({"apiVersion": "v1"})])), ":4: not a Kubernetes object: it has no kind");
    assert_refused(json!([bus("a")]).to_string(), ":1: the objects are in a bare array");
    assert_refused("No resources found\n", ":1: not a Kubernetes object");
}

#[test]
fn a_dump_cut_anywhere_before_its_kind_is_refused() {
    let dump = list(&buses(2, 1));
    let (json, yaml) = (pretty(&dump), to_yaml(&dump));
    let yaml_cuts = "apiVersion: v1\nitems:".len()..yaml.find("kind: List").unwrap() + "kind: List".len();
    for text in (1..json.len()).map(|end| &json[..end]).chain(yaml_cuts.map(|end| &yaml[..end])) {
        let message = refusal(text);
        assert!(message.contains("cut short"), "{message} for {text}");
    }
}

#[test]
fn a_long_dump_that_is_cut_short_is_refused() {
    for dump in [list(&buses(300, 3_000)), list(&buses(70, 500_000))] {
        for text in [dump.to_string(), to_yaml(&dump)] {
            for end in [text.len() - 1_000, text.rfind("List").unwrap() - 3] {
                let message = refusal(&text[..end]);
                assert!(message.contains("cut short"), "{message}");
            }
        }
    }
}

#[test]
fn nothing_between_the_items_of_a_long_list_goes_unseen() {
    let mut items = buses(300, 3_000);
    assert!(refusal(list(&items).to_string().replacen("}},{", "}}{", 1)).contains("expected a comma"));
    for position in [0, 150, 300] {
        items.insert(position, json!("stray"));
        assert!(read(pretty(&list(&items))).is_err() && read(to_yaml(&list(&items))).is_err());
        items.remove(position);
    }
}

#[test]
fn dumps_appended_without_a_separator_are_refused() {
    for document in [bus("a"), list(&buses(2, 1)), list(&buses(300, 3_000))] {
        assert!(refusal(to_yaml(&document).repeat(2)).contains("two documents run together"));
    }
}

#[test]
fn helm_templates_are_recognised() {
    for (text, line) in [
        (format!("{{{{- if .Values.crds }}}}\n{HEAD}{{{{- end }}}}\n"), 1),
        (format!("{{{{/* licence */}}}}\n---\n{HEAD}"), 1),
        (format!("{HEAD}metadata:\n  name: {{{{ .Release.Name }}}}\n"), 4),
        (format!("{HEAD}metadata:\n  labels:\n    a: b\n    {{{{- include \"labels\" . | nindent 4 }}}}\n"), 6),
        (format!("{HEAD}metadata:\n  name: \"{{{{ .Release.Name }}}}\"\n"), 1),
    ] {
        assert_refused(text, &format!(":{line}: this is an unrendered Helm template"));
    }
    let alert = format!("{HEAD}spec:\n  summary: '{{{{ $labels.job }}}}'\n  text: |\n    {{{{ .Value }}}}\n");
    assert_eq!(values(&alert).len(), 1);
    assert_refused(alert + "status: a: b\n", ":7: invalid YAML");
}

#[test]
fn tables_are_recognised() {
    for table in ["NAME   AGE\na      5d\n", "NAMESPACE  NAME  CREATED AT\r\nx  a  2024-01-01T00:00:00Z: b\r\n"] {
        assert_refused(table, ":1: this is kubectl's table output");
    }
}

#[test]
fn yaml_may_be_nested_as_deep_as_json_and_no_deeper() {
    let nested = |levels: usize| "[".repeat(levels - 1) + &"]".repeat(levels - 1);
    let yaml = |spec: &str| format!("{HEAD}spec:\n  {spec}\n");
    let check = move || {
        for spec in [nested(MAX_DEPTH), "- ".repeat(MAX_DEPTH - 1) + "1"] {
            assert_eq!(read_text("deep", yaml(&spec).as_bytes()).unwrap()[0].value.depth(), MAX_DEPTH);
        }
        let alias = format!("[&a {}, [[*a]]]", nested(MAX_DEPTH - 1));
        let endless = ["- ", "{a: ", "[\"]\", ", "[ # ]\n  ", "!a [", "&a ["].map(|level| level.repeat(200_000));
        for spec in endless.into_iter().chain([alias, nested(MAX_DEPTH + 1), nested(200_000)]) {
            let message = read_text("deep", yaml(&spec).as_bytes()).map(drop).unwrap_err().to_string();
            assert!(
                message.contains("the nesting is too deep: over the limit of 10100 levels"),
                "{spec:.40}: {message}"
            );
        }
    };
    // Values this deep need more stack than a test's thread has.
    rayon::ThreadPoolBuilder::new().stack_size(STACK_SIZE).build().unwrap().install(check);
}

#[test]
fn a_nul_byte_does_not_end_the_document() {
    assert_refused(format!("{HEAD}\0spec: 1\n"), ":3: invalid YAML: control characters are not allowed");
}

#[test]
fn alias_bombs_are_refused() {
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(9));
    let nested = format!("a0: &a0 x\n{}", (0..12).map(level).collect::<String>());
    let wide = format!("a: &a [{}]\nb: [{}]\n", "1,".repeat(2_000), "*a,".repeat(2_000));
    let long = format!("a: &a {}\nb: [{}]\n", "x".repeat(100_000), "*a,".repeat(10_000));
    let anchors = format!("a: {}{}{}\n", "&a [".repeat(100), "1,".repeat(20_000), "]".repeat(100));
    for bomb in [nested, wide, long, anchors] {
        assert!(refusal(format!("{HEAD}{bomb}")).contains("aliases expand past the limit"));
    }
}

#[test]
fn size_is_limited() {
    let text = "x".repeat(limits::OBJECT.bytes);
    let object = format!(r#"{{"apiVersion": "a/v1", "kind": "A", "spec": "{text}"}}"#);
    assert_refused(format!("{HEAD}spec: {text}\n"), ":1: the document is too large");
    assert_refused(
        format!("{{\"apiVersion\": \"v1\", \"items\": [\n{},\n{object}], \"kind\": \"List\"}}", bus("a")),
        ":3: the document is too large",
    );
    let own_items = format!("{HEAD}items:\n{}", format!("- a: {}\n", &text[..1 << 20]).repeat(40));
    assert_refused(own_items, ":1: the document is too large");
    let many = format!("{HEAD}spec: [{}]\n", "0,".repeat(limits::OBJECT.nodes));
    assert_refused(many, ":3: the document is too large: it is over the limit of 2000000 keys and values");
}
