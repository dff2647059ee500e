//! `--conversion-webhook`, for the commands that judge objects under a release's webhook.

use std::path::PathBuf;

use crate::ops::WebhookAddress;

#[derive(clap::Args)]
pub struct ConversionArgs {
    /// Send the objects through the new release's conversion webhook at this address, such as a port-forward
    #[arg(long, value_name = "URL")]
    conversion_webhook: Option<http::Uri>,
    /// The CA certificate of that webhook [default: the CRD's caBundle, or else the system's]
    #[arg(long, value_name = "FILE", requires = "conversion_webhook")]
    conversion_ca: Option<PathBuf>,
}

impl ConversionArgs {
    pub fn address(self) -> Option<WebhookAddress> {
        Some(WebhookAddress { url: self.conversion_webhook?, ca_file: self.conversion_ca })
    }
}
