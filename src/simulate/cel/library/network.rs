//! The functions on IP addresses and CIDR ranges.

use std::net::{IpAddr, Ipv4Addr};

use super::function::{
    CallCost, EvalError, Evaluated, Extension, Function, Val, extension, function, no_overload, text,
};
use crate::simulate::cel::extension::cidr::{Cidr, parse_address};

const TEST: &[&str] = &["ip.() bool"];

pub const FUNCTIONS: &[Function] = &[
    function("ip", &["(string) ip", "cidr.() ip"], |args, _| match extension(args, 0) {
        Some(Extension::Cidr(range)) => Extension::Ip(range.address).into_value(),
        _ => Extension::Ip(address(args, 0)?).into_value(),
    })
    .since(30)
    .costing(CallCost::Scan),
    function("isIP", &["(string) bool"], |args, _| Ok(Val::Bool(parse_address(text(args, 0)?).is_some())))
        .since(30)
        .costing(CallCost::Scan),
    function("ip.isCanonical", &["(string) bool"], |args, _| {
        Ok(Val::Bool(text(args, 0)? == address(args, 0)?.to_string()))
    })
    .since(30)
    .costing(CallCost::ScanTwice),
    function("family", &["ip.() int"], |args, _| Ok(Val::Int(if address(args, 0)?.is_ipv4() { 4 } else { 6 })))
        .since(30),
    function("isUnspecified", TEST, |args, _| test(args, |address| address.is_unspecified())).since(30),
    function("isLoopback", TEST, |args, _| test(args, |address| address.is_loopback())).since(30),
    function("isLinkLocalUnicast", TEST, |args, _| test(args, is_link_local_unicast)).since(30),
    function("isLinkLocalMulticast", TEST, |args, _| test(args, is_link_local_multicast)).since(30),
    function("isGlobalUnicast", TEST, |args, _| test(args, is_global_unicast)).since(30),
    function("cidr", &["(string) cidr"], |args, _| Extension::Cidr(range(args, 0)?).into_value())
        .since(30)
        .costing(CallCost::Scan),
    function("isCIDR", &["(string) bool"], |args, _| Ok(Val::Bool(Cidr::parse(text(args, 0)?).is_some())))
        .since(30)
        .costing(CallCost::Scan),
    function("containsIP", &["cidr.(ip) bool", "cidr.(string) bool"], |args, _| {
        Ok(Val::Bool(range(args, 0)?.contains(address(args, 1)?)))
    })
    .since(30)
    .costing(CallCost::Address(4)),
    function("containsCIDR", &["cidr.(cidr) bool", "cidr.(string) bool"], |args, tracker| {
        let (outer, inner) = (range(args, 0)?, range(args, 1)?);
        let contains = outer.length <= inner.length && outer.contains(inner.address);
        if contains && inner.address != outer.masked().address {
            tracker.varies_by_release("containsCIDR")?;
        }
        Ok(Val::Bool(contains))
    })
    .since(30)
    .costing(CallCost::Address(7)),
    function("masked", &["cidr.() cidr"], |args, _| Extension::Cidr(range(args, 0)?.masked()).into_value()).since(30),
    function("prefixLength", &["cidr.() int"], |args, _| Ok(Val::Int(range(args, 0)?.length.into()))).since(30),
];

/// An argument that is an address, or text that should be one.
fn address(args: &[Val], index: usize) -> Result<IpAddr, EvalError> {
    match (extension(args, index), &args[index]) {
        (Some(Extension::Ip(address)), _) => Ok(*address),
        (_, Val::String(text)) => parse_address(text).ok_or_else(|| EvalError::about("not an IP address", &**text)),
        _ => no_overload(),
    }
}

fn range(args: &[Val], index: usize) -> Result<Cidr, EvalError> {
    match (extension(args, index), &args[index]) {
        (Some(Extension::Cidr(range)), _) => Ok(*range),
        (_, Val::String(text)) => Cidr::parse(text).ok_or_else(|| EvalError::about("not a CIDR range", &**text)),
        _ => no_overload(),
    }
}

fn test<'a>(args: &[Val], holds: fn(IpAddr) -> bool) -> Evaluated<'a> {
    address(args, 0).map(|address| Val::Bool(holds(address)))
}

fn is_link_local_unicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn is_link_local_multicast(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
    }
}

/// Private ranges count as global.
fn is_global_unicast(address: IpAddr) -> bool {
    let is_special = address.is_unspecified() || address.is_loopback() || address.is_multicast();
    !is_special && !is_link_local_unicast(address) && address != Ipv4Addr::BROADCAST
}
