//! The key under which a run seals what it notes on objects.
//!
//! Annotations are read more widely than a spec, and operators copy them to what they create. So a note is encrypted,
//! and opens only on the object that it was written for.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};

/// A note is padded to a multiple of this, so that its length does not tell `true` from `false`.
const PADDING_BYTES: usize = 64;

#[derive(Clone)]
pub struct RunKey([u8; 32]);

impl RunKey {
    /// For objects that are only simulated. Nothing that it seals is written to a cluster.
    pub(super) const FOR_SIMULATION: Self = Self([0; 32]);

    pub fn random() -> Self {
        let mut bytes = [0; 32];
        SystemRandom::new().fill(&mut bytes).expect("the operating system has random numbers");
        Self(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn derive(&self, input: &str) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), input.as_bytes())
    }

    fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, self.derive("cipher").as_ref()).expect("32 bytes"))
    }

    /// The nonce is a keyed hash of the input. So the same note gives the same text, and a pass that has nothing to
    /// change writes no object.
    pub(super) fn seal(&self, json: &str, uid: &str) -> String {
        let hash = self.derive(&format!("nonce\n{uid}\n{json}"));
        let nonce = *hash.as_ref().first_chunk::<NONCE_LEN>().expect("a hash is longer than a nonce");
        let mut sealed = json.as_bytes().to_vec();
        sealed.resize(json.len().next_multiple_of(PADDING_BYTES), b' ');
        (self.cipher().seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(uid), &mut sealed))
            .expect("an object is far below the cipher's limit");
        BASE64_STANDARD.encode([&nonce[..], &sealed].concat())
    }

    /// None if the text was sealed under another key or for another object, or was edited.
    pub(super) fn open(&self, text: &str, uid: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64_STANDARD.decode(text).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened = self.cipher().open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(uid), sealed);
        opened.ok().map(|json| json.to_vec())
    }
}

#[test]
fn a_note_opens_only_with_its_key_and_on_its_object() {
    let key = RunKey::random();
    let sealed = key.seal("true", "a");
    assert_eq!(key.open(&sealed, "a").unwrap().trim_ascii_end(), b"true");
    assert_eq!(RunKey::from_bytes(key.as_bytes()).unwrap().seal("true", "a"), sealed);
    assert_eq!(key.seal("false", "a").len(), sealed.len());
    assert_ne!(key.seal("true", "b")[..16], sealed[..16], "each object has its own nonce");
    assert_eq!((key.open(&sealed, "b"), RunKey::random().open(&sealed, "a"), key.open("", "a")), (None, None, None));
}
