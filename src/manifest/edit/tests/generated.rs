//! Writes random objects in random styles, makes one change to each, and compares the lines before and after.

use fastrand::Rng;

use super::*;
use crate::json::{Map, json};

const KEYS: [&str; 8] = ["name", "on", "a.b", "size", "x y", "0644", "é", "stops"];
const TEXTS: [&str; 12] =
    ["north", "no", "1e3", "", "a: b", "it's", "#x", "${VAR}", "two\nlines\n", "a\nb", "[x], y", "ü \"q\""];

fn value(random: &mut Rng, depth: usize) -> Value {
    match random.usize(if depth == 0 { 0..4 } else { 0..9 }) {
        0 => [json!(null), json!(true), json!(1.5), json!({}), json!([])][random.usize(..5)].clone(),
        1 => random.i64(-5..500).into(),
        2 | 3 => TEXTS[random.usize(..TEXTS.len())].into(),
        4 | 5 => (0..random.usize(1..4)).map(|_| value(random, depth - 1)).collect(),
        _ => mapping(random, depth - 1),
    }
}

fn mapping(random: &mut Rng, depth: usize) -> Value {
    let entry = |_| (KEYS[random.usize(..KEYS.len())].to_owned(), value(random, depth));
    let entries: Vec<_> = (0..4).map(entry).collect();
    entries.into_iter().take(random.usize(1..5)).collect::<Map>().into()
}

/// Writes a value as people do, and notes which lines each node has.
struct Writer<'a> {
    random: &'a mut Rng,
    text: String,
    indent: usize,
    comments: usize,
    lines: Vec<(Vec<Step>, std::ops::RangeInclusive<usize>)>,
}

impl Writer<'_> {
    fn line(&self) -> usize {
        self.text.matches('\n').count()
    }

    fn comment(&mut self) -> String {
        self.comments += 1;
        format!("# note {}.", self.comments)
    }

    fn end_line(&mut self) {
        if self.random.usize(..3) == 0 {
            let comment = self.comment();
            self.text += &format!("  {comment}");
        }
        self.text.push('\n');
    }

    fn text_scalar(&mut self, text: &str) -> String {
        match self.random.usize(..3) {
            0 if !text.contains('\n') => format!("'{}'", text.replace('\'', "''")),
            1 => Value::from(text).to_string(),
            _ => crate::manifest::to_flow_yaml(&text),
        }
    }

    /// After a colon or a dash in `column`, up to and with the last line break.
    fn block_value(&mut self, value: &Value, path: &[Step], column: usize, after_dash: bool) {
        let children: Vec<(Step, &Value)> = match value {
            Value::Object(fields) => fields.iter().map(|(key, child)| (Step::Key(key.to_string()), child)).collect(),
            Value::Array(items) => items.iter().enumerate().map(|(index, item)| (Step::Index(index), item)).collect(),
            _ => Vec::new(),
        };
        if let Some(text) = value.as_str().filter(|text| text.contains('\n') && self.random.bool()) {
            self.text += if text.ends_with('\n') { " |" } else { " |-" };
            self.end_line();
            self.text.extend(text.lines().map(|line| format!("{}{line}\n", " ".repeat(column + self.indent))));
        } else if !children.is_empty() && self.random.usize(..8) == 0 {
            self.text.push(' ');
            self.flow_lines(value, column + self.indent);
            self.end_line();
        } else if children.is_empty() || self.random.usize(..5) == 0 {
            let inline = match value {
                Value::Null if self.random.bool() => String::new(),
                Value::String(text) => format!(" {}", self.text_scalar(text)),
                other if self.random.bool() => format!(" {other}"),
                other => format!(" {}", crate::manifest::to_flow_yaml(other)),
            };
            self.text += &inline;
            self.end_line();
        } else if after_dash && self.random.usize(..4) > 0 {
            self.text.push(' ');
            self.block(children, path, column + 2, true);
        } else {
            self.end_line();
            let is_level = value.is_array() && !after_dash && self.random.bool();
            self.block(children, path, column + if is_level { 0 } else { self.indent }, false);
        }
    }

    /// In flow style, with a line for each child and the closing bracket in `column`.
    fn flow_lines(&mut self, value: &Value, column: usize) {
        let (brackets, children): (_, Vec<_>) = match value {
            Value::Object(fields) => {
                (["{", "}"], fields.iter().map(|(key, it)| (format!("{}: ", json!(key)), it)).collect())
            }
            Value::Array(items) => (["[", "]"], items.iter().map(|item| (String::new(), item)).collect()),
            scalar => return self.text += &scalar.to_string(),
        };
        self.text += &format!("{}\n", brackets[0]);
        let (indentation, count) = (" ".repeat(column + self.indent), children.len());
        for (position, (key, child)) in children.into_iter().enumerate() {
            if self.random.usize(..4) == 0 {
                let comment = self.comment();
                self.text += &format!("{indentation}{comment}\n");
            }
            self.text += &format!("{indentation}{key}");
            match self.random.bool() {
                true => self.flow_lines(child, column + self.indent),
                false => self.text += &child.to_string(),
            }
            if position + 1 < count || self.random.bool() {
                self.text.push(',');
            }
            self.end_line();
        }
        self.text += &format!("{}{}", " ".repeat(column), brackets[1]);
    }

    fn block(&mut self, mut children: Vec<(Step, &Value)>, path: &[Step], column: usize, continues_line: bool) {
        if matches!(children[0].0, Step::Key(_)) {
            self.random.shuffle(&mut children);
        }
        for (position, (step, child)) in children.into_iter().enumerate() {
            let is_on_new_line = position > 0 || !continues_line;
            if is_on_new_line && self.random.usize(..8) == 0 {
                self.text.push('\n');
            }
            let first_line = self.line();
            if is_on_new_line && self.random.usize(..4) == 0 {
                let comment = self.comment();
                self.text += &format!("{}{comment}\n", " ".repeat(column));
            }
            self.text += &" ".repeat(if is_on_new_line { column } else { 0 });
            let opening = if let Step::Key(key) = &step { self.text_scalar(key) + ":" } else { "-".to_owned() };
            self.text += &opening;
            let path = [path, &[step]].concat();
            self.block_value(child, &path, column, opening == "-");
            self.lines.push((path, first_line..=self.line() - 1));
        }
    }
}

