//! A buddy allocator that wastes less than one unit on each block.
//!
//! A request takes the front of a free block whose size is a power of two, and the tail stays free.
//! The ledger is kept apart from the region, which may be memory that the CPU cannot read.

use super::tree::Tree;
use super::{Block, Place, Usage};
use crate::Error;

/// The size of the ledger for a region of `bytes`, handed out in multiples of `unit`.
pub const fn ledger_bytes(bytes: usize, unit: usize) -> usize {
    Tree::bytes(bytes / unit)
}

/// Hands out parts of one region in place `P`, and keeps its ledger in `L`: a slice, an array or
/// a `Vec`.
pub struct Buddy<P, L> {
    region: Block<P>,
    unit: usize,
    ledger: L,
    usage: Usage,
}

impl<P: Place, L: AsMut<[u8]>> Buddy<P, L> {
    /// Manages `region` in multiples of `unit`, a power of two of at least 16. Each block starts a
    /// whole number of units into the region. The ledger needs [`ledger_bytes`], of any content.
    pub fn new(region: Block<P>, unit: usize, mut ledger: L) -> Result<Self, Error> {
        if !unit.is_power_of_two() || unit < 16 {
            return Err(Error::Options { reason: "a unit must be a power of two, 16 or more" });
        }
        if ledger.as_mut().len() < ledger_bytes(region.bytes, unit) {
            return Err(Error::Options { reason: "the ledger is too small for the region" });
        }
        if region.address.checked_add(region.bytes as u64).is_none() {
            return Err(Error::Options { reason: "the region runs past the last address" });
        }
        let units = region.bytes / unit;
        let usage = Usage { capacity: units * unit, used: 0, peak: 0 };
        let mut buddy = Self { region, unit, ledger, usage };
        buddy.tree().reset(units);
        Ok(buddy)
    }

    /// Takes `bytes`, rounded up to a whole number of units, and to at least one.
    pub fn allocate(&mut self, bytes: usize) -> Result<Block<P>, Error> {
        let count = self.units_for(bytes);
        let start = self.find(count).ok_or(Error::OutOfMemory { needed: bytes })?;
        self.tree().mark(start..start + count, false);
        self.usage.used += count * self.unit;
        self.usage.peak = self.usage.peak.max(self.usage.used);
        Ok(Block::new(self.region.place, self.region.address + (start * self.unit) as u64, bytes))
    }

    /// Takes a block back, and merges it with its free buddies.
    ///
    /// # Panics
    /// If this allocator did not hand out the block.
    pub fn free(&mut self, block: Block<P>) {
        assert!(self.owns(&block), "the block belongs to another allocator");
        let start = (block.address - self.region.address) as usize / self.unit;
        let units = start..start + self.units_for(block.bytes);
        assert!(self.tree().all(units.clone(), false), "the block is already free");
        self.usage.used -= units.len() * self.unit;
        self.tree().mark(units, true);
    }

    /// Whether the block lies in this allocator's region.
    pub fn owns(&self, block: &Block<P>) -> bool {
        let offset = block.address.checked_sub(self.region.address);
        let end = offset.and_then(|offset| offset.checked_add(block.bytes.max(1) as u64));
        block.place == self.region.place && end.is_some_and(|end| end <= self.usage.capacity as u64)
    }

    /// The bytes in use now, and at most.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The region that it manages.
    pub fn region(&self) -> &Block<P> {
        &self.region
    }

    /// The first unit of a free run of `count`.
    fn find(&mut self, count: usize) -> Option<usize> {
        let last = (self.usage.capacity / self.unit).checked_sub(count)?;
        let tree = self.tree();
        // With no whole block free, the next smaller one will do if enough after it is free too.
        // That is how 5 MB fit in a region of 6.
        tree.find(count.next_power_of_two().ilog2()).or_else(|| {
            tree.find(count.ilog2())?;
            let mut starts = (0..=last).step_by(1 << count.ilog2());
            starts.find(|&start| tree.all(start..start + count, true))
        })
    }

    fn units_for(&self, bytes: usize) -> usize {
        bytes.div_ceil(self.unit).max(1)
    }

    fn tree(&mut self) -> Tree<'_> {
        Tree::new(self.ledger.as_mut(), self.usage.capacity / self.unit)
    }
}
