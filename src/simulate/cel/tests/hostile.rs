//! No rule, however malformed or large, may panic, overflow the stack or run without end.

use super::*;

/// Rayon's workers, which run the rules, have this much stack.
const STACK_BYTES: usize = 2 * 1024 * 1024;

fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(test).unwrap().join().unwrap();
}

/// Each of these nests one level deeper for each repetition.
const NESTINGS: [(&str, &str, &str, &str); 14] = [
    ("(", "true", ")", ""),
    ("-(", "0", ")", " == 0"),
    ("", "1", " + 1", " > 0"),
    ("1 + (", "1", ")", " > 0"),
    ("[", "1", "]", ".size() == 1"),
    ("{1: ", "1", "}", ".size() == 1"),
    ("dyn(", "true", ")", " == true"),
    ("", "'a'", ".trim()", " == 'a'"),
    ("'a'.replace('a', ", "'a'", ")", " == 'a'"),
    ("", "dyn(self).?a", ".a", ".hasValue() == false"),
    ("", "dyn(self)[?'a']", "[0]", ".hasValue() == false"),
    ("false ? false : ", "true", "", ""),
    ("[1].all(x, ", "true", ")", ""),
    ("", "[1]", ".map(x, x)", " == [1]"),
];

#[test]
fn deep_expressions_are_evaluated_or_set_aside() {
    on_a_small_stack(|| {
        for (open, core, close, end) in NESTINGS {
            let nested = |depth: usize| format!("{}{core}{}{end}", open.repeat(depth), close.repeat(depth));
            assert_eq!(outcome(&nested(20)), "true", "{}", nested(1));
            for depth in [60, 120, 244, 248, 252, 1_000, 90_000 / (open.len() + close.len())] {
                let found = outcome(&nested(depth));
                assert!(matches!(found, "true" | "unknown"), "{found} at depth {depth}: {}", nested(1));
            }
        }
    });
}

#[test]
fn long_flat_expressions_are_evaluated() {
    on_a_small_stack(|| {
        assert_eq!(outcome(&format!("1{} == 201", " + 1".repeat(200))), "true");
        assert_eq!(outcome(&format!("true{}", " && self.yes".repeat(8_000))), "true");
        assert_eq!(outcome(&format!("7 in [{}self.n]", "1, ".repeat(30_000))), "true");
        assert_eq!(outcome(&format!("true{}", " ".repeat(100_000))), "refused");
    });
}

#[test]
fn exploding_values_are_stopped() {
    let doubled =
        |seed: &str, step: &str, times: usize| format!("[{seed}]{}", format!(".map(x, {step})").repeat(times));
    for rule in [
        doubled("'ab'", "x + x", 60) + ".size() == 1",
        doubled("[1]", "x + x", 60) + ".size() == 1",
        doubled("'abcdefgh'", "x.replace('', x)", 10) + ".size() == 1",
        doubled("'ab'", "'%s%s'.format([x, x])", 60) + ".size() == 1",
        doubled("'abcdefgh'", "x.split('').join(x)", 10) + ".size() == 1",
        doubled("1", "{x: x}", 60) + ".size() == 1",
        doubled("dyn(1)", "dyn([x])", 60) + ".size() == 1",
        doubled("dyn(1)", "dyn(optional.of(x))", 60) + ".size() == 1",
        doubled("dyn(1)", "dyn([x, x, x, x])", 25) + ".all(x, x == x)",
        doubled("dyn(1)", "dyn([x, x, x, x])", 25) + ".all(x, '%s'.format([x]) != '')",
        doubled("dyn(1)", "dyn([x, x, x, x])", 25) + ".flatten(30).size() > 0",
        "lists.range(9223372036854775807).size() > 0".into(),
        format!("{}true{}", "[1, 2, 3, 4, 5, 6, 7, 8].all(x, ".repeat(20), ")".repeat(20)),
    ] {
        let found = failures(&table::schema(json!([{"rule": rule}])), &table::object("a"), None);
        assert!(matches!(found[0].outcome, FailureKind::NotEvaluated | FailureKind::Error), "{rule}");
    }
}

#[test]
fn mutated_expressions_never_panic() {
    const ODD_TOKENS: [&str; 16] = [
        "9223372036854775807",
        "-9223372036854775808",
        "18446744073709551615u",
        "-1",
        "0",
        "1e308",
        "''",
        "'é'",
        "null",
        "[]",
        "{}",
        "self.count",
        "dyn(self.inner)",
        "dyn(self.holes)",
        "optional.none()",
        "\\",
    ];
    let rounds = std::env::var("CRDPLAN_FUZZ_ROUNDS").map_or(10_000, |rounds| rounds.parse().unwrap());
    let token = regex::Regex::new(r"'[^']*'|self\.\w+|\w+|\s+|.").unwrap();
    let rules = table::expressions().into_iter().chain(table::LIST_EXTENSIONS);
    let seeds = rules.flat_map(|(rule, _)| rule.split(" && ")).map(|rule| token.find_iter(rule).map(|t| t.as_str()));
    let seeds: Vec<Vec<_>> = seeds.map(Iterator::collect).collect();
    let (shape, object) = (Shape::of(&Schema::from_json(&table::schema(json!([]))), true), table::object("a"));
    let mut random = fastrand::Rng::with_seed(3);
    let mut evaluated = 0;
    for _ in 0..rounds {
        let mut tokens: Vec<String> = random.choice(&seeds).unwrap().iter().map(|token| token.to_string()).collect();
        for _ in 0..random.usize(1..3) {
            let (place, other) =
                (random.usize(..tokens.len()), *random.choice(random.clone().choice(&seeds).unwrap()).unwrap());
            let token = &mut tokens[place];
            match random.u8(..5) {
                0 => *token = other.into(),
                1 => *token = format!("dyn({other})"),
                2 => *token = random.choice(ODD_TOKENS).unwrap().into(),
                _ => {
                    let inside = token.floor_char_boundary(random.usize(..=token.len()));
                    token.insert_str(
                        inside,
                        random.choice(["é", "9999999999", "-", ".", "%", ":", "e", "0", "/"]).unwrap(),
                    );
                }
            }
        }
        let Ok(program) = parse(&tokens.concat()) else { continue };
        let Ok(types) = check::check(&program, &shape, false, check::Language::of_stored_rules(KubeVersion::NEWEST))
        else {
            continue;
        };
        let cost = estimate::estimate(&program, &types, &shape);
        assert!(cost.at_least <= cost.at_most, "{}", tokens.concat());
        let value = Val::read(&object, &shape);
        evaluated +=
            usize::from(Compiled::new(program, &types).run(&value, &value, &mut CostTracker::default()).is_ok());
    }
    assert!(evaluated > rounds / 50, "only {evaluated} mutants ran");
}
