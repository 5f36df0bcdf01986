//! Arithmetic sequences.

record! {
    /// Computes `output[i] = start + i * step`.
    ///
    /// Inputs: `start` and `step`, one element each, both `F32` or of one integer type.
    /// Output: that type, with one axis, whose size says how many.
    pub struct Range {}
}

pending!(Range);
