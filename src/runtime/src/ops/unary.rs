//! Functions of one element.

use super::prelude::*;
use core::f32::consts::FRAC_1_SQRT_2;
use dunnock_kernels::math::Function;
use dunnock_kernels::{Activation, activate, f16};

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

impl Unary {
    /// The function as one that another layer can apply to its own output, if it is one.
    pub fn as_activation(&self) -> Option<Activation> {
        let Self { alpha, beta, .. } = *self;
        Some(match self.function {
            UnaryFunction::Clamp => Activation::Clamp { min: alpha, max: beta },
            UnaryFunction::LeakyRelu => Activation::LeakyRelu(alpha),
            UnaryFunction::Sigmoid => Activation::Sigmoid,
            UnaryFunction::HardSigmoid => Activation::HardSigmoid { alpha, beta },
            UnaryFunction::Silu => Activation::Silu,
            UnaryFunction::HardSwish => Activation::HardSwish,
            UnaryFunction::Gelu => Activation::Gelu,
            UnaryFunction::Tanh => Activation::Tanh,
            _ => return None,
        })
    }

    /// Applies the function in place.
    pub fn apply(&self, isa: Isa, values: MatrixMut<f32>) {
        let function = match self.function {
            _ if let Some(activation) = self.as_activation() => {
                return activate(isa, activation, values);
            }
            UnaryFunction::Affine => Function::Affine(self.alpha, self.beta),
            UnaryFunction::Neg => Function::Affine(-1.0, -0.0),
            UnaryFunction::Abs => Function::Abs,
            UnaryFunction::Floor => Function::Floor,
            UnaryFunction::Round => Function::Round,
            UnaryFunction::Square => Function::Square,
            UnaryFunction::Sqrt => Function::Sqrt,
            UnaryFunction::Reciprocal => Function::Reciprocal,
            UnaryFunction::Exp => Function::Exp,
            UnaryFunction::Log => Function::Ln,
            UnaryFunction::Sin => Function::Sin,
            UnaryFunction::Cos => Function::Cos,
            UnaryFunction::Atan => Function::Atan,
            UnaryFunction::Erf => Function::Erf,
            UnaryFunction::GeluTanh => Function::GeluTanh,
            UnaryFunction::Mish => Function::Mish,
            _ => {
                return values
                    .into_rows()
                    .flatten()
                    .for_each(|value| *value = self.evaluate(*value));
            }
        };
        math::map(isa, function, values);
    }

