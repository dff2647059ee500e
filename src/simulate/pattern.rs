//! Go's regular expressions (RE2 syntax), translated for the `regex` crate.
//!
//! The two dialects look alike and differ quietly: Go's `\d`, `\w`, `\s` and `\b` are ASCII, and much that is an
//! operator or an error in Rust is a literal in Go. So the pattern is parsed, and each atom is written out in full.

use regex::{Regex, RegexBuilder};

/// Go's limit on a repeat count, on the product of nested counts, and on nesting.
const LIMIT: u32 = 1000;
/// Large Unicode classes under large counts need far more than the crate's default.
const COMPILED_SIZE_LIMIT: usize = 128 << 20;
const NO_CHARACTER: &str = r"[^\x00-\x{10FFFF}]";
const POSIX_CLASSES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
const CATEGORIES: &str =
    "C Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs";

type Parsed<T> = Result<T, String>;

/// Compiles a pattern so that it matches what Go's `regexp` matches.
pub fn compile(pattern: &str) -> Result<Regex, String> {
    let regex = RegexBuilder::new(&translate(pattern)?).size_limit(COMPILED_SIZE_LIMIT).build();
    regex.map_err(|_| "expression too large".to_owned())
}

/// The pattern in Rust's syntax, or why Go refuses it. Much cheaper than [`compile`].
pub fn translate(pattern: &str) -> Result<String, String> {
    let mut parser = Parser { rest: pattern, out: String::new(), group: Group::default(), outer: Vec::new() };
    let mut after_repeat = false;
    while !parser.rest.is_empty() {
        match parser.repeat_operator()? {
            Some(_) if after_repeat => return Err("invalid nested repetition operator".into()),
            Some(repeat) => {
                parser.repeat(&repeat)?;
                after_repeat = true;
            }
            None => {
                parser.element()?;
                after_repeat = false;
            }
        }
    }
    if parser.outer.is_empty() { Ok(parser.out) } else { Err("missing closing )".into()) }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    fold_case: bool,
    multi_line: bool,
    dot_newline: bool,
    lazy: bool,
}

/// What a repeat operator would apply to.
#[derive(Clone, Copy)]
struct Operand {
    start: usize,
    /// How often its innermost part is repeated.
    copies: u32,
    repeated: bool,
}

#[derive(Default)]
struct Group {
    start: usize,
    flags: Flags,
    last: Option<Operand>,
    copies: u32,
}

struct Repeat {
    min: u32,
    max: Option<u32>,
}

struct Parser<'a> {
    rest: &'a str,
    out: String,
    group: Group,
    outer: Vec<Group>,
}

