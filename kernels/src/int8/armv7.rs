//! The integer kernels of `aarch64.rs` for armv7. They are in assembly, since the compiler spills
//! their sums, and since plain stable Rust has no intrinsics there.
//!
//! Sums are bound to q0-q3 in every block, so they stay there from one to the next. The dense tile
//! needs q8-q15 too. Stable Rust cannot name those, but may declare them lost, as across a call.

use core::arch::asm;

use bytemuck::{Pod, Zeroable, cast};

use super::Limits;
use super::integers::{Body, CHANNELS, Header, Integers, MAX_ROWS};

pub fn dispatch(full_range: bool, body: impl Body) {
    if full_range { Neon::<false>(()).run(body) } else { Neon::<true>(()).run(body) }
}

/// Sixteen `i32`s. Fields, not an array, so that the compiler keeps each in a register.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Sums(f64, f64, f64, f64, f64, f64, f64, f64);

/// Proof of NEON. If `PAIRED`, two products are added in 16 bits before they are widened.
#[derive(Clone, Copy)]
struct Neon<const PAIRED: bool>(());

/// Runs instructions that update `$sums` in q0-q3, read memory, and may overwrite q4-q7.
macro_rules! update {
    ($sums:ident, [$($line:literal),*], $($operands:tt)*) => {
        asm!(".fpu neon", $($line,)* $($operands)*,
            inout("d0") $sums.0, inout("d1") $sums.1, inout("d2") $sums.2, inout("d3") $sums.3,
            inout("d4") $sums.4, inout("d5") $sums.5, inout("d6") $sums.6, inout("d7") $sums.7,
            out("d8") _, out("d9") _, out("d10") _, out("d11") _,
            out("d12") _, out("d13") _, out("d14") _, out("d15") _,
            options(pure, readonly, nostack, preserves_flags))
    };
}

impl<const PAIRED: bool> Integers for Neon<PAIRED> {
    const ROWS: usize = 2;
    type Sums = Sums;

    #[inline(always)]
    fn run(self, body: impl Body) {
        #[inline(never)]
        #[cfg_attr(neon_intrinsics, target_feature(enable = "neon"))]
        unsafe fn neon(integers: impl Integers, body: impl Body) {
            body.run(integers);
        }
        // SAFETY: `self` proves the feature.
        unsafe { neon(self, body) }
    }

    #[inline(always)]
    fn load(self, [low, high]: [&[i32; 8]; 2]) -> Sums {
        let mut sums = Sums::zeroed();
        // SAFETY: each half is 32 bytes, and `vldr` needs only their alignment.
        unsafe {
            asm!("vldr {}, [{at}]", "vldr {}, [{at}, #8]", "vldr {}, [{at}, #16]", "vldr {}, [{at}, #24]",
                lateout(dreg) sums.0, lateout(dreg) sums.1, lateout(dreg) sums.2, lateout(dreg) sums.3,
                at = in(reg) low, options(pure, readonly, nostack, preserves_flags));
            asm!("vldr {}, [{at}]", "vldr {}, [{at}, #8]", "vldr {}, [{at}, #16]", "vldr {}, [{at}, #24]",
                lateout(dreg) sums.4, lateout(dreg) sums.5, lateout(dreg) sums.6, lateout(dreg) sums.7,
                at = in(reg) high, options(pure, readonly, nostack, preserves_flags));
        }
        sums
    }

    #[inline(always)]
    unsafe fn tile(
        self,
        pixels: &[*const i8; MAX_ROWS],
        panels: [*const Header; 2],
        [_, channels]: [usize; 2],
        steps: usize,
    ) -> [Sums; MAX_ROWS] {
        // SAFETY: the caller's promise, and `self` proves NEON.
        let (low, high) = unsafe {
            let low = tile_2x8::<PAIRED>(pixels, panels[0], steps);
            (low, if channels > 8 { tile_2x8::<PAIRED>(pixels, panels[1], steps) } else { low })
        };
        let first = Sums(low.0, low.1, low.2, low.3, high.0, high.1, high.2, high.3);
        let second = Sums(low.4, low.5, low.6, low.7, high.4, high.5, high.6, high.7);
        [first, second, first, second, first, second]
    }

