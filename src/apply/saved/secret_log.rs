//! Compressed data that only grows, in numbered Secrets.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::read::{GzEncoder, MultiGzDecoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::apply::run_id::RunId;
use crate::cluster::{Cluster, Resource, WriteMode};
use crate::crd::ObjectName;
use crate::stored::saved_values::API_VERSION;

/// A Secret holds 1 MiB.
const MAX_PART_BYTES: usize = 900_000;
/// Appending to a part sends it again, so only a small one is appended to.
const OPEN_PART_BYTES: usize = 48_000;
const SECRET_TYPE: &str = "crdplan.io/run";
const DATA: &str = "data.gz";
const FORMAT: &str = "apiVersion";
/// `2/3` in the second of three Secrets that hold one gzip stream.
const PIECE: &str = "piece";

#[derive(Clone, Copy)]
pub enum Content {
    Plan,
    Key,
    /// A driver's private input.
    Installer,
    Values,
}

pub struct SecretLog {
    cluster: Cluster,
    run: RunId,
    content: Content,
    /// How many Secrets there are.
    pub parts: usize,
    /// The last Secret, while this process may append to it.
    open: Option<Secret>,
}

impl SecretLog {
    /// Passes on what was appended, in order and in portions that end where an `append` did.
    pub async fn read(
        cluster: &Cluster,
        run: &RunId,
        content: Content,
        mut each: impl FnMut(Vec<u8>) -> Result<()>,
    ) -> Result<Self> {
        let mut log = Self { cluster: cluster.clone(), run: run.clone(), content, parts: 0, open: None };
        let mut packed = Vec::new();
        while let Some(secret) = log.get(log.parts + 1).await? {
            log.parts += 1;
            let damaged = || format!("the Secret {} is damaged", log.name(log.parts));
            let version = field(&secret, FORMAT);
            ensure!(version == API_VERSION.as_bytes(), "the Secret {} needs a newer crdplan", log.name(log.parts));
            let (piece, pieces) = str::from_utf8(field(&secret, PIECE))?.split_once('/').with_context(damaged)?;
            // A run that was killed between two pieces has relied on neither.
            if piece == "1" {
                packed.clear();
            }
            packed.extend(field(&secret, DATA));
            if piece == pieces {
                let mut bytes = Vec::new();
                MultiGzDecoder::new(packed.as_slice()).read_to_end(&mut bytes).with_context(damaged)?;
                each(bytes).with_context(damaged)?;
            }
        }
        Ok(log)
    }

    /// Returns once the bytes are stored.
    pub async fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let mut packed = Vec::new();
        GzEncoder::new(bytes, Compression::default()).read_to_end(&mut packed)?;
        // It is taken, so that after a write whose outcome is not known the next one goes to a new Secret.
        if let Some(mut open) =
            self.open.take().filter(|open| field(open, DATA).len() + packed.len() <= OPEN_PART_BYTES)
        {
            open.data.get_or_insert_default().entry(DATA.into()).or_default().0.extend(&packed);
            self.open = self.save(&open).await?;
            if self.open.is_some() {
                return Ok(());
            }
        }
        let pieces = packed.len().div_ceil(MAX_PART_BYTES);
        for (index, piece) in packed.chunks(MAX_PART_BYTES).enumerate() {
            let created = self.create(piece, &format!("{}/{pieces}", index + 1)).await?;
            self.open = Some(created).filter(|_| pieces == 1);
        }
        Ok(())
    }

    async fn create(&mut self, bytes: &[u8], piece: &str) -> Result<Secret> {
        let ObjectName { namespace, name } = self.name(self.parts + 1);
        let data = [(DATA, bytes), (FORMAT, API_VERSION.as_bytes()), (PIECE, piece.as_bytes())];
        let secret = Secret {
            metadata: ObjectMeta { name: Some(name), namespace, labels: Some(self.run.labels()), ..Default::default() },
            type_: Some(SECRET_TYPE.into()),
            data: Some(data.map(|(key, bytes)| (key.to_owned(), ByteString(bytes.to_vec()))).into()),
            ..Secret::default()
        };
        let mut created = self.save(&secret).await?;
        self.parts += 1;
        // The request may have been sent twice, with the first answer lost.
        if created.is_none() {
            created = self.get(self.parts).await?.filter(|found| found.data == secret.data);
        }
        let Some(created) = created else { bail!("another run has written the Secret {}", self.name(self.parts)) };
        Ok(created)
    }

    /// None after a conflict.
    async fn save(&self, secret: &Secret) -> Result<Option<Secret>> {
        match self.cluster.save_built_in(secret, WriteMode::Persist).await {
            Err(error) if error.is_conflict() => Ok(None),
            saved => saved.map(Some).with_context(|| format!("cannot write a Secret in {}", self.run.namespace)),
        }
    }

    async fn get(&self, part: usize) -> Result<Option<Secret>> {
        let name = self.name(part);
        let found = self.cluster.get_built_in(&self.run.namespace, &name.name).await;
        found.with_context(|| format!("cannot read the Secret {name}"))
    }

    fn name(&self, part: usize) -> ObjectName {
        let content = match self.content {
            Content::Plan => "plan",
            Content::Key => "key",
            Content::Installer => "installer",
            Content::Values => "values",
        };
        ObjectName {
            namespace: Some(self.run.namespace.clone()),
            name: format!("{}-{content}-{part}", self.run.name()),
        }
    }
}

/// Removes every Secret of a run.
pub async fn delete_all(cluster: &Cluster, run: &RunId) -> Result<()> {
    let secrets = Resource::built_in::<Secret>();
    let mut pages = cluster.labelled_metadata_pages(&secrets, Some(&run.namespace), &run.selector());
    while let Some(page) = pages.next().await? {
        for name in page.items.iter().map(ObjectName::of) {
            cluster.delete_object(&secrets, &name).await.with_context(|| format!("cannot remove the Secret {name}"))?;
        }
    }
    Ok(())
}

fn field<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |bytes| &bytes.0)
}
