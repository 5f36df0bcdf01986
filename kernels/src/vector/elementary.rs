//! Elementary functions of vectors, good to a few units in the last place.
//!
//! They saturate at large arguments, and return NaN only for NaN.

use core::f32::consts::{
    FRAC_1_PI, FRAC_1_SQRT_2, FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, LOG2_E, SQRT_2,
};

use crate::Simd;

/// 1.5 * 2^23. Adding it leaves a small number's nearest integer in the low bits, in two's complement.
pub const ROUNDER: f32 = 12_582_912.0;

/// Evaluates a polynomial whose coefficients start at the highest power.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(simd: S, x: S::F32, coefficients: [f32; N]) -> S::F32 {
    let mut sum = simd.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = simd.mul_add(sum, x, simd.splat(coefficient));
    }
    sum
}

/// `e^x`. It is 0 below about -87.7 and infinite above about 88.4.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    // e^x = 2^n e^r, with r = x - n ln 2. The rounder leaves n in the low mantissa bits;
    // with the exponent bias added too, a shift turns those bits into 2^n.
    let rounder = simd.splat(ROUNDER + 127.0);
    let x = simd.clamp(x, simd.splat(-88.0), simd.splat(89.0));
    let biased = simd.mul_add(x, simd.splat(LOG2_E), rounder);
    let n = simd.sub(biased, rounder);
    // ln 2 in two parts, the first short enough for its product to be exact.
    let r = simd.mul_add(n, simd.splat(-355.0 / 512.0), x);
    let r = simd.mul_add(n, simd.splat(2.121_944_4e-4), r);
    let series =
        polynomial(simd, r, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    simd.mul(series, simd.shift_left(biased, 23))
}

/// `e^x` for `x <= 0`, in fewer steps than [`exp`]. Its error is small beside 1, not beside the result.
#[inline(always)]
pub fn decay<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    let rounder = simd.splat(ROUNDER + 127.0);
    let power = simd.max(simd.splat(-127.0), simd.mul(x, simd.splat(LOG2_E)));
    let biased = simd.add(power, rounder);
    let r = simd.sub(power, simd.sub(biased, rounder));
    // A minimax fit of 2^r from -1/2 to 1/2.
    let series = polynomial(
        simd,
        r,
        [1.326_472_7e-3, 9.671_513e-3, 5.550_733_6e-2, 2.402_224_2e-1, LN_2, 1.0],
    );
    simd.mul(series, simd.shift_left(biased, 23))
}

/// `1 / (1 + e^-x)`.
#[inline(always)]
pub fn sigmoid<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    simd.reciprocal(simd.add(simd.splat(1.0), exp(simd, simd.neg(x))))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    let one = simd.splat(1.0);
    let magnitude = simd.abs(x);
    let inverse = simd.reciprocal(simd.add(exp(simd, simd.add(magnitude, magnitude)), one));
    let far = simd.with_sign(simd.mul_add(inverse, simd.splat(-2.0), one), x);
    // That difference cancels near zero, where the Taylor series is good.
    let series = polynomial(
        simd,
        simd.mul(x, x),
        [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0],
    );
    simd.select(simd.lt(magnitude, simd.splat(0.3)), simd.mul(x, series), far)
}

/// `1 - erf(x)` for `x >= 0`, to within 2e-7 (Abramowitz and Stegun, formula 7.1.26).
#[inline(always)]
fn erf_complement<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    let t = simd.reciprocal(simd.mul_add(x, simd.splat(0.327_591_1), simd.splat(1.0)));
    let series =
        polynomial(simd, t, [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6]);
    simd.mul(simd.mul(series, t), exp(simd, simd.neg(simd.mul(x, x))))
}

/// The error function.
#[inline(always)]
pub fn erf<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    let magnitude = simd.abs(x);
    let far = simd.with_sign(simd.sub(simd.splat(1.0), erf_complement(simd, magnitude)), x);
    let series = polynomial(simd, simd.mul(x, x), [1.0 / 216.0, -1.0 / 42.0, 0.1, -1.0 / 3.0, 1.0]);
    let near = simd.mul(simd.mul(x, simd.splat(FRAC_2_SQRT_PI)), series);
    simd.select(simd.lt(magnitude, simd.splat(0.4)), near, far)
}

