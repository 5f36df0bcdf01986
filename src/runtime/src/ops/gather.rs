//! Reading at indices that another tensor holds.
//!
//! Indices are `I32` or `I64`. A negative one counts from the end; one out of range fails the run.

use super::prelude::*;
use crate::format::MAX_RANK;

record! {
    /// Takes whole slices along an axis.
    ///
    /// Inputs: `data [B.., P.., A, S..]` of any type, where `A` is `axis`; `indices [B.., I..]`.
    /// Output: `[B.., P.., I.., S..]`.
    pub struct Gather {
        /// The axis of `data` that the indices run along.
        pub axis: u32,
        /// The number of leading axes `B` that `data` and `indices` share.
        pub batch_axes: u32,
    }
}

record! {
    /// Takes single elements: `output[i, j, k] = data[i, indices[i, j, k], k]` for axis 1.
    ///
    /// Inputs: `data`, of any type; `indices`, of the same rank and no larger on the other axes.
    /// Output: the shape of `indices`.
    pub struct GatherElements {
        /// The axis of `data` that the indices run along.
        pub axis: u32,
    }
}

record! {
    /// Takes slices named by tuples of indices.
    ///
    /// Inputs: `data [B.., A1..Ak, S..]`, of any type; `indices [B.., I.., k]`.
    /// Output: `[B.., I.., S..]`.
    pub struct GatherNd {
        /// The number of leading axes `B` that `data` and `indices` share.
        pub batch_axes: u32,
    }
}

/// Checks that `data` and the output have one type, and that the output's sizes are `parts` in a row.
fn check_output(layer: &Operands, parts: [&[usize]; 3]) -> Result<usize, Fault> {
    let output = layer.output(0)?.of_type(layer.input(0)?.data_type)?;
    ensure!(parts.into_iter().flatten().eq(output.shape.iter()), SHAPES);
    Ok(0)
}

impl Operator for Gather {
    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let (data, indices) = (layer.input(0)?.shape, check_indices(layer.input(1)?)?.shape);
        let (axis, batch) = (self.axis as usize, self.batch_axes as usize);
        ensure!(batch <= axis && axis < data.len() && indices.starts_with(&data[..batch]), SHAPES);
        check_output(layer, [&data[..axis], &indices[batch..], &data[axis + 1..]])
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let (data, indices) = (context.inputs.get(0)?, context.inputs.get(1)?);
        let [outer, length, inner] = around_axis(&data, self.axis)?;
        let batches: usize = data.shape[..self.batch_axes as usize].iter().product();
        let (count, bytes) = (indices.elements() / batches, inner * data.data_type.size());
        for (position, slice) in
            context.outputs[0].slice::<u8>().chunks_exact_mut(bytes).enumerate()
        {
            let block = position / count;
            let index = indices.get(block / (outer / batches) * count + position % count).integer();
            slice.copy_from_slice(
                &data.slice()[(block * length + resolve_index(index, length)?) * bytes..][..bytes],
            );
        }
        Ok(())
    }
}

/// Checks that `indices` can name single elements of `data` along `axis`.
pub(super) fn check_elements(
    data: &TensorInfo,
    indices: TensorInfo,
    axis: u32,
) -> Result<(), Fault> {
    let fits = |other: usize| other == axis as usize || indices.shape[other] <= data.shape[other];
    around_axis(data, axis)?;
    ensure!(check_indices(indices)?.rank() == data.rank() && (0..data.rank()).all(fits), SHAPES);
    Ok(())
}

/// Visits each position in `indices`, with the offset of the element that it names.
pub(super) fn for_each_element(
    data: &TensorInfo,
    indices: Tensor,
    axis: u32,
    visit: &mut dyn FnMut(usize, usize),
) -> Result<(), Fault> {
    let (mut view, axis, mut outcome) = (View::of(data), axis as usize, Ok(()));
    let step = core::mem::take(&mut view.strides[axis]) as usize;
    Grid::new(&indices.shape, [View::of(&indices), view]).for_each(&mut |[position, start]| {
        match resolve_index(indices.get(position).integer(), data.shape[axis]) {
            Ok(index) => visit(position, start + index * step),
            Err(fault) => outcome = Err(fault),
        }
    });
    outcome
}

impl Operator for GatherElements {
    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        check_elements(&layer.input(0)?, layer.input(1)?, self.axis)?;
        check_output(layer, [&layer.input(1)?.shape, &[], &[]])
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let (data, output) = (context.inputs.get(0)?, &mut context.outputs[0]);
        for_each_element(&data, context.inputs.get(1)?, self.axis, &mut |position, at| {
            output.set(position, data.get(at))
        })
    }
}

/// The position among `sizes` that tuple number `tuple` of `indices` names.
pub(super) fn resolve_tuple(
    indices: Tensor,
    tuple: usize,
    sizes: &[usize],
) -> Result<usize, Fault> {
    sizes.iter().enumerate().try_fold(0, |position, (axis, &size)| {
        Ok(position * size
            + resolve_index(indices.get(tuple * sizes.len() + axis).integer(), size)?)
    })
}

impl Operator for GatherNd {
    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let (data, indices) = (layer.input(0)?.shape, check_indices(layer.input(1)?)?.shape);
        let (&named, outer) = indices.split_last().ok_or(Fault(SHAPES))?;
        let batch = (self.batch_axes as usize).min(MAX_RANK + 1);
        ensure!(batch + named <= data.len() && outer.starts_with(&data[..batch]), SHAPES);
        check_output(layer, [outer, &data[batch + named..], &[]])
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let (data, indices) = (context.inputs.get(0)?, context.inputs.get(1)?);
        let (batch, rest) = data.shape.split_at(self.batch_axes as usize);
        let (named, inner) = rest.split_at(indices.channels());
        let [batches, slices, inner] =
            [batch, named, inner].map(|sizes| sizes.iter().product::<usize>());
        let (tuples, bytes) = (indices.pixels() / batches, inner * data.data_type.size());
        for (tuple, slice) in context.outputs[0].slice::<u8>().chunks_exact_mut(bytes).enumerate() {
            let position = tuple / tuples * slices + resolve_tuple(indices, tuple, named)?;
            slice.copy_from_slice(&data.slice()[position * bytes..][..bytes]);
        }
        Ok(())
    }
}
