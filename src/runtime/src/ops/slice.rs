//! Regularly spaced parts of a tensor.

record! {
    /// Computes `output[i, ..] = x[start + i * step, ..]` on every axis.
    ///
    /// Input: `x`, of any type. Extents: the start of each axis, then the step of each axis. Starts
    /// count from the front, steps may be negative, and every index must lie inside `x`.
    /// Output: the same type and rank; its shape says how many elements to take.
    pub struct Slice {}
}

pending!(Slice);
