//! Finds the shortest string that matches one pattern and not another, or proves that there is none.
//!
//! Both patterns run as automata side by side, in a breadth-first search over their states.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{LazyLock, Mutex, PoisonError};

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::simulate::pattern;

/// The longest string that a witness may hold. etcd stores objects of about 1.5 MB.
const MAX_LENGTH: usize = 1_100_000;
/// From this length on, padding a short match is tried before a search.
const LONG: usize = 32;
const MAX_STATES: usize = 60_000;
const AUTOMATON_BYTES: usize = 16 << 20;
/// Where several characters would do, the first of these is taken.
const READABLE: &str =
    "abcdefghijklmnopqrstuvwxyz1234567890ABCDEFGHIJKLMNOPQRSTUVWXYZ-./_:!#$%&()*+,;<=>?@[]^{|}~ '\"`\\é\n";

/// Patterns are in Go's syntax, and lengths count characters.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct WantedString {
    pub matching: Option<String>,
    pub not_matching: Option<String>,
    pub min_length: usize,
    pub max_length: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StringSearch {
    Found(String),
    Impossible,
    /// The string would be too long, or a pattern too complex.
    GaveUp,
}

impl WantedString {
    pub fn any() -> Self {
        Self { matching: None, not_matching: None, min_length: 0, max_length: usize::MAX }
    }

    pub fn at_least(self, length: usize) -> Self {
        Self { min_length: self.min_length.max(length), ..self }
    }

    pub fn at_most(self, length: usize) -> Self {
        Self { max_length: self.max_length.min(length), ..self }
    }

    pub fn find(&self) -> Option<String> {
        match self.search() {
            StringSearch::Found(text) => Some(text),
            StringSearch::Impossible | StringSearch::GaveUp => None,
        }
    }

    pub fn search(&self) -> StringSearch {
        // Generated CRDs repeat a few patterns hundreds of times.
        static KNOWN: LazyLock<Mutex<HashMap<WantedString, StringSearch>>> = LazyLock::new(Mutex::default);
        if self.min_length > self.max_length {
            return StringSearch::Impossible;
        }
        if self.min_length > MAX_LENGTH {
            return StringSearch::GaveUp;
        }
        if self.matching.is_none() && self.not_matching.is_none() {
            return StringSearch::Found("a".repeat(self.min_length));
        }
        let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(result) = known().get(self) {
            return result.clone();
        }
        let result = self.search_anew().unwrap_or(StringSearch::GaveUp);
        known().insert(self.clone(), result.clone());
        result
    }

    fn search_anew(&self) -> Option<StringSearch> {
        let mut automata = Automata::new(self)?;
        if self.min_length >= LONG
            && let Some(short) = (Self { min_length: 1, ..self.clone() }).find()
        {
            let missing = self.min_length.saturating_sub(short.chars().count());
            let padding = |character: Option<char>| String::from_iter(character).repeat(missing);
            for padded in [padding(short.chars().next()) + &short, short.clone() + &padding(short.chars().last())] {
                let mut states = automata.start()?;
                for character in padded.chars() {
                    states = automata.step(states, character)?;
                }
                if automata.accept(states)? {
                    return Some(StringSearch::Found(padded));
                }
            }
        }
        self.breadth_first(&mut automata)
    }

    fn breadth_first(&self, automata: &mut Automata) -> Option<StringSearch> {
        struct Visit {
            states: States,
            length: usize,
            /// The visit before this one, and the character read since.
            origin: Option<(usize, char)>,
        }
        let alphabet = automata.alphabet.clone();
        let mut visits = vec![Visit { states: automata.start()?, length: 0, origin: None }];
        let mut seen = HashSet::from([(visits[0].states, 0)]);
        let mut current = 0;
        while let Some(&Visit { states, length, .. }) = visits.get(current) {
            if length >= self.min_length && automata.accept(states)? {
                let mut backwards = Vec::new();
                while let Some((earlier, character)) = visits[current].origin {
                    backwards.push(character);
                    current = earlier;
                }
                return Some(StringSearch::Found(backwards.into_iter().rev().collect()));
            }
            if visits.len() > MAX_STATES {
                return Some(StringSearch::GaveUp);
            }
            if length < self.max_length {
                for &character in &alphabet {
                    let next = automata.step(states, character)?;
                    // Once a string is long enough, its length no longer tells two visits apart.
                    if !next[0].is_dead() && seen.insert((next, (length + 1).min(self.min_length))) {
                        visits.push(Visit { states: next, length: length + 1, origin: Some((current, character)) });
                    }
                }
            }
            current += 1;
        }
        Some(StringSearch::Impossible)
    }
}

/// The state of the pattern that must match, and of the one that must not.
type States = [LazyStateID; 2];

/// Every method returns None when an automaton outgrows its memory.
struct Automata {
    machines: [(DFA, Cache); 2],
    /// One character for each set of characters that the patterns cannot tell apart.
    alphabet: Vec<char>,
}

