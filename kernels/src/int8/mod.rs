//! Integer kernels for quantised models. Every instruction set gives the same bits.
//!
//! Activations are `i8`. A convolution's 32-bit sum becomes one again by
//!
//! ```text
//! clamp(((sum * multiplier + 2^30) >> 31) + zero, min, max)
//! ```
//!
//! with a multiplier for each channel. That is one `sqrdmulh` on ARM, and it is part of the format.

#[cfg(all(target_arch = "aarch64", neon))]
mod aarch64;
#[cfg(all(target_arch = "arm", neon))]
mod armv7;
mod conv;
mod dense;
mod depthwise;
mod elementwise;
mod integers;

mod pool;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use conv::QuantizedConvolution;
pub use elementwise::{Mix, dequantize, lookup, quantize};
pub use pool::QuantizedPooling;

/// The last step of every integer layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The output's zero point, which is added.
    pub zero: i8,
    /// The least output.
    pub min: i8,
    /// The greatest output.
    pub max: i8,
}

impl Limits {
    #[inline(always)]
    fn apply(self, value: i32) -> i8 {
        let zero = i32::from(self.zero);
        (value.max(i32::from(self.min) - zero).min(i32::from(self.max) - zero) + zero) as i8
    }
}
