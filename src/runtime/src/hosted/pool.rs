//! A session's own helper threads, which sleep between runs.

use std::{io, mem, process, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Executor};

pub struct Pool {
    threads: Option<ThreadPool>,
    /// Joined on drop, which rayon does not do, so that a freed session leaves nothing behind.
    handles: Vec<thread::JoinHandle<()>>,
    /// Threads do not survive a fork, so any other process must leave them alone.
    process: u32,
}

impl Pool {
    pub fn new(helpers: usize) -> Result<Self, Error> {
        let mut handles = Vec::new();
        let builder = ThreadPoolBuilder::new().num_threads(helpers).spawn_handler(|helper| {
            let named = thread::Builder::new().name(format!("dunnock-{}", helper.index()));
            handles.push(named.spawn(|| helper.run())?);
            Ok(())
        });
        let threads = Some(builder.build().map_err(io::Error::other)?);
        Ok(Self { threads, handles, process: process::id() })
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
        let (threads, handles) = (self.threads.take(), mem::take(&mut self.handles));
        if self.is_inherited() {
            return mem::forget((threads, handles));
        }
        drop(threads);
        handles.into_iter().for_each(|handle| drop(handle.join()));
    }
}
