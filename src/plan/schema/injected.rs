//! Gives a CRD that is about to be written what an operator has injected into the live one.

use crate::crd::Crd;
use crate::simulate::crd_validation::is_valid_ca_bundle;

/// Keeps an injected path. Keeps the live bundle, which an injector usually owns, and never writes a manifest's placeholder. The manifest's
/// bundle wins only if it is a certificate, and the webhook's address changes or the live bundle is not one.
pub fn with_injected_settings(crd: Crd, live: Option<&Crd>) -> Crd {
    let own = crd.conversion.ca_bundle().filter(|bundle| is_valid_ca_bundle(bundle));
    let live_bundle = live.and_then(|live| live.conversion.ca_bundle());
    let has_same_endpoint = live.is_some_and(|live| live.conversion.has_endpoint_of(&crd.conversion));
    let live_bundle_still_applies = has_same_endpoint && live_bundle.is_some_and(is_valid_ca_bundle);
    let bundle = if live_bundle_still_applies { live_bundle } else { own.or(live_bundle) };
    let conversion = crd.conversion.with_ca_bundle(bundle);
    Crd {
        conversion: live.map_or(conversion.clone(), |live| conversion.with_path_injected_in(&live.conversion)),
        ..crd
    }
}
