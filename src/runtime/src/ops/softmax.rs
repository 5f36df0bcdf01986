//! Softmax and its logarithm.

record! {
    /// Computes `e^x` over its sum along an axis.
    ///
    /// Input: `x` (`F32`). Output: like `x`.
    pub struct Softmax {
        /// The axis to sum along.
        pub axis: u32,
        /// Whether to give the logarithm.
        pub log: bool,
    }
}

pending!(Softmax);