/// `x (1 + erf(x / sqrt 2)) / 2`.
#[inline(always)]
pub fn gelu<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    let magnitude = simd.abs(x);
    let tail = erf_complement(simd, simd.mul(magnitude, simd.splat(FRAC_1_SQRT_2)));
    // The tail is 0 long before 20; the limit keeps infinity from multiplying it.
    let weight = simd.mul(simd.min(simd.splat(20.0), magnitude), simd.splat(-0.5));
    simd.mul_add(weight, tail, simd.max(simd.zero(), x))
}

/// The largest magnitude that [`sine`] takes. Its multiples of pi then have 13 bits at most.
pub const MAX_ANGLE: f32 = 12_000.0;

/// `sin(x + pi * turn)`, for a `turn` of 0 or 1/2 and `|x|` up to [`MAX_ANGLE`].
#[inline(always)]
pub fn sine<S: Simd>(simd: S, x: S::F32, turn: f32) -> S::F32 {
    // That is (-1)^n sin r, with r = x - (n - turn) pi. The rounder leaves n in the low bits.
    let rounder = simd.splat(ROUNDER);
    let biased = simd.add(simd.mul_add(x, simd.splat(FRAC_1_PI), simd.splat(turn)), rounder);
    let multiple = simd.sub(simd.sub(biased, rounder), simd.splat(turn));
    // Pi in four parts, the first three short enough for their products to be exact.
    let mut r = x;
    for part in [201.0 / 64.0, 2029.0 / 2_097_152.0, 1297.0 / 8_589_934_592.0, 5.126_688e-12] {
        r = simd.mul_add(multiple, simd.splat(-part), r);
    }
    let series = polynomial(
        simd,
        simd.mul(r, r),
        [-1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0],
    );
    let sine = simd.clamp(simd.mul(r, series), simd.splat(-1.0), simd.splat(1.0));
    simd.xor(sine, simd.shift_left(biased, 31))
}

/// The natural logarithm of a positive, normal `x`.
#[inline(always)]
pub fn ln<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    // x = 2^n m with m near 1, and ln m = 2 atanh((m - 1) / (m + 1)).
    let one = simd.splat(1.0);
    let n = simd.sub(simd.convert_integer_bits(simd.shift_right(x, 23)), simd.splat(127.0));
    let m = simd.or(simd.shift_right(simd.shift_left(x, 9), 9), one);
    let is_high = simd.lt(simd.splat(SQRT_2), m);
    let n = simd.select(is_high, simd.add(n, one), n);
    let m = simd.select(is_high, simd.mul(m, simd.splat(0.5)), m);
    let s = simd.mul(simd.sub(m, one), simd.reciprocal(simd.add(m, one)));
    let series = polynomial(simd, simd.mul(s, s), [2.0 / 9.0, 2.0 / 7.0, 0.4, 2.0 / 3.0, 2.0]);
    simd.mul_add(n, simd.splat(LN_2), simd.mul(s, series))
}

/// The inverse tangent.
#[inline(always)]
pub fn atan<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    // Take off whichever of 0, pi/4 and pi/2 is nearest. The tangent of what is left is below 0.42.
    let one = simd.splat(1.0);
    let magnitude = simd.min(simd.splat(1e30), simd.abs(x));
    let is_near = simd.lt(magnitude, simd.splat(SQRT_2 - 1.0));
    let is_far = simd.lt(simd.splat(SQRT_2 + 1.0), magnitude);
    let above = simd.select(is_far, simd.neg(one), simd.sub(magnitude, one));
    let below = simd.select(is_far, magnitude, simd.add(magnitude, one));
    let t = simd.select(is_near, magnitude, simd.mul(above, simd.reciprocal(below)));
    let taken = simd.select(is_far, simd.splat(FRAC_PI_2), simd.splat(FRAC_PI_2 / 2.0));
    let terms = [-1.0 / 15.0, 1.0 / 13.0, -1.0 / 11.0, 1.0 / 9.0, -1.0 / 7.0, 0.2, -1.0 / 3.0, 1.0];
    let series = polynomial(simd, simd.mul(t, t), terms);
    simd.with_sign(simd.mul_add(t, series, simd.select(is_near, simd.zero(), taken)), x)
}
