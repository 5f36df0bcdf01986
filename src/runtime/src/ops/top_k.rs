//! The largest or smallest few elements along an axis.

record! {
    /// Finds the first `k` elements along an axis in sorted order. A tie goes to the lower index.
    ///
    /// Input: `x` (`F32` or an integer type). Outputs: the values, and their indices (`I32` or
    /// `I64`). Both have the shape of `x`, but for `k` on `axis`.
    pub struct TopK {
        /// The axis to search.
        pub axis: u32,
        /// Whether the largest come first, not the smallest.
        pub largest: bool,
    }
}

pending!(TopK);
