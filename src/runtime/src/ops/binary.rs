//! Functions of two elements, with broadcasting.

use super::prelude::*;
use crate::banded::fits_beside;
use dunnock_kernels::Activation;
use dunnock_kernels::math::Arithmetic;
use dunnock_kernels::{Element, f16};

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
        /// The smaller, or NaN if either is.
        Min = 8,
        /// The larger, or NaN if either is.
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

impl BinaryFunction {
    /// The function as a vector kernel knows it, if one does.
    pub fn arithmetic(self) -> Option<Arithmetic> {
        Some(match self {
            Self::Add => Arithmetic::Add,
            Self::Sub => Arithmetic::Sub,
            Self::Mul => Arithmetic::Mul,
            Self::Div => Arithmetic::Div,
            Self::Min => Arithmetic::Min,
            Self::Max => Arithmetic::Max,
            Self::PRelu => Arithmetic::PRelu,
            _ => return None,
        })
    }

    /// Whether its result is Boolean, whatever its operands are.
    pub fn compares(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual | Self::Less | Self::LessOrEqual)
    }

    /// The function of two elements of one type, unless it does not take that type.
    pub(super) fn evaluate(self, a: Scalar, b: Scalar) -> Option<Scalar> {
        Some(match (self, a, b) {
            (Self::Equal, ..) => (a == b).into(),
            (Self::NotEqual, ..) => (a != b).into(),
            (Self::Less, ..) => (a < b).into(),
            (Self::LessOrEqual, ..) => (a <= b).into(),
            (Self::Min, ..) if b < a || b.is_nan() => b,
            (Self::Max, ..) if b > a || b.is_nan() => b,
            (Self::Min | Self::Max, ..) => a,
            (_, Scalar::Integer(a), Scalar::Integer(b)) => Scalar::Integer(self.of_integers(a, b)?),
            _ => Scalar::Float(self.of_floats(a.float(), b.float())?),
        })
    }

    fn of_floats(self, a: f32, b: f32) -> Option<f32> {
        Some(match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::FloorDiv => libm::floorf(a / b),
            Self::Fmod => libm::fmodf(a, b),
            Self::Mod => match libm::fmodf(a, b) {
                0.0 => 0.0f32.copysign(b),
                rest if (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest,
            },
            Self::Pow => libm::powf(a, b),
            Self::PRelu => a * if a < 0.0 { b } else { 1.0 },
            Self::Atan2 => libm::atan2f(a, b),
            _ => return None,
        })
    }

    fn of_integers(self, a: i64, b: i64) -> Option<i64> {
        let rounds_up = || a.checked_rem(b).is_some_and(|rest| rest != 0 && (rest < 0) != (b < 0));
        let bits = u32::try_from(b).unwrap_or(u32::MAX);
        Some(match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div | Self::FloorDiv | Self::Mod | Self::Fmod if b == 0 => 0,
            Self::Div => a.wrapping_div(b),
            Self::FloorDiv => a.wrapping_div(b) - i64::from(rounds_up()),
            Self::Fmod => a.wrapping_rem(b),
            Self::Mod => a.wrapping_rem(b) + if rounds_up() { b } else { 0 },
            Self::Pow if a.unsigned_abs() == 1 => a.pow((b & 1) as u32),
            Self::Pow if b < 0 => 0,
            Self::Pow => a.wrapping_pow(bits),
            Self::PRelu => a.wrapping_mul(if a < 0 { b } else { 1 }),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a.unbounded_shl(bits),
            Self::ShiftRight => a.unbounded_shr(bits),
            _ => return None,
        })
    }
}