fn at<'v>(root: &'v mut Value, path: &[Step]) -> &'v mut Value {
    path.iter().fold(root, |value, step| match step {
        Step::Key(key) => &mut value[key.as_str()],
        Step::Index(index) => &mut value.as_array_mut().unwrap()[*index],
    })
}

fn paths(value: &Value, path: Vec<Step>, found: &mut Vec<Vec<Step>>) {
    for (key, child) in value.as_object().into_iter().flatten() {
        paths(child, [&path[..], &[Step::Key(key.to_string())]].concat(), found);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        paths(item, [&path[..], &[Step::Index(index)]].concat(), found);
    }
    found.push(path);
}

/// Replaces, removes, adds or moves one value below `spec`. Returns the paths that it concerns, and the move.
fn change(random: &mut Rng, object: &mut Value) -> (Vec<Vec<Step>>, Vec<Move>) {
    let mut pick = |object: &mut Value, wanted: fn(&Value) -> bool| {
        let mut all = Vec::new();
        paths(&object["spec"], steps("spec"), &mut all);
        all.retain(|path| wanted(at(object, path)));
        random.choice(all).unwrap_or(steps("spec"))
    };
    let (path, mut parent) = (pick(object, |_| true), pick(object, Value::is_object));
    let (last, above) = path.split_last().unwrap();
    let new_key = Step::Key(format!("new{}", random.u32(..)));
    match (random.usize(..4), last) {
        (0, Step::Key(key)) if path.len() > 1 => drop(at(object, above).as_object_mut().unwrap().remove(key)),
        (1, _) if at(object, &parent).is_object() => {
            parent.push(new_key);
            *at(object, &parent) = value(random, 2);
            return (vec![parent], Vec::new());
        }
        (2, Step::Key(key)) if path.len() > 1 && !parent.starts_with(&path) => {
            let moved = at(object, above).as_object_mut().unwrap().remove(key).unwrap();
            parent.extend([new_key, Step::Key("inner".into())].into_iter().take(random.usize(1..3)));
            *at(object, &parent) = moved;
            return (vec![path.clone(), parent.clone()], vec![Move { from: path, to: parent }]);
        }
        _ => *at(object, &path) = value(random, 2),
    }
    (vec![path], Vec::new())
}

