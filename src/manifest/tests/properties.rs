use fastrand::Rng;

use super::*;

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "a", "name", "y", "No", "null", "~", "0", "1", "7", "9", "_", "e", "x", "o", "b", ".", "+", "-", "inf", "<<", "=",
    " ", "  ", "\n", "\n", "\r", "\t", ":", ": ", "- ", "? ", "#", " #", ",", "[", "]", "{", "}", "{{", "'", "\"", "\\",
    "|", ">", "&a ", "*a", "!", "!!str ", "!!binary ", "%", "@", "`", "---", "...", "\n---\n", "items:\n", "\"items\"",
    "\0", "\u{7f}", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "é", "🚌",
];

/// `CRDPLAN_FUZZ_ROUNDS` makes a longer run of it.
fn seeds() -> impl Iterator<Item = (u64, Rng)> {
    let rounds = std::env::var("CRDPLAN_FUZZ_ROUNDS").map_or(1_500, |rounds| rounds.parse().unwrap());
    (0..rounds).map(|seed| (seed, Rng::with_seed(seed)))
}

fn text(rng: &mut Rng) -> String {
    let text: String = (0..rng.usize(0..6)).map(|_| *rng.choice(FRAGMENTS).unwrap()).collect();
    if rng.u8(..) == 0 { text.repeat(400) } else { text }
}

fn value(rng: &mut Rng, depth: usize) -> Value {
    match rng.u8(0..if depth == 0 { 6 } else { 10 }) {
        0 => rng.choice([json!(null), json!(true), json!(i64::MIN), json!(1e21), json!(1e-7)]).unwrap(),
        1 => rng.i64(..).into(),
        2 => scalar::from_float(f64::from_bits(rng.u64(..))).unwrap_or_default(),
        3..6 => text(rng).into(),
        6 | 7 => (0..rng.usize(0..4)).map(|_| value(rng, depth - 1)).collect(),
        _ => (0..rng.usize(0..4)).map(|_| (text(rng), value(rng, depth - 1))).collect(),
    }
}

fn object(rng: &mut Rng) -> Value {
    let mut object = bus("a");
    object["spec"] = value(rng, 4);
    object["status"] = json!({"last": true});
    object
}

#[test]
fn what_is_written_reads_back_exactly() {
    for (seed, mut rng) in seeds() {
        let value = value(&mut rng, 4);
        assert!(!to_flow_yaml(&value).contains('\n'));
        for text in [to_yaml(&value), to_flow_yaml(&value)] {
            let read = read_one(file(&text).path()).map(|document| document.value).map_err(|error| error.to_string());
            assert_eq!(read.as_ref(), Ok(&value), "seed {seed}: {text}");
        }
    }
}

#[test]
fn no_value_misleads_the_search_for_a_line() {
    for (seed, mut rng) in seeds() {
        let object = object(&mut rng);
        let other_writer = serde_yaml::to_string(&object).unwrap();
        // That writer breaks lines at Unicode's line separators, which are not counted as lines here.
        let other_writer = Some(other_writer).filter(|text| !text.contains(['\u{85}', '\u{2028}']));
        // JSON is searched as YAML, where a key in flow style ends within 1,024 characters.
        let as_json = Some(pretty(&object)).filter(|text| text.lines().all(|line| line.len() < 1024));
        for text in [to_yaml(&object)].into_iter().chain(as_json).chain(other_writer) {
            let file = file(&text);
            let start = Location { file: file.path().to_str().unwrap().into(), line: 1 };
            let expected = text[..text.rfind("last").unwrap()].matches('\n').count() + 1;
            assert_eq!(lines_of(&start, &[vec!["status".into(), "last".into()]]), [expected], "seed {seed}: {text}");
        }
    }
}

#[test]
fn cutting_a_list_gives_what_parsing_it_whole_gives() {
    let items: Vec<_> = seeds().map(|(_, mut rng)| object(&mut rng)).chain(buses(1, 600_000)).collect();
    for text in [to_yaml(&list(&items)), pretty(&list(&items)), list(&items).to_string()] {
        assert!(values(text) == items);
    }
}

#[test]
fn mutated_input_is_read_or_refused_and_never_panics() {
    let (mut accepted, mut refused) = (0, 0);
    for (seed, mut rng) in seeds() {
        let mut items = vec![object(&mut rng), object(&mut rng)];
        let padding = if seed % 50 == 0 { 600_000 } else { 0 };
        items.extend(buses(1, padding));
        let write = rng.choice([to_yaml, to_flow_yaml, pretty, Value::to_string]).unwrap();
        let stream = || items.iter().map(write).collect::<Vec<_>>().join("\n---\n");
        let mut bytes = if rng.bool() { write(&list(&items)) } else { stream() }.into_bytes();
        for _ in 0..rng.usize(1..4) {
            let near_an_end = rng.usize(..=bytes.len().saturating_sub(padding));
            let at = if rng.bool() { near_an_end } else { bytes.len() - near_an_end };
            let end = bytes.len().min(at + rng.usize(0..8));
            match rng.u8(0..8) {
                0 => bytes.truncate(at),
                1 => bytes.insert(at, rng.u8(..)),
                _ => drop(bytes.splice(at..end, text(&mut rng).into_bytes())),
            }
        }
        let file = file(&bytes);
        let name = file.path().to_str().unwrap();
        lines_of(&Location { file: name.into(), line: rng.usize(0..9) }, &[vec!["items".into(), "1".into()]]);
        match read_all(&[file.path().into()]) {
            Ok(documents) => {
                accepted += 1;
                assert!(documents.iter().all(|document| document.value["kind"].is_string()), "seed {seed}");
            }
            Err(error) => {
                refused += 1;
                assert!(error.to_string().starts_with(name), "seed {seed}");
            }
        }
    }
    assert!(accepted > 50 && refused > 50, "{accepted} accepted, {refused} refused");
}
