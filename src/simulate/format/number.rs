//! Numbers with a check digit.

use super::matches_regex;

fn isbn_symbols(text: &str) -> Vec<u8> {
    text.bytes().filter(|byte| *byte != b'-' && !byte.is_ascii_whitespace()).collect()
}

pub fn is_isbn10(text: &str) -> bool {
    let symbols = isbn_symbols(text);
    let weighted = symbols.iter().zip(1..=10).map(|(symbol, weight)| match (symbol, weight) {
        (b'X', 10) => Some(100),
        _ => Some(char::from(*symbol).to_digit(10)? * weight),
    });
    symbols.len() == 10 && weighted.sum::<Option<u32>>().is_some_and(|sum| sum.is_multiple_of(11))
}

pub fn is_isbn13(text: &str) -> bool {
    let symbols = isbn_symbols(text);
    let weights = [1, 3].into_iter().cycle();
    let weighted = symbols.iter().zip(weights).map(|(symbol, weight)| Some(char::from(*symbol).to_digit(10)? * weight));
    symbols.len() == 13 && weighted.sum::<Option<u32>>().is_some_and(|sum| sum.is_multiple_of(10))
}

/// A known issuer's prefix and length, and the Luhn checksum. Whatever is not a digit is passed over.
pub fn is_credit_card(text: &str) -> bool {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    let has_issuer = match digits.len() {
        13 => digits.starts_with('4'),
        14 => matches_regex!(&digits, "^3(0[0-5]|6|8)"),
        15 => matches_regex!(&digits, "^(34|37|2131|1800)"),
        16 => matches_regex!(&digits, "^(4|5[1-5]|6011|65|35)"),
        _ => false,
    };
    let luhn = digits.bytes().rev().enumerate().map(|(position, digit)| {
        let weighted = u32::from(digit - b'0') << (position % 2);
        weighted / 10 + weighted % 10
    });
    has_issuer && luhn.sum::<u32>().is_multiple_of(10)
}
