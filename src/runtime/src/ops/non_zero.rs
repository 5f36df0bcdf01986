//! The positions of true elements.

record! {
    /// Lists the indices of the elements that are not zero, in row-major order.
    ///
    /// Input: `x` (`F32`, an integer type or `Bool`). Output: `[count, rank of x]` (`I64`). The
    /// layer sets `count`, whose bound must be at least the number of elements.
    pub struct NonZero {}
}

pending!(NonZero);
