//! The few fields that are needed from etcd's records, and from objects of built-in kinds, which are protobuf.

use crate::crd::KubeVersion;
use crate::json::{Value, json};

const KUBERNETES_MAGIC: &[u8] = b"k8s\0";

#[derive(Clone, Copy)]
enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// A message whose fields have been found, and not yet interpreted.
#[derive(Default)]
pub struct Message<'a>(Vec<(u64, Field<'a>)>);

impl<'a> Message<'a> {
    /// None if the bytes are not a message. Kubernetes and etcd use no fields of fixed width in the types read here.
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        const VARINT: u64 = 0;
        const LENGTH_DELIMITED: u64 = 2;
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let tag = take_varint(&mut bytes)?;
            let number = take_varint(&mut bytes)?;
            let field = match tag & 7 {
                VARINT => Field::Number(number),
                LENGTH_DELIMITED => Field::Bytes(bytes.split_off(..usize::try_from(number).ok()?)?),
                _ => return None,
            };
            fields.push((tag >> 3, field));
        }
        Some(Self(fields))
    }

    pub fn number(&self, field: u64) -> u64 {
        let mut numbers = self.0.iter().filter_map(|entry| match entry {
            (own, Field::Number(number)) if *own == field => Some(*number),
            _ => None,
        });
        numbers.next_back().unwrap_or_default()
    }

    fn repeated(&self, field: u64) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter_map(move |entry| match entry {
            (own, Field::Bytes(bytes)) if *own == field => Some(*bytes),
            _ => None,
        })
    }

    /// Empty if the field is absent, as in protobuf itself.
    pub fn bytes(&self, field: u64) -> &'a [u8] {
        self.repeated(field).last().unwrap_or_default()
    }

    fn text(&self, field: u64) -> String {
        String::from_utf8_lossy(self.bytes(field)).into_owned()
    }

    fn message(&self, field: u64) -> Option<Self> {
        Self::parse(self.bytes(field))
    }
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

/// An object of a built-in kind. The field numbers are those of `generated.proto` in k8s.io/api and apimachinery.
pub struct BuiltInObject<'a> {
    type_meta: Message<'a>,
    object: Message<'a>,
    metadata: Message<'a>,
}

impl<'a> BuiltInObject<'a> {
    pub fn parse(value: &'a [u8]) -> Option<Self> {
        let envelope = Message::parse(value.strip_prefix(KUBERNETES_MAGIC)?)?;
        let object = envelope.message(2)?;
        Some(Self { type_meta: envelope.message(1)?, metadata: object.message(1)?, object })
    }

    pub fn uid(&self) -> String {
        self.metadata.text(5)
    }

    /// `status.nodeInfo.kubeletVersion` of a Node.
    pub fn kubelet_version(&self) -> Option<KubeVersion> {
        self.object.message(3)?.message(7)?.text(7).parse().ok()
    }

    /// The object's type, name and `ownerReferences`, and nothing else of it.
    pub fn name_and_owners(&self) -> Value {
        let reference = |owner: Message<'_>| json!({"apiVersion": owner.text(5), "kind": owner.text(1), "name": owner.text(3), "uid": owner.text(4)});
        let mut object = json!({"apiVersion": self.type_meta.text(1), "kind": self.type_meta.text(2)});
        object["metadata"]["name"] = self.metadata.text(1).into();
        if !self.metadata.bytes(3).is_empty() {
            object["metadata"]["namespace"] = self.metadata.text(3).into();
        }
        object["metadata"]["ownerReferences"] =
            self.metadata.repeated(13).filter_map(Message::parse).map(reference).collect();
        object
    }
}
