//! Users' text stays text.

use std::mem::discriminant;
use std::process::Command;

use clap::ValueEnum;
use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use super::*;
use crate::report::{escape, phase_card, suggested_rules, terminal_safe};

/// Each means something in at least one format.
const AWKWARD: &[&str] = &[
    "<b>zq</b><script>zq()</script>",
    "\"><i a='zq' &amp; <!--",
    "</details></summary></code></pre></svg>zq",
    "a | zq \\| b \\\\| c \\",
    "`zq` `` ``` ` ~~~",
    "**zq** _zq_ ~~zq~~ $zq$ [zq](zq) ![zq](zq) [^zq]",
    "@zq #1 :tada: www.zq.example https://zq.example zq@zq.example",
    "zq\n\n# zq\n- zq: 1\r\n```\n---\n    zq",
    "\u{1b}[2Jzq\u{1b}]0;zq\u{7}\u{9b}1m\u{0}\u{7f}",
    "zq\u{202e}zq\u{2066}\u{2028}zq: 1\u{85}",
    "zq\"] --> x[\"%%{init: {0}}%% fa:fa-car; end",
    "-zq $(zq) ; * '",
];

#[test]
fn no_format_passes_on_a_control_character() {
    let own_styles = Regex::new("\x1b\\[(0|1|2|3[1-6])m").unwrap();
    let invisible = Regex::new(r"[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}--\n]").unwrap();
    for word in AWKWARD {
        let plan = plan_saying(word);
        let verbose = Options { verbose: true, plan_file: Some(word.to_string()), ..options() };
        let formats = Format::value_variants().iter().map(|format| render(&Report::Plan(&plan), *format, &verbose));
        for output in formats.chain([
            text(&plan),
            phase_card(&[&plan.steps[0]], "crdplan report PLAN", 80),
            suggested_rules(&plan.findings),
        ]) {
            assert!(!invisible.is_match(&own_styles.replace_all(&output, "")), "{output:?}");
        }
    }
    assert_eq!(terminal_safe("a\u{1b}[m\n\u{202e}é"), "a\\u001b[m\\n\\u202eé");
}

#[test]
fn a_line_break_cannot_forge_a_line_of_the_text_report() {
    let text = text(&plan_saying("zq\nSafe"));
    assert!(text.contains("zq\\nSafe") && !text.contains("\nSafe"), "{text}");
}

#[test]
fn markdown_keeps_its_structure_and_users_words_stay_in_code() {
    let tags = Regex::new("<[^>]*>?").unwrap();
    let read = |word: &str| {
        let mut plan = plan_saying(word);
        let markdown = rendered(&plan, Format::Markdown);
        plan.findings.push(plan.findings[0].clone());
        plan.findings.push(plan.findings[0].clone());
        let markdown = markdown + &rendered(&plan, Format::Markdown);
        let (mut structure, mut prose, mut code) = (Vec::new(), String::new(), Vec::new());
        let mut in_block = false;
        for event in Parser::new_ext(&markdown, pulldown_cmark::Options::all()) {
            match event {
                Event::Text(_) if in_block => {}
                Event::Text(text) => prose.push_str(&text),
                Event::Code(text) => code.push(text.to_string()),
                Event::Html(html) => structure.extend(tags.find_iter(&html).map(|tag| tag.as_str().to_owned())),
                Event::Start(tag) => {
                    in_block = matches!(tag, Tag::CodeBlock(_));
                    structure.push(format!("{:?}", discriminant(&tag)));
                }
                other => {
                    in_block = false;
                    structure.push(format!("{:?}", discriminant(&other)));
                }
            }
        }
        (structure, prose, code)
    };
    let (plain_structure, ..) = read("zq");
    for word in AWKWARD {
        let (structure, prose, code) = read(word);
        assert_eq!(structure, plain_structure, "{word:?}");
        assert!(
            !prose.contains(['@', '#', '<', '/']) && !prose.contains("www.") && !prose.contains(":tada"),
            "{prose}"
        );
        assert!(code.contains(&terminal_safe(word).into_owned()), "{word:?} is not in {code:?}");
    }
}

#[test]
fn html_gains_no_element_and_no_attribute() {
    let markup = Regex::new(r#"<[/!]?[\w-]*|[\w-]+="[^"]*""#).unwrap();
    let structure = |word: &str| -> Vec<String> {
        let page = rendered(&plan_saying(word), Format::Html).replace("<code>", "").replace("</code>", "");
        markup.find_iter(&page).map(|found| found.as_str().split('=').next().unwrap().to_owned()).collect()
    };
    for word in AWKWARD {
        assert_eq!(structure(word), structure("zq"), "{word:?}");
    }
}

#[test]
fn graph_labels_hold_their_text_and_nothing_else() {
    let (quoted, entity) = (Regex::new(r#""(\\.|[^"\\])*""#).unwrap(), Regex::new(r"#(\d+);").unwrap());
    for word in AWKWARD {
        for format in [Format::Dot, Format::Mermaid] {
            let skeleton = |word: &str| quoted.replace_all(&rendered(&plan_saying(word), format), "").into_owned();
            assert_eq!(skeleton(word), skeleton("zq"));
        }
        let label = escape::mermaid(word);
        assert!(entity.replace_all(&label, "").chars().all(|c| c.is_alphanumeric() || " .,-".contains(c)), "{label}");
        let decode = |found: &regex::Captures| char::from_u32(found[1].parse().unwrap()).unwrap().to_string();
        assert_eq!(entity.replace_all(&label, decode), terminal_safe(word));
    }
}

#[test]
fn json_and_yaml_read_back_what_was_written() {
    for word in AWKWARD {
        let plan = plan_saying(word);
        let json: Value = serde_json::from_str(&rendered(&plan, Format::Json)).unwrap();
        assert_eq!(json["findings"], json!(plan.findings));

        let rules: Value = serde_yaml::from_str(&suggested_rules(&plan.findings)).unwrap();
        assert_eq!(rules["rules"], json!([{"crd": word, "drop": {"path": plan.findings[0].path}}]));

        let component: Value = serde_yaml::from_str(&rendered(&plan, Format::Kustomize)).unwrap();
        let patch: Value = serde_yaml::from_str(component["patches"][0]["patch"].as_str().unwrap()).unwrap();
        let guard = json!({"op": "test", "path": "/spec/versions/0/name", "value": word});
        assert_eq!(patch, json!([guard, plan.crds[0].additions[0].patch[0]]));
    }
}

#[test]
fn sarif_has_no_link_and_no_placeholder_and_its_paths_are_encoded() {
    let sarif: Value = serde_json::from_str(&rendered(&plan_saying("./a b/[x](y)#{0}.yaml"), Format::Sarif)).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    let message = result["message"]["text"].as_str().unwrap();
    assert!(message.contains("{{0}}") && !message.contains("]("), "{message}");
    assert_eq!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "a%20b/%5Bx%5D%28y%29%23%7B0%7D.yaml"
    );
}

#[test]
fn a_shell_reads_the_plans_path_as_one_word() {
    for (path, expected) in [("my plan's $HOME *;.yaml", "my plan's $HOME *;.yaml"), ("-x", "./-x")] {
        let script = format!("printf '[%s]' {}", escape::shell_path(path));
        let output = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), format!("[{expected}]"));
    }
}
