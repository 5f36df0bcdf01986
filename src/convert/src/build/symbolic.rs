//! Small tensors whose elements are expressions over the input sizes.
//!
//! Exporters compute shapes with ordinary operators, as in Shape -> Gather -> Mul -> Concat ->
//! Reshape. When a size is a range these do not fold to constants, so the builder evaluates them on
//! [`Dim`]s. The result is an ordinary value, which also works as data: an `Extents` node, cast if it
//! is Boolean or float, and divided by another such if it has a fraction.

use dunnock_runtime::DataType;
use dunnock_runtime::ops::{BinaryFunction, Cast, Extents, Op};

use super::constant_shape;
use super::elementwise::plain;
use super::fraction::Fraction;
use crate::Result;
use crate::Tensor;
use crate::dim::Dim;
use crate::graph::{Graph, Value};

/// The most elements that are followed symbolically: pads for the largest rank, with room to spare.
const MAX_ELEMENTS: usize = 64;

impl Graph {
    /// A tensor of any type that holds `elements`, which for `Bool` must be 0 or 1.
    pub fn sizes(
        &mut self,
        elements: Vec<Dim>,
        data_type: DataType,
        shape: &[Dim],
    ) -> Result<Value> {
        let known: Option<Vec<i64>> = elements.iter().map(Dim::as_constant).collect();
        if let (Some(known), Some(shape)) = (known, constant_shape(shape)) {
            let integers = self.add_constant(Tensor::new(&shape, &known)?);
            return self.cast(integers, data_type);
        }
        let stored = if data_type == DataType::I32 { DataType::I32 } else { DataType::I64 };
        let integers = self.layer(Extents {}, &[], elements, stored, shape.to_vec())?;
        if stored == data_type {
            return Ok(integers);
        }
        self.layer(Cast {}, &[integers], Vec::new(), data_type, shape.to_vec())
    }

    /// An `I64` vector of `elements`: the result of a Shape operator.
    pub fn size_vector(&mut self, elements: &[Dim]) -> Result<Value> {
        self.sizes(elements.to_vec(), DataType::I64, &[elements.len().into()])
    }

    /// The elements of `x`, if they are whole numbers that depend on nothing but sizes.
    pub fn as_sizes(&self, x: Value) -> Option<Vec<Dim>> {
        if let Some(tensor) = self.constant(x) {
            return Some(tensor.to_i64s().ok()?.into_iter().map(Dim::from).collect());
        }
        let mut node = self.producer(x)?;
        if let Op::Cast(_) = node.op {
            node = self.producer(node.inputs[0]?)?;
        }
        matches!(node.op, Op::Extents(_)).then(|| node.extents.clone())
    }

    /// The elements of a small `x`, if they are fractions that depend on nothing but sizes.
    pub fn as_fractions(&self, x: Value) -> Option<Vec<Fraction>> {
        let count = small_count(self.shape(x))?;
        if let Some(sizes) = self.as_sizes(x) {
            return Some(sizes.into_iter().map(Fraction::from).collect());
        }
        if let Some(tensor) = self.constant(x) {
            return tensor.to_f32s().ok()?.into_iter().map(Fraction::nearest).collect();
        }
        let node = self.producer(x).filter(|_| self.data_type(x) == DataType::F32)?;
        if node.op != plain(BinaryFunction::Div).into() {
            return None;
        }
        let part =
            |slot: usize| self.as_sizes(node.inputs[slot]?).filter(|part| part.len() == count);
        let parts = part(0)?.into_iter().zip(part(1)?);
        parts.map(|(numerator, denominator)| Fraction::new(numerator, denominator)).collect()
    }

    /// Applies `function` to the broadcast elements of `operands`, if they can be followed
    /// symbolically, are not all constants, and `function` has an answer for each.
    pub(super) fn evaluate<const N: usize>(
        &mut self,
        operands: [Value; N],
        data_type: DataType,
        shape: &[Dim],
        function: impl Fn([&Fraction; N]) -> Option<Fraction>,
    ) -> Result<Option<Value>> {
        let Some(count) = small_count(shape).filter(|_| self.are_symbolic(&operands)) else {
            return Ok(None);
        };
        let mut columns = Vec::new();
        for operand in operands {
            let expanded = self.expand(operand, shape)?;
            let Some(column) = self.as_fractions(expanded) else { return Ok(None) };
            columns.push(column);
        }
        let row = |index: usize| function(std::array::from_fn(|column| &columns[column][index]));
        match (0..count).map(row).collect() {
            Some(results) => self.fractions(results, data_type, shape),
            None => Ok(None),
        }
    }

