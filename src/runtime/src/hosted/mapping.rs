//! Models that own their bytes.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use memmap2::{Mmap, MmapMut};

use crate::format::ALIGNMENT;
use crate::{Error, Model};

/// Holds bytes that neither move nor change while it lives.
pub trait Owner: AsRef<[u8]> + Send + Sync + std::panic::RefUnwindSafe {}

impl Owner for Mmap {}
impl Owner for Vec<u8> {}

impl Model<'static> {
    /// Maps and verifies a `.dnk` file. Its weights are paged in as they are used, and shared with
    /// every other process that maps it.
    ///
    /// The file must not be written to while the model lives. Replace it by renaming a new file
    /// over it, as the converter does.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let file = File::open(path)?;
        if file.metadata()?.is_dir() {
            return Err(io::Error::from(io::ErrorKind::IsADirectory).into());
        }
        // SAFETY: the mapping is read-only, and callers are told not to change the file.
        Self::owning(Arc::new(unsafe { Mmap::map(&file) }?))
    }

    /// Verifies a model and keeps its bytes, moving them first if they are not on a cache line.
    pub fn from_vec(bytes: Vec<u8>) -> Result<Self, Error> {
        if bytes.as_ptr().addr().is_multiple_of(ALIGNMENT) {
            return Self::owning(Arc::new(bytes));
        }
        let mut aligned = MmapMut::map_anon(bytes.len())?;
        aligned.copy_from_slice(&bytes);
        Self::owning(Arc::new(aligned.make_read_only()?))
    }

    fn owning(owner: Arc<dyn Owner>) -> Result<Self, Error> {
        let bytes: *const [u8] = (*owner).as_ref();
        // SAFETY: the model and each clone of it hold the owner, and lend out the bytes only for
        // as long as they are themselves borrowed.
        let mut model = Model::from_bytes(unsafe { &*bytes })?;
        model.owner = Some(owner);
        Ok(model)
    }
}
