//! One device's memory: slabs from the driver, each divided by a buddy allocator.
//!
//! The driver's own allocator is slow, and freeing stalls every stream of the device. Sessions of
//! small models therefore share a slab, which goes back when the last of them ends.

use std::sync::{Arc, Mutex};

use dunnock_runtime::memory::{Block, Buddy, Cuda, Usage, ledger_bytes};

use crate::driver::{Allocation, Context};
use crate::{Result, lock};

const UNIT: usize = 4 << 10;
const SLAB: usize = 32 << 20;

struct Slab {
    buddy: Buddy<Cuda, Vec<u8>>,
    _allocation: Allocation,
}

#[derive(Default)]
struct Slabs {
    list: Vec<Slab>,
    peak: usize,
}

impl Slabs {
    fn usage(&self) -> Usage {
        let mut total = Usage::default();
        for usage in self.list.iter().map(|slab| slab.buddy.usage()) {
            total.capacity += usage.capacity;
            total.used += usage.used;
        }
        total.peak = self.peak.max(total.used);
        total
    }
}

pub struct Memory {
    context: Arc<Context>,
    place: Cuda,
    slabs: Mutex<Slabs>,
}

impl Memory {
    pub fn new(context: Arc<Context>, place: Cuda) -> Self {
        Self { context, place, slabs: Mutex::default() }
    }

    pub fn usage(&self) -> Usage {
        lock(&self.slabs).usage()
    }

    pub fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Buffer> {
        let mut slabs = lock(&self.slabs);
        let block = match slabs.list.iter_mut().find_map(|slab| slab.buddy.allocate(bytes).ok()) {
            Some(block) => block,
            None => {
                let least = bytes.max(1).next_multiple_of(UNIT);
                let roomy = (least < SLAB).then(|| self.slab(SLAB).ok()).flatten();
                let mut slab = roomy.map_or_else(|| self.slab(least), Ok)?;
                let block = slab.buddy.allocate(bytes)?;
                slabs.list.push(slab);
                block
            }
        };
        slabs.peak = slabs.usage().peak;
        Ok(Buffer { memory: self.clone(), address: block.address(), bytes })
    }

    fn slab(&self, bytes: usize) -> Result<Slab> {
        let allocation = Allocation::new(&self.context, bytes)?;
        let region = Block::new(self.place, allocation.address, bytes);
        let buddy = Buddy::new(region, UNIT, vec![0; ledger_bytes(bytes, UNIT)])?;
        Ok(Slab { buddy, _allocation: allocation })
    }
}

/// Device memory that goes back to its allocator when dropped.
pub struct Buffer {
    memory: Arc<Memory>,
    address: u64,
    bytes: usize,
}

impl Buffer {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let block = Block::new(self.memory.place, self.address, self.bytes);
        let list = &mut lock(&self.memory.slabs).list;
        if let Some(slab) = list.iter_mut().find(|slab| slab.buddy.owns(&block)) {
            slab.buddy.free(block);
        }
        list.retain(|slab| slab.buddy.usage().used > 0);
    }
}