fn rounds() -> u64 {
    std::env::var("CRDPLAN_FUZZ_ROUNDS").map_or(500, |rounds| rounds.parse().unwrap())
}

#[test]
fn one_change_touches_no_other_line() {
    for seed in 0..rounds() {
        let random = &mut Rng::with_seed(seed);
        let mut object = json!({"kind": "Bus", "spec": mapping(random, 3)});
        let mut writer =
            Writer { indent: random.usize(2..5), random, text: String::new(), comments: 0, lines: Vec::new() };
        let root = object.as_object().unwrap().iter().map(|(key, child)| (Step::Key(key.to_string()), child));
        writer.block(root.collect(), &[], 0, false);
        let Writer { mut text, lines, .. } = writer;
        if random.usize(..4) == 0 {
            text = text.replace('\n', "\r\n");
        }
        let editor = Editor::open(&text).unwrap();
        assert_eq!(*editor.value(), object, "seed {seed}:\n{text}");
        let (concerned, moves) = change(random, &mut object);
        let is_move = !moves.is_empty();
        let result =
            editor.rewrite(&object, &[moves]).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}\n{object}"));
        let context = format!("seed {seed}, at {concerned:?}:\n{text}\nbecame\n{result}");
        assert_eq!(yaml::parse(&result, limits::OBJECT).unwrap(), object, "{context}");

        let mut may_change = vec![false; text.lines().count()];
        for path in &concerned {
            for (own, range) in &lines {
                let has_children = lines.iter().any(|(other, _)| other.len() > own.len() && other.starts_with(own));
                let code = |line: &usize| !text.lines().nth(*line).unwrap().trim_start().starts_with('#');
                if own == path || (path.starts_with(own) && !has_children) {
                    may_change[range.clone()].fill(true);
                } else if own[..] == path[..path.len() - 1] {
                    // The parent may become `{}`, and a sibling may move up to the dash.
                    may_change[range.clone().find(code).unwrap()] = true;
                    let mut siblings =
                        lines.iter().filter(|(other, _)| other.len() == path.len() && other.starts_with(own));
                    if let (Some(Step::Index(_)), Some((_, second))) = (own.last(), siblings.nth(1)) {
                        may_change[second.start() - 1..=*second.start()].fill(true);
                    }
                }
            }
        }
        let mut remaining = result.split_inclusive('\n');
        for (line, _) in text.split_inclusive('\n').zip(may_change).filter(|(_, may_change)| !may_change) {
            assert!(remaining.any(|kept| kept == line), "{line:?} changed. {context}");
        }
        if is_move {
            assert_eq!(text.matches("# note").count(), result.matches("# note").count(), "{context}");
        }
    }
}

#[test]
fn many_changes_at_once_give_the_wanted_value_in_yaml_and_in_json() {
    for seed in 0..rounds() {
        let random = &mut Rng::with_seed(seed);
        let mut object = json!({"spec": mapping(random, 3)});
        let mut writer = Writer { indent: 2, random, text: String::new(), comments: 0, lines: Vec::new() };
        writer.block(vec![(Step::Key("spec".into()), &object["spec"])], &[], 0, false);
        let texts = [writer.text, object.to_string(), serde_json::to_string_pretty(&object).unwrap()];
        let moves: Vec<_> = (0..5).map(|_| change(random, &mut object).1).collect();
        for (position, text) in texts.iter().enumerate() {
            let text = if random.bool() && !text.contains(" |") { text.trim_end() } else { text };
            let result = Editor::open(text).unwrap().rewrite(&object, &moves);
            let result = result.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}\n{object}"));
            assert_eq!(yaml::parse(&result, limits::OBJECT).unwrap(), object, "seed {seed}");
            assert!(position == 0 || serde_json::from_str::<serde_json::Value>(&result).is_ok(), "seed {seed}");
        }
    }
}
