//! The position of an extreme along an axis.

record! {
    /// Finds the index of the largest or the smallest element along an axis.
    ///
    /// Input: `x` (`F32`, an integer type or `Bool`). Output: `I32` or `I64`, of the same rank,
    /// with size 1 on `axis`.
    pub struct ArgReduce {
        /// The axis to search.
        pub axis: u32,
        /// Whether to find the largest, not the smallest.
        pub largest: bool,
        /// Whether a tie goes to the last index, not the first.
        pub last: bool,
    }
}

pending!(ArgReduce);
