//! The verifier. What passes it cannot make a kernel leave its buffers.
//!
//! It reads the tables only, never the weights. The checks on layers depend on the input sizes, so
//! a resize repeats them.

use crate::banded::Chain;
use crate::format::{ALIGNMENT, DimKind, Layout, MAX_BYTES, MAX_OUTPUTS, NONE, Storage};
use crate::operator::Operands;
use crate::plan::{Layer, Plan, Sizes};
use crate::tensor::TensorInfo;
use crate::{DataType, Error, Fault};

/// What running a plan takes.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// Scratch bytes for each thread, a multiple of [`ALIGNMENT`].
    pub scratch: usize,
    pub flops: u64,
}

/// Checks what does not depend on the input sizes.
pub fn check_tables(plan: &Plan) -> Result<(), Fault> {
    for (index, record) in plan.dims.iter().enumerate() {
        let derived = record.derive(|at| plan.dims[..index].get(at).map(|dim| dim.value))?;
        ensure!(derived.is_none_or(|value| value == record.value), "a dimension is inconsistent");
        if record.is(DimKind::Input) || record.is(DimKind::Count) {
            let range = i64::from(record.left)..=MAX_BYTES as i64;
            ensure!(range.contains(&record.value), "a dimension's range is empty or too long");
        }
    }
    for port in plan.inputs {
        for &dim in plan.words(plan.tensor(port.tensor)?.shape)? {
            let record = plan.dims.get(dim as usize);
            let given =
                record.is_some_and(|dim| dim.is(DimKind::Constant) || dim.is(DimKind::Input));
            ensure!(given, "an input's size is derived from others");
        }
    }
    ensure!(str::from_utf8(plan.labels).is_ok(), "its labels are not UTF-8");
    Ok(())
}

/// Checks every port, state and layer at these sizes.
pub fn check_sizes(sizes: Sizes) -> Result<Demand, Error> {
    let plan = sizes.plan();
    let mut demand = Demand::default();
    for first in plan.steps() {
        let step = check_step(sizes, first)?;
        demand.scratch = demand.scratch.max(step.scratch);
        demand.flops = demand.flops.saturating_add(step.flops);
    }
    check_ports(sizes)?;
    Ok(demand)
}

pub fn check_ports(sizes: Sizes) -> Result<(), Fault> {
    let plan = sizes.plan();
    let dense_in = |tensor: u32, storage: Storage| {
        let info = sizes.tensor(tensor)?;
        let plain = info.layout == Layout::Plain && info.is_dense();
        ensure!(plain && info.storage == storage, "a port or a state is not a plain tensor");
        Ok(info)
    };
    for port in plan.inputs.iter().chain(plan.outputs) {
        dense_in(port.tensor, Storage::Arena)?;
    }
    for state in plan.states {
        let initial = dense_in(state.initial, Storage::Weights)?;
        let fits = dense_in(state.tensor, Storage::Arena)?.bytes == initial.bytes;
        ensure!(fits, "a state differs in size from its initial value");
    }
    Ok(())
}

/// Checks the layer at `first`, and those chained to it.
pub fn check_step(sizes: Sizes, first: usize) -> Result<Demand, Error> {
    let plan = sizes.plan();
    let blame = |fault| plan.blame(first, fault);
    let head = plan.layer(first).map_err(blame)?;
    let last = first.saturating_add(head.chained);
    let tail = plan.layer(last).map_err(blame)?;
    let mut demand = Demand::default();
    for index in first..=last {
        let check = || {
            let layer = plan.layer(index)?;
            check_storage(sizes, &layer, &tail, index > first, index < last)?;
            let (operator, operands) = (layer.op.operator(), Operands::new(&layer, sizes));
            Ok((operator.check(&operands)?, operator.flops(&operands)))
        };
        let (scratch, flops) = check().map_err(|fault| plan.blame(index, fault))?;
        demand.scratch = demand.scratch.max(scratch);
        demand.flops = demand.flops.saturating_add(flops);
    }
    if last > first {
        demand.scratch = Chain::check(sizes, first).map_err(blame)?;
    }
    if demand.scratch > MAX_BYTES {
        return Err(blame(Fault("its scratch memory is over the limit of 1 GiB")));
    }
    demand.scratch = demand.scratch.next_multiple_of(ALIGNMENT);
    Ok(demand)
}

/// Checks where a layer's tensors live. `tail` is the layer that writes its step's outputs.
fn check_storage(
    sizes: Sizes,
    layer: &Layer,
    tail: &Layer,
    reads_band: bool,
    writes_band: bool,
) -> Result<(), Fault> {
    const STRIDED: &str = "a tensor has a stride that the operator does not take";
    let accepts = layer.op.operator().accepts();
    // A layer is run unless all its outputs are empty, so a spare one would let it meet empty tensors.
    ensure!(layer.outputs.len() <= layer.op.operator().max_outputs(), "it has too many outputs");
    for (position, &tensor) in layer.outputs.iter().enumerate() {
        let output = sizes.tensor(tensor)?;
        let storage = if writes_band { Storage::Band } else { Storage::Arena };
        ensure!(output.storage == storage, "an output is in the wrong storage");
        ensure!(accepts.strided || output.is_dense(), STRIDED);
        for &earlier in &layer.outputs[..position] {
            ensure!(!overlap(&output, &sizes.tensor(earlier)?), "two outputs overlap");
        }
    }
    for (position, &tensor) in layer.inputs.iter().enumerate().filter(|input| *input.1 != NONE) {
        let input = sizes.tensor(tensor)?;
        let is_band = input.storage == Storage::Band;
        ensure!(is_band == (reads_band && position == 0), "an input is in the wrong storage");
        ensure!(accepts.strided || input.is_dense(), STRIDED);
        for (slot, &written) in tail.outputs.iter().take(MAX_OUTPUTS).enumerate() {
            let output = sizes.tensor(written)?;
            let may_share = accepts.in_place && (position, slot) == (0, 0) && !writes_band;
            let allowed = !overlap(&input, &output) || (may_share && coincide(&input, &output));
            ensure!(allowed, "an input overlaps an output");
        }
    }
    if let Some(guard) = layer.guard {
        let guard = sizes.tensor(guard)?.of_type(DataType::Bool)?;
        ensure!(guard.bytes == 1 && guard.storage == Storage::Arena, "its guard is not a scalar");
    }
    Ok(())
}

fn overlap(a: &TensorInfo, b: &TensorInfo) -> bool {
    let in_arena = a.storage == Storage::Arena && b.storage == Storage::Arena;
    in_arena && a.offset.max(b.offset) < (a.offset + a.bytes).min(b.offset + b.bytes)
}

/// Whether each element of `a` has the bytes of the same element of `b`.
fn coincide(a: &TensorInfo, b: &TensorInfo) -> bool {
    let same_rows = (a.channels(), a.stride) == (b.channels(), b.stride);
    (a.offset, a.bytes, a.elements()) == (b.offset, b.bytes, b.elements())
        && (same_rows || a.is_dense() && b.is_dense())
}
