//! The 4x8 tile in assembly, for armv7 builds that have no intrinsics.
//!
//! Sums are in q8-q15, four inputs of each pixel in q0-q3, and two rows of weights in q4-q7. Each row
//! is loaded while the one before it is used, since the Cortex-A7 and A53 do not reorder.

use core::arch::naked_asm;

/// Multiplies a row of weights by one lane of each pixel's inputs.
#[rustfmt::skip]
macro_rules! step {
    ($low:literal $high:literal x $a:literal $b:literal $c:literal $d:literal) => {
        concat!(
            "vmla.f32 q8, ", $low, ", ", $a, "\n vmla.f32 q10, ", $low, ", ", $b, "\n",
            "vmla.f32 q12, ", $low, ", ", $c, "\n vmla.f32 q14, ", $low, ", ", $d, "\n",
            "vmla.f32 q9, ", $high, ", ", $a, "\n vmla.f32 q11, ", $high, ", ", $b, "\n",
            "vmla.f32 q13, ", $high, ", ", $c, "\n vmla.f32 q15, ", $high, ", ", $d,
        )
    };
}

/// Adds `depth` inputs of each of four pixels, times as many rows of 8 weights, to `sums`.
///
/// # Safety
/// The CPU must have NEON, and all those values must be readable.
#[unsafe(naked)]
pub unsafe extern "C" fn add_run_4x8(
    sums: *mut [[f32; 8]; 4],
    inputs: &[*const f32; 4],
    weights: *const f32,
    depth: usize,
) {
    naked_asm!(
        ".fpu neon",
        "push {{r4-r7}}",
        "vpush {{d8-d15}}",
        "ldm r1, {{r4-r7}}",
        "vldm r0, {{d16-d31}}",
        "subs r3, r3, #4",
        "blo 3f",
        "2:",
        "vld1.32 {{d8-d11}}, [r2]!",
        "vld1.32 {{d0-d1}}, [r4]!",
        "vld1.32 {{d2-d3}}, [r5]!",
        "vld1.32 {{d4-d5}}, [r6]!",
        "vld1.32 {{d6-d7}}, [r7]!",
        "vld1.32 {{d12-d15}}, [r2]!",
        step!("q4" "q5" x "d0[0]" "d2[0]" "d4[0]" "d6[0]"),
        "vld1.32 {{d8-d11}}, [r2]!",
        "pld [r2, #256]",
        step!("q6" "q7" x "d0[1]" "d2[1]" "d4[1]" "d6[1]"),
        "vld1.32 {{d12-d15}}, [r2]!",
        step!("q4" "q5" x "d1[0]" "d3[0]" "d5[0]" "d7[0]"),
        "subs r3, r3, #4",
        step!("q6" "q7" x "d1[1]" "d3[1]" "d5[1]" "d7[1]"),
        "bhs 2b",
        "3:",
        "adds r3, r3, #4",
        "beq 5f",
        "4:",
        "vld1.32 {{d8-d11}}, [r2]!",
        "vld1.32 {{d0[]}}, [r4]!",
        "vld1.32 {{d2[]}}, [r5]!",
        "vld1.32 {{d4[]}}, [r6]!",
        "vld1.32 {{d6[]}}, [r7]!",
        "subs r3, r3, #1",
        step!("q4" "q5" x "d0[0]" "d2[0]" "d4[0]" "d6[0]"),
        "bne 4b",
        "5:",
        "vstm r0, {{d16-d31}}",
        "vpop {{d8-d15}}",
        "pop {{r4-r7}}",
        "bx lr",
    )
}
