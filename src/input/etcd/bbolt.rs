//! Reads one bucket of a bbolt database, the file format of etcd. It holds one page for each level of the tree.
//!
//! Every offset and count in the file is checked before it is used, since the file may be damaged.

use std::io::{self, Read, Seek, SeekFrom};

use sha2::{Digest, Sha256};

const MAGIC: u32 = 0xED0C_DAED;
const FORMAT_VERSION: u32 = 2;
const PAGE_HEADER_BYTES: usize = 16;
const ELEMENT_BYTES: usize = 16;
/// A meta page's fields, up to and without their checksum.
const META_BYTES: usize = 56;
/// Where the second meta page may lie, if the first cannot tell. bbolt takes the page size of the machine.
const PAGE_SIZES: [u64; 5] = [4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10];
const BRANCH_PAGE: u16 = 1;
const LEAF_PAGE: u16 = 2;
/// A bucket's value starts with its root page and a sequence number.
const BUCKET_HEADER_BYTES: usize = 16;
/// `etcdctl snapshot save` appends a SHA-256 to the database, whose own length is a multiple of this.
const SECTOR_BYTES: u64 = 512;
const SUM_BYTES: u64 = 32;

/// Twice the largest quota that etcd's documentation suggests.
pub const MAX_FILE_BYTES: u64 = 16 << 30;
/// A page holds a few values, and etcd accepts 1.5 MiB for each unless it is told otherwise.
const MAX_PAGE_BYTES: u64 = 64 << 20;
/// A tree of this height would have more keys than the largest file has bytes.
const MAX_HEIGHT: usize = 40;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("the etcd snapshot is cut short; copy it again, or take a new one")]
    CutShort,
    #[error("the etcd snapshot is damaged: {0}")]
    Damaged(&'static str),
    #[error("the etcd snapshot is too large: over the limit of {} GiB", MAX_FILE_BYTES >> 30)]
    TooLarge,
}

const OUT_OF_PAGE: Error = Error::Damaged("an entry lies outside its page");

/// Whether a file that starts with these bytes is a bbolt database.
pub fn begins(head: &[u8]) -> bool {
    [0].into_iter().chain(PAGE_SIZES).any(|offset| has_magic(head.get(offset as usize..).unwrap_or_default()))
}

fn has_magic(page: &[u8]) -> bool {
    number(page, PAGE_HEADER_BYTES).map(u32::from_le_bytes).is_ok_and(|magic| magic == MAGIC)
}

fn number<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N], Error> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(OUT_OF_PAGE)
}

fn size_at(bytes: &[u8], at: usize) -> Result<usize, Error> {
    Ok(u32::from_le_bytes(number(bytes, at)?) as usize)
}

fn page_id_at(bytes: &[u8], at: usize) -> Result<u64, Error> {
    Ok(u64::from_le_bytes(number(bytes, at)?))
}

struct Meta {
    page_bytes: u64,
    root: u64,
    pages: u64,
    transaction: u64,
}

impl Meta {
    /// bbolt writes its two meta pages in turn. The valid one with the later transaction is current, so a power cut
    /// while one is written leaves the other.
    fn current(file: &mut (impl Read + Seek)) -> Result<Self, Error> {
        let first = Self::read(file, 0);
        let offsets = first.as_ref().map_or(PAGE_SIZES.to_vec(), |first| vec![first.page_bytes]);
        let second = offsets.into_iter().find_map(|offset| Self::read(file, offset).ok());
        match (first, second) {
            (Ok(first), Some(second)) if first.transaction >= second.transaction => Ok(first),
            (_, Some(second)) => Ok(second),
            (first, None) => first,
        }
    }

    fn read(file: &mut (impl Read + Seek), offset: u64) -> Result<Self, Error> {
        let mut page = [0; PAGE_HEADER_BYTES + META_BYTES + 8];
        read_at(file, offset, &mut page)?;
        let meta = &page[PAGE_HEADER_BYTES..];
        let page_bytes = size_at(meta, 8)? as u64;
        let is_valid = has_magic(&page)
            && u32::from_le_bytes(number(meta, 4)?) == FORMAT_VERSION
            && fnv1a(&meta[..META_BYTES]) == u64::from_le_bytes(number(meta, META_BYTES)?)
            && (SECTOR_BYTES..=MAX_PAGE_BYTES).contains(&page_bytes);
        if !is_valid {
            return Err(Error::Damaged("it has no valid meta page"));
        }
        Ok(Self {
            page_bytes,
            root: page_id_at(meta, 16)?,
            pages: page_id_at(meta, 40)?,
            transaction: page_id_at(meta, 48)?,
        })
    }
}

fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3))
}

fn read_at(file: &mut (impl Read + Seek), offset: u64, into: &mut [u8]) -> Result<(), Error> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(into).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::CutShort,
        _ => error.into(),
    })
}

pub struct Database<F> {
    file: F,
    meta: Meta,
}

/// Receives the key and the value of an entry.
type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> anyhow::Result<()>;

