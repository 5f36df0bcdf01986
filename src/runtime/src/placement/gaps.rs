//! The free parts of an endless arena.

use std::collections::{BTreeMap, BTreeSet};

pub struct Gaps {
    size_at: BTreeMap<u64, u64>,
    /// The size and start of each.
    by_size: BTreeSet<(u64, u64)>,
}

impl Gaps {
    pub fn new() -> Self {
        let mut gaps = Self { size_at: BTreeMap::new(), by_size: BTreeSet::new() };
        gaps.insert(0, u64::MAX);
        gaps
    }

    /// Takes `bytes` from the smallest gap that has them, and returns where they start.
    pub fn take(&mut self, bytes: u64) -> u64 {
        let &(size, start) = self.by_size.range((bytes, 0)..).next().expect("one is endless");
        self.remove(start);
        self.insert(start + bytes, size - bytes);
        start
    }

    /// Gives back what was taken, and merges it with its neighbours.
    pub fn release(&mut self, start: u64, bytes: u64) {
        if bytes == 0 {
            return;
        }
        let before =
            self.size_at.range(..start).next_back().filter(|&(at, size)| at + size == start);
        let first = before.map_or(start, |(&at, _)| at);
        let merged = self.remove(first) + bytes + self.remove(start + bytes);
        self.insert(first, merged);
    }

    fn insert(&mut self, start: u64, size: u64) {
        if size > 0 {
            self.size_at.insert(start, size);
            self.by_size.insert((size, start));
        }
    }

    /// Removes the gap at `start`, if there is one, and returns its size.
    fn remove(&mut self, start: u64) -> u64 {
        let size = self.size_at.remove(&start).unwrap_or(0);
        self.by_size.remove(&(size, start));
        size
    }
}
