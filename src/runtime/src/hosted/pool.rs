//! A session's own helper threads, which sleep between runs.

use std::{io, mem, process, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Executor};

pub struct Pool {
    threads: Option<ThreadPool>,
    /// Threads do not survive a fork, so any other process must leave them alone.
    process: u32,
}

impl Pool {
    pub fn new(helpers: usize) -> Result<Self, Error> {
        let builder = ThreadPoolBuilder::new().num_threads(helpers);
        let threads = builder.thread_name(|index| format!("dunnock-{index}")).build();
        Ok(Self { threads: Some(threads.map_err(io::Error::other)?), process: process::id() })
    }

    fn is_inherited(&self) -> bool {
        self.process != process::id()
    }
}

impl Executor for Pool {
    fn enlist(&self, helpers: usize, help: &(dyn Fn() + Sync), lead: &mut dyn FnMut()) {
        let Some(threads) = self.threads.as_ref().filter(|_| !self.is_inherited()) else {
            return lead();
        };
        threads.in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| help()));
            lead();
        });
    }

    fn relax(&self) {
        thread::yield_now();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.is_inherited() {
            mem::forget(self.threads.take());
        }
    }
}
