//! String formats, as lax or as strict as the server's (`strfmt`).

mod network;
mod number;
mod time;

use crate::crd::KubeVersion;

/// Earlier servers take leading zeros anywhere in an IPv6 address.
const STRICT_IPV6_SINCE: KubeVersion = KubeVersion(23);
/// Built with Go 1.23, whose IPv6 groups have at most four digits, and whose mail addresses may end in `@[1.2.3.4]`.
const GO_1_23_SINCE: KubeVersion = KubeVersion(32);
const NAME_FORMATS_SINCE: KubeVersion = KubeVersion(35);

/// Whether `text` matches a regular expression that is compiled on first use.
macro_rules! matches_regex {
    ($text:expr, $pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new(&$pattern).expect("a valid constant pattern"));
        REGEX.is_match($text)
    }};
}
use matches_regex;

pub type Checker = fn(&str) -> bool;

/// Whether `text` is of the format `name`; nothing if no server knows that format.
pub fn check(name: &str, text: &str) -> Option<bool> {
    checker(name).map(|is_valid| is_valid(text))
}

/// The checker that one release of the server has for a format.
pub fn checker_of(server: KubeVersion, name: &str) -> Option<Checker> {
    match name {
        "ipv6" if server < STRICT_IPV6_SINCE => Some(network::is_sloppy_ipv6),
        "ipv6" if server < GO_1_23_SINCE => Some(network::is_padded_ipv6),
        "email" if server < GO_1_23_SINCE => Some(|text| network::is_email(text) && !text.contains("@[")),
        _ if name.starts_with("k8s") && server < NAME_FORMATS_SINCE => None,
        _ => checker(name),
    }
}

/// Hyphens in the name do not count, but case does.
pub fn checker(name: &str) -> Option<Checker> {
    Some(match name.replace('-', "").as_str() {
        "bsonobjectid" => |text| text.len() == 24 && is_hex(text),
        "byte" => is_base64,
        "cidr" => network::is_cidr,
        "creditcard" => number::is_credit_card,
        "date" => time::is_date,
        "datetime" => time::is_date_time,
        "duration" => |text| super::duration::parse_format(text).is_some(),
        "email" => network::is_email,
        "hexcolor" => |text| matches_regex!(text, "^#?([[:xdigit:]]{3}){1,2}$"),
        "hostname" => network::is_hostname,
        "ipv4" => network::is_ipv4,
        "ipv6" => network::is_ipv6,
        "isbn" => |text| number::is_isbn10(text) || number::is_isbn13(text),
        "isbn10" => number::is_isbn10,
        "isbn13" => number::is_isbn13,
        "k8slongname" => super::names::is_subdomain,
        "k8sshortname" => super::names::is_label,
        "mac" => network::is_mac,
        "password" => |_| true,
        "rgbcolor" => is_rgb_color,
        "ssn" => |text| matches_regex!(text, "^[0-9]{3}[- ][0-9]{2}[- ][0-9]{4}$"),
        "uri" => |text| super::url::Url::parse(text).is_some(),
        "uuid" => |text| uuid_digits(text).is_some(),
        "uuid3" => |text| matches!(uuid_digits(text), Some((b'3', _))),
        "uuid4" => |text| matches!(uuid_digits(text), Some((b'4', b'8' | b'9' | b'a' | b'b'))),
        "uuid5" => |text| matches!(uuid_digits(text), Some((b'5', b'8' | b'9' | b'a' | b'b'))),
        _ => return None,
    })
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_base64(text: &str) -> bool {
    let data = text.trim_end_matches('=');
    !text.is_empty()
        && text.len().is_multiple_of(4)
        && text.len() - data.len() <= 2
        && data.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/')
}

fn is_rgb_color(text: &str) -> bool {
    let is_channel = |channel: &str| {
        let channel = channel.trim_ascii();
        channel.parse::<u8>().is_ok() && (channel == "0" || !channel.starts_with(['0', '+']))
    };
    let channels = text.strip_prefix("rgb(").and_then(|rest| rest.strip_suffix(')'));
    channels.is_some_and(|channels| channels.split(',').count() == 3 && channels.split(',').all(is_channel))
}

/// The version and variant digits of a UUID, any of whose hyphens may be missing.
fn uuid_digits(text: &str) -> Option<(u8, u8)> {
    let (mut rest, mut leading) = (text, [0; 5]);
    for (position, length) in [8, 4, 4, 4, 12].into_iter().enumerate() {
        let unprefixed = if position == 0 { rest } else { rest.strip_prefix('-').unwrap_or(rest) };
        let (group, after) = unprefixed.split_at_checked(length).filter(|(group, _)| is_hex(group))?;
        (rest, leading[position]) = (after, group.as_bytes()[0].to_ascii_lowercase());
    }
    rest.is_empty().then_some((leading[2], leading[3]))
}

#[test]
fn formats_have_the_servers_quirks() {
    let cases: [(&str, &[&str], &[&str]); 12] = [
        ("date", &["2024-02-29", "0000-01-01"], &["2023-02-29", "2024-2-9", "+024-01-01"]),
        ("date-time", &["2024-01-01t23:59:59,5+99:99", "2024-01-01T00:00:00ZTx"], &["2024-01-01T23:59:60Z"]),
        ("duration", &["0", "-1.5h", "3 weeks", "P1D", "x 5 seconds y"], &["5", "1y", ""]),
        ("byte", &["YQ==", "+/+/"], &["", "YQ", "-_-_", "YQ==\n", "===="]),
        ("uri", &["*", "/a b", "a:b", "http://[::1]:80/"], &["a", "http://a b/", "/%zz", "http://a:b/"]),
        ("email", &["a@b", "N <a@b>", "\"a b\"@c (d)"], &["a", "a@", "a..b@c", "a@b, c@d"]),
        ("hostname", &["a-b", "é.example"], &["ab-c", "a.b", "a.com.", "a_b.com"]),
        ("ipv4", &["01.2.3.4", "::ffff:1.2.3.4"], &["1.2.3", "256.1.1.1", "::1"]),
        ("cidr", &["010.0.0.0/08", "::/128"], &["1.2.3.4", "1.2.3.4/33", "::/+1"]),
        ("mac", &["00:00:5e:00:53:01", "0000.5e00.5301"], &["00005e005301", "00:00-5e:00:53:01"]),
        ("uuid4", &["123E4567e89b42d3-a456426614174000"], &["123e4567-e89b-42d3-c456-426614174000"]),
        ("isbn", &["0-8044-2957-X", "978 3 16 148410 0"], &["0804429571", "9783161484101"]),
    ];
    for (format, valid, invalid) in cases {
        valid.iter().for_each(|text| assert_eq!(check(format, text), Some(true), "{format} {text:?}"));
        invalid.iter().for_each(|text| assert_eq!(check(format, text), Some(false), "{format} {text:?}"));
    }
    assert_eq!(check("Date", "x"), None);
}
