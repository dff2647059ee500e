//! TLS settings that accept the certificates which Go, and so kubectl and the API server, accept.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kube::client::ConfigExt;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

/// Which certificates a server may present.
pub enum Trust {
    /// Those that the operating system's authorities signed.
    System,
    /// Those in this PEM bundle, or signed by one in it. The certificate may be for `alias` instead of the host.
    Bundle {
        pem: Vec<u8>,
        alias: Option<String>,
    },
    Anything,
}

impl Trust {
    pub fn client_config(&self) -> Result<ClientConfig> {
        let mut settings = kube::Config::new(http::Uri::default());
        settings.accept_invalid_certs = matches!(self, Self::Anything);
        if !matches!(self, Self::System) {
            settings.root_cert = Some(Vec::new());
        }
        let mut config = settings.rustls_client_config()?;
        if let Self::Bundle { pem, alias } = self {
            let verifier = BundleVerifier::new(pem, alias.as_deref(), &config)?;
            config.dangerous().set_certificate_verifier(Arc::new(verifier));
        }
        // A resumed session would keep the identity of a client certificate that has been renewed.
        config.resumption = Resumption::disabled();
        Ok(config)
    }
}

/// The certificate is sent without being parsed: rustls cannot parse X.509 v1, which `openssl x509 -req` makes.
pub fn client_certificate(chain_pem: &[u8], key_pem: &[u8]) -> Result<Arc<CertifiedKey>> {
    let key = PrivateKeyDer::from_pem_slice(key_pem).context("the key is not a PEM private key")?;
    let key = rustls::crypto::ring::sign::any_supported_type(&key)?;
    Ok(Arc::new(CertifiedKey::new(certificates(chain_pem)?, key)))
}

pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().context("its PEM is damaged")?;
    ensure!(!found.is_empty(), "it holds no PEM certificate");
    Ok(found)
}

#[derive(Debug)]
struct BundleVerifier {
    chains: Arc<WebPkiServerVerifier>,
    bundle: Vec<CertificateDer<'static>>,
    alias: Option<ServerName<'static>>,
}

impl BundleVerifier {
    fn new(pem: &[u8], alias: Option<&str>, config: &ClientConfig) -> Result<Self> {
        let bundle = certificates(pem)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(bundle.iter().cloned());
        let chains =
            WebPkiServerVerifier::builder_with_provider(Arc::new(roots), config.crypto_provider().clone()).build()?;
        let alias = alias.map(|name| ServerName::try_from(name.to_owned())).transpose()?;
        Ok(Self { chains, bundle, alias })
    }

    fn verify_for_name(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let verdict = self.chains.verify_server_cert(leaf, intermediates, name, &[], now);
        // Go needs no chain for a certificate that is itself in the bundle, even one with CA:TRUE as
        // `openssl req -x509` makes it. webpki reports a wrong validity period before any of these errors.
        let lacks_only_a_chain = matches!(
            verdict,
            Err(rustls::Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature | CertificateError::Other(_)
            ))
        );
        if lacks_only_a_chain && self.bundle.iter().any(|trusted| trusted == leaf) {
            verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
            return Ok(ServerCertVerified::assertion());
        }
        verdict
    }
}

impl ServerCertVerifier for BundleVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(alias) = &self.alias
            && let Ok(verified) = self.verify_for_name(leaf, intermediates, alias, now)
        {
            return Ok(verified);
        }
        self.verify_for_name(leaf, intermediates, name, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, Certificate, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn self_signed_authority(name: &str, last_year: i32) -> Certificate {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap()
    }

    fn is_trusted(presented: &Certificate, bundle: &Certificate, alias: Option<&str>) -> bool {
        let config = Trust::Anything.client_config().unwrap();
        let verifier = BundleVerifier::new(bundle.pem().as_bytes(), alias, &config).unwrap();
        let host = ServerName::try_from("localhost").unwrap();
        verifier.verify_server_cert(presented.der(), &[], &host, &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn a_certificate_from_the_bundle_needs_its_name_and_validity_but_no_chain() {
        let valid = self_signed_authority("localhost", 3000);
        assert!(is_trusted(&valid, &valid, None));
        assert!(!is_trusted(&self_signed_authority("localhost", 3000), &valid, None));
        let expired = self_signed_authority("localhost", 2001);
        assert!(!is_trusted(&expired, &expired, None));
        let for_a_service = self_signed_authority("hook.ops.svc", 3000);
        assert!(!is_trusted(&for_a_service, &for_a_service, None));
        assert!(is_trusted(&for_a_service, &for_a_service, Some("hook.ops.svc")));
    }
}
