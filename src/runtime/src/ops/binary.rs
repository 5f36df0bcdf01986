//! Functions of two elements, with broadcasting.

use dunnock_kernels::Activation;

choice! {
    /// What [`Binary`] computes. All take `F32` and integers, except where types are named.
    ///
    /// Integers wrap on overflow, and an integer divided by zero gives zero.
    pub enum BinaryFunction {
        /// `a + b`.
        Add = 0,
        /// `a - b`.
        Sub = 1,
        /// `a * b`.
        Mul = 2,
        /// `a / b`. Integers round towards zero.
        Div = 3,
        /// `floor(a / b)`.
        FloorDiv = 4,
        /// The remainder with the sign of `b`.
        Mod = 5,
        /// The remainder with the sign of `a`.
        Fmod = 6,
        /// `a` to the power `b`.
        Pow = 7,
        /// The smaller.
        Min = 8,
        /// The larger.
        Max = 9,
        /// `a`, times `b` where it is negative.
        PRelu = 10,
        /// The angle of the point `(b, a)`; `F32` only.
        Atan2 = 11,
        /// `a == b`, as `Bool`; takes `Bool` too.
        Equal = 12,
        /// `a != b`, as `Bool`; takes `Bool` too.
        NotEqual = 13,
        /// `a < b`, as `Bool`. Swap the inputs for "greater".
        Less = 14,
        /// `a <= b`, as `Bool`.
        LessOrEqual = 15,
        /// And, of `Bool`s or of integers' bits.
        And = 16,
        /// Or, of `Bool`s or of integers' bits.
        Or = 17,
        /// Exclusive or, of `Bool`s or of integers' bits.
        Xor = 18,
        /// `a << b`; integers only.
        ShiftLeft = 19,
        /// `a >> b`; integers only.
        ShiftRight = 20,
    }
}

record! {
    /// Combines two tensors element by element.
    ///
    /// Inputs: `a` and `b`, of one type, which broadcast to the output's shape as in NumPy.
    /// Output: that type, or `Bool` for a comparison.
    pub struct Binary {
        /// The function.
        pub function: BinaryFunction,
        /// Applied to the result, which must then be `F32`.
        pub activation: Activation,
    }
}

pending!(Binary);