impl Automata {
    fn new(wanted: &WantedString) -> Option<Self> {
        let matching = wanted.matching.as_deref().map_or(Ok(String::new()), pattern::translate).ok()?;
        let not_matching = wanted.not_matching.as_deref().map_or(Ok(r"[^\s\S]".into()), pattern::translate).ok()?;
        // Line and word boundaries depend on these two classes.
        let mut classes = BTreeSet::from([vec![('\n', '\n')], vec![('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')]]);
        let mut build = |source: &str| {
            collect_classes(&regex_syntax::parse(source).ok()?, &mut classes);
            let settings = DFA::config()
                .match_kind(MatchKind::All)
                .cache_capacity(AUTOMATON_BYTES)
                // Clearing the cache would invalidate the states that the search holds.
                .minimum_cache_clear_count(Some(0));
            // A `pattern` matches anywhere in the string.
            let automaton = DFA::builder().configure(settings).build(&format!(r"(?s:.*)(?:{source})(?s:.*)\z")).ok()?;
            let cache = automaton.create_cache();
            Some((automaton, cache))
        };
        let machines = [build(&matching)?, build(&not_matching)?];
        Some(Self { machines, alphabet: alphabet(&classes) })
    }

    fn start(&mut self) -> Option<States> {
        let anchored = start::Config::new().anchored(Anchored::Yes);
        let [first, second] = self.machines.each_mut().map(|(machine, cache)| machine.start_state(cache, &anchored));
        Some([first.ok()?, second.ok()?])
    }

    fn step(&mut self, mut states: States, character: char) -> Option<States> {
        for ((machine, cache), state) in self.machines.iter_mut().zip(&mut states) {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                *state = machine.next_state(cache, *state, byte).ok()?;
            }
        }
        Some(states)
    }

    fn accept(&mut self, states: States) -> Option<bool> {
        let mut matches = |index: usize| {
            let (machine, cache) = &mut self.machines[index];
            Some(machine.next_eoi_state(cache, states[index]).ok()?.is_match())
        };
        Some(matches(0)? && !matches(1)?)
    }
}

/// A character class, as sorted inclusive ranges.
type Ranges = Vec<(char, char)>;

fn collect_classes(expression: &Hir, classes: &mut BTreeSet<Ranges>) {
    match expression.kind() {
        HirKind::Literal(literal) => {
            classes.extend(String::from_utf8_lossy(&literal.0).chars().map(|character| vec![(character, character)]));
        }
        HirKind::Class(Class::Unicode(class)) => {
            classes.insert(class.iter().map(|range| (range.start(), range.end())).collect());
        }
        HirKind::Class(Class::Bytes(class)) => {
            classes.insert(class.iter().map(|range| (range.start().into(), range.end().into())).collect());
        }
        other => {
            for part in other.subs() {
                collect_classes(part, classes);
            }
        }
    }
}

fn alphabet(classes: &BTreeSet<Ranges>) -> Vec<char> {
    let edges = classes.iter().flatten().flat_map(|&(first, last)| [Some(first), (last..=char::MAX).nth(1)]).flatten();
    let membership = |character: char| -> Vec<bool> {
        let holds = |ranges: &Ranges| {
            ranges
                .get(ranges.partition_point(|(_, last)| *last < character))
                .is_some_and(|(first, _)| *first <= character)
        };
        classes.iter().map(holds).collect()
    };
    let mut seen = HashSet::new();
    READABLE.chars().chain(edges).chain(['\0']).filter(|character| seen.insert(membership(*character))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(matching: &str, not_matching: &str) -> WantedString {
        WantedString { matching: Some(matching.into()), not_matching: Some(not_matching.into()), ..WantedString::any() }
    }

    #[test]
    fn a_wider_pattern_is_proved_wider_and_a_narrower_one_gets_its_shortest_exception() {
        assert_eq!(between("^[0-9]+(s|m)$", r"^\d+(ms|s|m|h)$").search(), StringSearch::Impossible);
        assert_eq!(between(r"^\d+(ms|s|m|h)$", "^[0-9]+(s|m|h)$").find().as_deref(), Some("1ms"));
        assert_eq!(between("b", "^b").find().as_deref(), Some("ab"));
        assert_eq!(between(r"^\pL$", "^[a-zA-Z]$").find().as_deref(), Some("é"));
        assert_eq!(between("^a{1,5}$", "^a{1,3}$").at_most(3).search(), StringSearch::Impossible);
    }

    #[test]
    fn long_strings_still_match() {
        let labels = r"^[a-z]{1,63}(\.[a-z]{1,63})*$";
        for (source, length) in [(labels, 254), ("^https://.+$", 10_241), ("^(ab)+$", 41)] {
            let text = WantedString { matching: Some(source.into()), ..WantedString::any() }.at_least(length).find();
            let text = text.unwrap();
            assert!(pattern::compile(source).unwrap().is_match(&text), "{text}");
            assert!((length..length + 2).contains(&text.len()));
        }
    }
}
