//! The product with 4-bit weights in integers.
//!
//! Each 32 inputs of a pixel are rounded to 8 bits with a scale of their own, which loses far less
//! than the weights' rounding has. A group's sums then fit in 16 bits until its end.

use bytemuck::{Pod, Zeroable};

use super::decode::{self, Eight, eight};
use super::encoding::{CompactMatrix, Encoding, GROUP, Line, Panel, STEP};
use super::nibble_dot::dot;
use crate::elementary::ROUNDER;
use crate::vector::lanes::{PANEL, prefetch};
use crate::{Isa, Matrix, MatrixMut, Simd, Vectorized};

/// Pixels that are rounded at a time, and share one pass over the weights.
const BATCH: usize = 32;
/// Pixels that share the unpacking of codes. armv7 has the registers for one.
const TILE: usize = if cfg!(target_arch = "arm") { 1 } else { 4 };
/// How many lines ahead codes are fetched.
const AHEAD: usize = 24;

/// Rounded inputs.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Group {
    /// From -127 to 127.
    pub values: [i8; GROUP],
    /// The sum of the values.
    pub sum: i32,
    scale: f32,
    /// Minus the sum of the real values that they stand for.
    deficit: f32,
    unused: u32,
}

/// The floats of scratch that [`multiply`] needs.
pub fn scratch_len(encoding: &Encoding) -> usize {
    BATCH * encoding.padded_depth() / GROUP * size_of::<Group>() / size_of::<f32>()
}

/// Computes the outputs from `first`, a multiple of 8. The encoding must suit groups.
pub fn multiply(
    isa: Isa,
    weights: CompactMatrix,
    input: Matrix<f32>,
    bias: &[f32],
    first: usize,
    mut output: MatrixMut<f32>,
    scratch: &mut [f32],
) {
    let groups: &mut [Group] =
        bytemuck::cast_slice_mut(&mut scratch[..scratch_len(&weights.encoding)]);
    let count = groups.len() / BATCH;
    for start in (0..input.rows()).step_by(BATCH) {
        let pixels = start..input.rows().min(start + BATCH);
        for (values, groups) in
            input.slice_rows(pixels.clone()).iter_rows().zip(groups.chunks_exact_mut(count))
        {
            isa.run_narrow(Round { values, groups });
        }
        let groups = &groups[..pixels.len() * count];
        let output = output.reborrow().slice_rows(pixels);
        let product = Product { weights, groups, bias, first, output };
        if cfg!(target_arch = "aarch64") && isa.has_dotprod() {
            isa.run_narrow(With::<true>(product));
        } else {
            isa.run_narrow(With::<false>(product));
        }
    }
}

struct Round<'a> {
    values: &'a [f32],
    groups: &'a mut [Group],
}

impl Vectorized for Round<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for (values, group) in self.values.chunks(GROUP).zip(self.groups) {
            let mut reals = [0.0; GROUP];
            match values.first_chunk() {
                Some(whole) => reals = *whole,
                None => reals[..values.len()].copy_from_slice(values),
            }
            // Magnitudes are in the order of their bits, in which NaN is the largest.
            let peak = reals.iter().fold(0, |peak, real| peak.max(real.abs().to_bits()));
            let peak = f32::from_bits(peak);
            let inverse = simd.splat(if peak > 1e-30 { 127.0 / peak } else { 0.0 });
            for part in reals.chunks_exact_mut(S::LANES) {
                simd.store(part, simd.mul_add(simd.load(part), inverse, simd.splat(ROUNDER)));
            }
            for (value, real) in group.values.iter_mut().zip(&reals) {
                *value = real.to_bits() as i8;
            }
            group.sum = group.values.iter().map(|&value| i32::from(value)).sum();
            group.scale = peak / 127.0;
            group.deficit = -group.scale * group.sum as f32;
        }
    }
}

struct Product<'a> {
    weights: CompactMatrix<'a>,
    /// Pixel by pixel.
    groups: &'a [Group],
    bias: &'a [f32],
    first: usize,
    output: MatrixMut<'a, f32>,
}

/// `DOT` says that the CPU has aarch64's `sdot`.
struct With<'a, const DOT: bool>(Product<'a>);

impl<const DOT: bool> Vectorized for With<'_, DOT> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Product { weights, groups, bias, first, mut output } = self.0;
        let count = groups.len() / output.rows();
        let groups_in_block = weights.encoding.block.div_ceil(GROUP);
        let columns = output.columns();
        for (start, panel) in (0..columns).step_by(PANEL).zip(weights.panels(first)) {
            let bias = decode::biases(simd, bias, first + start);
            let part = output.reborrow().slice_columns(start..columns.min(start + PANEL));
            let mut targets = part.into_rows();
            let mut rest = groups;
            while TILE > 1 && rest.len() >= TILE * count {
                let pixels = core::array::from_fn(|pixel| &rest[pixel * count..][..count]);
                let sums = tile::<S, DOT, TILE>(simd, &panel, groups_in_block, pixels, bias);
                for (&sums, target) in sums.iter().zip(&mut targets) {
                    decode::store_partial(simd, target, sums);
                }
                rest = &rest[TILE * count..];
            }
            for (pixel, target) in rest.chunks_exact(count).zip(targets) {
                let [sums] = tile::<S, DOT, 1>(simd, &panel, groups_in_block, [pixel], bias);
                decode::store_partial(simd, target, sums);
            }
        }
    }
}

#[inline(always)]
fn tile<S: Simd, const DOT: bool, const PIXELS: usize>(
    simd: S,
    panel: &Panel,
    groups_in_block: usize,
    pixels: [&[Group]; PIXELS],
    bias: Eight<S>,
) -> [Eight<S>; PIXELS] {
    let mut results = [bias; PIXELS];
    let mut block = 0;
    let mut left = groups_in_block;
    let codes: &[[Line; GROUP / STEP]] = panel.codes.as_chunks().0;
    for (index, codes) in codes.iter().enumerate() {
        prefetch(codes.as_ptr().wrapping_add(AHEAD).cast());
        prefetch(codes.as_ptr().wrapping_add(AHEAD + 2).cast());
        let mut groups = [&pixels[0][index]; PIXELS];
        for (group, pixel) in groups.iter_mut().zip(pixels) {
            *group = &pixel[index];
        }
        // SAFETY: `multiply` sets `DOT` only if the CPU has the instruction.
        let sums = unsafe { dot::<S, DOT, PIXELS>(simd, codes, groups) };
        let scales = decode::load(simd, &panel.scales[block]);
        for ((result, sums), group) in results.iter_mut().zip(&sums).zip(groups) {
            let sums = decode::load(simd, sums);
            let scale = simd.splat(group.scale);
            let mut reals =
                eight!(S, |half| simd.mul(simd.convert_integer_bits(sums[half]), scale));
            if !panel.zeros.is_empty() {
                let zeros = decode::zeros(simd, panel, block);
                let deficit = simd.splat(group.deficit);
                reals = eight!(S, |half| simd.mul_add(zeros[half], deficit, reals[half]));
            }
            *result = eight!(S, |half| simd.mul_add(reals[half], scales[half], result[half]));
        }
        left -= 1;
        if left == 0 {
            block += 1;
            left = groups_in_block;
        }
    }
    results
}
