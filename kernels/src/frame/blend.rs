//! The vector arithmetic on one row of a strip. It works on whole vectors, past `count` if need be.

use super::{Affine, Row, STRIP};
use crate::{Simd, Vectorized};

/// Adding this leaves a small number's nearest integer in the low bits, in two's complement.
const ROUNDER: f32 = 12_582_912.0;

/// Unpacks the pixels to the left and right of each sample, and interpolates between them.
pub struct BlendColumns<'a> {
    pub words: [&'a [u32; STRIP]; 2],
    pub weights: &'a [f32; STRIP],
    pub count: usize,
    pub result: &'a mut Row,
}

impl Vectorized for BlendColumns<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let [left, right] = self.words.map(bytemuck::cast_ref::<_, [f32; STRIP]>);
        for vector in 0..self.count.min(STRIP).div_ceil(S::LANES) {
            let at = vector * S::LANES;
            let (left, right) = (simd.load(&left[at..]), simd.load(&right[at..]));
            let weight = simd.load(&self.weights[at..]);
            let [first, second, third] = &mut *self.result;
            simd.store(&mut first[at..], blend_byte(simd, left, right, weight, 0));
            simd.store(&mut second[at..], blend_byte(simd, left, right, weight, 8));
            simd.store(&mut third[at..], blend_byte(simd, left, right, weight, 16));
        }
    }
}

#[inline(always)]
fn blend_byte<S: Simd>(simd: S, a: S::F32, b: S::F32, weight: S::F32, shift: i32) -> S::F32 {
    let mask = simd.splat(f32::from_bits(0xff));
    let a = simd.convert_integer_bits(simd.and(simd.shift_right(a, shift), mask));
    let b = simd.convert_integer_bits(simd.and(simd.shift_right(b, shift), mask));
    simd.mul_add(simd.sub(b, a), weight, a)
}

/// Interpolates between two rows, and turns the result into the target's channels.
pub struct BlendRows<'a> {
    pub rows: [&'a Row; 2],
    pub weight: f32,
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
                let (a, b) = (simd.load(&above[channel][at..]), simd.load(&below[channel][at..]));
                *value = simd.mul_add(simd.sub(b, a), simd.splat(self.weight), a);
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

#[inline(always)]
fn mix<S: Simd>(simd: S, pixel: [S::F32; 3], weights: &[f32; 4]) -> S::F32 {
    let sum = simd.mul_add(pixel[0], simd.splat(weights[0]), simd.splat(weights[3]));
    let sum = simd.mul_add(pixel[1], simd.splat(weights[1]), sum);
    simd.mul_add(pixel[2], simd.splat(weights[2]), sum)
}
