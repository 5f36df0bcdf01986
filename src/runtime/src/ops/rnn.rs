//! Elman's recurrent layer.

use super::Unary;

record! {
    /// One direction of `h' = activation(x + h W)`, whose input is already projected.
    ///
    /// Inputs, `F32` but for `lengths`; all after the weights are optional:
    /// 0. `x [T, N, H]`, biases included
    /// 1. `W [H, 1, 1, H]`, packed as a pointwise convolution's weights
    /// 2. `lengths [N]` (`I32`): later steps of a sequence are passed over, and give zeros
    /// 3. the initial `h [N, H]`, zero if absent
    ///
    /// Outputs: every step's `h`, as `[T, N, H]`; the final `h [N, H]`.
    pub struct Rnn {
        /// Whether to start from the last step. Each result stays at its own step.
        pub reverse: bool,
        /// The function, usually the hyperbolic tangent.
        pub activation: Unary,
        /// If positive, the limit on the magnitude of its argument.
        pub clip: f32,
    }
}

pending!(Rnn);
