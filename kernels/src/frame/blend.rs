//! The vector arithmetic on one row of a strip. It works on whole vectors, past `count` if need be.

use bytemuck::{bytes_of, bytes_of_mut};

use super::axis::Window;
use super::{Affine, Plane, Row, STRIP, Strip};
use crate::elementary::ROUNDER;
use crate::{Simd, Vectorized};

/// The bytes in the longest vector that these bodies are run with.
pub const VECTOR_BYTES: usize = 32;

/// Averages some bytes of several rows of a plane, four to a lane.
pub struct AverageRows<'a> {
    /// It starts at the first of those bytes in row 0.
    pub plane: Plane<'a>,
    pub rows: &'a Window,
    /// One for chroma that two rows share, and else zero.
    pub row_shift: usize,
    /// A multiple of [`VECTOR_BYTES`] long.
    pub result: &'a mut [u8],
}

impl Vectorized for AverageRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let length = 4 * S::LANES;
        let Plane { bytes, stride } = self.plane;
        for (vector, result) in self.result.chunks_exact_mut(length).enumerate() {
            let mut sums = [simd.zero(); 4];
            for tap in 0..self.rows.taps {
                let at = ((self.rows.first + tap) >> self.row_shift) * stride + vector * length;
                let mut lanes = [0.0; VECTOR_BYTES / 4];
                match bytes.get(at..at + length) {
                    Some(bytes) => bytes_of_mut(&mut lanes)[..length].copy_from_slice(bytes),
                    None => lanes = last_bytes(bytes, at),
                }
                let words = simd.load(&lanes);
                let weight = simd.splat(self.rows.weight(tap));
                for (sum, shift) in sums.iter_mut().zip([0, 8, 16, 24]) {
                    *sum = simd.mul_add(unpack(simd, words, shift), weight, *sum);
                }
            }
            let mut words = simd.zero();
            for (sum, shift) in sums.into_iter().zip([0, 8, 16, 24]) {
                let byte = simd.and(simd.add(sum, simd.splat(ROUNDER)), low_byte(simd));
                words = simd.or(words, simd.shift_left(byte, shift));
            }
            result.copy_from_slice(&bytes_of(&simd.to_array(words))[..length]);
        }
    }
}

/// The end of a plane, followed by zeros.
#[cold]
fn last_bytes(bytes: &[u8], start: usize) -> [f32; VECTOR_BYTES / 4] {
    let mut lanes = [0.0; VECTOR_BYTES / 4];
    let rest = bytes.get(start..).unwrap_or_default();
    bytes_of_mut(&mut lanes)[..rest.len()].copy_from_slice(rest);
    lanes
}

#[inline(always)]
fn low_byte<S: Simd>(simd: S) -> S::F32 {
    simd.splat(f32::from_bits(0xff))
}

#[inline(always)]
fn unpack<S: Simd>(simd: S, words: S::F32, shift: i32) -> S::F32 {
    simd.convert_integer_bits(simd.and(simd.shift_right(words, shift), low_byte(simd)))
}

/// Unpacks the pixels under one tap of each sample, and adds them to those of the taps before.
pub struct AddColumns<'a> {
    pub strip: &'a Strip<'a>,
    pub words: &'a [u32; STRIP],
    pub tap: usize,
    pub result: &'a mut Row,
}

impl Vectorized for AddColumns<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Strip { columns, count, offsets, gains, .. } = self.strip;
        let words = bytemuck::cast_ref::<_, [f32; STRIP]>(self.words);
        let tap = simd.splat(self.tap as f32);
        let fall = simd.splat(-columns.slope());
        for vector in 0..STRIP.min(*count).div_ceil(S::LANES) {
            let at = vector * S::LANES;
            let distance = simd.abs(simd.add(simd.load(&offsets[at..]), tap));
            let height = simd.max(simd.zero(), simd.mul_add(distance, fall, simd.splat(1.0)));
            let weight = simd.mul(height, simd.load(&gains[at..]));
            let pixels = simd.load(&words[at..]);
            for (plane, shift) in self.result.iter_mut().zip([0, 8, 16]) {
                let sum = if self.tap == 0 { simd.zero() } else { simd.load(&plane[at..]) };
                simd.store(
                    &mut plane[at..],
                    simd.mul_add(unpack(simd, pixels, shift), weight, sum),
                );
            }
        }
    }
}

/// Interpolates between two rows, and turns the result into the target's channels.
pub struct BlendRows<'a> {
    pub rows: [&'a Row; 2],
    pub weight: f32,
    /// Whether to round to whole levels, as OpenCV does.
    pub rounds: bool,
    /// For YUV.
    pub to_rgb: Option<&'a Affine>,
    pub from_rgb: &'a Affine,
    /// The range of an integer target.
    pub bounds: Option<[f32; 2]>,
    pub count: usize,
    pub result: &'a mut Row,
}

impl Vectorized for BlendRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let [above, below] = self.rows;
        for vector in 0..self.count.min(STRIP).div_ceil(S::LANES) {
            let at = vector * S::LANES;
            let mut pixel = [simd.zero(); 3];
            for (channel, value) in pixel.iter_mut().enumerate() {
                let a = simd.load(&above[channel][at..]);
                let b = simd.load(&below[channel][at..]);
                *value = match self.rounds {
                    true => blend_in_fixed_point(simd, a, b, self.weight),
                    false => simd.mul_add(simd.sub(b, a), simd.splat(self.weight), a),
                };
            }
            if let Some(to_rgb) = self.to_rgb {
                let yuv = pixel;
                for (value, weights) in pixel.iter_mut().zip(to_rgb) {
                    *value = simd.clamp(mix(simd, yuv, weights), simd.zero(), simd.splat(255.0));
                }
            }
            for (result, weights) in self.result.iter_mut().zip(self.from_rgb) {
                let mut value = mix(simd, pixel, weights);
                if let Some([low, high]) = self.bounds {
                    value = simd.clamp(value, simd.splat(low), simd.splat(high));
                    value = simd.add(value, simd.splat(ROUNDER));
                }
                simd.store(&mut result[at..], value);
            }
        }
    }
}

/// OpenCV cuts each row to 7 fractional bits and each product to 2, and then rounds their sum.
#[inline(always)]
fn blend_in_fixed_point<S: Simd>(simd: S, a: S::F32, b: S::F32, weight: f32) -> S::F32 {
    // Each offset is as near to a half as the bits of its product allow.
    let a = nearest(simd, nearest(simd, a, 128.0, -0.47), (1.0 - weight) / 32.0, -0.4999);
    let b = nearest(simd, nearest(simd, b, 128.0, -0.47), weight / 32.0, -0.4999);
    nearest(simd, simd.add(a, b), 0.25, 0.125)
}

/// The integer nearest to `a * factor + offset`.
#[inline(always)]
fn nearest<S: Simd>(simd: S, a: S::F32, factor: f32, offset: f32) -> S::F32 {
    let real = simd.mul_add(a, simd.splat(factor), simd.splat(offset));
    simd.sub(simd.add(real, simd.splat(ROUNDER)), simd.splat(ROUNDER))
}

#[inline(always)]
fn mix<S: Simd>(simd: S, pixel: [S::F32; 3], weights: &[f32; 4]) -> S::F32 {
    let sum = simd.mul_add(pixel[0], simd.splat(weights[0]), simd.splat(weights[3]));
    let sum = simd.mul_add(pixel[1], simd.splat(weights[1]), sum);
    simd.mul_add(pixel[2], simd.splat(weights[2]), sum)
}
