mod generated;

use super::*;
use crate::manifest::{limits, yaml};

fn steps(path: &str) -> Vec<Step> {
    path.split('.').map(|step| step.parse().map_or_else(|_| Step::Key(step.into()), Step::Index)).collect()
}

/// Edits `before` to have the value of `after`. Each move is `FROM>TO`.
fn edited(before: &str, after: &str, moves: &[&str]) -> Result<String, EditError> {
    let round =
        |one: &&str| Vec::from_iter(one.split_once('>').map(|(from, to)| Move { from: steps(from), to: steps(to) }));
    let wanted = yaml::parse(after, limits::OBJECT).unwrap();
    Editor::open(before)?.rewrite(&wanted, &moves.iter().map(round).collect::<Vec<_>>())
}

#[track_caller]
fn check(before: &str, after: &str, moves: &[&str]) {
    assert_eq!(edited(before, after, moves).as_deref(), Ok(after));
    let crlf = |text: &str| text.replace('\n', "\r\n");
    assert_eq!(edited(&crlf(before), after, moves), Ok(crlf(after)));
}

#[test]
fn a_scalar_keeps_its_quotes_anchor_and_comment() {
    check("a: 'x'  # c\nb: &n \"y\"\nc: *n\nd: ${V}\n", "a: 'z'  # c\nb: &n \"w\"\nc: *n\nd: ${V}\n", &[]);
    check("a: \"40\" # c\nb: !!str 1\nc:\nd: # c\n", "a: 40 # c\nb: 1\nc: 2\nd: x # c\n", &[]);
    check("a: | # c\n  x\n\nb: >-\n  y\n", "a: 1 # c\n\nb: z\n", &[]);
}

#[test]
fn new_text_is_quoted_where_yaml_1_1_would_misread_it() {
    check("a: 1\n", "a: 1\nb: \"no\"\nc: \"0644\"\nd: \"1:30\"\n\"on\": \"\"\n", &[]);
    check("a: 'x'\n", "a: 'x'\nb: 'yes'\n", &[]);
}

#[test]
fn new_values_follow_the_indentation_of_the_document() {
    check(
        "a:\n    b:\n      - 1\n    # z\n",
        "a:\n    b:\n      - 1\n    c:\n        d:\n          - e: 1\n            f: 2\n    # z\n",
        &[],
    );
    check("a: {} # c\nb: x # d\n", "a: # c\n  k: 1\nb: # d\n- x\n", &[]);
    check("l:\n- a # c\n- b\n", "l:\n- name: a # c\n- name: b\n  z: 1\n", &[]);
    check("a: 1\nb: 2", "a: 1\nb: 2\nc: 3", &[]);
}

#[test]
fn a_removed_entry_takes_only_its_own_lines() {
    check("# top\na: 1\n# above\nb: # c\n  x: 1\n\nc: 3\n", "# top\na: 1\n# above\n\nc: 3\n", &[]);
    check("l:\n- a: 1\n  b: 2\n- a: 1\n  # c\n  b: 2\n- a: 1\n", "l:\n- b: 2\n-\n  # c\n  b: 2\n- {}\n", &[]);
    check("s:\n  # about a\n  a: 1\nz: 1\n", "s:\n  b: 2\n  # about a\nz: 1\n", &[]);
    check("a: # c\n  b: 1\nz: 1\n", "a: {} # c\nz: 1\n", &[]);
    check("l:\n- {k: a, v: 1}\n- {k: b, v: 1} # c\n", "l:\n- {k: b, v: 2} # c\n", &[]);
}

#[test]
fn a_moved_value_takes_its_comments_along() {
    check("s:\n  # c\n  'a':  1 # d\n  z: 2\n", "s:\n  # c\n  'b':  1 # d\n  z: 2\n", &["s.a>s.b"]);
    check(
        "s:\n  # c\n  a: | # d\n    x\n  z: 2\n",
        "s:\n  p:\n    # c\n    b: | # d\n      x\n  z: 2\n",
        &["s.a>s.p.b"],
    );
    check(
        "s:\n  t: {}\n  u:\n    # c\n    a: [1] # d\n",
        "s:\n  t:\n    # c\n    a: [1] # d\n  u: {}\n",
        &["s.u.a>s.t.a"],
    );
    check("s:\n  r: # c\n    k: 1 # d\n", "s:\n  rs: # c\n  - k: 1 # d\n", &["s.r>s.rs.0"]);
    check("s:\n  r: x # c\n", "s:\n  r:\n    name: x # c\n", &["s.r>s.r.name"]);
    check("s:\n  r: # c\n    name: x # d\n", "s:\n  # c\n  r: x # d\n", &["s.r.name>s.r"]);
}

