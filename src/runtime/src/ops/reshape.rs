//! The same elements under another shape.

record! {
    /// Copies a tensor, which costs nothing in place.
    ///
    /// Input: `x`, of any type. Output: the same type and number of elements.
    pub struct Reshape {}
}

pending!(Reshape);