impl<F: Read + Seek> Database<F> {
    /// Checks that the file is whole. A copy of a member's `db` file has no SHA-256, and is checked only by length.
    pub fn open(mut file: F) -> Result<Self, Error> {
        let length = file.seek(SeekFrom::End(0))?;
        if length > MAX_FILE_BYTES {
            return Err(Error::TooLarge);
        }
        let meta = Meta::current(&mut file)?;
        let has_sum = length % SECTOR_BYTES == SUM_BYTES;
        let has_every_page = meta.pages.checked_mul(meta.page_bytes).is_some_and(|needed| needed <= length);
        if !has_every_page || !(has_sum || length.is_multiple_of(SECTOR_BYTES)) {
            return Err(Error::CutShort);
        }
        if has_sum {
            let mut hash = Sha256::new();
            file.rewind()?;
            io::copy(&mut io::BufReader::with_capacity(1 << 20, file.by_ref().take(length - SUM_BYTES)), &mut hash)?;
            let mut sum = [0; SUM_BYTES as usize];
            read_at(&mut file, length - SUM_BYTES, &mut sum)?;
            if hash.finalize()[..] != sum {
                return Err(Error::Damaged("its SHA-256 does not match its content"));
            }
        }
        Ok(Self { file, meta })
    }

    /// Visits the entries of a top-level bucket, from the last key to the first.
    pub fn visit_backwards(&mut self, bucket: &[u8], visit: Visit<'_>) -> anyhow::Result<()> {
        let mut walk = Walk { pages_left: self.meta.pages, database: self };
        let mut header = None;
        walk.tree(walk.database.meta.root, 0, &mut |name, value| {
            if name == bucket {
                header = Some(value.to_vec());
            }
            Ok(())
        })?;
        let header = header.ok_or(Error::Damaged("it is a bbolt database, but not one of etcd"))?;
        match page_id_at(&header, 0)? {
            // A small bucket has no page of its own: its one page follows the header.
            0 => walk.page(header.get(BUCKET_HEADER_BYTES..).ok_or(OUT_OF_PAGE)?, 0, visit),
            root => walk.tree(root, 0, visit),
        }
    }
}

struct Walk<'a, F> {
    database: &'a mut Database<F>,
    /// A sound tree reaches each page once, so this ends a walk that goes round in a circle.
    pages_left: u64,
}

impl<F: Read + Seek> Walk<'_, F> {
    fn tree(&mut self, root: u64, height: usize, visit: Visit<'_>) -> anyhow::Result<()> {
        if height > MAX_HEIGHT {
            return Err(Error::Damaged("its pages refer to each other in a circle").into());
        }
        let page = self.read_page(root)?;
        self.page(&page, height, visit)
    }

    fn read_page(&mut self, id: u64) -> Result<Vec<u8>, Error> {
        let Database { file, meta } = &mut *self.database;
        if id >= meta.pages {
            return Err(Error::Damaged("a page lies outside the file"));
        }
        let mut page = vec![0; meta.page_bytes as usize];
        read_at(file, id * meta.page_bytes, &mut page)?;
        let overflow_pages = size_at(&page, 12)? as u64;
        if page_id_at(&page, 0)? != id || id + overflow_pages >= meta.pages {
            return Err(Error::Damaged("a page's header is not valid"));
        }
        let length = (1 + overflow_pages) * meta.page_bytes;
        if length > MAX_PAGE_BYTES {
            return Err(Error::Damaged("a page is over the limit of 64 MiB"));
        }
        let left = self.pages_left.checked_sub(1 + overflow_pages);
        self.pages_left = left.ok_or(Error::Damaged("a page is reached twice"))?;
        if overflow_pages > 0 {
            page.resize(length as usize, 0);
            read_at(file, (id + 1) * meta.page_bytes, &mut page[meta.page_bytes as usize..])?;
        }
        Ok(page)
    }

    fn page(&mut self, page: &[u8], height: usize, visit: Visit<'_>) -> anyhow::Result<()> {
        let kind = u16::from_le_bytes(number(page, 8)?);
        let count = usize::from(u16::from_le_bytes(number(page, 10)?));
        if kind != BRANCH_PAGE && kind != LEAF_PAGE {
            return Err(Error::Damaged("a page is neither a branch nor a leaf").into());
        }
        // Entries lie in the order of their elements, so none may reach into the one visited before it.
        let mut unvisited = page;
        for index in (0..count).rev() {
            let element = PAGE_HEADER_BYTES + index * ELEMENT_BYTES;
            if kind == BRANCH_PAGE {
                self.tree(page_id_at(page, element + 8)?, height + 1, visit)?;
                continue;
            }
            let start = element + size_at(page, element + 4)?;
            let (before, entry) = unvisited.split_at_checked(start).ok_or(OUT_OF_PAGE)?;
            let (key, rest) = entry.split_at_checked(size_at(page, element + 8)?).ok_or(OUT_OF_PAGE)?;
            visit(key, rest.get(..size_at(page, element + 12)?).ok_or(OUT_OF_PAGE)?)?;
            unvisited = before;
        }
        Ok(())
    }
}
