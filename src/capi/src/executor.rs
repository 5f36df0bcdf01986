//! Threads that the C program lends.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use dunnock_runtime::Executor;

use crate::status::{Result, catch};

pub type dnk_task = Option<unsafe extern "C" fn(*mut c_void)>;
pub type dnk_enlist =
    Option<unsafe extern "C" fn(*mut c_void, usize, dnk_task, dnk_task, *mut c_void)>;

#[repr(C)]
pub struct dnk_executor {
    enlist: dnk_enlist,
    user: *mut c_void,
}

// SAFETY: `user` is only handed back to the program, which knows that sessions move between threads.
unsafe impl Sync for dnk_executor {}

impl dnk_executor {
    pub fn checked(&self) -> Result<&Self> {
        if self.enlist.is_none() {
            fail!(DNK_ERROR_ARGUMENT, "the executor's `enlist` is null");
        }
        Ok(self)
    }
}

struct Job<'a> {
    help: &'a (dyn Fn() + Sync),
    lead: UnsafeCell<&'a mut dyn FnMut()>,
    /// A panic must not unwind through the program's frames, so it is raised again afterwards.
    panicked: AtomicBool,
}

impl Job<'_> {
    fn attempt(&self, task: &mut dyn FnMut()) {
        let outcome = catch(&mut || {
            task();
            Ok(())
        });
        self.panicked.fetch_or(outcome.is_err(), Relaxed);
    }
}

unsafe extern "C" fn help_with(job: *mut c_void) {
    // SAFETY: the program passes on the pointer that it was given, while `enlist` keeps it alive.
    let job = unsafe { &*job.cast::<Job>() };
    job.attempt(&mut || (job.help)());
}

unsafe extern "C" fn lead_with(job: *mut c_void) {
    // SAFETY: as above; and it calls this once, on the thread that made the job.
    unsafe {
        let job = &*job.cast::<Job>();
        job.attempt(*job.lead.get());
    }
}

impl Executor for dnk_executor {
    fn enlist(&self, helpers: usize, help: &(dyn Fn() + Sync), lead: &mut dyn FnMut()) {
        let Some(enlist) = self.enlist else { return lead() };
        let job = Job { help, lead: UnsafeCell::new(lead), panicked: AtomicBool::new(false) };
        let pointer = (&raw const job).cast_mut().cast();
        // SAFETY: the program's function, called as the header says.
        unsafe { enlist(self.user, helpers, Some(help_with), Some(lead_with), pointer) };
        assert!(!job.panicked.into_inner(), "a thread of the run panicked");
    }

    #[cfg(feature = "std")]
    fn relax(&self) {
        std::thread::yield_now();
    }
}