    #[inline(always)]
    fn add_taps(
        self,
        mut sums: Sums,
        inputs: [&[i8; CHANNELS]; 2],
        weights: &[[i8; CHANNELS]; 2],
    ) -> Sums {
        if !PAIRED {
            return self.add_row(
                self.add_row(sums, inputs[0], &weights[0]),
                inputs[1],
                &weights[1],
            );
        }
        // SAFETY: `self` proves NEON, and each load is of a whole array.
        unsafe {
            update!(sums, [
                "vld1.8 {{q4}}, [{first}]", "vld1.8 {{q5}}, [{weights}]!",
                "vmull.s8 q6, d8, d10", "vmull.s8 q7, d9, d11",
                "vld1.8 {{q4}}, [{second}]", "vld1.8 {{q5}}, [{weights}]",
                "vmlal.s8 q6, d8, d10", "vmlal.s8 q7, d9, d11",
                "vaddw.s16 q0, q0, d12", "vaddw.s16 q1, q1, d13",
                "vaddw.s16 q2, q2, d14", "vaddw.s16 q3, q3, d15"
            ], first = in(reg) inputs[0], second = in(reg) inputs[1], weights = inout(reg) weights.as_ptr() => _);
        }
        sums
    }

    #[inline(always)]
    fn add_tap(self, sums: Sums, inputs: &[i8; CHANNELS], weights: &[[i8; CHANNELS]; 2]) -> Sums {
        self.add_row(sums, inputs, &weights[0])
    }

    #[inline(always)]
    fn requantize(self, mut sums: Sums, multipliers: Sums, limits: Limits) -> [i8; CHANNELS] {
        // SAFETY: `self` proves NEON, and only the operands are touched.
        unsafe {
            asm!(
                ".fpu neon",
                "vqrdmulh.s32 q0, q0, q4", "vqrdmulh.s32 q1, q1, q5",
                "vqrdmulh.s32 q2, q2, q6", "vqrdmulh.s32 q3, q3, q7",
                "vqmovn.s32 d0, q0", "vqmovn.s32 d1, q1", "vqmovn.s32 d2, q2", "vqmovn.s32 d3, q3",
                "vdup.16 q2, {zero}", "vqadd.s16 q0, q0, q2", "vqadd.s16 q1, q1, q2",
                "vqmovn.s16 d0, q0", "vqmovn.s16 d1, q1",
                "vdup.8 q2, {min}", "vdup.8 q3, {max}", "vmax.s8 q0, q0, q2", "vmin.s8 q0, q0, q3",
                zero = in(reg) i32::from(limits.zero),
                min = in(reg) i32::from(limits.min),
                max = in(reg) i32::from(limits.max),
                inout("d0") sums.0, inout("d1") sums.1, inout("d2") sums.2 => _, inout("d3") sums.3 => _,
                inout("d4") sums.4 => _, inout("d5") sums.5 => _, inout("d6") sums.6 => _, inout("d7") sums.7 => _,
                in("d8") multipliers.0, in("d9") multipliers.1, in("d10") multipliers.2, in("d11") multipliers.3,
                in("d12") multipliers.4, in("d13") multipliers.5, in("d14") multipliers.6, in("d15") multipliers.7,
                options(pure, nomem, nostack),
            );
        }
        cast([sums.0, sums.1])
    }
}

impl<const PAIRED: bool> Neon<PAIRED> {
    /// Adds one tap of a depthwise window.
    #[inline(always)]
    fn add_row(self, mut sums: Sums, inputs: &[i8; CHANNELS], weights: &[i8; CHANNELS]) -> Sums {
        // SAFETY: `self` proves NEON, and each load is of a whole array.
        unsafe {
            update!(sums, [
                "vld1.8 {{q4}}, [{inputs}]", "vld1.8 {{q5}}, [{weights}]",
                "vmull.s8 q6, d8, d10", "vmull.s8 q7, d9, d11",
                "vaddw.s16 q0, q0, d12", "vaddw.s16 q1, q1, d13",
                "vaddw.s16 q2, q2, d14", "vaddw.s16 q3, q3, d15"
            ], inputs = in(reg) inputs, weights = in(reg) weights);
        }
        sums
    }
}

