//! Operators that work element by element, with NumPy's broadcasting.

use dunnock_kernels::Activation;
use dunnock_runtime::DataType;
use dunnock_runtime::ops::{Binary, BinaryFunction, Cast, Unary, UnaryFunction, Where};

use super::{Builder, Sizes, symbolic};
use crate::Result;
use crate::dim::Dim;
use crate::graph::Value;

impl Builder {
    /// Applies a function that has no parameters.
    pub fn map(&mut self, function: UnaryFunction, x: Value) -> Result<Value> {
        self.unary(Unary { function, alpha: 0.0, beta: 0.0 }, x)
    }

    /// Applies a function to each element.
    pub fn unary(&mut self, unary: Unary, x: Value) -> Result<Value> {
        let input_type = self.data_type(x);
        let data_type = if unary.gives_bool() { DataType::Bool } else { input_type };
        self.elementwise(unary, [x], data_type, self.dims(x), |[x], symbols| {
            symbolic::unary(unary, x, input_type, symbols)
        })
    }

    /// `scale * x + shift`, for floats.
    pub fn affine(&mut self, x: Value, scale: f32, shift: f32) -> Result<Value> {
        let mut result = x;
        for (function, operand, neutral) in
            [(BinaryFunction::Mul, scale, 1.0), (BinaryFunction::Add, shift, 0.0)]
        {
            if operand != neutral {
                let operand = self.scalar(operand);
                result = self.binary(function, result, operand)?;
            }
        }
        Ok(result)
    }

    /// Limits `x` to `min..=max`; either may be infinite.
    pub fn clamp(&mut self, x: Value, min: f32, max: f32) -> Result<Value> {
        self.unary(Unary { function: UnaryFunction::Clamp, alpha: min, beta: max }, x)
    }

    /// Combines two tensors of one type.
    pub fn binary(&mut self, function: BinaryFunction, a: Value, b: Value) -> Result<Value> {
        use BinaryFunction as F;
        let input_type = self.common_type(&[a, b])?;
        let shape = broadcast(self.shape(a), self.shape(b))?;

        if function == F::Pow && shape == self.shape(a) {
            match self.as_scalar(b) {
                Some(1.0) => return Ok(a),
                Some(2.0) => return self.map(UnaryFunction::Square, a),
                Some(0.5) => return self.map(UnaryFunction::Sqrt, a),
                _ => {}
            }
        }
        let data_type = if function.compares() { DataType::Bool } else { input_type };
        self.elementwise(plain(function), [a, b], data_type, shape, |operands, symbols| {
            symbolic::binary(function, operands, input_type, symbols)
        })
    }

    /// `a + b`.
    pub fn add(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary(BinaryFunction::Add, a, b)
    }

    /// The sum of one or more tensors.
    pub fn sum(&mut self, terms: &[Value]) -> Result<Value> {
        let (&first, rest) =
            terms.split_first().ok_or_else(|| invalid!("it has nothing to add"))?;
        rest.iter().try_fold(first, |sum, &term| self.add(sum, term))
    }

    /// `a - b`.
    pub fn sub(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary(BinaryFunction::Sub, a, b)
    }

    /// `a * b`.
    pub fn mul(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary(BinaryFunction::Mul, a, b)
    }

    /// `a / b`.
    pub fn div(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary(BinaryFunction::Div, a, b)
    }

    /// Combines `x` with a number, which is given the type of `x`.
    pub fn with_scalar(
        &mut self,
        function: BinaryFunction,
        x: Value,
        number: f32,
    ) -> Result<Value> {
        let number = self.scalar_like(number, x)?;
        self.binary(function, x, number)
    }

    /// `yes` where `condition` holds, `no` elsewhere.
    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Result<Value> {
        ensure!(self.data_type(condition) == DataType::Bool, "the condition is not Boolean");
        let data_type = self.common_type(&[yes, no])?;
        let shape = broadcast(self.shape(condition), &broadcast(self.shape(yes), self.shape(no))?)?;
        if let Some(holds) = self.as_scalar(condition) {
            return self.expand(if holds == 0.0 { no } else { yes }, &shape);
        }
        self.elementwise(Where {}, [condition, yes, no], data_type, shape, |operands, _| {
            symbolic::select(operands)
        })
    }

    /// Converts each element to another type.
    pub fn cast(&mut self, x: Value, data_type: DataType) -> Result<Value> {
        let from = self.data_type(x);
        if from == data_type {
            return Ok(x);
        }
        self.elementwise(Cast {}, [x], data_type, self.dims(x), |[x], symbols| {
            symbolic::cast(x, [from, data_type], symbols)
        })
    }

    /// The type that all of `values` must have.
    pub fn common_type(&self, values: &[Value]) -> Result<DataType> {
        let first = self.data_type(values[0]);
        match values.iter().map(|&value| self.data_type(value)).find(|&other| other != first) {
            Some(other) => Err(invalid!("its operands mix {first} and {other}")),
            None => Ok(first),
        }
    }
}

/// The shape to which two others broadcast.
///
/// Sizes that differ only as expressions may still agree for the inputs given, so they pass here;
/// the runtime checks every layer again when the inputs are resized.
pub fn broadcast(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (size, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        *size = match (size.bounds(), other.bounds()) {
            _ if size == other => continue,
            (_, (1, 1)) => continue,
            ((1, 1), _) => other.clone(),
            ((2.., _), (2.., _)) => match super::agree(size, other) {
                Some(agreed) => agreed,
                None => {
                    return Err(invalid!("shapes {} and {} do not broadcast", Sizes(a), Sizes(b)));
                }
            },
            ((0, 0), (2.., _)) | ((2.., _), (0, 0)) => {
                return Err(invalid!("shapes {} and {} do not broadcast", Sizes(a), Sizes(b)));
            }
            ((2.., _) | (0, 0), _) => continue,
            (_, (2.., _) | (0, 0)) => other.clone(),
            _ => size.maximum(other) * size.minimum(1).minimum(other.minimum(1)),
        };
    }
    Ok(shape)
}

/// The operator that applies `function` and no activation.
pub(super) fn plain(function: BinaryFunction) -> Binary {
    Binary { function, activation: Activation::None }
}
