//! The functions that rules can call: CEL's own, and Kubernetes' libraries.

mod convert;
pub mod format;
mod function;
pub mod lists;
mod named_format;
mod network;
mod operators;
mod optionals;
mod ordered;
mod quantity;
mod strings;
mod time;
mod url;

pub use function::Function;

pub fn all() -> impl Iterator<Item = &'static Function> {
    [
        operators::FUNCTIONS,
        convert::FUNCTIONS,
        strings::FUNCTIONS,
        lists::FUNCTIONS,
        optionals::FUNCTIONS,
        format::FUNCTIONS,
        time::FUNCTIONS,
        url::FUNCTIONS,
        quantity::FUNCTIONS,
        ordered::FUNCTIONS,
        network::FUNCTIONS,
        named_format::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
}

pub fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name == name)
}
