//! Max and average pooling.

use dunnock_kernels::Window;

choice! {
    /// What a pooling window yields.
    pub enum PoolKind {
        /// The largest value inside the image.
        Max = 0,
        /// The mean of the values inside the image.
        Average = 1,
        /// Their sum, over the number of taps inside the padded image.
        AverageWithPadding = 2,
    }
}

record! {
    /// Pools each channel of `x` `[N, H, W, C]` into `[N, H', W', C]`, in f32 or f16.
    pub struct Pool {
        /// What a window yields.
        pub kind: PoolKind,
        /// The sliding window.
        pub window: Window,
        /// The bottom and right pads, which only [`PoolKind::AverageWithPadding`] reads.
        pub pad_end: [u32; 2],
    }
}

impl crate::operator::Operator for Pool {
    fn check(&self, _: &crate::operator::Operands) -> Result<usize, crate::Fault> {
        Err(crate::Fault("it has no kernel"))
    }
    fn run(&self, _: &mut crate::operator::Context) -> Result<(), crate::Fault> {
        Err(crate::Fault("it has no kernel"))
    }
}
