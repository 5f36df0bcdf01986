//! The session's one block of memory, and safe views of it.
//!
//! ```text
//! dimension values | spare copy | blobs and state | scratch of each thread
//! ```

use crate::format::MAX_OUTPUTS;
use crate::operator::Readable;
use crate::plan::Sizes;
use crate::tensor::TensorMut;
use crate::{Fault, Model};

pub enum Arena<'a> {
    Borrowed(&'a mut [u8]),
    #[cfg(feature = "std")]
    Owned(memmap2::MmapMut),
}

pub struct Regions<'a> {
    pub dims: &'a mut [i64],
    pub spare_dims: &'a mut [i64],
    pub blobs: &'a mut [u8],
    pub scratch: &'a mut [u8],
}

impl Arena<'_> {
    /// The dimension values and the blobs.
    pub fn read(&self, model: &Model) -> (&[i64], &[u8]) {
        let bytes: &[u8] = match self {
            Self::Borrowed(bytes) => bytes,
            #[cfg(feature = "std")]
            Self::Owned(map) => map,
        };
        let (tables, rest) = bytes.split_at(model.table_bytes());
        (&bytemuck::cast_slice(tables)[..model.plan().dims.len()], &rest[..model.blob_bytes()])
    }

    pub fn regions(&mut self, model: &Model, threads: usize) -> Regions<'_> {
        let bytes: &mut [u8] = match self {
            Self::Borrowed(bytes) => bytes,
            #[cfg(feature = "std")]
            Self::Owned(map) => map,
        };
        let (tables, rest) = bytes[..model.arena_bytes(threads)].split_at_mut(model.table_bytes());
        let (blobs, scratch) = rest.split_at_mut(model.blob_bytes());
        let count = model.plan().dims.len();
        let (dims, spare) = bytemuck::cast_slice_mut(tables).split_at_mut(count);
        Regions { dims, spare_dims: &mut spare[..count], blobs, scratch }
    }
}

/// Cuts a layer's outputs out of the blobs, and leaves the pieces between them for its inputs.
pub fn carve<'a>(
    blobs: &'a mut [u8],
    sizes: Sizes,
    tensors: &[u32],
) -> Result<([TensorMut<'a>; MAX_OUTPUTS], Readable<'a>), Fault> {
    let mut infos = [None; MAX_OUTPUTS];
    for (info, &tensor) in infos.iter_mut().zip(tensors) {
        *info = Some(sizes.tensor(tensor)?);
    }
    let mut outputs = core::array::from_fn(|_| TensorMut::absent());
    let mut readable = Readable::default();
    let (mut rest, mut start) = (blobs, 0);
    for piece in &mut readable.pieces[1..] {
        let waiting = infos.iter().enumerate().filter_map(|(slot, info)| Some((slot, (*info)?)));
        let Some((slot, info)) = waiting.min_by_key(|(_, info)| info.offset) else { break };
        infos[slot] = None;
        let mut data: &mut [u8] = &mut [];
        if info.bytes > 0 {
            let (before, after) = rest.split_at_mut(info.offset - start);
            (data, rest) = after.split_at_mut(info.bytes);
            *piece = (start, before);
            start = info.offset + info.bytes;
        }
        outputs[slot] = TensorMut::new(info, data);
    }
    readable.pieces[0] = (start, rest);
    Ok((outputs, readable))
}
