//! Element-wise integer kernels. The loops are plain, and compiled once for each instruction set.

use super::Limits;
use crate::elementary::ROUNDER;
use crate::math::for_vectors;
use crate::{Family, Isa, Matrix, MatrixMut, Simd, Vectorized};

/// Elements in one pass of a loop: a whole vector of bytes on NEON.
const RUN: usize = 16;

/// A sum or a product of two quantised values: with `x` and `y` their distances from their zero
/// points, `(x * factors[0] + y * factors[1]) >> shift` or `(x * y * factors[0]) >> shift`, rounded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mix {
    /// Whether it is the product.
    pub multiplies: bool,
    /// The operands' zero points.
    pub zeros: [i8; 2],
    /// The scales, in units of `2^-shift`.
    pub factors: [i16; 2],
    /// From 1 to 30.
    pub shift: u32,
    /// Applied last.
    pub limits: Limits,
}

impl Mix {
    /// Combines two matrices of the output's shape. `b` may instead have one column.
    pub fn run(&self, isa: Isa, a: Matrix<i8>, b: Matrix<i8>, mut output: MatrixMut<i8>) {
        output.copy_from(a);
        self.update(isa, output, b);
    }

    /// Replaces `a` by its mix with `b`, which has the same shape or one column.
    pub fn update(&self, isa: Isa, mut a: MatrixMut<i8>, b: Matrix<i8>) {
        assert!(b.rows() == a.rows() && [1, a.columns()].contains(&b.columns()));
        assert!((1..=30).contains(&self.shift));
        let (a, b) = match (a.as_mut_slice(), b.as_slice()) {
            (Some(a), Some(b)) if a.len() == b.len() => {
                (MatrixMut::dense(a, 1, b.len()), Matrix::dense(b, 1, b.len()))
            }
            _ => (a, b),
        };
        isa.run_narrow(Mixing { mix: *self, a, b });
    }

    #[inline(always)]
    fn apply(self, multiplies: bool, a: i8, b: i8) -> i8 {
        let x = self.distance(0, a);
        let y = self.distance(1, b);
        let [first, second] = self.factors.map(i32::from);
        self.finish(if multiplies { (x * y).wrapping_mul(first) } else { x * first + y * second })
    }

    /// Adds whole vectors of `b` to `a`, and returns the rest of both. The compiler would multiply in 32 bits.
    #[cfg(all(target_arch = "aarch64", neon))]
    #[inline(always)]
    fn add_vectors<'a>(self, a: &'a mut [i8], b: &'a [i8]) -> (&'a mut [i8], &'a [i8]) {
        use core::arch::aarch64::*;

        use super::words::Neon;

        let (a, a_rest) = a.as_chunks_mut::<RUN>();
        let (b, b_rest) = b.as_chunks::<RUN>();
        // SAFETY: the build has NEON, and each load is of a whole array.
        unsafe {
            let zeros = self.zeros.map(|zero| vdupq_n_s8(zero));
            let factors = self.factors.map(|factor| vdupq_n_s16(factor));
            let shift = vdupq_n_s32(-self.shift.cast_signed());
            let sum = |x: int16x8_t, y: int16x8_t| {
                let low = Neon.smlal_wide(Neon.smull_wide(x, factors[0]), y, factors[1]);
                let high = Neon.smlal2_wide(Neon.smull2_wide(x, factors[0]), y, factors[1]);
                let both =
                    vqmovn_high_s32(vqmovn_s32(vrshlq_s32(low, shift)), vrshlq_s32(high, shift));
                vqaddq_s16(both, vdupq_n_s16(self.limits.zero.into()))
            };
            let lower = |bytes, zero| vsubl_s8(vget_low_s8(bytes), vget_low_s8(zero));
            for (a, b) in a.iter_mut().zip(b) {
                let x = vld1q_s8(a.as_ptr());
                let y = vld1q_s8(b.as_ptr());
                let low = sum(lower(x, zeros[0]), lower(y, zeros[1]));
                let high = sum(vsubl_high_s8(x, zeros[0]), vsubl_high_s8(y, zeros[1]));
                *a = bytemuck::cast(Neon.narrow(low, high, self.limits));
            }
        }
        (a_rest, b_rest)
    }

    #[inline(always)]
    fn distance(self, operand: usize, value: i8) -> i32 {
        (i16::from(value) - i16::from(self.zeros[operand])).into()
    }

    #[inline(always)]
    fn finish(self, scaled: i32) -> i8 {
        self.limits.apply(scaled.wrapping_add(1 << (self.shift - 1)) >> self.shift)
    }
}

