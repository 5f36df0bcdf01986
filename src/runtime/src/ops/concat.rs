//! Joining tensors.

record! {
    /// Joins tensors along an axis.
    ///
    /// Inputs: one or more, of any one type, with the same sizes on the other axes. Output: the whole.
    pub struct Concat {
        /// The axis to join along.
        pub axis: u32,
    }
}

pending!(Concat);
