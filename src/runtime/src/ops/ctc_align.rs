//! The collapsing step of CTC decoding, as a layer.

record! {
    /// Drops the repeats, then the blanks, from sequences of classes.
    ///
    /// Input: `classes [N, T]` (`I32` or `I64`). Output: `[count]`, of that type: what is left of
    /// each sequence, one after another. The layer sets `count`, whose bound must be at least `N * T`.
    pub struct CtcAlign {
        /// The class that stands for no label.
        pub blank: u32,
        /// Whether a class that equals the one before it is dropped.
        pub merge_repeated: bool,
    }
}

pending!(CtcAlign);