struct Mixing<'a> {
    mix: Mix,
    a: MatrixMut<'a, i8>,
    b: Matrix<'a, i8>,
}

impl Vectorized for Mixing<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let mix = self.mix;
        for (a, b) in self.a.into_rows().zip(self.b.iter_rows()) {
            match (b, mix.multiplies) {
                // One loop for every case keeps the fall-back small.
                (_, multiplies) if const { matches!(S::FAMILY, Family::Portable) } => {
                    for (a, &b) in a.iter_mut().zip(b.iter().cycle()) {
                        *a = mix.apply(multiplies, *a, b);
                    }
                }
                (&[b], multiplies) => {
                    // With one operand fixed, both are a line in the other.
                    let y = mix.distance(1, b);
                    let [first, second] = mix.factors.map(i32::from);
                    let slope = if multiplies { y * first } else { first };
                    let offset = if multiplies { 0 } else { y * second };
                    for a in a {
                        *a = mix.finish(mix.distance(0, *a).wrapping_mul(slope) + offset);
                    }
                }
                (_, true) => {
                    for (a, &b) in a.iter_mut().zip(b) {
                        *a = mix.apply(true, *a, b);
                    }
                }
                (_, false) => {
                    #[cfg(all(target_arch = "aarch64", neon))]
                    let (a, b) = mix.add_vectors(a, b);
                    for (a, &b) in a.iter_mut().zip(b) {
                        *a = mix.apply(false, *a, b);
                    }
                }
            }
        }
    }
}

/// The table that moves bytes between `i8` and `u8`, with which every model of `u8` pictures starts.
static SIGN_FLIP: [u8; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < table.len() {
        table[index] = index as u8 ^ 0x80;
        index += 1;
    }
    table
};

/// Replaces each byte by its entry of `table`.
pub fn lookup(isa: Isa, table: &[u8; 256], mut values: MatrixMut<u8>) {
    let flips_sign = values.rows() * values.columns() >= table.len() && *table == SIGN_FLIP;
    let run = |row: &mut [u8]| {
        if flips_sign {
            return isa.run_narrow(FlipSign(row));
        }
        let (vectors, rest) = row.as_chunks_mut::<RUN>();
        look_up_vectors(isa, table, vectors);
        rest.iter_mut().for_each(|value| *value = table[usize::from(*value)]);
    };
    match values.as_mut_slice() {
        Some(all) => run(all),
        None => values.into_rows().for_each(run),
    }
}

struct FlipSign<'a>(&'a mut [u8]);

impl Vectorized for FlipSign<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        self.0.iter_mut().for_each(|value| *value ^= 0x80);
    }
}

fn look_up_vectors(_isa: Isa, table: &[u8; 256], vectors: &mut [[u8; RUN]]) {
    // The Cortex-A72 takes longer over `tbl` than over sixteen loads.
    #[cfg(all(target_arch = "aarch64", neon))]
    if _isa.family() == Family::Neon && _isa.core() != crate::Core::CortexA72 {
        use core::arch::aarch64::*;
        // SAFETY: the family proves NEON, and each load and store stays inside its array.
        unsafe {
            let quarters = [0, 64, 128, 192].map(|start| vld1q_u8_x4(table[start..].as_ptr()));
            for vector in vectors {
                let indices = vld1q_u8(vector.as_ptr());
                let mut found = vqtbl4q_u8(quarters[0], indices);
                for quarter in 1..4 {
                    let offset = vdupq_n_u8(64 * quarter);
                    let entries =
                        vqtbl4q_u8(quarters[usize::from(quarter)], vsubq_u8(indices, offset));
                    found = vorrq_u8(found, entries);
                }
                vst1q_u8(vector.as_mut_ptr(), found);
            }
        }
        return;
    }
    for vector in vectors {
        for value in vector {
            *value = table[usize::from(*value)];
        }
    }
}

