//! The kernels' source, and its compilation by NVRTC.

use std::ffi::CString;

use cudarc::nvrtc::result::{self as nvrtc, NvrtcError};
use cudarc::nvrtc::sys;

use crate::{Result, failure};

pub const SOURCE: &str = concat!(
    include_str!("../kernels/common.cu"),
    include_str!("../kernels/functions.cu"),
    include_str!("../kernels/elementwise.cu"),
    include_str!("../kernels/product.cu"),
    include_str!("../kernels/conv.cu"),
    include_str!("../kernels/image.cu"),
    include_str!("../kernels/lines.cu"),
    include_str!("../kernels/recurrent.cu"),
);

/// Compiles to machine code, which any driver of NVRTC's major version loads. A GPU that is newer
/// than NVRTC gets PTX instead, for the driver to finish.
pub fn compile(architecture: i32) -> Result<Vec<u8>> {
    // SAFETY: loading NVRTC runs only its own initialisers, and a symbol is looked up but not called.
    let is_usable = unsafe {
        sys::is_culib_present() && sys::culib().get::<*const ()>("nvrtcGetSupportedArchs").is_ok()
    };
    if !is_usable {
        return Err(failure(
            "the cuda backend needs NVRTC 11.2 or later: add the folder of libnvrtc.so to LD_LIBRARY_PATH",
        ));
    }
    let refused = |error: NvrtcError| {
        failure(format_args!("NVRTC cannot compile the kernels: {:?}", error.0))
    };
    let known = architectures().map_err(refused)?.into_iter();
    let nearest = known.filter(|&known| known <= architecture).max().ok_or_else(|| {
        failure(format_args!(
            "this NVRTC is too new for the GPU (sm_{architecture}): install an older one"
        ))
    })?;
    build(nearest, nearest == architecture).map_err(refused)
}

fn architectures() -> Result<Vec<i32>, NvrtcError> {
    let mut count = 0;
    // SAFETY: the list has the length that NVRTC asked for.
    unsafe {
        sys::nvrtcGetNumSupportedArchs(&mut count).result()?;
        let mut list = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(list.as_mut_ptr()).result().map(|()| list)
    }
}

fn build(architecture: i32, is_native: bool) -> Result<Vec<u8>, NvrtcError> {
    let kind = if is_native { "sm" } else { "compute" };
    let options = [format!("--gpu-architecture={kind}_{architecture}"), "--std=c++17".into()];
    let source = CString::new(SOURCE).expect("the source is text");
    let program = nvrtc::create_program(&source, Some(c"dunnock.cu"))?;
    // SAFETY: the program lives until the last call, and the cubin gets the room that NVRTC asked for.
    unsafe {
        let compiled = nvrtc::compile_program(program, &options);
        let log = nvrtc::get_program_log(program).unwrap_or_default();
        if let [text @ .., _] = &log[..]
            && !text.is_empty()
        {
            log::warn!("NVRTC says: {}", String::from_utf8_lossy(bytemuck::cast_slice(text)));
        }
        let image = compiled.and_then(|()| {
            if !is_native {
                return nvrtc::get_ptx(program).map(|ptx| bytemuck::cast_slice(&ptx).to_vec());
            }
            let mut bytes = 0;
            sys::nvrtcGetCUBINSize(program, &mut bytes).result()?;
            let mut cubin = vec![0u8; bytes];
            sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result().map(|()| cubin)
        });
        nvrtc::destroy_program(program).and(image)
    }
}
