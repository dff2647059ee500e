//! The certificates that a conversion webhook is trusted by.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

const SEQUENCE: u8 = 0x30;
const INTEGER: u8 = 0x02;
const UTC_TIME: u8 = 0x17;
const VERSION: u8 = 0xA0;
const BIT_STRING: u8 = 0x03;

/// Whether a `caBundle` is empty or holds at least one PEM certificate. Only its outer structure is read.
pub fn is_valid_ca_bundle(base64: &str) -> bool {
    decode(base64).is_some_and(|pem| pem.is_empty() || !certificates(&pem).is_empty())
}

/// When the last of a `caBundle`'s certificates expires.
pub fn ca_bundle_expiry(base64: &str) -> Option<Timestamp> {
    certificates(&decode(base64)?).iter().filter_map(|der| not_after(der)).max()
}

/// Each whole certificate of a PEM text, in DER.
fn certificates(pem: &[u8]) -> Vec<Vec<u8>> {
    let text = String::from_utf8_lossy(pem);
    let blocks = text.split("-----BEGIN CERTIFICATE-----").skip(1);
    let decoded = blocks.filter_map(|block| decode(block.split_once("-----END CERTIFICATE-----")?.0));
    decoded.filter(|der| after_certificate(der).is_some_and(<[u8]>::is_empty)).collect()
}

/// What is signed begins with an optional version, a serial number, an algorithm, the issuer and the validity (RFC 5280).
fn not_after(der: &[u8]) -> Option<Timestamp> {
    let (signed, _) = element(SEQUENCE, element(SEQUENCE, der)?.0)?;
    let after_version = element(VERSION, signed).map_or(signed, |(_, rest)| rest);
    let rest =
        [INTEGER, SEQUENCE, SEQUENCE].into_iter().try_fold(after_version, |rest, tag| Some(element(tag, rest)?.1))?;
    let (validity, _) = element(SEQUENCE, rest)?;
    let (_, after_start) = element(*validity.first()?, validity)?;
    let time = str::from_utf8(element(*after_start.first()?, after_start)?.0).ok()?;
    // A UTCTime has two digits for the year, which stand for 1950 to 2049.
    let century = match *after_start.first()? {
        UTC_TIME if time < "50" => "20",
        UTC_TIME => "19",
        _ => "",
    };
    Timestamp::strptime("%Y%m%d%H%M%SZ%z", format!("{century}{time}+0000")).ok()
}

fn decode(base64: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(base64.split_ascii_whitespace().collect::<String>()).ok()
}

/// A certificate is a sequence of what is signed, the algorithm and the signature.
fn after_certificate(der: &[u8]) -> Option<&[u8]> {
    let (content, after) = element(SEQUENCE, der)?;
    [SEQUENCE, SEQUENCE, BIT_STRING].into_iter().try_fold(content, |rest, tag| Some(element(tag, rest)?.1))?;
    Some(after)
}

/// The content of the DER element at the start, and what follows it.
fn element(tag: u8, der: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = match der.strip_prefix(&[tag])? {
        [short @ 0..=0x7F, rest @ ..] => (usize::from(*short), rest),
        [0x81, length, rest @ ..] => (usize::from(*length), rest),
        [0x82, high, low, rest @ ..] => (usize::from(u16::from_be_bytes([*high, *low])), rest),
        _ => return None,
    };
    rest.split_at_checked(length)
}

#[test]
fn a_bundle_needs_one_whole_certificate() {
    let pem = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap().cert.pem();
    let is_valid = |pem: &str| is_valid_ca_bundle(&BASE64_STANDARD.encode(pem));
    assert!(is_valid(&pem) && is_valid(&format!("a comment\n{pem}")) && is_valid(""));
    let without_a_line = pem.replace(pem.lines().nth(2).unwrap(), "");
    assert!(!is_valid("\n") && !is_valid(&without_a_line) && !is_valid_ca_bundle("${CA_BUNDLE}"));
}

#[test]
fn a_bundle_expires_with_its_last_certificate() {
    let until = |year| {
        let mut parameters = rcgen::CertificateParams::new(["localhost".to_owned()]).unwrap();
        parameters.not_after = rcgen::date_time_ymd(year, 3, 4);
        parameters.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem()
    };
    let expiry = |pem: String| ca_bundle_expiry(&BASE64_STANDARD.encode(pem)).unwrap().to_string();
    assert_eq!(expiry(until(2031)), "2031-03-04T00:00:00Z");
    assert_eq!(expiry(until(2060) + &until(1999)), "2060-03-04T00:00:00Z");
}
