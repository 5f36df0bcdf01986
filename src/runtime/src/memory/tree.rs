//! The buddy allocator's ledger: a complete binary tree over the units, a byte a node.
//!
//! A node's byte is its *rank*: zero if nothing under it is free, and otherwise one more than the
//! order of the largest free block under it. The children of a node that is wholly free or wholly
//! taken are stale, and are rewritten when it is split. So every operation, setting up included,
//! touches only a few nodes on each level.

use core::ops::Range;

/// A block of `2^order` units that starts at a multiple of its size.
#[derive(Clone, Copy)]
struct Node {
    index: usize,
    order: u32,
    start: usize,
}

impl Node {
    fn end(self) -> usize {
        self.start + (1 << self.order)
    }

    fn halves(self) -> [Self; 2] {
        let order = self.order - 1;
        [0, 1].map(|side| Self {
            index: 2 * self.index + side,
            order,
            start: self.start + (side << order),
        })
    }

    fn rank_if(self, free: bool) -> u8 {
        if free { self.order as u8 + 1 } else { 0 }
    }

    fn is_outside(self, units: &Range<usize>) -> bool {
        units.end <= self.start || self.end() <= units.start
    }

    fn is_inside(self, units: &Range<usize>) -> bool {
        units.start <= self.start && self.end() <= units.end
    }
}

pub struct Tree<'a> {
    ranks: &'a mut [u8],
    root: Node,
}

impl<'a> Tree<'a> {
    pub const fn bytes(units: usize) -> usize {
        2 * units.next_power_of_two()
    }

    pub fn new(ranks: &'a mut [u8], units: usize) -> Self {
        Self { ranks, root: Node { index: 1, order: units.next_power_of_two().ilog2(), start: 0 } }
    }

    /// Makes the first `units` free, whatever the ledger held.
    pub fn reset(&mut self, units: usize) {
        self.ranks[self.root.index] = 0;
        self.mark(0..units, true);
    }

    /// The start of a free block of at least `2^order` units, in the tighter half at each level.
    pub fn find(&self, order: u32) -> Option<usize> {
        let fits = |node: &Node| u32::from(self.ranks[node.index]) > order;
        let mut node = Some(self.root).filter(fits)?;
        while self.state(node).is_none() {
            let halves = node.halves().into_iter().filter(fits);
            node = halves.min_by_key(|half| self.ranks[half.index])?;
        }
        Some(node.start)
    }

    /// Whether all these units are free, or all are taken.
    pub fn all(&self, units: Range<usize>, free: bool) -> bool {
        self.all_under(self.root, &units, free)
    }

    /// Frees or takes these units, splitting blocks at the range's ends and merging free buddies.
    pub fn mark(&mut self, units: Range<usize>, free: bool) {
        self.mark_under(self.root, &units, free);
    }

    /// Whether the node is free, unless only a part of it is.
    fn state(&self, node: Node) -> Option<bool> {
        [false, true].into_iter().find(|&free| self.ranks[node.index] == node.rank_if(free))
    }

    fn all_under(&self, node: Node, units: &Range<usize>, free: bool) -> bool {
        match self.state(node) {
            _ if node.is_outside(units) => true,
            Some(state) => state == free,
            None if node.is_inside(units) => false,
            None => node.halves().into_iter().all(|half| self.all_under(half, units, free)),
        }
    }

    fn mark_under(&mut self, node: Node, units: &Range<usize>, free: bool) {
        if node.is_outside(units) {
            return;
        }
        if node.is_inside(units) {
            self.ranks[node.index] = node.rank_if(free);
            return;
        }
        let (state, halves) = (self.state(node), node.halves());
        for half in halves {
            if let Some(state) = state {
                self.ranks[half.index] = half.rank_if(state);
            }
            self.mark_under(half, units, free);
        }
        let [left, right] = halves.map(|half| self.ranks[half.index]);
        let merges = halves.into_iter().all(|half| self.state(half) == Some(true));
        self.ranks[node.index] = if merges { node.rank_if(true) } else { left.max(right) };
    }
}
