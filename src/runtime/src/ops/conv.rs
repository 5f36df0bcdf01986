//! Convolution of every kind, and with it the fully connected layer.

use dunnock_kernels::{Activation, Window};

record! {
    /// `activation(convolution(x) + bias + residual)`, on channels-last f32 or f16 images.
    ///
    /// Inputs: `x` `[N, H, W, I]`; weights `[O, I / groups, kh, kw]`, or `[I, O / groups, kh, kw]`
    /// if transposed; a bias `[O]`, which in a file is packed with the weights and so absent; an
    /// optional residual shaped as the output. Output: `[N, H', W', O]`, whose size implies the
    /// bottom and right pads. With [`Window::POINT`], `x` may have any rank, which makes this a
    /// fully connected layer.
    pub struct Conv {
        /// The sliding window.
        pub window: Window,
        /// The number of channel groups.
        pub groups: u32,
        /// Whether each input pixel is spread over a window of the output.
        pub transposed: bool,
        /// Applied last.
        pub activation: Activation,
    }
}

impl Conv {
    /// A plain convolution with no activation.
    pub const fn new(window: Window, groups: u32) -> Self {
        Self { window, groups, transposed: false, activation: Activation::None }
    }
}

impl crate::operator::Operator for Conv {
    fn check(&self, _: &crate::operator::Operands) -> Result<usize, crate::Fault> {
        Err(crate::Fault("it has no kernel"))
    }
    fn run(&self, _: &mut crate::operator::Context) -> Result<(), crate::Fault> {
        Err(crate::Fault("it has no kernel"))
    }
}
