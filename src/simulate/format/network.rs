//! Addresses of hosts, mailboxes and resources.

use std::net::{IpAddr, Ipv6Addr};

use super::{is_hex, matches_regex};

/// Reads an address as Go did before 1.17, which allowed any number of leading zeros.
fn sloppy_ip(text: &str) -> Option<IpAddr> {
    if let Ok(address) = text.parse() {
        return Some(address);
    }
    let unpadded = text.split_inclusive(['.', ':']).map(|part| {
        let digits = part.trim_end_matches(['.', ':']);
        let zeros = digits.len() - digits.trim_start_matches('0').len();
        &part[zeros.min(digits.len().saturating_sub(1))..]
    });
    unpadded.collect::<String>().parse().ok()
}

pub fn is_ipv4(text: &str) -> bool {
    text.contains('.') && sloppy_ip(text).is_some()
}

pub fn is_ipv6(text: &str) -> bool {
    text.parse::<Ipv6Addr>().is_ok()
}

/// `ipv6` before Kubernetes 1.23.
pub fn is_sloppy_ipv6(text: &str) -> bool {
    text.contains(':') && sloppy_ip(text).is_some()
}

/// `ipv6` where a group may have any number of leading zeros, and the IPv4 part none.
pub fn is_padded_ipv6(text: &str) -> bool {
    let last = text.rsplit(':').next().unwrap_or_default();
    is_sloppy_ipv6(text) && (!last.contains('.') || last.parse::<IpAddr>().is_ok())
}

pub fn is_cidr(text: &str) -> bool {
    let Some((address, bits)) = text.split_once('/').filter(|(_, bits)| !bits.starts_with('+')) else { return false };
    sloppy_ip(address)
        .zip(bits.parse::<u8>().ok())
        .is_some_and(|(ip, bits)| bits <= if ip.is_ipv4() { 32 } else { 128 })
}

pub fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)].into_iter().any(|(separator, width)| {
        matches!(text.split(separator).count() * width, 12 | 16 | 40)
            && text.split(separator).all(|group| group.len() == width && is_hex(group))
    })
}

pub fn is_hostname(text: &str) -> bool {
    const C: &str = r"[0-9\pS\pL]";
    text.len() <= 255
        && text.split('.').all(|label| label.len() <= 63)
        && matches_regex!(text, format!(r"^({C}-?{C}*|({C}(-*{C})*\.)+\pL\pL+)$"))
}

/// One RFC 5322 mailbox, as `mail.ParseAddress` reads it.
pub fn is_email(text: &str) -> bool {
    fn grammar() -> String {
        let atom = r#"[^\x00-\x20\x7F()<>\[\]:;@\\,".]+"#;
        let quoted_character = r#"([^\x00-\x08\x0A-\x1F\x7F"\\]|\\[^\x00-\x08\x0A-\x1F\x7F])"#;
        let dotted = format!(r"{atom}(\.{atom})*");
        let address = format!(r#"[ \t]*({dotted}|"{quoted_character}+")@[ \t]*({dotted}|\[[[:xdigit:].:]+\])"#);
        let comments = r"([ \t]|\(([^()\\]|\\.|\([^()]*\))*\))*";
        let phrase = format!(r#"[ \t]*(({atom}|\.|"{quoted_character}*"){comments})+"#);
        let mailbox = format!(r"({address}|({phrase}|[ \t]*)<{address}>){comments}");
        format!("^({mailbox}|{phrase}:{mailbox};{comments})$")
    }
    let literal = text.split_once("@[").and_then(|(_, rest)| rest.split_once(']')).map(|(address, _)| address);
    matches_regex!(text, grammar()) && literal.is_none_or(|address| address.parse::<IpAddr>().is_ok())
}
