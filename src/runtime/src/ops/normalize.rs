//! Layer, instance, group and RMS normalisation, which differ only in their axes.

record! {
    /// Computes `(x - mean) / sqrt(variance + epsilon) * scale + bias`, with statistics over `axes`.
    ///
    /// Inputs, all `F32`: `x`; optionally `scale`; optionally `bias`. The shape of each of those is
    /// that of the last one or more axes of `x`. Output: like `x`.
    ///
    /// Group normalisation of an image is `x [N, H * W, G, C / G]` with axes 1 and 3, and `scale [G, C / G]`.
    pub struct Normalize {
        /// Bit `i` is set if the statistics span axis `i`. With neighbours merged, the set must be
        /// the last axis, one other, or the last and the third from last.
        pub axes: u32,
        /// Added to the variance.
        pub epsilon: f32,
        /// Whether the mean is taken to be zero.
        pub rms: bool,
    }
}

pending!(Normalize);
