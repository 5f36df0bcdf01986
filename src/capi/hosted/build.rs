//! Linker settings of the shared library.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // The ABI only ever grows, so the name carries no version.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libdunnock.so");
        // Threads that have used it run its thread-local destructors, even after a dlclose.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
