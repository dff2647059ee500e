//! URLs, as Go's `net/url` takes them apart: unlike a browser, it normalises next to nothing.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

#[derive(Debug, Default, PartialEq)]
pub struct Url {
    pub scheme: String,
    pub user: Option<String>,
    pub host: String,
    pub escaped_path: String,
    /// What follows the scheme when no slash does, as in `mailto:a@example.com`.
    opaque: String,
    pub query: Option<String>,
    pub fragment: String,
}

impl Url {
    /// Reads an absolute URL or path (`url.ParseRequestURI`), in which `#` is an ordinary character.
    pub fn parse(text: &str) -> Option<Self> {
        if text.is_empty() { None } else { Self::parse_reference(text, false) }
    }

    pub fn with_fragment(text: &str) -> Option<Self> {
        let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
        decode(fragment)?;
        Some(Self { fragment: fragment.into(), ..Self::parse_reference(text, true)? })
    }

    fn parse_reference(text: &str, may_lack_scheme: bool) -> Option<Self> {
        if text.bytes().any(|byte| byte.is_ascii_control()) {
            return None;
        }
        let is_scheme = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphabetic())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
        };
        let (scheme, rest) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let (mut rest, query) = rest.split_once('?').map_or((rest, None), |(rest, query)| (rest, Some(query.into())));
        let mut url = Self { scheme: scheme.to_ascii_lowercase(), query, ..Self::default() };
        if !rest.starts_with('/') && text != "*" {
            return (!scheme.is_empty()).then(|| Self { opaque: rest.into(), ..url });
        }
        let has_authority = !scheme.is_empty() || may_lack_scheme && !rest.starts_with("///");
        if has_authority && let Some(inside) = rest.strip_prefix("//") {
            let authority;
            (authority, rest) = inside.split_at(inside.find('/').unwrap_or(inside.len()));
            let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
            if user.is_some_and(|user| decode(user).is_none() || !is_made_of(user, b"-._:~!$&'()*+,;=%@")) {
                return None;
            }
            (url.user, url.host) = (user.map(str::to_owned), decode_host(host)?);
        }
        Some(Self { escaped_path: escape_path(rest)?, ..url })
    }

    pub fn name_and_port(&self) -> (&str, &str) {
        let (name, port) = self.host.rsplit_once(':').filter(|(_, port)| is_port(port)).unwrap_or((&self.host, ""));
        (name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name), port)
    }
}

fn is_made_of(text: &str, punctuation: &[u8]) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// None if a `%` is not followed by two hexadecimal digits.
pub fn decode(text: &str) -> Option<Vec<u8>> {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%').skip(1).all(is_escape).then(|| percent_decode_str(text).collect())
}

fn decode_host(host: &str) -> Option<String> {
    let (name, zone) = match host.rsplit_once('[') {
        Some((_, inside)) => {
            let (address, after) = inside.rsplit_once(']')?;
            let (address, zone) = address.split_once("%25").unwrap_or((address, ""));
            address.parse::<std::net::Ipv6Addr>().ok()?;
            (after.is_empty() || is_port(after.strip_prefix(':')?)).then_some((address, zone))?
        }
        None => host.rsplit_once(':').is_none_or(|(_, port)| is_port(port)).then_some((host, ""))?,
    };
    let ascii: String = name.chars().chain(zone.chars()).filter(char::is_ascii).collect();
    // Only `%` itself and bytes beyond ASCII may be escaped in a name.
    let is_allowed_escape = |after: &str| after.starts_with("25") || !after.starts_with(|c| ('0'..'8').contains(&c));
    let is_valid = is_made_of(&ascii, b"-._~!$&'()*+,;=:[]<>\"%") && name.split('%').skip(1).all(is_allowed_escape);
    if !is_valid {
        return None;
    }
    decode(host).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// A path is kept as written if that is a valid encoding, and encoded again otherwise.
fn escape_path(path: &str) -> Option<String> {
    const ESCAPED: AsciiSet = {
        let (mut set, mut kept) = (NON_ALPHANUMERIC.remove(b'/'), b"-._~$&+,:;=@".as_slice());
        while let [first, rest @ ..] = kept {
            (set, kept) = (set.remove(*first), rest);
        }
        set
    };
    let decoded = decode(path)?;
    let is_encoded = is_made_of(path, b"/-._~$&+,:;=@!'()*[]%");
    Some(if is_encoded { path.into() } else { percent_encode(&decoded, &ESCAPED).to_string() })
}
