//! Borders around a tensor.

choice! {
    /// What [`Pad`] puts around `a b c`.
    pub enum PadMode {
        /// `v v | a b c | v v`.
        Constant = 0,
        /// `c b | a b c | b a`.
        Reflect = 1,
        /// `a a | a b c | c c`.
        Edge = 2,
        /// `b c | a b c | a b`.
        Wrap = 3,
        /// `b a | a b c | c b`.
        Symmetric = 4,
    }
}

record! {
    /// Adds elements before and after each axis. A negative amount crops, before any padding.
    ///
    /// Inputs: `x`, of any type; optionally the constant (one element of that type; if absent, zero,
    /// or the zero point of a quantised output). Extents: the amount before each axis.
    /// Output: the same type and rank; its shape gives the amounts after.
    pub struct Pad {
        /// What the new elements are.
        pub mode: PadMode,
    }
}

pending!(Pad);
