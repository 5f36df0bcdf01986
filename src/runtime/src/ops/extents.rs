//! Sizes as data.

record! {
    /// Writes its extents into a tensor.
    ///
    /// No inputs. Extents: one for each element. Output: `I32` or `I64`, of any shape.
    pub struct Extents {}
}

pending!(Extents);
