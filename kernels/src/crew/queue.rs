//! An iterator that several threads draw from.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use super::board::Finally;

/// An iterator behind a spin lock, which is held only for one call of `next`.
pub struct Queue<I> {
    locked: AtomicBool,
    items: UnsafeCell<I>,
}

// SAFETY: the lock lets one thread at a time use the iterator, and an item stays with the thread
// that drew it.
unsafe impl<I: Send> Sync for Queue<I> {}

impl<I: Iterator> Queue<I> {
    pub fn new(items: I) -> Self {
        Self { locked: AtomicBool::new(false), items: UnsafeCell::new(items) }
    }

    pub fn pop(&self) -> Option<I::Item> {
        while self.locked.swap(true, Acquire) {
            core::hint::spin_loop();
        }
        let _unlock = Finally(|| self.locked.store(false, Release));
        // SAFETY: this thread holds the lock.
        unsafe { &mut *self.items.get() }.next()
    }
}
