//! Sampling images at positions that another tensor holds.

use super::Interpolation;

choice! {
    /// What [`GridSample`] finds outside the image.
    pub enum Border {
        /// Zero.
        Zeros = 0,
        /// The nearest edge.
        Edge = 1,
        /// The image, mirrored at its limits.
        Reflect = 2,
    }
}

record! {
    /// Samples an image at given points.
    ///
    /// Inputs, both `F32`: `x [N, H, W, C]`; `grid [N, H', W', 2]`, the horizontal and then the
    /// vertical position, from -1 to 1. Output: `[N, H', W', C]`.
    pub struct GridSample {
        /// How values between pixels are found.
        pub interpolation: Interpolation,
        /// What lies outside the image.
        pub border: Border,
        /// Whether -1 and 1 are the centres of the outer pixels, not their outer edges.
        pub align_corners: bool,
    }
}

pending!(GridSample);
