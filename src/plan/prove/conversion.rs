//! Sends objects through the release's conversion webhook and back, a batch at a time.

use anyhow::Result;

use crate::crd::Version;
use crate::json::Value;
use crate::simulate::{Converter, Server};

/// What the webhook made of one object.
pub struct RoundTrip<'a> {
    pub from: &'a Version,
    pub to: &'a Version,
    pub sent: Value,
    /// The object in `to` and back in `from`, each as the server would take it, or the webhook's refusal.
    pub result: Result<(Value, Value), String>,
}

/// The versions to convert an object of `from` to: the storage version if the object is going there, and else every
/// other served one.
pub fn destinations<'a>(server: &'a Server, from: &Version) -> Vec<&'a Version> {
    let storage = server.crd.storage();
    if storage.name == from.name {
        server.crd.served().filter(|version| version.name != from.name).collect()
    } else {
        vec![storage]
    }
}

/// One round trip for each object, in their order. `server` has the CRD under which the conversion happens.
pub fn round_trips<'a>(
    converter: &dyn Converter,
    server: &'a Server,
    from: &'a Version,
    to: &'a Version,
    sent: Vec<Value>,
) -> Result<Vec<RoundTrip<'a>>> {
    let there = convert(converter, server, &sent, to)?;
    let converted: Vec<_> = there.iter().flatten().cloned().collect();
    let mut back = convert(converter, server, &converted, from)?.into_iter();
    let mut trips = Vec::with_capacity(sent.len());
    for (sent, there) in sent.into_iter().zip(there) {
        let result = there.and_then(|there| Ok((there, back.next().expect("one result for each object")?)));
        trips.push(RoundTrip { from, to, sent, result });
    }
    Ok(trips)
}

/// The server prunes what a webhook returns, and applies the version's defaults once it is stored.
fn convert(
    converter: &dyn Converter,
    server: &Server,
    objects: &[Value],
    to: &Version,
) -> Result<Vec<Result<Value, String>>> {
    let results = converter.convert(&server.crd, objects, &to.name)?;
    let as_read = |object: Value| server.read(&object, &to.name, to).object.into_owned();
    Ok(results.into_iter().map(|result| result.map(as_read)).collect())
}