impl Binary {
    /// Runs the vector kernel on each plane of a walk over `a`, `b` and the output.
    fn run_vectors<'a, T: Element>(
        &self,
        arithmetic: Arithmetic,
        walk: Walk,
        context: &mut Context<'a>,
    ) {
        let a = context.inputs.optional(0);
        let b = context.inputs.get(1);
        let isa = context.isa;
        let [mut rows, mut columns] = walk.plane();
        // One long row is cut into several, for the threads to share.
        if rows.size() == 1 && columns.size().is_multiple_of(256) {
            rows = Axis::new(columns.size() / 256, columns.steps().map(|step| step * 256));
            columns = Axis::new(256, columns.steps());
        }
        let output = context.outputs[0].slice::<T>();
        walk.for_each_plane(&mut |starts| {
            let stride = rows.steps()[2] as usize;
            let plane =
                MatrixMut::new(&mut output[starts[2]..], rows.size(), columns.size(), stride);
            share_rows(&mut context.workers, plane.cast(), 1, &|first, part, _| {
                let operand = |tensor: Tensor<'a>, index: usize| {
                    let width = if columns.steps()[index] == 0 { 1 } else { columns.size() };
                    let stride = rows.steps()[index] as usize;
                    let values = &tensor.slice()[starts[index] + first * stride..];
                    Matrix::<T>::new(values, part.rows(), width, stride)
                };
                let a = a.map(|a| operand(a, 0));
                math::combine(isa, arithmetic, a, operand(b, 1), self.activation, part.cast());
            });
        });
    }

    fn run_scalars(&self, walk: Walk, context: &mut Context) {
        let a = context.inputs.optional(0);
        let b = context.inputs.get(1);
        let output = &mut context.outputs[0];
        walk.for_each(&mut |[left, right, at]| {
            let left = a.map_or_else(|| output.get(at), |a| a.get(left));
            let result = match self.function.evaluate(left, b.get(right)).unwrap_or(left) {
                Scalar::Float(value) => Scalar::Float(self.activation.evaluate(value)),
                integer => integer,
            };
            output.set(at, result);
        });
    }

    fn compute_as<T: Element>(&self, band: Band) {
        let (isa, layer, arithmetic) =
            (band.isa, band.layer, self.function.arithmetic().expect("it is banded"));
        band.for_each_row(|a, output| {
            let output = output.cast::<T>();
            let b = layer.beside(1, &output).expect("`prepare` found it");
            math::combine(isa, arithmetic, Some(a.cast()), b, self.activation, output.pixels);
        });
    }
}

impl Operator for Binary {
    type State = (KeptGrid, Option<Arithmetic>);

    fn accepts(&self) -> Accepts {
        Accepts { in_place: !self.function.compares(), ..Accepts::STRIDED }
    }

    fn prepare(&self, layer: &mut Preparation) -> Result<Self::State, Fault> {
        let (a, output) = (layer.input(0)?, layer.output(0)?);
        let b = layer.input(1)?.of_type(a.data_type)?;
        let one = if a.data_type.is_float() { Scalar::Float(1.0) } else { Scalar::Integer(1) };
        output.of_type(if self.function.compares() { DataType::Bool } else { a.data_type })?;
        ensure!(self.function.evaluate(one, one).is_some(), TYPES);
        ensure!(self.activation == Activation::None || output.data_type.is_float(), TYPES);
        check_broadcast(&a, &output)?;
        check_broadcast(&b, &output)?;
        check_linked(output.data_type)?;
        let [a, b] = [a, b].map(|operand| View::broadcast(&operand, output.rank()));
        let grid = Grid::new(&output.shape, &[a, b, View::of(&output)]);
        let is_contiguous = grid.walk().plane()[1].steps().iter().all(|&step| step <= 1);
        Ok((grid.keep(layer)?, self.function.arithmetic().filter(|_| is_contiguous)))
    }

    fn run(&self, &(grid, vectors): &Self::State, context: &mut Context) -> Result<(), Fault> {
        let walk = grid.walk(&context.inputs);
        match (vectors, context.outputs[0].data_type) {
            (Some(arithmetic), DataType::F32) => self.run_vectors::<f32>(arithmetic, walk, context),
            (Some(arithmetic), DataType::F16) if HAS_HALF => {
                self.run_vectors::<f16>(arithmetic, walk, context)
            }
            _ => self.run_scalars(walk, context),
        }
        Ok(())
    }
}

impl Banded for Binary {
    fn reach(&self, _: usize, _: usize) -> Option<Reach> {
        self.function.arithmetic().map(|_| Reach::ELEMENT)
    }

    fn check_band(&self, layer: &Operands) -> Result<(), Fault> {
        let output = layer.output(0)?;
        ensure!(output.data_type.is_float() && fits_beside(&layer.input(1)?, &output), SHAPES);
        check_alike(&layer.input(0)?, &output)
    }

    fn compute(&self, _: &Self::State, band: Band) {
        match band.layer.output().data_type {
            DataType::F16 if HAS_HALF => self.compute_as::<f16>(band),
            _ => self.compute_as::<f32>(band),
        }
    }
}
