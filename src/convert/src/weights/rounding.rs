//! Rounding a block of float weights to narrow codes and one scale.

use dunnock_kernels::compact::Code;
use dunnock_kernels::elementary::ROUNDER;

/// The codes that the largest weight of a 4-bit block is tried at. Past 8 it is clipped, which often
/// costs less than the finer step gains.
const NIBBLE_SPANS: [f32; 6] = [8.0, 7.0, 7.5, 8.4, 8.8, -7.0];

/// Replaces finite `values` by codes, and returns what those must be multiplied by.
pub fn round(code: Code, values: &mut [f32]) -> f32 {
    let extreme = values.iter().fold(0f32, |most, &x| if x.abs() > most.abs() { x } else { most });
    let (scale, limits) = match code {
        Code::Float => return 1.0,
        // A power of two changes no digit, and leaves the most room above the subnormals.
        Code::Half => (f32::from_bits(extreme.to_bits() & 0x7f80_0000) / 16384.0, None),
        Code::Byte => (extreme.abs() / 127.0, Some([-127.0, 127.0])),
        Code::Nibble => return round_to_nibbles(values, extreme),
    };
    let scale = if scale.is_normal() { scale } else { 1.0 };
    for value in values {
        *value = limits.map_or(*value / scale, |limits| nearest(*value / scale, limits));
    }
    scale
}

#[inline(always)]
fn nearest(steps: f32, [low, high]: [f32; 2]) -> f32 {
    // Adding 1.5 * 2^23 rounds the fraction away, with no call.
    (steps.max(low).min(high) + ROUNDER) - ROUNDER
}

/// The scale may be negative, so that the largest weight can have -8, which has no opposite.
fn round_to_nibbles(values: &mut [f32], extreme: f32) -> f32 {
    const LIMITS: [f32; 2] = [-8.0, 7.0];
    let extreme = if extreme.abs() > 1e-30 { extreme } else { 1.0 };
    // For given codes, least squares gives the best scale, and how much of the weights it explains.
    let fit = |span: f32| {
        let factor = -span / extreme;
        let mut product = 0.0;
        let mut square = f32::MIN_POSITIVE;
        for &value in values.iter() {
            let code = nearest(value * factor, LIMITS);
            product += code * value;
            square += code * code;
        }
        (product.abs() / square.sqrt(), factor, product / square)
    };
    let best = NIBBLE_SPANS.map(fit).into_iter().reduce(|a, b| if b.0 > a.0 { b } else { a });
    let (_, factor, scale) = best.unwrap_or_default();
    values.iter_mut().for_each(|value| *value = nearest(*value * factor, LIMITS));
    scale
}
