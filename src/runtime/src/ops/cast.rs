//! Conversion between element types.

record! {
    /// Converts each element to the output's type.
    ///
    /// Input: `x`, of any type. Output: the same shape, of any type. A float becomes an integer by
    /// rounding towards zero, an integer too wide for its new type wraps, and anything but zero is true.
    pub struct Cast {}
}

pending!(Cast);
