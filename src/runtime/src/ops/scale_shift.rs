//! A multiply-add per channel: batch normalisation at inference.

use dunnock_kernels::Activation;

record! {
    /// Computes `activation(x * scale + shift)`.
    ///
    /// Inputs, all `F32`: `x [.., C]`; `scale` and `shift`, both `[C]` or both of one element.
    /// Output: like `x`.
    pub struct ScaleShift {
        /// Applied to the result.
        pub activation: Activation,
    }
}

pending!(ScaleShift);
