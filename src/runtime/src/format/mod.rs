//! The `.dnk` file: a header, a directory of sections, and the sections' tables.
//!
//! ```text
//! Header | Section... | dims | tensors | layers | ports | words | text | summary | weights
//! ```
//!
//! Everything is little-endian and read in place. `docs/format.md` is the reference.

#[macro_use]
mod params;
mod dims;
mod records;

pub use dims::{DimKind, DimRecord, floor_div};
pub use params::{Field, Words};
pub use records::*;

#[cfg(target_endian = "big")]
compile_error!("Dunnock reads its files in place, which needs a little-endian target");

/// The first eight bytes. The line ending shows up a transfer in text mode.
pub const MAGIC: [u8; 8] = *b"DUNNOCK\n";
/// The format version that this release writes.
pub const VERSION: u32 = 1;
/// The alignment of sections, weights and blobs, in the file and in the arena: a cache line.
pub const ALIGNMENT: usize = 64;
/// The alignment that a model or an arena must have in memory: a NEON vector.
pub const REQUIRED_ALIGNMENT: usize = 16;
/// Stands for an absent tensor.
pub const NONE: u32 = u32::MAX;

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 8;
/// The most outputs that a layer may have.
pub const MAX_OUTPUTS: usize = 3;
/// The most layers that may run as one depth-first chain.
pub const MAX_CHAIN: usize = 12;
/// The most bytes that a tensor, the planned blobs or one thread's scratch may take.
pub const MAX_BYTES: usize = if usize::BITS > 32 { i32::MAX as usize } else { 1 << 30 };
/// The most bytes that a model's weights may take.
pub const MAX_WEIGHT_BYTES: usize = if usize::BITS > 32 { u32::MAX as usize } else { 1 << 30 };

/// Ends a sentence about something that is larger than [`MAX_BYTES`].
#[macro_export]
#[doc(hidden)]
macro_rules! over_limit {
    ($start:literal) => {
        match usize::BITS {
            ..=32 => concat!($start, " over the limit of 1 GiB"),
            _ => concat!($start, " over the limit of 2 GiB"),
        }
    };
}
/// The most threads that a session may use.
pub const MAX_THREADS: usize = 256;

/// Computes the checksum of a whole file, which covers all that follows the header.
pub fn checksum(file: &[u8]) -> u32 {
    let covered = file.get(size_of::<Header>()..).unwrap_or_default();
    dunnock_kernels::crc32(covered).unwrap_or_else(|| crc32fast::hash(covered))
}
