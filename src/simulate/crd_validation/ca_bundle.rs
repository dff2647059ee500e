//! The certificates that a conversion webhook is trusted by.

use base64::prelude::{BASE64_STANDARD, Engine};

const SEQUENCE: u8 = 0x30;
const BIT_STRING: u8 = 0x03;

/// Whether a `caBundle` is empty or holds at least one PEM certificate. Only its outer structure is read.
pub fn is_valid_ca_bundle(base64: &str) -> bool {
    let Some(pem) = decode(base64) else { return false };
    let is_certificate_block = |block: &str| {
        let der = block.split_once("-----END CERTIFICATE-----").and_then(|(body, _)| decode(body));
        der.is_some_and(|der| after_certificate(&der).is_some_and(<[u8]>::is_empty))
    };
    pem.is_empty()
        || String::from_utf8_lossy(&pem).split("-----BEGIN CERTIFICATE-----").skip(1).any(is_certificate_block)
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
