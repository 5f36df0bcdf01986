//! Links the C calls for a machine with no operating system, as `libdunnock.a`.
#![no_std]

use dunnock_capi as _;

unsafe extern "C" {
    /// The firmware's last resort, for a bug in Dunnock. `file` does not end in a NUL.
    fn dnk_panic(file: *const u8, file_size: usize, line: u32) -> !;
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    let (file, line) = info.location().map_or(("", 0), |place| (place.file(), place.line()));
    // SAFETY: the firmware defines it as declared above.
    unsafe { dnk_panic(file.as_ptr(), file.len(), line) }
}