impl Parser<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn atom(&mut self, text: &str) {
        self.group.last = Some(Operand { start: self.out.len(), copies: 1, repeated: false });
        if self.group.flags.fold_case { self.out += &format!("(?i:{text})") } else { self.out += text }
    }

    fn literal(&mut self, code: u32) {
        match char::from_u32(code) {
            Some(c) if c.is_ascii_alphanumeric() => self.atom(c.encode_utf8(&mut [0])),
            Some(_) => self.atom(&format!(r"\x{{{code:X}}}")),
            None => self.atom(NO_CHARACTER),
        }
    }

    fn element(&mut self) -> Parsed<()> {
        if let Some(class) = self.named_class()? {
            self.atom(&class);
            return Ok(());
        }
        let flags = self.group.flags;
        match self.next().unwrap_or_default() {
            '(' => self.open_group()?,
            ')' => self.close_group()?,
            '|' => {
                self.out.push('|');
                self.group.last = None;
            }
            '^' => self.atom(if flags.multi_line { "(?m:^)" } else { "^" }),
            '$' => self.atom(if flags.multi_line { "(?m:$)" } else { "$" }),
            '.' => self.atom(if flags.dot_newline { "(?s:.)" } else { "." }),
            '[' => self.bracket_class().map(|class| self.atom(&class))?,
            '\\' if self.eat("A") => self.atom("^"),
            '\\' if self.eat("z") => self.atom("$"),
            '\\' if self.eat("b") => self.atom(r"(?-u:\b)"),
            '\\' if self.eat("B") => self.atom(r"(?-u:\B)"),
            '\\' if self.eat("Q") => {
                let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
                self.rest = rest;
                for c in quoted.chars() {
                    self.literal(c.into());
                }
            }
            '\\' => self.escape().map(|code| self.literal(code))?,
            c => self.literal(c.into()),
        }
        Ok(())
    }

    fn open_group(&mut self) -> Parsed<()> {
        let (mut flags, mut opening) = (self.group.flags, "(");
        if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            self.rest = self.rest.split_once('>').filter(|(name, _)| is_name(name)).ok_or("invalid named capture")?.1;
        } else if self.eat("?") {
            flags = self.flags()?;
            if self.next() == Some(')') {
                self.group.flags = flags;
                return Ok(());
            }
            opening = "(?:";
        }
        if self.outer.len() >= LIMIT as usize {
            return Err("expression nests too deeply".into());
        }
        let inner = Group { start: self.out.len(), flags, last: None, copies: 1 };
        self.outer.push(std::mem::replace(&mut self.group, inner));
        self.out += opening;
        Ok(())
    }

    /// Reads flags such as `i-s`, up to the `:` or `)` that ends them.
    fn flags(&mut self) -> Parsed<Flags> {
        const UNSUPPORTED: &str = "invalid or unsupported Perl syntax";
        let (letters, rest) = self.rest.split_at(self.rest.find([':', ')']).ok_or(UNSUPPORTED)?);
        self.rest = rest;
        let (set, cleared) = letters.split_once('-').unwrap_or((letters, ""));
        let mut flags = self.group.flags;
        for (letter, on) in set.chars().map(|c| (c, true)).chain(cleared.chars().map(|c| (c, false))) {
            match letter {
                'i' => flags.fold_case = on,
                'm' => flags.multi_line = on,
                's' => flags.dot_newline = on,
                'U' => flags.lazy = on,
                _ => return Err(UNSUPPORTED.into()),
            }
        }
        if letters.ends_with('-') { Err(UNSUPPORTED.into()) } else { Ok(flags) }
    }

    fn close_group(&mut self) -> Parsed<()> {
        let inner = std::mem::replace(&mut self.group, self.outer.pop().ok_or("unexpected )")?);
        self.group.last = Some(Operand { start: inner.start, copies: inner.copies, repeated: false });
        self.group.copies = self.group.copies.max(inner.copies);
        self.out.push(')');
        Ok(())
    }

    /// A brace that does not begin a well-formed count is a literal.
    fn repeat_operator(&mut self) -> Parsed<Option<Repeat>> {
        for (operator, min, max) in [("*", 0, None), ("+", 1, None), ("?", 0, Some(1))] {
            if self.eat(operator) {
                return Ok(Some(Repeat { min, max }));
            }
        }
        let count = |digits: &str| {
            let well_formed = digits == "0" || digits.starts_with(|c| matches!(c, '1'..='9'));
            (well_formed && digits.bytes().all(|b| b.is_ascii_digit())).then(|| digits.parse().unwrap_or(u32::MAX))
        };
        let counted = self.rest.strip_prefix('{').and_then(|rest| {
            let (inside, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ',')?);
            let (min, max) = inside.split_once(',').unwrap_or((inside, inside));
            let max = if max.is_empty() { None } else { Some(count(max)?) };
            Some((Repeat { min: count(min)?, max }, rest.strip_prefix('}')?))
        });
        let Some((repeat, rest)) = counted else { return Ok(None) };
        if repeat.min > LIMIT || repeat.max.is_some_and(|max| max > LIMIT || max < repeat.min) {
            return Err("invalid repeat count".into());
        }
        self.rest = rest;
        Ok(Some(repeat))
    }

    fn repeat(&mut self, repeat: &Repeat) -> Parsed<()> {
        let operand = self.group.last.ok_or("missing argument to repetition operator")?;
        let copies = if repeat.max == Some(0) { 1 } else { operand.copies * repeat.max.unwrap_or(repeat.min).max(1) };
        if copies > LIMIT {
            return Err("invalid repeat count".into());
        }
        if operand.repeated {
            self.out.insert_str(operand.start, "(?:");
            self.out.push(')');
        }
        let max = repeat.max.map(|max| max.to_string()).unwrap_or_default();
        let lazy = if self.eat("?") == self.group.flags.lazy { "" } else { "?" };
        self.out += &format!("{{{},{max}}}{lazy}", repeat.min);
        self.group.last = Some(Operand { copies, repeated: true, ..operand });
        self.group.copies = self.group.copies.max(copies);
        Ok(())
    }

    /// The code point of the escape whose backslash was just read.
    fn escape(&mut self) -> Parsed<u32> {
        let is_octal = |c: char| c.is_digit(8);
        let code = match self.next().ok_or("trailing backslash at end of expression")? {
            // A lone digit would be a backreference.
            first @ '0'..='7' if first == '0' || self.rest.starts_with(is_octal) => {
                let (more, rest) = self.rest.split_at(self.rest.chars().take(2).take_while(|c| is_octal(*c)).count());
                self.rest = rest;
                u32::from_str_radix(&format!("{first}{more}"), 8).ok()
            }
            'x' => {
                let split = if self.eat("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(2) };
                split.filter(|(digits, _)| !digits.starts_with('+')).and_then(|(digits, rest)| {
                    self.rest = rest;
                    u32::from_str_radix(digits, 16).ok().filter(|code| *code <= char::MAX.into())
                })
            }
            'a' => Some(0x07),
            'f' => Some(0x0C),
            'n' => Some(0x0A),
            'r' => Some(0x0D),
            't' => Some(0x09),
            'v' => Some(0x0B),
            c => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c.into()),
        };
        code.ok_or_else(|| "invalid escape sequence".into())
    }

    /// `\d`, `\pL` and their kin, as a bracketed class.
    fn named_class(&mut self) -> Parsed<Option<String>> {
        let [b'\\', letter, ..] = *self.rest.as_bytes() else { return Ok(None) };
        if !b"dswp".contains(&letter.to_ascii_lowercase()) {
            return Ok(None);
        }
        self.rest = &self.rest[2..];
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            b'd' => "0-9".into(),
            b's' => r"\t\n\f\r ".into(),
            b'w' => "0-9A-Za-z_".into(),
            _ => {
                let split = if self.eat("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(1) };
                let (name, rest) = split.ok_or("invalid character class range")?;
                self.rest = rest;
                negated ^= name.starts_with('^');
                unicode_class(name.strip_prefix('^').unwrap_or(name)).ok_or("invalid character class range")?
            }
        };
        Ok(Some(format!("[{}{members}]", if negated { "^" } else { "" })))
    }

    fn bracket_class(&mut self) -> Parsed<String> {
        let mut class = String::from(if self.eat("^") { "[^" } else { "[" });
        let mut first = true;
        while first || !self.eat("]") {
            first = false;
            if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
                if !POSIX_CLASSES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name)) {
                    return Err("invalid character class range".into());
                }
                self.rest = rest;
                class += &format!("[[:{name}:]]");
            } else if let Some(named) = self.named_class()? {
                class += &named;
            } else {
                class += &self.class_range()?;
            }
        }
        Ok(class + "]")
    }

    fn class_range(&mut self) -> Parsed<String> {
        let low = self.class_character()?;
        let high = if !self.rest.starts_with("-]") && self.eat("-") { self.class_character()? } else { low };
        if high < low {
            return Err("invalid character class range".into());
        }
        // Go lets a range begin or end at a surrogate, which no text holds.
        let or = |code: u32, nearest: u32| if char::from_u32(code).is_some() { code } else { nearest };
        let (low, high) = (or(low, 0xE000), or(high, 0xD7FF));
        Ok(if low <= high { format!(r"\x{{{low:X}}}-\x{{{high:X}}}") } else { NO_CHARACTER.into() })
    }

    fn class_character(&mut self) -> Parsed<u32> {
        match self.next().ok_or("missing closing ]")? {
            '\\' => self.escape(),
            c => Ok(c.into()),
        }
    }
}

