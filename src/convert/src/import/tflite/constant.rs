//! Decoding constants: half floats, packed nibbles, sparse storage and quantisation.

use dunnock_runtime::DataType;
use dunnock_runtime::format::MAX_RANK;

use super::flatbuffer::Table;
use super::schema::{ElementType, TensorInfo};
use crate::{Result, Tensor};

/// The most that a sparse tensor may grow by. Pruning keeps a few weights in a hundred.
const MAX_GROWTH: usize = 4096;

/// The dense elements of a constant. Quantised ones stay integers.
pub fn decode(info: &TensorInfo) -> Result<Tensor> {
    let data_type = info.element.data_type()?;
    ensure!(info.shape.len() <= MAX_RANK, "it has more than {MAX_RANK} axes");
    let count = info.shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
    let count = count.ok_or_else(|| invalid!("its size overflows"))?;
    if info.element == ElementType::I4 {
        let nibbles = info.data.iter().flat_map(|&pair| [(pair << 4) as i8 >> 4, pair as i8 >> 4]);
        return Tensor::new(&info.shape, &nibbles.take(count).collect::<Vec<_>>());
    }
    if info.element == ElementType::I16 {
        let widened = info.data.as_chunks().0.iter().map(|&bytes| i16::from_le_bytes(bytes).into());
        return Tensor::new(&info.shape, &widened.collect::<Vec<i32>>());
    }
    if info.element == ElementType::COMPLEX {
        return Err(unsupported!("complex constants are not supported"));
    }
    let stored = if info.element == ElementType::F16 { DataType::F16 } else { data_type };
    let levels = info.sparsity.tables(2, Level::read)?;
    let tensor = if levels.is_empty() {
        Tensor::from_bytes(stored, &info.shape, info.data)?
    } else {
        Tensor::from_bytes(stored, &info.shape, &densify(info, &levels, count, stored.size())?)?
    };
    if stored == data_type { Ok(tensor) } else { Tensor::new(&info.shape, &tensor.to_f32s()?) }
}

/// The real numbers that a decoded constant stands for, if it is quantised.
pub fn dequantize(info: &TensorInfo, integers: &Tensor) -> Result<Option<Tensor>> {
    let (scales, shape) = (&info.scales, &info.shape);
    if scales.is_empty() {
        return Ok(None);
    }
    // Some converters give a bias the axis of its weights.
    let axis = if shape.len() == 1 { 0 } else { info.scale_axis };
    let run: usize = match scales.len() {
        1 => usize::MAX,
        count if shape.get(axis) == Some(&count) => shape[axis + 1..].iter().product(),
        count => return Err(invalid!("its {count} scales do not suit axis {axis}")),
    };
    let real = |(position, integer): (usize, i64)| {
        let channel = position / run % scales.len();
        let zero = info.zero_points.get(channel).or(info.zero_points.first()).copied().unwrap_or(0);
        (integer.saturating_sub(zero) as f64 * f64::from(scales[channel])) as f32
    };
    let reals: Vec<_> = integers.to_i64s()?.into_iter().enumerate().map(real).collect();
    Tensor::new(shape, &reals).map(Some)
}

/// How one axis of a sparse tensor is stored.
enum Level {
    Dense(usize),
    /// Row `r` of the levels before has the `indices` from `segments[r]` to `segments[r + 1]`.
    Compressed {
        segments: Vec<usize>,
        indices: Vec<usize>,
    },
}

impl Level {
    fn read(metadata: Table) -> Result<Self> {
        let numbers = |field: usize| -> Result<Vec<usize>> {
            let holder = metadata.table(field + 1)?;
            Ok(match metadata.scalar::<u8>(field)? {
                1 => holder.vector::<u32>(0)?.into_iter().map(|number| number as usize).collect(),
                2 => holder.vector::<u16>(0)?.into_iter().map(usize::from).collect(),
                _ => holder.vector::<u8>(0)?.into_iter().map(usize::from).collect(),
            })
        };
        Ok(match metadata.flag(0)? {
            false => Self::Dense(metadata.scalar::<u32>(1)? as usize),
            true => Self::Compressed { segments: numbers(2)?, indices: numbers(4)? },
        })
    }
}

fn densify(info: &TensorInfo, levels: &[Level], count: usize, size: usize) -> Result<Vec<u8>> {
    let limit = info.data.len().saturating_mul(MAX_GROWTH).clamp(1 << 20, 1 << 30);
    ensure!(count <= limit / size, "it is too large for the few elements that it stores");
    let mut dense = vec![0; count * size];
    let (order, blocked) = (info.sparsity.vector(0)?, info.sparsity.vector(1)?);
    let offsets =
        (count > 0).then(|| stored_offsets(&info.shape, levels, &order, &blocked)).flatten();
    let offsets = offsets.filter(|offsets| offsets.len() * size == info.data.len());
    let offsets = offsets.ok_or_else(|| invalid!("its sparse indices do not suit its shape"))?;
    for (offset, element) in offsets.into_iter().zip(info.data.chunks_exact(size)) {
        dense[offset * size..][..size].copy_from_slice(element);
    }
    Ok(dense)
}

/// Where each stored element belongs in a dense tensor that is not empty.
///
/// Level `i` runs along axis `order[i]`. Axes from the rank on lie inside blocks, which are cut from
/// the axes that `blocked` lists.
fn stored_offsets(
    shape: &[usize],
    levels: &[Level],
    order: &[u32],
    blocked: &[u32],
) -> Option<Vec<usize>> {
    let mut sorted = order.to_vec();
    sorted.sort_unstable();
    let rank = shape.len() + blocked.len();
    if levels.len() != rank || rank > 2 * MAX_RANK || !sorted.into_iter().eq(0..rank as u32) {
        return None;
    }
    let extent_and_stride = |axis: usize| (shape[axis], shape[axis + 1..].iter().product());
    let mut axes: Vec<(usize, usize)> = (0..shape.len()).map(extent_and_stride).collect();
    for &axis in blocked {
        let level = order.iter().position(|&inner| inner as usize == axes.len())?;
        let Level::Dense(block) = levels[level] else { return None };
        let (extent, stride) = *axes.get(axis as usize)?;
        if !extent.is_multiple_of(block) {
            return None;
        }
        axes[axis as usize] = (extent / block, stride * block);
        axes.push((block, stride));
    }

    let mut offsets = vec![0];
    for (level, &axis) in levels.iter().zip(order) {
        let (extent, stride) = axes[axis as usize];
        let mut deeper = Vec::new();
        for (row, offset) in offsets.iter().enumerate() {
            match level {
                Level::Dense(_) => deeper.extend((0..extent).map(|index| offset + index * stride)),
                Level::Compressed { segments, indices } => {
                    let present = indices.get(*segments.get(row)?..*segments.get(row + 1)?)?;
                    if present.len() > extent || present.iter().any(|&index| index >= extent) {
                        return None;
                    }
                    deeper.extend(present.iter().map(|index| offset + index * stride));
                }
            }
        }
        offsets = deeper;
    }
    Some(offsets)
}
