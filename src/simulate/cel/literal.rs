//! The constants that a rule spells out.

use std::sync::OnceLock;

use regex::Regex;

use crate::simulate::pattern;

#[derive(Debug)]
pub enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    Pattern(Box<RegexLiteral>),
}

#[derive(Debug)]
pub struct RegexLiteral {
    pub text: String,
    compiled: OnceLock<Result<Regex, String>>,
}

impl RegexLiteral {
    pub fn new(text: String) -> Self {
        Self { text, compiled: OnceLock::new() }
    }

    pub fn regex(&self) -> Result<&Regex, &String> {
        self.compiled.get_or_init(|| pattern::compile(&self.text)).as_ref()
    }
}
