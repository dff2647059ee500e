//! The functions on URLs.

use std::collections::BTreeMap;

use super::function::{
    CallCost, CostTracker, EvalError, Evaluated, Extension, Function, Val, extension, function, no_overload, text,
};
use crate::simulate::url::{Url, decode};

const PART: &[&str] = &["url.() string"];

pub const FUNCTIONS: &[Function] = &[
    function("url", &["(string) url"], |args, _| {
        let written = text(args, 0)?;
        let url = Url::parse(written).and_then(|_| Url::with_fragment(written));
        Extension::Url(url.ok_or_else(|| EvalError::about("URL parse error during conversion from string", written))?)
            .into_value()
    })
    .costing(CallCost::Scan),
    function("isURL", &["(string) bool"], |args, tracker| {
        tracker.work(text(args, 0)?.len())?;
        Ok(Val::Bool(Url::parse(text(args, 0)?).is_some()))
    }),
    function("getScheme", PART, |args, tracker| Ok(Val::string(&*url(args, tracker)?.scheme))),
    function("getHost", PART, |args, tracker| Ok(Val::string(&*url(args, tracker)?.host))),
    function("getHostname", PART, |args, tracker| Ok(Val::string(url(args, tracker)?.name_and_port().0))),
    function("getPort", PART, |args, tracker| Ok(Val::string(url(args, tracker)?.name_and_port().1))),
    function("getEscapedPath", PART, |args, tracker| Ok(Val::string(&*url(args, tracker)?.escaped_path))),
    function("getQuery", &["url.() map<string,list<string>>"], query),
];

fn url<'v>(args: &'v [Val], tracker: &mut CostTracker) -> Result<&'v Url, EvalError> {
    let Some(Extension::Url(url)) = extension(args, 0) else { return no_overload() };
    tracker.work(url.host.len() + url.escaped_path.len() + url.query.as_ref().map_or(0, String::len)).map(|()| url)
}

fn query<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    let plain = |text: &str| decode(&text.replace('+', " ")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let mut values: BTreeMap<String, Vec<Val>> = BTreeMap::new();
    let pairs = url(args, tracker)?.query.as_deref().unwrap_or_default().split('&');
    for pair in pairs.filter(|pair| !pair.is_empty() && !pair.contains(';')) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if let Some((key, value)) = plain(key).zip(plain(value)) {
            values.entry(key).or_default().push(Val::string(value));
        }
    }
    let entries = values.into_iter().map(|(key, values)| Ok((Val::string(key), Val::list(values)?)));
    Val::map(entries.collect::<Result<_, EvalError>>()?)
}
