//! Moving between floats and 16-bit integers, for models whose activations are those. Their layers
//! compute in floats, which hold all 16 bits and are as quick.

use crate::elementary::ROUNDER;
use crate::{Isa, Simd, Vectorized};

/// What 16-bit integers stand for: `(integer - zero) * scale`.
#[derive(Clone, Copy)]
pub struct SixteenBits {
    /// The real value of one step.
    pub scale: f32,
    /// The integer that stands for zero.
    pub zero: i32,
    /// Whether the integers are `i16`, and not `u16`.
    pub signed: bool,
}

impl SixteenBits {
    /// The least integer.
    fn least(self) -> i32 {
        if self.signed { i16::MIN.into() } else { 0 }
    }

    /// Writes the bits of the nearest integers, rounding ties to even and saturating.
    pub fn quantize(self, isa: Isa, source: &[f32], target: &mut [u16]) {
        struct Quantize<'a>(SixteenBits, &'a [f32], &'a mut [u16]);

        impl Vectorized for Quantize<'_> {
            type Output = ();

            #[inline(always)]
            fn run<S: Simd>(self, _: S) {
                let Self(grid, source, target) = self;
                let low = (grid.least() - grid.zero) as f32;
                for (integer, real) in target.iter_mut().zip(source) {
                    let shifted = (real / grid.scale).max(low).min(low + 65535.0) + ROUNDER;
                    *integer = (shifted.to_bits() as u16).wrapping_add(grid.zero as u16);
                }
            }
        }
        assert_eq!(source.len(), target.len());
        isa.run_narrow(Quantize(self, source, target));
    }

    /// Writes what the integers with these bits stand for.
    pub fn dequantize(self, isa: Isa, source: &[u16], target: &mut [f32]) {
        struct Dequantize<'a>(SixteenBits, &'a [u16], &'a mut [f32]);

        impl Vectorized for Dequantize<'_> {
            type Output = ();

            #[inline(always)]
            fn run<S: Simd>(self, _: S) {
                let Self(grid, source, target) = self;
                let least = grid.least();
                for (real, bits) in target.iter_mut().zip(source) {
                    *real =
                        (i32::from(bits ^ least as u16) + least - grid.zero) as f32 * grid.scale;
                }
            }
        }
        assert_eq!(source.len(), target.len());
        isa.run_narrow(Dequantize(self, source, target));
    }
}
