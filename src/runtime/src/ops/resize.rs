//! Resampling images.

choice! {
    /// How a value between pixels is found.
    pub enum Interpolation {
        /// The nearest pixel.
        Nearest = 0,
        /// From two pixels on each axis.
        Linear = 1,
        /// From four pixels on each axis.
        Cubic = 2,
    }
}

choice! {
    /// Where output index `i` lies in the input. `length` is `scale` times the input's size, and
    /// may have a fraction that the output's size lacks.
    pub enum Coordinates {
        /// `(i + 0.5) / scale - 0.5`.
        HalfPixel = 0,
        /// Like `HalfPixel`, moved so that the centres agree when `length` has a fraction.
        HalfPixelSymmetric = 1,
        /// Like `HalfPixel`, but 0 in an output of one pixel.
        PytorchHalfPixel = 2,
        /// `i * (input - 1) / (length - 1)`.
        AlignCorners = 3,
        /// `i / scale`.
        Asymmetric = 4,
        /// `(i + 0.5) / scale`.
        HalfPixelUnshifted = 5,
        /// Like `AlignCorners`, across [`Resize::region`].
        Region = 6,
    }
}

choice! {
    /// Which pixel is the nearest.
    pub enum Rounding {
        /// The closer one, and the lower in a tie.
        HalfDown = 0,
        /// The closer one, and the higher in a tie.
        HalfUp = 1,
        /// The lower one.
        Floor = 2,
        /// The higher one.
        Ceil = 3,
    }
}

record! {
    /// Resamples the height and width of images. Start from [`Resize::new`].
    ///
    /// Input: `x [N, H, W, C]`, `F32` or for `Nearest` any type. Output: `[N, H', W', C]`.
    pub struct Resize {
        /// How values between pixels are found.
        pub interpolation: Interpolation,
        /// Where output pixels lie in the input.
        pub coordinates: Coordinates,
        /// For `Nearest`, which pixel that is.
        pub rounding: Rounding,
        /// The scale of the height and of the width. Zero means the output's size over the input's.
        pub scales: [f32; 2],
        /// For `Cubic`, the coefficient `a` of Keys' kernel, usually -0.75.
        pub cubic_coefficient: f32,
        /// Whether pixels outside the image have no weight, instead of repeating its edge.
        pub exclude_outside: bool,
        /// Whether shrinking widens the `Linear` or `Cubic` kernel to match.
        pub antialias: bool,
        /// For [`Coordinates::Region`], its start and end as fractions of the height, then of the width.
        pub region: [[f32; 2]; 2],
        /// For [`Coordinates::Region`], the value outside the image. It needs `F32`.
        pub outside: f32,
    }
}

impl Resize {
    /// Resizing to the output's size, with the usual values for all other parameters.
    pub const fn new(interpolation: Interpolation, coordinates: Coordinates) -> Self {
        Self {
            interpolation,
            coordinates,
            rounding: Rounding::HalfDown,
            scales: [0.0; 2],
            cubic_coefficient: -0.75,
            exclude_outside: false,
            antialias: false,
            region: [[0.0, 1.0]; 2],
            outside: 0.0,
        }
    }
}

pending!(Resize);
