//! Sums, means, extremes and products over sets of axes.

choice! {
    /// How [`Reduce`] combines elements. Over no elements it gives the operation's identity.
    pub enum Reduction {
        /// The sum.
        Sum = 0,
        /// The mean. Integers round towards zero.
        Mean = 1,
        /// The largest; "any" for `Bool`.
        Max = 2,
        /// The smallest; "all" for `Bool`.
        Min = 3,
        /// The product.
        Product = 4,
    }
}

record! {
    /// Combines the elements along some axes.
    ///
    /// Input: `x` (`F32`, an integer type or `Bool`). Output: the same type and rank, with size 1
    /// on the reduced axes.
    pub struct Reduce {
        /// How elements are combined.
        pub reduction: Reduction,
        /// Bit `i` is set if axis `i` is reduced.
        pub axes: u32,
    }
}

pending!(Reduce);
