//! Conversion between real values and the integers that stand for them.

record! {
    /// Computes `round(x / scale) + zero_point`, rounding ties to even and saturating.
    ///
    /// Inputs: `x` (`F32`); `scale` (`F32`), of one element or one for each index of `axis`;
    /// optionally `zero_point`, of the output's type, with as many elements as `scale`.
    /// Output: the shape of `x`, as `I8` or `U8`.
    pub struct Quantize {
        /// The axis that a `scale` of several elements runs along.
        pub axis: u32,
    }
}

record! {
    /// Computes `(x - zero_point) * scale`.
    ///
    /// Inputs: `x` (`I8`, `U8` or `I32`); `scale` (`F32`), of one element or one for each index of
    /// `axis`; optionally `zero_point`, of the type of `x`, with as many elements as `scale`.
    /// Output: the shape of `x`, as `F32`.
    pub struct Dequantize {
        /// The axis that a `scale` of several elements runs along.
        pub axis: u32,
    }
}

pending!(Quantize);

pending!(Dequantize);
