//! A tensor's sizes, held inline.

use core::fmt;
use core::ops::{Deref, DerefMut};

use crate::format::MAX_RANK;

/// The size of each axis of a tensor, outermost first. It reads as a `[usize]`.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    rank: usize,
    sizes: [usize; MAX_RANK],
}

impl Shape {
    /// Copies `sizes`, unless there are more axes than a tensor may have.
    pub fn new(sizes: &[usize]) -> Option<Self> {
        let mut shape = Self::zeros(sizes.len())?;
        shape.copy_from_slice(sizes);
        Some(shape)
    }

    pub(crate) fn zeros(rank: usize) -> Option<Self> {
        (rank <= MAX_RANK).then_some(Self { rank, sizes: [0; MAX_RANK] })
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.iter().fold(1, |product, &size| product.saturating_mul(size))
    }
}

impl Deref for Shape {
    type Target = [usize];
    fn deref(&self) -> &[usize] {
        &self.sizes[..self.rank]
    }
}

impl DerefMut for Shape {
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.sizes[..self.rank]
    }
}

impl PartialEq for Shape {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Shape {}

/// Writes `1x3x224x224`, or `scalar`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some((first, rest)) = self.split_first() else { return f.write_str("scalar") };
        write!(f, "{first}")?;
        rest.iter().try_for_each(|size| write!(f, "x{size}"))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (**self).fmt(f)
    }
}
