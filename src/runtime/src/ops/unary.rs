//! Functions of one element.

choice! {
    /// What [`Unary`] computes. All take `F32`, except where another type is named.
    pub enum UnaryFunction {
        /// `alpha * x + beta`.
        Affine = 0,
        /// `|x|`; integers too.
        Abs = 1,
        /// `-x`; integers too.
        Neg = 2,
        /// -1, 0 or 1; integers too.
        Sign = 3,
        /// The largest integer not above `x`.
        Floor = 4,
        /// The smallest integer not below `x`.
        Ceil = 5,
        /// The nearest integer, ties to even.
        Round = 6,
        /// `x * x`; integers too.
        Square = 7,
        /// The square root.
        Sqrt = 8,
        /// `1 / sqrt(x)`.
        Rsqrt = 9,
        /// `1 / x`.
        Reciprocal = 10,
        /// `e^x`.
        Exp = 11,
        /// The natural logarithm.
        Log = 12,
        /// The error function.
        Erf = 13,
        /// The sine.
        Sin = 14,
        /// The cosine.
        Cos = 15,
        /// The tangent.
        Tan = 16,
        /// The inverse sine.
        Asin = 17,
        /// The inverse cosine.
        Acos = 18,
        /// The inverse tangent.
        Atan = 19,
        /// The hyperbolic sine.
        Sinh = 20,
        /// The hyperbolic cosine.
        Cosh = 21,
        /// The hyperbolic tangent.
        Tanh = 22,
        /// The inverse hyperbolic sine.
        Asinh = 23,
        /// The inverse hyperbolic cosine.
        Acosh = 24,
        /// The inverse hyperbolic tangent.
        Atanh = 25,
        /// `min(max(x, alpha), beta)`; integers too.
        Clamp = 26,
        /// `x`, times `alpha` where it is negative.
        LeakyRelu = 27,
        /// `x` where it is above `alpha`, otherwise 0.
        ThresholdedRelu = 28,
        /// `beta * x` where `x` is positive, otherwise `beta * alpha * (e^x - 1)`: ELU and SELU.
        Elu = 29,
        /// `1 / (1 + e^-x)`.
        Sigmoid = 30,
        /// `clamp(alpha * x + beta, 0, 1)`.
        HardSigmoid = 31,
        /// `x * sigmoid(x)`.
        Silu = 32,
        /// `x * clamp(x / 6 + 1 / 2, 0, 1)`.
        HardSwish = 33,
        /// `x * (1 + erf(x / sqrt 2)) / 2`.
        Gelu = 34,
        /// GELU's approximation by a hyperbolic tangent.
        GeluTanh = 35,
        /// `ln(1 + e^x)`.
        Softplus = 36,
        /// `x / (1 + |x|)`.
        Softsign = 37,
        /// `x * tanh(softplus(x))`.
        Mish = 38,
        /// `alpha * tanh(beta * x)`.
        ScaledTanh = 39,
        /// The negation of a `Bool`, or the complement of an integer's bits. Not for floats.
        Not = 40,
        /// Whether `x` is NaN, as `Bool`.
        IsNan = 41,
        /// Whether `x` is infinite, as `Bool`.
        IsInf = 42,
    }
}

record! {
    /// Applies a function to each element.
    ///
    /// Input: `x`. Output: the same shape, and the same type unless the function gives `Bool`.
    pub struct Unary {
        /// The function.
        pub function: UnaryFunction,
        /// Its first parameter, or zero.
        pub alpha: f32,
        /// Its second parameter, or zero.
        pub beta: f32,
    }
}

pending!(Unary);
