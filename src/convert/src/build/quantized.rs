//! Moving between floats and the integers that stand for them.

use std::sync::Arc;

use dunnock_runtime::DataType;
use dunnock_runtime::ops::{Dequantize, Op, Quantize};

use crate::dim::Dim;
use crate::graph::{Graph, Value};
use crate::{Result, Tensor};

/// The steps on which a dequantised constant's elements lie: each is `scale * (q - zero_point)`
/// for an integer `q`, which rounding therefore recovers.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    /// One scale, or one for each position along `axis`.
    pub scales: Vec<f32>,
    /// As many as the scales.
    pub zero_points: Vec<i32>,
    /// Zero if there is one scale.
    pub axis: usize,
    /// The type of `q`.
    pub data_type: DataType,
}

impl Graph {
    /// `round(x / scale) + zero_point` as `I8` or `U8`. Several scales run along `axis`.
    pub fn quantize(
        &mut self,
        x: Value,
        scale: Value,
        zero_point: Option<Value>,
        axis: i64,
        data_type: DataType,
    ) -> Result<Value> {
        if !matches!(data_type, DataType::I8 | DataType::U8) {
            return Err(unsupported!("it quantises to {data_type}, not to int8 or uint8"));
        }
        let (axis, inputs) = self.quantization_operands(x, scale, zero_point, axis)?;
        self.layer(Quantize { axis: axis as u32 }, &inputs, Vec::new(), data_type, self.dims(x))
    }

    /// `(x - zero_point) * scale`. Several scales run along `axis`.
    ///
    /// A constant becomes a float constant that remembers its [`Grid`].
    pub fn dequantize(
        &mut self,
        x: Value,
        scale: Value,
        zero_point: Option<Value>,
        axis: i64,
    ) -> Result<Value> {
        let (axis, inputs) = self.quantization_operands(x, scale, zero_point, axis)?;
        let constants: Option<Vec<_>> = inputs.iter().map(|&input| self.constant(input)).collect();
        let Some(constants) = constants else {
            let op = Dequantize { axis: axis as u32 };
            return self.layer(op, &inputs, Vec::new(), DataType::F32, self.dims(x));
        };
        let scales = constants[1].to_f32s()?;
        let zero_points = match constants.get(2) {
            Some(points) => points.to_i64s()?.into_iter().map(|point| point as i32).collect(),
            None => vec![0; scales.len()],
        };
        let grid = Grid { scales, zero_points, axis, data_type: self.data_type(x) };
        let floats = self.add_constant(grid.dequantize(constants[0])?);
        self[floats].grid = Some(Arc::new(grid));
        Ok(floats)
    }

    /// The axis, then `x` with vectors of its scales and of its zero points.
    fn quantization_operands(
        &mut self,
        x: Value,
        scale: Value,
        zero_point: Option<Value>,
        axis: i64,
    ) -> Result<(usize, Vec<Value>)> {
        let count = [self.elements(scale)];
        let axis = if count[0] == 1 { 0 } else { self.axis(x, axis)? };
        ensure!(
            count[0] == 1 || super::agree(&count[0], &self.shape(x)[axis]).is_some(),
            "{} scales do not suit axis {axis}",
            count[0]
        );
        let mut inputs = vec![x, self.reshape(scale, &count)?];
        if let Some(zero_point) = zero_point {
            let zero_points = self.reshape(zero_point, &[self.elements(zero_point)])?;
            inputs.push(self.broadcast_to(zero_points, &count)?);
        }
        Ok((axis, inputs))
    }

    /// Gives `moved` the grid of `x`, which `op` rearranged, if its axis can be followed.
    pub(super) fn carry_grid(&mut self, op: &Op, x: Value, moved: Value) {
        let Some(grid) = self[x].grid.clone() else { return };
        let (before, after) = (self.shape(x), self.shape(moved));
        let span = |shape: &[Dim], axis: usize| {
            (shape[..axis].iter().product::<Dim>(), shape[axis].clone())
        };
        let mut axes = 0..after.len();
        let axis = match op {
            Op::Transpose(_) | Op::Reshape(_) | Op::Slice(_) if grid.scales.len() == 1 => Some(0),
            Op::Transpose(op) => axes.find(|&axis| op.permutation[axis] as usize == grid.axis),
            Op::Reshape(_) => axes.find(|&axis| span(after, axis) == span(before, grid.axis)),
            _ => None,
        };
        self[moved].grid = axis.map(|axis| Arc::new(Grid { axis, ..Grid::clone(&grid) }));
    }
}

impl Grid {
    fn dequantize(&self, integers: &Tensor) -> Result<Tensor> {
        let run: usize = integers.shape().iter().skip(self.axis + 1).product();
        let steps = self.scales.iter().zip(&self.zero_points).cycle();
        let mut floats = Vec::with_capacity(integers.len());
        for (run, (scale, &zero_point)) in integers.to_i64s()?.chunks(run.max(1)).zip(steps) {
            floats.extend(run.iter().map(|q| q.wrapping_sub(zero_point.into()) as f32 * scale));
        }
        Tensor::new(integers.shape(), &floats)
    }
}
