//! A plan's tensors at certain values of its dimensions.

use super::{OUT_OF_RANGE, Plan};
use crate::format::{Layout, MAX_BYTES, REQUIRED_ALIGNMENT, Storage, TensorRecord};
use crate::tensor::TensorInfo;
use crate::{DataType, Fault, Quantization, Shape};

/// A plan at certain input sizes.
#[derive(Clone, Copy)]
pub struct Sizes<'a> {
    plan: &'a Plan<'a>,
    values: Option<&'a [i64]>,
}

impl<'a> Sizes<'a> {
    /// The plan with every input and count at its largest.
    pub fn largest(plan: &'a Plan<'a>) -> Self {
        Self { plan, values: None }
    }

    /// The plan with these values of its dimension table.
    pub fn new(plan: &'a Plan<'a>, values: &'a [i64]) -> Self {
        Self { plan, values: Some(values) }
    }

    /// The plan.
    pub fn plan(&self) -> &'a Plan<'a> {
        self.plan
    }

    /// Whether these are the sizes that the arena was planned for.
    pub fn is_largest(&self) -> bool {
        self.values.is_none()
    }

    /// The value of one entry of the dimension table.
    pub fn dim(&self, index: u32) -> Result<i64, Fault> {
        match self.values {
            Some(values) => values.get(index as usize).copied(),
            None => self.plan.dims.get(index as usize).map(|record| record.value),
        }
        .ok_or(OUT_OF_RANGE)
    }

    /// Describes a tensor, having checked that it fits the bytes reserved for it.
    pub fn tensor(&self, index: u32) -> Result<TensorInfo, Fault> {
        let record = self.plan.tensor(index)?;
        let data_type = DataType::from_code(record.data_type.into())?;
        let mut info = TensorInfo::dense(data_type, self.shape(record, data_type)?);
        info.storage = Storage::from_code(record.storage.into())?;
        info.layout = Layout::from_code(record.layout)?;
        info.quantization = (record.scale != 0.0)
            .then_some(Quantization { scale: record.scale, zero_point: record.zero_point });

        let room = match info.storage {
            Storage::Arena => self.plan.blob_bytes,
            Storage::Weights => self.plan.weights.len(),
            Storage::Band => {
                ensure!(record.stride == 0 && record.layout == 0, "a band is not plain");
                return Ok(info);
            }
        };
        let end = record.offset.checked_add(record.capacity);
        ensure!(end.is_some_and(|end| end <= room as u64), "a tensor lies outside its storage");
        info.offset = record.offset as usize;
        let mut bytes = info.bytes as u64;
        let mut alignment = data_type.size();
        if info.layout != Layout::Plain {
            ensure!(info.storage == Storage::Weights && record.stride == 0, "a blob is packed");
            (bytes, alignment) = (record.capacity, REQUIRED_ALIGNMENT);
            ensure!(bytes.is_multiple_of(4), "packed weights are not whole words");
        } else if record.stride != 0 && bytes != 0 {
            info.stride = record.stride as usize;
            ensure!(info.stride >= info.channels(), "a tensor's rows overlap");
            ensure!(info.stride <= MAX_BYTES / alignment, "a tensor's stride is too long");
            let gaps = (info.pixels() as u64 - 1) * (info.stride - info.channels()) as u64;
            bytes += gaps * data_type.size() as u64;
        }
        ensure!(info.offset.is_multiple_of(alignment), "a tensor is misaligned");
        ensure!(bytes <= record.capacity, "a tensor is larger than was planned");
        info.bytes = bytes as usize;
        Ok(info)
    }

    fn shape(&self, record: &TensorRecord, data_type: DataType) -> Result<Shape, Fault> {
        let dims = self.plan.words(record.shape)?;
        let mut shape = Shape::zeros(dims.len()).ok_or(Fault("a tensor has over 8 axes"))?;
        let mut bytes = data_type.size() as u64;
        for (size, &dim) in shape.iter_mut().zip(dims) {
            let value = u64::try_from(self.dim(dim)?).map_err(|_| Fault("a size is negative"))?;
            bytes = bytes.saturating_mul(value.max(1));
            ensure!(bytes <= MAX_BYTES as u64, over_limit!("a tensor is"));
            *size = value as usize;
        }
        Ok(shape)
    }
}
