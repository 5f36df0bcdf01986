//! Moving between floats and the integers that stand for them.

use dunnock_runtime::ops::{
    BinaryFunction, Dequantize, DynamicRange, Lookup, Quantize, UnaryFunction,
};
use dunnock_runtime::{DataType, Quantization};

use super::{Builder, constant_shape};
use crate::dim::Dim;
use crate::graph::{Kind, Value};
use crate::tensor::Number;
use crate::{Result, Tensor};

/// A scale and perhaps a zero point for each block of positions along an axis. On the other axes they
/// have the sizes of the tensor.
#[derive(Clone, Copy)]
pub struct BlockGrid {
    pub scale: Value,
    pub zero_point: Option<Value>,
    pub axis: i64,
    pub block: usize,
}

impl Builder {
    /// `round(x / scale) + zero_point` as integers of 8 or 16 bits. Several scales run along `axis`.
    pub fn quantize(
        &mut self,
        x: Value,
        scale: Value,
        zero_point: Option<Value>,
        axis: i64,
        data_type: DataType,
    ) -> Result<Value> {
        limits(data_type)?;
        let (axis, inputs) = self.quantization_operands(x, scale, zero_point, axis)?;
        let integers =
            self.layer(Quantize { axis }, &inputs, Vec::new(), data_type, self.dims(x))?;
        self.record_grid(integers, scale, zero_point);
        Ok(integers)
    }

    /// `(x - zero_point) * scale`. Several scales run along `axis`.
    pub fn dequantize(
        &mut self,
        mut x: Value,
        scale: Value,
        mut zero_point: Option<Value>,
        axis: i64,
    ) -> Result<Value> {
        if let Some(unflipped) = self.flipped_from(x)
            && let Some(zero) = zero_point.and_then(|zero| self.flipped_from(zero))
        {
            x = unflipped;
            zero_point = Some(zero);
        }
        let (axis, inputs) = self.quantization_operands(x, scale, zero_point, axis)?;
        let ones = vec![1; self.rank(x)];
        if !ones.is_empty() && self.are_stored_weights(&inputs) {
            let mut along = |grid: Value| self.along(grid, x, axis.into());
            let grids = inputs[1..].iter().copied().map(&mut along).collect::<Result<Vec<_>>>()?;
            return self.dequantize_weights(x, &grids, &ones);
        }
        self.record_grid(x, scale, zero_point);
        self.layer(Dequantize { axis }, &inputs, Vec::new(), DataType::F32, self.dims(x))
    }

    /// Like [`quantize`](Self::quantize), in blocks.
    pub fn quantize_blocks(&mut self, x: Value, grid: BlockGrid, to: DataType) -> Result<Value> {
        let [low, high] = limits(to)?;
        let scale = self.spread_blocks(grid.scale, x, grid)?;
        let steps = self.binary(BinaryFunction::Div, x, scale)?;
        let mut steps = self.map(UnaryFunction::Round, steps)?;
        if let Some(zero) = grid.zero_point {
            let zero = self.spread_blocks(zero, x, grid)?;
            steps = self.add(steps, zero)?;
        }
        let limited = self.clamp(steps, low, high)?;
        self.cast(limited, to)
    }

    /// Like [`dequantize`](Self::dequantize), in blocks. The zero points may be floats.
    pub fn dequantize_blocks(&mut self, x: Value, grid: BlockGrid) -> Result<Value> {
        let grids: Vec<_> = [grid.scale].into_iter().chain(grid.zero_point).collect();
        if self.are_stored_weights(&[x, grid.scale])
            && grids.iter().all(|&x| self.constant(x).is_some())
        {
            let mut blocks = vec![1; self.rank(x)];
            blocks[self.axis(x, grid.axis)?] = grid.block;
            return self.dequantize_weights(x, &grids, &blocks);
        }
        let mut steps = self.cast(x, DataType::F32)?;
        if let Some(zero) = grid.zero_point {
            let zero = self.spread_blocks(zero, x, grid)?;
            steps = self.sub(steps, zero)?;
        }
        let scale = self.spread_blocks(grid.scale, x, grid)?;
        self.mul(steps, scale)
    }

    /// Limits bytes to what 4 bits hold. A constant is then stored in those.
    pub fn saturate_to_nibbles(&mut self, bytes: Value) -> Result<Value> {
        let data_type = self.data_type(bytes);
        let (number, low) =
            if data_type == DataType::I8 { (Number::I4, -8.0) } else { (Number::U4, 0.0) };
        let reals = self.cast(bytes, DataType::F32)?;
        let limited = self.clamp(reals, low, low + 15.0)?;
        let limited = self.cast(limited, data_type)?;
        let narrow = self.constant(limited).map(|tensor| tensor.stored_as(number)).transpose()?;
        Ok(narrow.map_or(limited, |narrow| self.add_constant(narrow)))
    }

