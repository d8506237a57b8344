//! Deletion vectors: sets of a file's row positions, in the log or in files that each hold many.
//!
//! Only a vector's own bytes are read, so the cost does not grow with its neighbours.

use deltalake_core::kernel::{DeletionVectorDescriptor, StorageType};
use llap_core::Result;
use llap_store::{Entry, Location, Stores};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::actions::{File, locate};
use crate::corrupt;

const FILE_VERSION: u8 = 1;
const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();
const ENCODED_ID_BYTES: usize = 20;

/// Where one is. Equal ones have the same rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vector {
    /// The table, if it is inline.
    pub location: Location,
    inline: Option<Vec<u8>>,
    offset: u32,
    size: u32,
    rows: u64,
}

impl Vector {
    pub fn of(file: &File, root: &Location) -> Result<Option<Self>> {
        let Some(descriptor) = &file.deletion_vector else { return Ok(None) };
        let invalid = || corrupt(root, "a deletion vector is described wrongly");
        let text = &descriptor.path_or_inline_dv;
        let (location, inline) = match descriptor.storage_type {
            StorageType::Inline => (root.clone(), Some(z85::decode(text).map_err(|_| invalid())?)),
            StorageType::AbsolutePath => (locate(root, text)?, None),
            StorageType::UuidRelativePath => {
                let parts = text.split_at_checked(text.len().saturating_sub(ENCODED_ID_BYTES));
                let (prefix, id) = parts.ok_or_else(invalid)?;
                let id =
                    z85::decode(id).ok().and_then(|id| Uuid::from_slice(&id).ok()).ok_or_else(invalid)?;
                let separator = if prefix.is_empty() { "" } else { "/" };
                (locate(root, &format!("{}{separator}{}", File::encode_path(prefix), file_name(id)))?, None)
            }
        };
        let number = |number: i32| u32::try_from(number).map_err(|_| invalid());
        let (offset, size) = (number(descriptor.offset.unwrap_or(1))?, number(descriptor.size_in_bytes)?);
        Ok(Some(Self { location, inline, offset, size, rows: descriptor.cardinality as u64 }))
    }

    pub fn read(&self, stores: &Stores) -> Result<RoaringTreemap> {
        let rows = match &self.inline {
            Some(bytes) => decode(bytes),
            None => {
                // Its size comes before it, and its checksum after.
                let range = u64::from(self.offset)..u64::from(self.offset) + u64::from(self.size) + 8;
                let file = stores.files(std::slice::from_ref(&self.location))?.remove(0);
                let file = file.ok_or_else(|| llap_store::changed(&self.location))?;
                let read = stores.read_ranges(&Entry::prefix(file.clone(), file.size), &[range])?;
                let framed = read.ok_or_else(|| llap_store::changed(&self.location))?.remove(0);
                let (bytes, checksum) = framed[4..].split_at(self.size as usize);
                (crc32fast::hash(bytes).to_be_bytes() == checksum).then(|| decode(bytes)).flatten()
            }
        };
        let rows = rows.filter(|rows| rows.len() == self.rows);
        rows.ok_or_else(|| corrupt(&self.location, "a deletion vector is damaged"))
    }
}

pub(crate) fn decode(bytes: &[u8]) -> Option<RoaringTreemap> {
    RoaringTreemap::deserialize_from(bytes.strip_prefix(&MAGIC)?).ok()
}

fn file_name(id: Uuid) -> String {
    format!("deletion_vector_{id}.bin")
}

/// The new vectors of one commit.
pub struct VectorFile {
    id: Uuid,
    pub bytes: Vec<u8>,
}

impl Default for VectorFile {
    fn default() -> Self {
        Self { id: Uuid::new_v4(), bytes: vec![FILE_VERSION] }
    }
}

impl VectorFile {
    pub fn add(&mut self, rows: &RoaringTreemap) -> Result<DeletionVectorDescriptor> {
        let mut bytes = MAGIC.to_vec();
        rows.serialize_into(&mut bytes).expect("a vector takes any bytes");
        let too_many = |_| llap_core::Error::unsupported("Over 2 GB of deletion vectors in one commit");
        let (offset, size) = (i32::try_from(self.bytes.len()), i32::try_from(bytes.len()));
        let (offset, size) = (offset.map_err(too_many)?, size.map_err(too_many)?);
        self.bytes.extend([&size.to_be_bytes()[..], &bytes, &crc32fast::hash(&bytes).to_be_bytes()].concat());
        Ok(DeletionVectorDescriptor {
            storage_type: StorageType::UuidRelativePath,
            path_or_inline_dv: z85::encode(self.id.as_bytes()),
            offset: Some(offset),
            size_in_bytes: size,
            cardinality: rows.len() as i64,
        })
    }

    /// None if it has no vectors.
    pub fn location(&self, root: &Location) -> Option<Location> {
        (self.bytes.len() > 1).then(|| root.join(file_name(self.id)))
    }
}
