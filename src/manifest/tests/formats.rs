use super::*;

/// Sizes of a list that is parsed whole, one that is held and then cut, and one too long to hold.
const LIST_SIZES: [(usize, usize); 3] = [(3, 10), (300, 3_000), (70, 500_000)];

#[track_caller]
fn spec(yaml: &str) -> Value {
    values(format!("{HEAD}spec: {yaml}"))[0]["spec"].take()
}

#[test]
fn plain_scalars_are_yaml_1_1() {
    assert_eq!(spec("[y, Yes, OFF, yEs, 'no', \"on\", ~]"), json!([true, true, false, "yEs", "no", "on", null]));
    assert_eq!(spec("[010, 0o10, -010, 08, 0X1f, 0b11, +1, 1__0]"), json!([8, 8, -8, 8, 31, 3, 1, 10]));
    assert_eq!(spec("[1e3, 1., .5, 1.10, 1_0.5]"), json!([1000, 1, 0.5, 1.1, 10.5]));
    assert_eq!(spec("[_1, 1e999, inf, +inf, 2001-01-01]"), json!(["_1", "1e999", "inf", "+inf", "2001-01-01"]));
}

#[test]
fn quoted_scalars_are_text_however_they_are_spelt() {
    assert_eq!(spec(r#"["\u0031", "\x31", "\x74rue", '1', "\u007e"]"#), json!(["1", "1", "true", "1", "~"]));
    assert_eq!(spec("\"\\\n  yes\""), "yes");
}

#[test]
fn indentation_after_a_unicode_line_separator_is_not_part_of_the_value() {
    assert_eq!(spec("'a\u{2028}  b'"), "a\u{2028}b");
    assert_eq!(spec("|-\n  a\u{2028}   b\n  c"), "a\u{2028} b\nc");
    assert!(refusal(format!("{HEAD}spec: |\n  a\n  b\u{2028}status: 1\n")).contains("Unicode line separator"));
}

#[test]
fn keys_are_resolved_and_then_made_strings() {
    let expected = json!({"true": 1, "8": 2, "1.5": 3, "n": 4, "<<": 5});
    assert_eq!(spec("{y: 1, 010: 2, 1.50: 3, 'n': 4, '<<': 5}"), expected);
}

#[test]
fn merges_act_in_document_order() {
    let merged = spec("[&a {p: 1}, &b {p: 2, q: 2}, {<<: *a, p: 9}, {p: 9, <<: *a}, {<<: [*a, *b]}]");
    assert_eq!(merged.as_array().unwrap()[2..], [json!({"p": 9}), json!({"p": 1}), json!({"p": 1, "q": 2})]);
}

#[test]
fn an_alias_means_the_latest_anchor_of_its_name() {
    assert_eq!(spec("[&a 1, *a, &a 2, &b 3, *a, *b]"), json!([1, 1, 2, 3, 2, 3]));
}

#[test]
fn tags_are_honoured() {
    let tagged = spec("[!!str yes, !!str 1.50, !!int '3', !!binary aGk=, !other on, !other 1.50, !other {a: on}]");
    assert_eq!(tagged, json!(["yes", "1.50", 3, "hi", "on", "1.50", {"a": true}]));
}

#[test]
fn numbers_are_int64_or_float64_in_both_syntaxes() {
    let numbers = "[1.0, -0.0, 9007199254740993, 9223372036854775808, 1e20, 0.1]";
    let expected = json!([1, 0, 9007199254740993_i64, 9223372036854775808.0, 1e20, 0.1]);
    assert_eq!(spec(numbers), expected);
    assert_eq!(values(format!(r#"{{"apiVersion": "a/v1", "kind": "A", "spec": {numbers}}}"#))[0]["spec"], expected);
}

#[test]
fn a_stream_skips_empty_documents_and_counts_lines() {
    let text = format!("# one\n---\n\n--- # two\n# Source: a\n{HEAD}...\nignored\n---\n{}\n---\nnull\n", bus("b"));
    let lines: Vec<_> = read(text).unwrap().iter().map(|document| document.location.line).collect();
    assert_eq!(lines, [6, 11]);
    assert!(values("").is_empty());
}

#[test]
fn helms_source_comment_holds_until_the_next() {
    let text = format!(
        "{HEAD}---\n# Source: a/crds/a.yaml\r\n---\n{HEAD}---\n{HEAD}---\n# Source: a/templates/b.yaml\n{HEAD}"
    );
    let documents = read(text).unwrap();
    let sources: Vec<_> = documents.iter().map(|document| document.helm_source.as_deref()).collect();
    assert_eq!(sources, [None, Some("a/crds/a.yaml"), Some("a/crds/a.yaml"), Some("a/templates/b.yaml")]);
}

#[test]
fn helms_messages_about_an_oci_chart_are_skipped() {
    let messages = format!("Pulled: registry.example.com/charts/buses:1.2.0\nDigest: sha256:{}\n", "0f".repeat(32));
    for separator in ["---\n", ""] {
        assert_eq!(values(format!("{messages}{separator}{}", to_yaml(&bus("a")))), [bus("a")]);
    }
}

#[test]
fn json_documents_may_follow_one_another() {
    let [a, b] = [bus("a"), bus("b")];
    for text in [format!("{a}\n{b}\n"), format!("{a}{b}"), format!(" {}\n\n{}", pretty(&a), pretty(&b))] {
        assert_eq!(values(text), [a.clone(), b.clone()]);
    }
}

#[test]
fn what_only_looks_like_json_is_read_as_yaml() {
    assert_eq!(values("{apiVersion: example.com/v1, kind: Bus, metadata: {name: a}}"), [bus("a")]);
    assert_eq!(values(r#"{"apiVersion": "example.com/v1", "kind": "Bus", "metadata": {"name": "a",},}"#), [bus("a")]);
}

#[test]
fn lists_of_any_length_give_their_items_each_with_its_line() {
    for (count, bytes) in LIST_SIZES {
        let items = buses(count, bytes);
        let yaml = to_yaml(&list(&items));
        let (head, rest) = yaml.split_once("items:\n").unwrap();
        let (body, tail) = rest.split_once("\nkind: List").unwrap();
        let indented = format!("{head}items: # all\n\n  {}\nkind: List{tail}", body.replace('\n', "\n  "));
        let layouts = [(pretty(&list(&items)), "    {"), (indented.replace('\n', "\r\n"), "  - "), (yaml, "- ")];
        for (text, opening) in layouts {
            let documents = read(&text).unwrap();
            let starts = text.lines().zip(1..).filter(|(line, _)| line.starts_with(opening)).map(|(_, number)| number);
            assert!(documents.iter().map(|document| document.location.line).eq(starts), "{count} {opening}");
            assert!(documents.iter().map(|document| &document.value).eq(&items), "{count} {opening}");
        }
    }
}

#[test]
fn a_typed_list_gives_its_items_their_type() {
    for (count, bytes) in &LIST_SIZES[..2] {
        let items = buses(*count, *bytes);
        let bare = items.iter().map(|item| json!({"metadata": item["metadata"], "spec": item["spec"]}));
        let typed = json!({"apiVersion": "example.com/v1", "items": bare.collect::<Vec<_>>(), "kind": "BusList"});
        assert!(values(typed.to_string()) == items && values(to_yaml(&typed)) == items);
    }
}

#[test]
fn empty_and_nested_lists_are_unpacked() {
    assert!(values("apiVersion: v1\nitems: []\nkind: List\n---\napiVersion: v1\nitems:\nkind: List\n").is_empty());
    assert_eq!(values(to_yaml(&list(&[list(&[bus("a")]), bus("b")]))), [bus("a"), bus("b")]);
}

#[test]
fn an_object_with_items_of_its_own_stays_whole() {
    for ((count, bytes), kind) in LIST_SIZES[..2].iter().flat_map(|size| [(size, "Fleet"), (size, "AllowList")]) {
        let items = buses(*count, *bytes);
        let object = json!({"apiVersion": "a/v1", "items": items, "kind": kind, "metadata": {"name": "a"}});
        assert!(values(pretty(&object)) == [object.clone()] && values(to_yaml(&object)) == [object]);
    }
}

#[test]
fn items_of_a_long_list_may_share_anchors() {
    let item = |spec| format!("- {{apiVersion: a/v1, kind: A, spec: {spec}, padding: {}}}\n", "x".repeat(300_000));
    let items = values(format!("apiVersion: v1\nitems:\n{}{}kind: List\n", item("&id001 [1]"), item("*id001")));
    assert_eq!([&items[0]["spec"], &items[1]["spec"]], [&json!([1]); 2]);
}

#[test]
fn batches_are_bounded_and_the_callers_error_stops_the_stream() {
    let file = file(list(&buses(50, 100_000)).to_string());
    let mut sizes = Vec::new();
    let outcome = stream(find_files(&[file.path().into()]).unwrap(), |batch| {
        sizes.push(batch.len());
        if sizes.len() == 2 { Err(anyhow::anyhow!("enough")) } else { Ok(()) }
    });
    assert_eq!((outcome.unwrap_err().to_string(), sizes), ("enough".into(), vec![11, 11]));
}

#[test]
fn read_one_takes_exactly_one_document_as_it_is() {
    let list = list(&buses(300, 3_000));
    assert!(read_one(file(format!("# note\n---\n{}---\n", to_yaml(&list))).path()).unwrap().value == list);
    let refusal = |text| read_one(file(text).path()).unwrap_err().to_string();
    assert!(refusal("# nothing\n").ends_with(": the file is empty"));
    assert!(refusal("a: 1\n---\nb: 2\n").contains(":3: a second document"));
}
