//! Chooses the proxy for a server from the environment, as Go's `httpproxy` package does.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

pub fn from_environment(server: &Uri) -> Result<Option<Uri>> {
    let name = if server.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    match variable(name) {
        Some(proxy) if !is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) => {
            parse(&proxy).map(Some).with_context(|| format!("cannot use {name}"))
        }
        _ => Ok(None),
    }
}

fn variable(name: &str) -> Option<String> {
    [name, &name.to_lowercase()].iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// A bare `host:port` is an HTTP proxy. The text is left out of errors, as it can hold a password.
pub fn parse(proxy: &str) -> Result<Uri> {
    let url = if proxy.contains("://") { proxy.to_owned() } else { format!("http://{proxy}") };
    url.parse().context("the proxy's address is not a URL")
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
        return true;
    }
    // The library knows neither `host:port` nor `*.domain`.
    let default_port = if server.scheme_str() == Some("https") { 443 } else { 80 };
    let own_port = format!(":{}", server.port_u16().unwrap_or(default_port));
    let mut entries = Vec::new();
    for entry in no_proxy.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        if entry == "*" {
            return true;
        }
        entries.push(entry.strip_suffix(&own_port).unwrap_or(entry).trim_start_matches('*').trim_matches(['[', ']']));
    }
    Matcher::builder().all("http://proxy.invalid").no(entries.join(",")).build().intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, expected) in [
            ("https://127.0.0.1:6443", "", true),
            ("https://[::1]:6443", "", true),
            ("https://localhost:6443", "", true),
            ("https://api.example.com", "", false),
            ("https://api.example.com", "other.com,", false),
            ("https://api.example.com", "other.com, example.com,", true),
            ("https://api.example.com", "*.example.com", true),
            ("https://api.example.com", "api.example.com:443", true),
            ("https://api.example.com:6443", "api.example.com:443", false),
            ("https://10.2.0.5:6443", "10.0.0.0/8", true),
            ("https://10.2.0.5:6443", "10.2.0.5:6443", true),
            ("https://10.2.0.5:6443", "*", true),
        ] {
            assert_eq!(is_exempt(&server.parse().unwrap(), no_proxy), expected, "{server} with {no_proxy:?}");
        }
    }
}