fn unicode_class(name: &str) -> Option<String> {
    match name {
        "Any" => Some(r"\p{Any}".into()),
        "Cs" => Some(NO_CHARACTER.into()),
        _ if CATEGORIES.split(' ').any(|category| category == name) => Some(format!(r"\p{{gc={name}}}")),
        _ if name.chars().all(|c| c.is_ascii_alphabetic() || c == '_') => {
            Some(format!(r"\p{{sc={name}}}")).filter(|script| regex_syntax::parse(script).is_ok())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_go() {
        let cases = [
            (r"^\d\w\s$", "1a ", "٣é\u{b}"),
            (r"^\Qa.b\E+$", "a.bb", "axb"),
            (r"^[\w-.]+$", "a-b.c", "a/b"),
            (r"^a{,2}$", "a{,2}", "aa"),
            (r"^a{01}\<$", "a{01}<", "a<"),
            (r"^[a&&[]+$", "a&[", "b"),
            (r"^[]a]+$", "]a", "["),
            (r"a$", "ba", "a\n"),
            (r"(?m)a$", "a\nb", "ab"),
            (r"^(a(?i)b)c$", "aBc", "aBC"),
            (r"é\b", "éa", "é "),
            (r"^\101\x42\x{43}[[:^alpha:]]\p{Greek}\PL$", "ABC1α2", "ABCaα2"),
            (r"^[\x{D800}-\x{E000}] #$", "\u{E000} #", "\u{E000}"),
        ];
        for (pattern, matching, other) in cases {
            let regex = compile(pattern).unwrap();
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern}");
        }
    }

    #[test]
    fn what_go_refuses_is_refused() {
        let refused = r"(?=a) (?<!a) \u0041 (?x)a a{1001} (a{40}){30} a** a++ * (|+) \1 \C \Z [b-a] [a-\d] [a (a a) \ (?i-) \p{Nope} [[:nope:]]";
        for pattern in refused.split(' ') {
            assert!(translate(pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn whatever_translates_compiles() {
        let pieces: Vec<_> = r"a é ( ) (?: (?i) (?P<n> (?U-s: [ [^ ] - ^ $ . | * + ? { } {2} {0,3} , \ \d \W \B \b \pN \p{ \Q \E \x \x{D800} 0 7 [:word:] && ~~ # :"
            .split(' ')
            .collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut compiled = 0;
        for _ in 0..4000 {
            let pattern: String = (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if translate(&pattern).is_ok() {
                compile(&pattern).unwrap_or_else(|error| panic!("{pattern}: {error}")).is_match("aé0");
                compiled += 1;
            }
        }
        assert!(compiled > 500, "only {compiled} patterns were valid");
    }

    #[test]
    fn deep_nesting_is_an_error() {
        for depth in [900, 100_000] {
            assert!(compile(&format!("{}a{}", "(".repeat(depth), ")".repeat(depth))).is_err());
        }
    }
}
