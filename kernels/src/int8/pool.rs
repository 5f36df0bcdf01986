//! Maximum and average pooling of `i8` images.

use core::ops::Range;

use super::Limits;
use crate::elementary::ROUNDER;
use crate::{Family, Image, Isa, Patch, PoolKind, Pooling, Simd, Vectorized, Window};

/// A pooling layer. A maximum keeps its input's grid; a mean is
/// `round(f32(sum of (x - input_zero)) * (scale / count))`, ties to even, and then `limits`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QuantizedPooling {
    /// Its geometry.
    pub pooling: Pooling,
    /// The input's zero point.
    pub input_zero: i8,
    /// The input's scale over the output's.
    pub scale: f32,
    /// Applied to a mean.
    pub limits: Limits,
}

impl QuantizedPooling {
    /// Computes a patch of the output. `input` has just the patch's channels.
    pub fn run(&self, isa: Isa, input: Image<i8>, output: Patch<i8>) {
        assert_eq!(input.channels(), output.pixels.columns());
        isa.run_narrow(Pool { layer: self, input, output });
    }
}

struct Pool<'a> {
    layer: &'a QuantizedPooling,
    input: Image<'a, i8>,
    output: Patch<'a, i8>,
}

impl Vectorized for Pool<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let is_portable = const { matches!(S::FAMILY, Family::Portable) };
        match self.input.channels() {
            32.. if !is_portable => self.in_runs::<32>(),
            8.. if !is_portable => self.in_runs::<8>(),
            _ => self.in_runs::<1>(),
        }
    }
}

impl Pool<'_> {
    /// Pools `N` channels at a time, in registers. The last run may overlap the one before.
    #[inline(always)]
    fn in_runs<const N: usize>(self) {
        let Self { layer, input, output } = self;
        let window = &layer.pooling.window;
        let size = [input.height(), input.width()];
        let mut y = output.first_row;
        let mut x = 0;
        for pixel in output.pixels.into_rows() {
            let rows = window.taps_inside(0, y, size[0]);
            let columns = window.taps_inside(1, x, size[1]);
            let count = rows.len() * columns.len();
            let taps = Taps { window, input, position: [y, x], rows, columns };
            for run in 0..pixel.len().div_ceil(N) {
                let first = (run * N).min(pixel.len() - N);
                let mut results = [i8::MIN; N];
                if layer.pooling.kind == PoolKind::Max {
                    taps.fold(first, &mut results, |largest, value| value.max(largest));
                } else {
                    let scale = layer.scale / layer.pooling.divisor(count, size, [y, x]).max(1.0);
                    let mut sums = [(count as i32).wrapping_mul(-i32::from(layer.input_zero)); N];
                    taps.fold(first, &mut sums, |sum, value| sum.wrapping_add(value.into()));
                    for lane in 0..N {
                        results[lane] = layer.limits.apply(nearest(sums[lane] as f32 * scale));
                    }
                }
                pixel[first..first + N].copy_from_slice(&results);
            }
            x += 1;
            if x == output.width {
                x = 0;
                y += 1;
            }
        }
    }
}

/// The nearest integer, ties to even, for any value that a byte's limits do not hide.
#[inline(always)]
fn nearest(value: f32) -> i32 {
    (value.clamp(-1024.0, 1024.0) + ROUNDER - ROUNDER) as i32
}

/// The taps of one output that fall inside the image.
struct Taps<'a> {
    window: &'a Window,
    input: Image<'a, i8>,
    position: [usize; 2],
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Taps<'_> {
    /// Takes `N` channels of each tap, from channel `first`, into `state`.
    #[inline(always)]
    fn fold<T: Copy, const N: usize>(
        &self,
        first: usize,
        state: &mut [T; N],
        step: impl Fn(T, i8) -> T,
    ) {
        let Self { window, input, position: [y, x], .. } = *self;
        assert!(first + N <= input.channels());
        let stride = input.pixels().stride();
        // These may overflow where no tap is taken.
        let left = (window.source(1, x, self.columns.start) as usize).wrapping_mul(stride);
        let tap_step = stride.wrapping_mul(window.dilation[1] as usize);
        for row in self.rows.clone() {
            let pixels = input.row(window.source(0, y, row) as usize);
            let mut tap = pixels.as_ptr().wrapping_add(left).wrapping_add(first);
            for _ in self.columns.clone() {
                // SAFETY: the tap is a pixel of this row, and its channels were checked above.
                let values = unsafe { tap.cast::<[i8; N]>().read() };
                for lane in 0..N {
                    state[lane] = step(state[lane], values[lane]);
                }
                tap = tap.wrapping_add(tap_step);
            }
        }
    }
}
