//! What several operators have in common.

mod checks;
mod copy;
mod recurrent;
mod rows;
mod scalar;
mod strides;

pub use checks::*;
pub use copy::{copy, copy_input};
pub use recurrent::{Cell, prepare_recurrent, recurrent_flops, run_recurrent};
pub use rows::{copy_unless_in_place, pieces, share_rows, update_rows};
pub use scalar::Scalar;
pub use strides::{Axis, Grid, KeptGrid, View, Walk};

use crate::Fault;
use crate::tensor::TensorInfo;

/// The product of the sizes before `axis`, its own size, and the product of those after it.
pub fn around_axis(tensor: &TensorInfo, axis: u32) -> Result<[usize; 3], Fault> {
    let (outer, rest) = tensor.shape.split_at_checked(axis as usize).ok_or(Fault(SHAPES))?;
    let (&size, inner) = rest.split_first().ok_or(Fault(SHAPES))?;
    Ok([outer.iter().product(), size, inner.iter().product()])
}

/// The position that `index` names among `size`, counting from the end if it is negative.
pub fn resolve_index(index: i64, size: usize) -> Result<usize, Fault> {
    let position = if index < 0 { index + size as i64 } else { index };
    ensure!((0..size as i64).contains(&position), "an index is out of range");
    Ok(position as usize)
}

/// The bytes of `count` words, which saturates.
pub fn words(count: usize) -> usize {
    count.saturating_mul(4).min(usize::MAX / 2)
}

/// A thread's scratch as values of another type.
pub fn scratch_as<T: bytemuck::Pod>(scratch: &mut [u8]) -> &mut [T] {
    if scratch.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(scratch) }
}

/// Sorts indices. Going through `dyn` keeps the library to one copy of the algorithm.
pub fn sort_indices(indices: &mut [u32], order: &dyn Fn(usize, usize) -> core::cmp::Ordering) {
    indices.sort_unstable_by(|&a, &b| order(a as usize, b as usize).then(a.cmp(&b)));
}