#[test]
fn a_value_takes_its_comments_into_and_out_of_flow_style() {
    let lines = "s: {\n  # c\n  a: [\n    1, # d\n  ], # e\n  z: 2\n  }\nt:\n  k: 1\n";
    check(lines, "s: {\n  z: 2\n  }\nt:\n  k: 1\n  # c\n  a: [\n    1, # d\n  ] # e\n", &["s.a>t.a"]);
    let nested = "s: {\n  # c\n  # e\n  p: {\n    b: [\n      1, # d\n    ]\n  },\n  z: 2\n  }\nt:\n  k: 1\n";
    check(lines, nested, &["s.a>s.p.b"]);
    check(
        "s:\n  # c\n  a: # d\n    k: 'x #y' # e\n  z: 2\nt: {k: 1} # f\n",
        "s:\n  z: 2\n# c\n# d\n# e\nt: {k: 1, a: {k: 'x #y'}} # f\n",
        &["s.a>t.a"],
    );
    check("s: {a: 0x1F}\nt:\n  k: 1\n", "s: {}\nt:\n  k: 1\n  a: 0x1F\n", &["s.a>t.a"]);
    check("r: {\n  k: 1 # c\n  }\n", "rs: [{\n  k: 1 # c\n  }]\n", &["r>rs.0"]);
}

#[test]
fn a_value_that_moves_in_json_keeps_its_spelling_and_order() {
    let (value, deeper) = (r#""x\u003cy\/""#, "{\n\t\t\t\"z\": 1.50,\n\t\t\t\"k\": 1e3\n\t\t}");
    let mapping = deeper.replace("\n\t", "\n");
    let before = format!("{{\n\t\"a\": {value},\n\t\"m\": {mapping},\n\t\"t\": {{}}\n}}\n");
    let after = format!("{{\n\t\"t\": {{\n\t\t\"a\": {value},\n\t\t\"m\": {deeper}\n\t}}\n}}\n");
    check(&before, &after, &["a>t.a", "m>t.m"]);
    let after = format!("{{\n\t\"a\": {value},\n\t\"ms\": [\n\t\t{deeper}\n\t],\n\t\"t\": {{}}\n}}\n");
    check(&before, &after, &["m>ms.0"]);
    check(&format!(r#"{{"r":{{"name":{value}}}}}"#), &format!(r#"{{"r":{value}}}"#), &["r.name>r"]);
}

#[test]
fn flow_style_and_json_stay_as_they_are() {
    check("a: { b: 1, c: 2, d: 3 }\n", "a: { c: 2 }\n", &[]);
    check("a: [1, 2]\nb: {c}\n", "a: [1, 2, {x: \"a,b\"}]\nb: {c: 1}\n", &[]);
    check("a: {\n  b: 1, # b\n  c: 2 # c\n  }\n", "a: {\n  b: 1, # b\n  c: 2, # c\n  d: 3\n  }\n", &[]);
    check("{\n\t\"a\": 1,\n\t\"b\": 2\n}\n", "{\n\t\"a\": 1\n}\n", &[]);
    check("{\n\t\"a\": 1\n}\n", "{\n\t\"a\": 1,\n\t\"b\": {\n\t\t\"c\": [\n\t\t\t\"x\"\n\t\t]\n\t}\n}\n", &[]);
    check("{\"a\":1,\"z\":{}}\n", "{\"b\":1,\"z\":{\"c\":1,\"d\":\"e\"}}\n", &["a>b"]);
}

#[test]
fn a_literal_block_changes_line_by_line() {
    check("p: |- # c\n    a: 1\n    \n    b: 2\nq: 1\n", "p: |- # c\n    a: 1\n    \n    c: 2\nq: 1\n", &[]);
    assert_eq!(edited("a: |\n  x", "{a: x, b: 1}", &[]).as_deref(), Ok("a: x\nb: 1"));
}

#[test]
fn an_anchor_is_edited_only_if_all_that_share_it_change_alike() {
    let shared = "a: &x\n  k: 1\nb: *x\nc:\n  <<: *x\n  z: 1\n";
    check(shared, &shared.replace("k:", "m:"), &[]);
    check(shared, &shared.replace("k:", "m:"), &["a.k>a.m"]);
    let refused = edited(shared, "{a: {m: 1}, b: {k: 1}, c: {k: 1, z: 1}}", &["a.k>a.m"]).unwrap_err();
    assert_eq!((refused.line, refused.reason.contains("anchor")), (3, true));
    assert_eq!(edited(shared, "{b: {k: 1}, c: {k: 1, z: 1}}", &[]).unwrap_err().line, 3);
}

#[test]
fn the_documents_of_a_file_are_its_whole_text() {
    let text = "# c\n---\na: 1\n--- # d\r\nb: |\n  ---\n---x: 1\n---";
    assert_eq!(split_documents(text), ["# c\n", "---\na: 1\n", "--- # d\r\nb: |\n  ---\n---x: 1\n", "---"]);
    check("--- # d\na: 1\nb: 2\n...\n", "--- # d\nc: 3\nb: 2\n...\n", &[]);
}