/// Adds a step of one pixel to two vectors of sums: its two quads of inputs, times their weights.
#[rustfmt::skip]
macro_rules! step {
    ($a:literal $b:literal += $first:literal x $a0:literal $b0:literal + $second:literal x $a1:literal $b1:literal) => {
        concat!(
            "vmull.s8 q6, ", $a0, ", ", $first, "\n vmull.s8 q7, ", $b0, ", ", $first, "\n",
            ".if {paired}\n",
            "vmlal.s8 q6, ", $a1, ", ", $second, "\n vmlal.s8 q7, ", $b1, ", ", $second, "\n",
            ".else\n",
            "vpadal.s16 ", $a, ", q6\n vpadal.s16 ", $b, ", q7\n",
            "vmull.s8 q6, ", $a1, ", ", $second, "\n vmull.s8 q7, ", $b1, ", ", $second, "\n",
            ".endif\n",
            "vpadal.s16 ", $a, ", q6\n vpadal.s16 ", $b, ", q7",
        )
    };
}

/// A panel's eight biased sums for the first pixel, then those for the second.
///
/// Each of q8-q15 holds two partial sums for each of two outputs. A step's weights are in d0-d7, and
/// its inputs in d8-d11.
///
/// # Safety
/// The CPU must have NEON, and the pixels and the panel `steps` steps, which is not zero.
#[inline(always)]
unsafe fn tile_2x8<const PAIRED: bool>(
    pixels: &[*const i8; MAX_ROWS],
    panel: *const Header,
    steps: usize,
) -> Sums {
    let mut sums = Sums::zeroed();
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            ".fpu neon",
            "vmov.i32 q8, #0", "vmov.i32 q9, #0", "vmov.i32 q10, #0", "vmov.i32 q11, #0",
            "vmov.i32 q12, #0", "vmov.i32 q13, #0", "vmov.i32 q14, #0", "vmov.i32 q15, #0",
            "2:",
            "vld2.32 {{d8[], d9[]}}, [r0]!",
            "vld1.8 {{d0-d3}}, [r2]!",
            "vld1.8 {{d4-d7}}, [r2]!",
            "vld2.32 {{d10[], d11[]}}, [r1]!",
            "pld [r2, #448]",
            step!("q8" "q9" += "d8" x "d0" "d1" + "d9" x "d4" "d5"),
            step!("q10" "q11" += "d8" x "d2" "d3" + "d9" x "d6" "d7"),
            "subs r3, r3, #1",
            step!("q12" "q13" += "d10" x "d0" "d1" + "d11" x "d4" "d5"),
            step!("q14" "q15" += "d10" x "d2" "d3" + "d11" x "d6" "d7"),
            "bne 2b",
            "vld1.32 {{q4, q5}}, [r12]",
            "vpadd.i32 d0, d16, d17", "vpadd.i32 d1, d18, d19",
            "vpadd.i32 d2, d20, d21", "vpadd.i32 d3, d22, d23",
            "vpadd.i32 d4, d24, d25", "vpadd.i32 d5, d26, d27",
            "vpadd.i32 d6, d28, d29", "vpadd.i32 d7, d30, d31",
            "vadd.i32 q0, q0, q4", "vadd.i32 q1, q1, q5",
            "vadd.i32 q2, q2, q4", "vadd.i32 q3, q3, q5",
            paired = const PAIRED as u8,
            inout("r0") pixels[0] => _, inout("r1") pixels[1] => _,
            inout("r2") panel.add(1) => _, inout("r3") steps => _,
            in("r12") &raw const (*panel).bias,
            out("d0") sums.0, out("d1") sums.1, out("d2") sums.2, out("d3") sums.3,
            out("d4") sums.4, out("d5") sums.5, out("d6") sums.6, out("d7") sums.7,
            out("d8") _, out("d9") _, out("d10") _, out("d11") _,
            out("d12") _, out("d13") _, out("d14") _, out("d15") _,
            clobber_abi("C"),
            options(pure, readonly, nostack),
        );
    }
    sums
}