    /// The scales and the `I8` zero points that cover equal runs of `x`, as many as `shape` holds.
    pub fn dynamic_range(&mut self, x: Value, shape: &[Dim]) -> Result<[Value; 2]> {
        self.float_type(&[x])?;
        let outputs = [DataType::F32, DataType::I8].map(|data_type| (data_type, shape.to_vec()));
        self.layer_with(DynamicRange {}, &[Some(x)], Vec::new(), outputs)
    }

    /// Moves bytes between `I8` and `U8`, which differ by 128.
    pub fn flip_sign(&mut self, x: Value) -> Result<Value> {
        if let Some(source) = self.flipped_from(x) {
            return Ok(source);
        }
        let other = if self.data_type(x) == DataType::I8 { DataType::U8 } else { DataType::I8 };
        let table = self.add_constant(Tensor::from_bytes(other, &[256], &flipping_table())?);
        self.layer(Lookup {}, &[x, table], Vec::new(), other, self.dims(x))
    }

    /// Tells users of a port of 16-bit integers what they stand for. Bytes wait for the quantiser.
    fn record_grid(&mut self, integers: Value, scale: Value, zero_point: Option<Value>) {
        let scale = self.as_scalar(scale).filter(|scale| scale.is_normal() && *scale > 0.0);
        let zero = zero_point.map_or(Some(0.0), |zero| self.as_scalar(zero));
        if let (2, Some(scale), Some(zero)) = (self.data_type(integers).size(), scale, zero) {
            self[integers].quantization = Some(Quantization { scale, zero_point: zero as i32 });
        }
    }

    /// The bytes that `x` is with their sign bits flipped, which moves them between `I8` and `U8`.
    pub fn flipped_from(&self, x: Value) -> Option<Value> {
        let node = self.producer(x).filter(|node| matches!(node.kind, Kind::Lookup(_)))?;
        let flips = self.constant(node.input(1)?)?.bytes() == flipping_table();
        node.input(0).filter(|&source| flips && self.data_type(source) != self.data_type(x))
    }

    /// Lets the layers that read these weights round their inputs to 8 bits, as the source asks.
    pub fn with_rounded_inputs(&mut self, weights: Value) -> Value {
        let marked = self.constant(weights).map(Tensor::with_rounded_inputs);
        marked.map_or(weights, |marked| self.add_constant(marked))
    }

    /// Whether these are constants: narrow integers, float scales, and any zero points like the integers.
    fn are_stored_weights(&self, inputs: &[Value]) -> bool {
        inputs.iter().all(|&input| self.constant(input).is_some())
            && self.constant(inputs[0]).is_some_and(|x| x.number().midpoint().is_some())
            && self.data_type(inputs[1]) == DataType::F32
            && inputs.get(2).is_none_or(|&zero| self.data_type(zero) == self.data_type(inputs[0]))
    }

    /// Weights stay the integers that they are. `grids` are the scales, then any zero points.
    fn dequantize_weights(&mut self, x: Value, grids: &[Value], blocks: &[usize]) -> Result<Value> {
        let grid = |index: usize| self.constant(*grids.get(index)?);
        let integers = self.constant(x).ok_or_else(|| invalid!("its weights are not constants"))?;
        let reals = integers.dequantized(grid(0), grid(1), blocks)?;
        Ok(self.add_constant(reals))
    }

    /// A float for each element of `x`, from one for each block.
    fn spread_blocks(&mut self, values: Value, x: Value, grid: BlockGrid) -> Result<Value> {
        let axis = self.axis(x, grid.axis)?;
        let Some(sizes) = constant_shape(&self.shape(x)[axis..=axis]) else {
            return Err(unsupported!("the axis that it cuts into blocks must have a fixed size"));
        };
        let blocks = sizes[0].div_ceil(grid.block);
        ensure!(
            self.rank(values) == self.rank(x) && self.shape(values)[axis] == Dim::from(blocks),
            "it needs {blocks} scales along axis {axis}"
        );
        let indices: Vec<_> = (0..sizes[0]).map(|at| (at / grid.block) as i32).collect();
        let indices = self.add_constant(Tensor::vector(&indices));
        let values = self.cast(values, DataType::F32)?;
        self.gather(values, indices, axis as i64, 0)
    }

    /// The axis, then `x` with vectors of its scales and of its zero points.
    fn quantization_operands(
        &mut self,
        x: Value,
        scale: Value,
        zero_point: Option<Value>,
        axis: i64,
    ) -> Result<(u32, Vec<Value>)> {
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
        Ok((axis as u32, inputs))
    }
}

fn flipping_table() -> [u8; 256] {
    std::array::from_fn(|bits| bits as u8 ^ 0x80)
}

/// The least and the greatest integer of a type that floats can be quantised to.
fn limits(data_type: DataType) -> Result<[f32; 2]> {
    Ok(match data_type {
        DataType::I8 => [i8::MIN, i8::MAX].map(f32::from),
        DataType::U8 => [u8::MIN, u8::MAX].map(f32::from),
        DataType::I16 => [i16::MIN, i16::MAX].map(f32::from),
        DataType::U16 => [u16::MIN, u16::MAX].map(f32::from),
        _ => return Err(unsupported!("it quantises to {data_type}, not to 4, 8 or 16 bits")),
    })
}
