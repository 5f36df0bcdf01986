//! Long short-term memory.

use super::Unary;

record! {
    /// One direction of an LSTM, whose input is already projected. With `z = x + h W`, in four parts:
    ///
    /// ```text
    /// i = gate(z_i + p_i c)        c' = f c + i candidate(z_c)
    /// f = gate(z_f + p_f c)        h' = gate(z_o + p_o c') state(c')
    /// ```
    ///
    /// Inputs, `F32` but for `lengths`; all after the weights are optional:
    /// 0. `x [T, N, 4 H]`, biases included, in the order input, forget, candidate, output
    /// 1. `W [4 H, 1, 1, H]`, packed as a pointwise convolution's weights
    /// 2. `lengths [N]` (`I32`): later steps of a sequence are passed over, and give zeros
    /// 3. the initial `h [N, H]`, zero if absent
    /// 4. the initial `c [N, H]`, zero if absent
    /// 5. the peepholes `p [3, H]`, in the order input, forget, output
    ///
    /// Outputs: every step's `h`, as `[T, N, H]`; the final `h [N, H]`; the final `c [N, H]`.
    pub struct Lstm {
        /// Whether to start from the last step. Each result stays at its own step.
        pub reverse: bool,
        /// The function of the three gates, usually the sigmoid.
        pub gate: Unary,
        /// The function of the candidate, usually the hyperbolic tangent.
        pub candidate: Unary,
        /// The function of the cell state, usually the hyperbolic tangent.
        pub state: Unary,
        /// If positive, the limit on the magnitude of the arguments of `gate` and `candidate`.
        pub clip: f32,
    }
}

pending!(Lstm);
