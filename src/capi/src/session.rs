//! Making, running and freeing sessions.

use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::ptr::NonNull;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use dunnock_runtime::{Backend, Model, Options, Session};

use crate::executor::dnk_executor;
use crate::handle::{Handle, Home, Kind};
use crate::heap::dnk_heap;
use crate::model::{arena_size, dnk_model};
use crate::pointer::{In, Out, check_reserved};
use crate::status::{Result, dnk_error, dnk_status, guard};

pub type dnk_session = Handle<Exclusive>;

pub type dnk_backend = i32;
const DNK_BACKEND_AUTO: dnk_backend = 0;
const DNK_BACKEND_PORTABLE: dnk_backend = 1;
const DNK_BACKEND_NEON: dnk_backend = 2;
const DNK_BACKEND_AVX2: dnk_backend = 3;
const DNK_BACKEND_AVX512: dnk_backend = 4;
const DNK_BACKEND_CUDA: dnk_backend = 5;

fn backends(device: u32) -> [(dnk_backend, Backend); 6] {
    [
        (DNK_BACKEND_AUTO, Backend::Auto),
        (DNK_BACKEND_PORTABLE, Backend::Portable),
        (DNK_BACKEND_NEON, Backend::Neon),
        (DNK_BACKEND_AVX2, Backend::Avx2),
        (DNK_BACKEND_AVX512, Backend::Avx512),
        (DNK_BACKEND_CUDA, Backend::Cuda(device)),
    ]
}

#[repr(C)]
pub struct dnk_session_storage {
    opaque: [u64; 128],
}

#[repr(C)]
pub struct dnk_options {
    threads: usize,
    backend: dnk_backend,
    device: u32,
    arena: Out<c_void>,
    arena_size: usize,
    storage: Out<dnk_session_storage>,
    heap: In<dnk_heap>,
    executor: In<dnk_executor>,
    reserved: [usize; 8],
}

#[repr(C)]
pub struct dnk_session_info {
    backend: dnk_backend,
    device: u32,
    threads: usize,
    reserved: [usize; 4],
}

/// A session that refuses a second call, from another thread or a callback, while one is running.
pub struct Exclusive {
    busy: AtomicBool,
    session: UnsafeCell<Session<'static>>,
}

impl Kind for Exclusive {
    const NAME: &str = "session";
    const TAG: [u8; 4] = *b"dnkS";
}

impl Exclusive {
    fn claim(&self) -> Result {
        if self.busy.swap(true, Acquire) {
            fail!(DNK_ERROR_BUSY, "the session is in another call: give each thread its own");
        }
        Ok(())
    }
}

/// Runs the body of a call on a session.
pub fn with_session(
    session: Out<dnk_session>,
    error: Out<dnk_error>,
    body: &mut dyn FnMut(&mut Session<'static>) -> Result,
) -> dnk_status {
    guard(error, || {
        let exclusive = session.as_in().value()?;
        exclusive.claim()?;
        // SAFETY: this call holds the claim.
        let outcome = crate::status::catch(&mut || body(unsafe { &mut *exclusive.session.get() }));
        exclusive.busy.store(false, Release);
        outcome
    })
}

impl dnk_options {
    fn settings(&self) -> Result<Options<'static>> {
        check_reserved(&self.reserved, "options")?;
        let named = backends(self.device).into_iter().find(|&(code, _)| code == self.backend);
        let Some((_, backend)) = named else {
            fail!(DNK_ERROR_ARGUMENT, "there is no backend {}", self.backend);
        };
        let mut settings = Options::new().threads(self.threads.max(1)).backend(backend);
        #[cfg(feature = "cuda")]
        {
            // Sessions share a device's weights and memory, and C has no handle to keep them in.
            static CUDA: dunnock_cuda::Cuda = dunnock_cuda::Cuda::new();
            settings = settings.accelerator(&CUDA);
        }
        if self.backend == DNK_BACKEND_CUDA && cfg!(not(feature = "cuda")) {
            fail!(DNK_ERROR_UNAVAILABLE, "the cuda backend needs a build with the `cuda` feature");
        }
        if let Some(executor) = self.executor.optional("executor")? {
            settings = settings.executor(executor.checked()?);
        }
        Ok(settings)
    }

    fn start(
        &self,
        model: &Model<'static>,
    ) -> Result<(Session<'static>, Home<dnk_session_storage>)> {
        let (settings, needed) = (self.settings()?, arena_size(model, self.threads)?);
        let has_arena = !self.arena.is_null() || self.arena_size != 0;
        if !self.heap.is_null() {
            if has_arena || !self.storage.is_null() {
                fail!(DNK_ERROR_ARGUMENT, "a session in a heap takes no arena and no storage");
            }
            let handle = size_of::<dnk_session_storage>();
            let mut lease = self.heap.value()?.allocate(needed.saturating_add(handle))?;
            let bytes: *mut [u8] = &mut *lease;
            // SAFETY: leased bytes do not move, and the handle keeps the lease past the session.
            let (storage, arena) = unsafe { &mut *bytes }.split_at_mut(handle);
            let session = Session::in_arena(model, arena, &settings)?;
            let storage = Some(NonNull::from(storage).cast());
            return Ok((session, Home { storage, lease: Some(lease) }));
        }
        let home = Home::new(&self.storage)?;
        if has_arena {
            // SAFETY: `arena_size` came with `arena`.
            let arena = unsafe { self.arena.bytes().slice("arena", self.arena_size) }?;
            return Ok((Session::in_arena(model, arena, &settings)?, home));
        }
        #[cfg(feature = "std")]
        return Ok((Session::new(model, &settings)?, home));
        #[cfg(not(feature = "std"))]
        fail!(DNK_ERROR_UNAVAILABLE, "this build cannot allocate: give an arena or a heap")
    }
}

#[unsafe(no_mangle)]
extern "C" fn dnk_session_create(
    model: In<dnk_model>,
    options: In<dnk_options>,
    session: Out<*mut dnk_session>,
    error: Out<dnk_error>,
) -> dnk_status {
    // SAFETY: each field is a number or a pointer.
    let defaults: dnk_options = unsafe { core::mem::zeroed() };
    guard(error, || {
        Handle::create(&session, || {
            let options = options.optional("options")?.unwrap_or(&defaults);
            let (session, home) = options.start(model.value()?)?;
            log::info!("a session on {} with {} thread(s)", session.backend(), session.threads());
            Ok((Exclusive { busy: AtomicBool::new(false), session: session.into() }, home))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn dnk_session_free(session: Out<dnk_session>, error: Out<dnk_error>) -> dnk_status {
    guard(error, || Handle::free(&session, Exclusive::claim))
}

#[unsafe(no_mangle)]
extern "C" fn dnk_session_describe(
    session: Out<dnk_session>,
    info: Out<dnk_session_info>,
    error: Out<dnk_error>,
) -> dnk_status {
    with_session(session, error, &mut |session| {
        let device = if let Backend::Cuda(device) = session.backend() { device } else { 0 };
        let found = backends(device).into_iter().find(|&(_, known)| known == session.backend());
        let (backend, _) = found.expect("every backend has a code");
        let threads = session.threads();
        info.write("info", dnk_session_info { backend, device, threads, reserved: [0; 4] })
    })
}

#[unsafe(no_mangle)]
extern "C" fn dnk_session_reset(session: Out<dnk_session>, error: Out<dnk_error>) -> dnk_status {
    with_session(session, error, &mut |session| {
        session.reset();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn dnk_session_run(session: Out<dnk_session>, error: Out<dnk_error>) -> dnk_status {
    with_session(session, error, &mut |session| Ok(session.run()?))
}
