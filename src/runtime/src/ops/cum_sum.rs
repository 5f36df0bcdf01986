//! Running totals.

record! {
    /// Sums each element with those before it on an axis.
    ///
    /// Input: `x` (`F32` or an integer type). Output: like `x`.
    pub struct CumSum {
        /// The axis to sum along.
        pub axis: u32,
        /// Whether each total leaves out the element at its own index.
        pub exclusive: bool,
        /// Whether to start from the end.
        pub reverse: bool,
    }
}

pending!(CumSum);
