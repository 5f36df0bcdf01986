//! Broadcasting as a copy.

record! {
    /// Repeats a tensor along axes of size 1, as NumPy broadcasts.
    ///
    /// Input: `x`, of any type. Output: the same type, in a shape that `x` broadcasts to.
    pub struct Expand {}
}

pending!(Expand);
