//! Camera frames to input tensors: crop, bilinear resize, colour conversion and normalisation.
//!
//! The target is made in strips of [`STRIP`] columns, so every buffer fits on the stack. For each
//! source row that a strip needs, the pixels on either side of each sample are gathered as one
//! 32-bit word each, whatever the format. The rest is vector arithmetic on three planes:
//!
//! ```text
//! gather words -> unpack, blend columns -> blend rows, to RGB, clamp, normalise -> store
//! ```
//!
//! Samples are centred as in OpenCV's `INTER_LINEAR`, and chroma is that of the nearest pixel.

mod blend;
mod source;
#[cfg(test)]
mod tests;

use half::f16;

pub use source::{ColorSpace, PixelFormat, Plane, Source};

use crate::Isa;
use blend::{BlendColumns, BlendRows};

/// A multiple of every vector length.
const STRIP: usize = 128;

/// Three channels of one row of a strip.
type Row = [[f32; STRIP]; 3];

/// For each of three results, the weights of three values and then a constant.
pub type Affine = [[f32; 4]; 3];

/// The part of a frame to use, as columns and rows.
pub type Crop = [core::ops::Range<usize>; 2];

/// A picture's elements. Integers are rounded to the nearest and saturate.
#[allow(missing_docs, reason = "each is named after its type")]
pub enum Values<'a> {
    F32(&'a mut [f32]),
    F16(&'a mut [f16]),
    I8(&'a mut [i8]),
    U8(&'a mut [u8]),
}

/// A dense picture to fill.
pub struct Target<'a> {
    /// `channels * height * width` elements.
    pub values: Values<'a>,
    /// Its columns.
    pub width: usize,
    /// Its rows.
    pub height: usize,
    /// 1 or 3.
    pub channels: usize,
    /// Whether a pixel's channels lie together.
    pub channels_last: bool,
    /// Makes each channel from red, green and blue in 0..255.
    pub from_rgb: Affine,
}

/// Resizes the part `crop` of `source` into `target`.
///
/// # Panics
/// If the crop is empty or leaves the frame, or the target has too few values.
pub fn resample(isa: Isa, source: &Source, [columns, rows]: Crop, mut target: Target) {
    let (to_rgb, from_rgb) = (source.to_rgb(), target.from_rgb);
    let bounds = match target.values {
        Values::F32(_) | Values::F16(_) => None,
        Values::I8(_) => Some([-128.0, 127.0]),
        Values::U8(_) => Some([0.0, 255.0]),
    };
    let (mut sides, mut weights) = ([[0; STRIP]; 2], [0.0; STRIP]);
    let mut words = [[0; STRIP]; 2];
    let (mut blended, mut result): ([Row; 2], Row) = ([[[0.0; STRIP]; 3]; 2], [[0.0; STRIP]; 3]);
    for left in (0..target.width).step_by(STRIP) {
        let count = STRIP.min(target.width - left);
        for at in 0..count {
            ([sides[0][at], sides[1][at]], weights[at]) = taps(&columns, left + at, target.width);
        }
        // Without a change of width, each sample is one pixel.
        let second = usize::from(columns.len() != target.width);
        // Neighbouring rows differ in parity, so each keeps its own slot while it is needed.
        let mut held = [None; 2];
        for y in 0..target.height {
            let (pair, weight) = taps(&rows, y, target.height);
            for row in pair {
                if held[row % 2].replace(row) == Some(row) {
                    continue;
                }
                for side in 0..=second {
                    source.gather(row, &sides[side][..count], &mut words[side]);
                }
                let (words, result) = ([&words[0], &words[second]], &mut blended[row % 2]);
                isa.run_narrow(BlendColumns { words, weights: &weights, count, result });
            }
            isa.run_narrow(BlendRows {
                rows: pair.map(|row| &blended[row % 2]),
                weight,
                to_rgb: to_rgb.as_ref(),
                from_rgb: &from_rgb,
                bounds,
                count,
                result: &mut result,
            });
            target.store(y * target.width + left, count, &result);
        }
    }
}

/// The two positions in `range` that sample `index` of `count` lies between, and the second's weight.
fn taps(range: &core::ops::Range<usize>, index: usize, count: usize) -> ([usize; 2], f32) {
    let centre = (index as f64 + 0.5) * range.len() as f64 / count as f64 - 0.5;
    // Not `clamp`, whose panic message would link 20 kB of float formatting.
    let centre = centre.max(0.0).min((range.len() - 1) as f64);
    let weight = (centre - (centre as usize) as f64) as f32;
    let first = range.start + centre as usize;
    ([first, first + usize::from(weight > 0.0)], weight)
}

impl Target<'_> {
    /// Writes `count` pixels from the one at `first` on.
    fn store(&mut self, first: usize, count: usize, row: &Row) {
        let plane = (!self.channels_last || self.channels == 1).then_some(self.width * self.height);
        let place = Place { first, count, channels: self.channels, plane };
        // `BlendRows` leaves an integer in the low bits.
        let low_byte = |value: f32| value.to_bits() as u8;
        match &mut self.values {
            Values::F32(values) => place.write(values, row, |value| value),
            Values::F16(values) => place.write(values, row, f16::from_f32),
            Values::I8(values) => place.write(bytemuck::cast_slice_mut(values), row, low_byte),
            Values::U8(values) => place.write(values, row, low_byte),
        }
    }
}

struct Place {
    first: usize,
    count: usize,
    channels: usize,
    /// The distance between channels, unless they are interleaved.
    plane: Option<usize>,
}

impl Place {
    fn write<T>(&self, values: &mut [T], row: &Row, narrow: impl Fn(f32) -> T) {
        let Some(plane) = self.plane else {
            let pixels = &mut values.as_chunks_mut::<3>().0[self.first..][..self.count];
            for (pixel, at) in pixels.iter_mut().zip(0..STRIP) {
                *pixel = [narrow(row[0][at]), narrow(row[1][at]), narrow(row[2][at])];
            }
            return;
        };
        for (channel, row) in row[..self.channels].iter().enumerate() {
            let values = &mut values[channel * plane + self.first..][..self.count];
            values.iter_mut().zip(row).for_each(|(value, &real)| *value = narrow(real));
        }
    }
}
