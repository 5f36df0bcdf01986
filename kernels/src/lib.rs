//! Dunnock's vector kernels. They know nothing of graphs or files, and never allocate.
//!
//! Every kernel is a safe, single-threaded function that takes an [`Isa`] first and works on
//! [`Matrix`] views. Its body is written once over the [`Simd`] trait and entered through
//! [`Isa::run`]; only the hottest loops have a version per instruction set.
#![cfg_attr(not(test), no_std)]
#![cfg_attr(
    all(target_arch = "arm", neon_intrinsics),
    feature(stdarch_arm_neon_intrinsics, arm_target_feature)
)]

pub mod crew;
pub mod elementary;
pub mod frame;
pub mod int8;
pub mod math;

mod activation;
mod conv;
mod denormals;
mod element;
mod epilogue;
mod fold;
mod gemm;
mod image;
mod isa;
mod lanes;
mod matmul;
mod matrix;
mod pool;
mod simd;
mod sweep;
#[cfg(test)]
mod testing;
mod window;

pub use activation::{Activation, activate};
pub use conv::{Convolution, Layout, pointwise};
pub use denormals::FlushDenormals;
pub use element::{Element, convert};
pub use epilogue::Epilogue;
pub use half::f16;
pub use image::{Image, Patch};
pub use isa::{Family, Isa};
pub use matmul::{matmul, matmul_scratch_len};
pub use matrix::{Matrix, MatrixMut};
pub use pool::{PoolKind, Pooling, global_average};
pub use simd::{MAX_LANES, Simd, Vectorized};
pub use sweep::gcd;
pub use window::Window;
