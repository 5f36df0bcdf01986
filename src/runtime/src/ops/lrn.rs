//! Local response normalisation, across channels.

record! {
    /// Computes `x / (bias + scale * s)^power`, where `s` sums the squares of `size` channels that
    /// start `(size - 1) / 2` before that of `x`, as far as they exist.
    ///
    /// Input: `x [.., C]` (`F32`). Output: like `x`.
    pub struct Lrn {
        /// The number of channels in a sum.
        pub size: u32,
        /// The sum's factor. It is not divided by `size` again.
        pub scale: f32,
        /// Added to the scaled sum.
        pub bias: f32,
        /// The exponent.
        pub power: f32,
    }
}

pending!(Lrn);
