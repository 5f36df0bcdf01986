//! Reordering axes.

use crate::format::MAX_RANK;

record! {
    /// Reorders the axes of a tensor.
    ///
    /// Input: `x`, of any type. Output: its axis `i` is axis `permutation[i]` of `x`.
    pub struct Transpose {
        /// The input axis of each output axis. Entries beyond the rank are ignored.
        pub permutation: [u32; MAX_RANK],
    }
}

pending!(Transpose);