    /// Adds a layer that only moves elements, and follows them if they are symbolic: the layer is
    /// then folded on each element's number, and the numbers are looked up.
    pub(super) fn movement(
        &mut self,
        op: impl Into<Op>,
        inputs: &[Value],
        extents: Vec<Dim>,
        shape: Vec<Dim>,
    ) -> Result<Value> {
        let (op, data_type) = (op.into(), self.data_type(inputs[0]));
        if small_count(&shape).is_some()
            && let Some((numbered, elements)) = self.number_elements(&op, inputs)
        {
            let numbers =
                self.layer(op, &numbered, extents.clone(), DataType::I64, shape.clone())?;
            if let Some(numbers) = self.constant(numbers).and_then(|numbers| numbers.to_i64s().ok())
            {
                let moved = numbers.iter().map(|&number| elements[number as usize].clone());
                if let Some(result) = self.fractions(moved.collect(), data_type, &shape)? {
                    return Ok(result);
                }
            }
        }
        match (op, self.constant(inputs[0]), constant_shape(&shape)) {
            (Op::Reshape(_), Some(tensor), Some(shape)) => {
                Ok(self.add_constant(tensor.reshaped(&shape)?))
            }
            _ => self.layer(op, inputs, extents, data_type, shape),
        }
    }

    /// Replaces the data among symbolic `inputs` by indices into a list of all their elements.
    fn number_elements(
        &mut self,
        op: &Op,
        inputs: &[Value],
    ) -> Option<(Vec<Value>, Vec<Fraction>)> {
        let is_data = |slot: usize| slot != 1 || matches!(op, Op::Concat(_));
        let data: Vec<_> = (0..inputs.len()).filter(|&s| is_data(s)).map(|s| inputs[s]).collect();
        if !self.are_symbolic(&data) {
            return None;
        }
        let (mut numbered, mut elements) = (inputs.to_vec(), Vec::new());
        for (_, input) in numbered.iter_mut().enumerate().filter(|&(slot, _)| is_data(slot)) {
            let first = elements.len() as i64;
            elements.extend(self.as_fractions(*input)?);
            let numbers: Vec<i64> = (first..elements.len() as i64).collect();
            *input = self
                .add_constant(Tensor::new(&constant_shape(self.shape(*input))?, &numbers).ok()?);
        }
        Some((numbered, elements))
    }

    /// Whether all of `values` can be followed, and folding constants would not do.
    pub(super) fn are_symbolic(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.constant(value).is_none())
            && values.iter().all(|&value| self.as_fractions(value).is_some())
    }

    /// A tensor of `elements`, unless one has overflowed or does not suit the type.
    pub(super) fn fractions(
        &mut self,
        elements: Vec<Fraction>,
        data_type: DataType,
        shape: &[Dim],
    ) -> Result<Option<Value>> {
        let (numerators, denominators): (Vec<_>, Vec<_>) =
            elements.into_iter().map(Fraction::into_parts).unzip();
        let limits = match data_type {
            DataType::F32 | DataType::I64 => i64::MIN..=i64::MAX,
            DataType::I32 => i32::MIN.into()..=i32::MAX.into(),
            DataType::Bool => 0..=1,
            _ => return Ok(None),
        };
        let fits = |dim: &Dim| {
            let (low, high) = dim.bounds();
            dim.is_valid() && limits.contains(&low) && limits.contains(&high)
        };
        if !numerators.iter().chain(&denominators).all(fits) {
            return Ok(None);
        }
        let whole = self.sizes(numerators, data_type, shape)?;
        if denominators.iter().all(|denominator| *denominator == 1) {
            return Ok(Some(whole));
        }
        let operands = [whole, self.sizes(denominators, data_type, shape)?];
        let divide = plain(BinaryFunction::Div);
        self.layer(divide, &operands, Vec::new(), data_type, shape.to_vec()).map(Some)
    }
}

fn small_count(shape: &[Dim]) -> Option<usize> {
    shape.iter().product::<Dim>().as_usize().filter(|&count| count <= MAX_ELEMENTS)
}
