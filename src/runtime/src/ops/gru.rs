//! Gated recurrent units.

use super::Unary;

record! {
    /// One direction of a GRU, whose input is already projected.
    ///
    /// ```text
    /// u, r = gate(x_ur + h G)
    /// n = candidate(x_n + (r h) C + b), or with linear_before_reset candidate(x_n + r (h C + b))
    /// h' = u h + (1 - u) n,             or with update_takes_candidate (1 - u) h + u n
    /// ```
    ///
    /// Inputs, `F32` but for `lengths`; all after the weights are optional:
    /// 0. `x [T, N, 3 H]`, biases included, in the order update, reset, candidate
    /// 1. `G [2 H, 1, 1, H]`, packed as a pointwise convolution's weights
    /// 2. `C [H, 1, 1, H]`, likewise
    /// 3. `lengths [N]` (`I32`): later steps of a sequence are passed over, and give zeros
    /// 4. the initial `h [N, H]`, zero if absent
    /// 5. `b [H]`
    ///
    /// Outputs: every step's `h`, as `[T, N, H]`; the final `h [N, H]`.
    pub struct Gru {
        /// Whether to start from the last step. Each result stays at its own step.
        pub reverse: bool,
        /// The function of the two gates, usually the sigmoid.
        pub gate: Unary,
        /// The function of the candidate, usually the hyperbolic tangent.
        pub candidate: Unary,
        /// Whether the reset gate applies after the product with `C`, as in PyTorch.
        pub linear_before_reset: bool,
        /// Whether an open update gate takes the candidate, as in PaddlePaddle's older layers.
        pub update_takes_candidate: bool,
        /// If positive, the limit on the magnitude of the arguments of `gate` and `candidate`.
        pub clip: f32,
    }
}

pending!(Gru);