/// Writes the low byte of `clamp(round(x / scale) + zero, range)`, rounding ties to even.
pub fn quantize(
    isa: Isa,
    source: &[f32],
    scale: f32,
    zero: i32,
    range: [i32; 2],
    target: &mut [u8],
) {
    assert_eq!(source.len(), target.len());
    isa.run_narrow(Quantize { source, scale, zero, range, target });
}

struct Quantize<'a> {
    source: &'a [f32],
    scale: f32,
    zero: i32,
    range: [i32; 2],
    target: &'a mut [u8],
}

impl Quantize<'_> {
    /// The most steps from zero for which a product is within 2^-13 of the quotient.
    const MOST_STEPS: f32 = 512.0;
    /// A product that is nearer than this to an integer rounds to the same one as the quotient.
    const SURE: f32 = 0.5 - 1.0 / 4096.0;
}

impl Vectorized for Quantize<'_> {
    type Output = ();

    /// Division is slow, so it multiplies, and divides only the blocks in which that came near a tie.
    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        const BLOCK: usize = 4 * RUN;
        let [low, high] = self.range.map(|limit| (limit - self.zero) as f32);
        let may_multiply =
            (1e-30..1e30).contains(&self.scale) && -low.min(-high) <= Self::MOST_STEPS;
        let [low, high] = [simd.splat(low), simd.splat(high)];
        let reciprocal = simd.splat(1.0 / self.scale);
        let rounder = simd.splat(ROUNDER);
        let mut rounded = [0.0; BLOCK];
        for (source, target) in self.source.chunks(BLOCK).zip(self.target.chunks_mut(BLOCK)) {
            let mut is_sure = false;
            if let Some(source) = source.first_chunk::<BLOCK>().filter(|_| may_multiply) {
                let mut farthest = simd.zero();
                for at in (0..BLOCK).step_by(S::LANES) {
                    let steps =
                        simd.clamp(simd.mul(simd.load(&source[at..]), reciprocal), low, high);
                    let shifted = simd.add(steps, rounder);
                    let distance = simd.abs(simd.sub(steps, simd.sub(shifted, rounder)));
                    farthest = simd.maximum(distance, farthest);
                    simd.store(&mut rounded[at..], shifted);
                }
                is_sure = simd.max_lanes(farthest) < Self::SURE;
            }
            if !is_sure {
                for_vectors!(part in source.len(), S::LANES => {
                    let steps = simd.div(simd.load_partial(&source[part.clone()]), simd.splat(self.scale));
                    simd.store(&mut rounded[part.start..], simd.add(simd.clamp(steps, low, high), rounder));
                });
            }
            let bytes: [u8; BLOCK] = core::array::from_fn(|at| {
                (rounded[at].to_bits() as u8).wrapping_add(self.zero as u8)
            });
            match target.first_chunk_mut() {
                Some(whole) => *whole = bytes,
                None => target.copy_from_slice(&bytes[..target.len()]),
            }
        }
    }
}

/// Writes `(x - zero) * scale`, for bytes that are `i8` if `signed`.
pub fn dequantize(
    isa: Isa,
    source: &[u8],
    signed: bool,
    scale: f32,
    zero: i32,
    target: &mut [f32],
) {
    struct Dequantize<'a>(&'a [u8], u8, f32, i32, &'a mut [f32]);

    impl Vectorized for Dequantize<'_> {
        type Output = ();

        #[inline(always)]
        fn run<S: Simd>(self, _: S) {
            let Self(source, flip, scale, zero, target) = self;
            for (value, &byte) in target.iter_mut().zip(source) {
                *value = (i32::from(byte ^ flip) - zero) as f32 * scale;
            }
        }
    }
    let flip = if signed { 128 } else { 0 };
    isa.run_narrow(Dequantize(source, flip, scale, zero + i32::from(flip), target));
}
