//! Certificates for the servers and users of the tests.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PublicKeyData, SigningKey};

/// A certificate with its key, and the authority to trust for it. All in PEM.
pub struct Certificates {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Certificates {
    /// A server certificate for 127.0.0.1 and localhost.
    pub fn generate() -> Self {
        Self::for_names(&["127.0.0.1", "localhost"])
    }

    /// A server certificate from a fresh authority.
    pub fn for_names(names: &[&str]) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "crdplan tests");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let server = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
        let certificate = server.signed_by(&key, &authority).unwrap();
        Self { authority: authority.pem(), certificate: certificate.pem(), key: key.serialize_pem() }
    }

    /// A server certificate that is its own authority, with CA:TRUE, as `openssl req -x509` makes it.
    pub fn self_signed(name: &str) -> Self {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap().pem();
        Self { authority: certificate.clone(), certificate, key: key.serialize_pem() }
    }

    /// A self-signed X.509 v1 certificate for a member of `system:masters`. rcgen makes only v3.
    pub(super) fn version_1_administrator() -> Self {
        const INTEGER: u8 = 0x02;
        const BIT_STRING: u8 = 0x03;
        const OID: u8 = 0x06;
        const UTF8_STRING: u8 = 0x0c;
        const UTC_TIME: u8 = 0x17;
        const SEQUENCE: u8 = 0x30;
        const SET: u8 = 0x31;
        const ECDSA_WITH_SHA256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x04, 0x03, 0x02];
        const ORGANIZATION: &[u8] = &[0x55, 0x04, 0x0a];
        const COMMON_NAME: &[u8] = &[0x55, 0x04, 0x03];

        let attribute = |oid: &[u8], text: &str| {
            der(SET, &[&der(SEQUENCE, &[&der(OID, &[oid]), &der(UTF8_STRING, &[text.as_bytes()])])])
        };
        let name = der(SEQUENCE, &[&attribute(ORGANIZATION, "system:masters"), &attribute(COMMON_NAME, "holder")]);
        let validity = der(SEQUENCE, &[&der(UTC_TIME, &[b"200101000000Z"]), &der(UTC_TIME, &[b"491231000000Z"])]);
        let algorithm = der(SEQUENCE, &[&der(OID, &[ECDSA_WITH_SHA256])]);
        let key = KeyPair::generate().unwrap();
        let serial = der(INTEGER, &[&[1]]);
        let signed = der(SEQUENCE, &[&serial, &algorithm, &name, &validity, &name, &key.subject_public_key_info()]);
        let signature = der(BIT_STRING, &[&[0], &key.sign(&signed).unwrap()]);
        let encoded = BASE64_STANDARD.encode(der(SEQUENCE, &[&signed, &algorithm, &signature]));
        let certificate = format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n");
        Self { authority: certificate.clone(), certificate, key: key.serialize_pem() }
    }
}

/// One DER element of less than 64 KiB.
fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let header = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..0x80] => vec![tag, short],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [header, content].concat()
}

#[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