    /// The function of one float, written as its formula.
    pub fn evaluate(&self, x: f32) -> f32 {
        use UnaryFunction as F;
        use libm::{expf, expm1f, log1pf, logf, sqrtf, tanhf};
        let Self { alpha, beta, .. } = *self;
        let softplus = || x.max(0.0) + log1pf(expf(-x.abs()));
        match self.function {
            F::Affine => alpha * x + beta,
            F::Abs => x.abs(),
            F::Neg => -x,
            F::Sign if x == 0.0 => 0.0,
            F::Sign => x.signum(),
            F::Floor => libm::floorf(x),
            F::Ceil => libm::ceilf(x),
            F::Round => libm::rintf(x),
            F::Square => x * x,
            F::Sqrt => sqrtf(x),
            F::Rsqrt => 1.0 / sqrtf(x),
            F::Reciprocal => 1.0 / x,
            F::Exp => expf(x),
            F::Log => logf(x),
            F::Erf => libm::erff(x),
            F::Sin => libm::sinf(x),
            F::Cos => libm::cosf(x),
            F::Tan => libm::tanf(x),
            F::Asin => libm::asinf(x),
            F::Acos => libm::acosf(x),
            F::Atan => libm::atanf(x),
            F::Sinh => libm::sinhf(x),
            F::Cosh => libm::coshf(x),
            F::Asinh => libm::asinhf(x),
            F::Acosh => libm::acoshf(x),
            F::Atanh => libm::atanhf(x),
            F::ThresholdedRelu if x > alpha => x,
            F::ThresholdedRelu | F::Not => 0.0,
            F::Elu => beta * if x > 0.0 { x } else { alpha * expm1f(x) },
            F::GeluTanh => {
                let inner =
                    core::f32::consts::FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044_715 * x * x * x);
                0.5 * x * (1.0 + tanhf(inner))
            }
            F::Softplus => softplus(),
            F::Softsign => x / (1.0 + x.abs()),
            F::Mish => x * tanhf(softplus()),
            F::ScaledTanh => alpha * tanhf(beta * x),
            F::IsNan => x.is_nan().into(),
            F::IsInf => x.is_infinite().into(),
            F::Clamp
            | F::LeakyRelu
            | F::Sigmoid
            | F::HardSigmoid
            | F::Silu
            | F::HardSwish
            | F::Gelu
            | F::Tanh => self.as_activation().unwrap_or_default().evaluate(x),
        }
    }

    fn evaluate_integer(&self, x: i64, data_type: DataType) -> Option<i64> {
        Some(match self.function {
            UnaryFunction::Not if data_type == DataType::Bool => 1 - x,
            UnaryFunction::Not => !x,
            UnaryFunction::Abs => x.wrapping_abs(),
            UnaryFunction::Neg => x.wrapping_neg(),
            UnaryFunction::Sign => x.signum(),
            UnaryFunction::Square => x.wrapping_mul(x),
            UnaryFunction::Clamp => x.max(self.alpha as i64).min(self.beta as i64),
            _ => return None,
        })
    }

    /// Whether its result is Boolean, whatever its operand is.
    pub fn gives_bool(&self) -> bool {
        matches!(self.function, UnaryFunction::IsNan | UnaryFunction::IsInf)
    }

    /// Applies a function that keeps the type.
    fn update(&self, isa: Isa, data_type: DataType, values: MatrixMut<u8>) {
        match data_type {
            DataType::F32 => self.apply(isa, values.cast()),
            DataType::F16 if HAS_HALF => {
                activate::<f16>(isa, self.as_activation().unwrap_or_default(), values.cast())
            }
            _ => values.into_rows().flat_map(|row| row.chunks_mut(data_type.size())).for_each(
                |value| {
                    let result =
                        self.evaluate_integer(Scalar::read(data_type, value).integer(), data_type);
                    Scalar::Integer(result.unwrap_or(0)).write(data_type, value);
                },
            ),
        }
    }
}

impl Operator for Unary {
    type State = ();

    fn accepts(&self) -> Accepts {
        if self.gives_bool() { Accepts::PLAIN } else { Accepts::ELEMENTWISE }
    }

    fn prepare(&self, layer: &mut Preparation) -> Result<Self::State, Fault> {
        let x = layer.input(0)?;
        let output = layer.output(0)?.of_type(if self.gives_bool() {
            DataType::Bool
        } else {
            x.data_type
        })?;
        let is_defined = match x.data_type {
            DataType::F32 => self.function != UnaryFunction::Not,
            DataType::F16 => self.as_activation().is_some(),
            other => self.evaluate_integer(0, other).is_some(),
        };
        ensure!(is_defined, TYPES);
        ensure!(x.shape == output.shape, SHAPES);
        check_linked(x.data_type)
    }

    fn run(&self, _: &(), context: &mut Context) -> Result<(), Fault> {
        let (isa, data_type) = (context.isa, context.outputs[0].data_type);
        if self.gives_bool() {
            let pairs =
                context.inputs.get(0).slice::<f32>().iter().zip(context.outputs[0].slice::<u8>());
            pairs.for_each(|(&x, flag)| *flag = self.evaluate(x) as u8);
        } else {
            update_rows(context, &|_, values| self.update(isa, data_type, values));
        }
        Ok(())
    }
}

impl Banded for Unary {
    fn reach(&self, _: usize, _: usize) -> Option<Reach> {
        (!self.gives_bool()).then_some(Reach::ELEMENT)
    }

    fn compute(&self, _: &(), band: Band) {
        let (isa, data_type) = (band.isa, band.layer.output().data_type);
        band.for_each_row(|input, mut output| {
            output.pixels.copy_from(input);
            self.update(isa, data_type, output.pixels);
        });
    }
}
