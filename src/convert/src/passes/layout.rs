//! Cancelling transposes.
//!
//! An importer surrounds each convolution with transposes to and from channels-last. This pass lets
//! every layer that does not care about the order of axes work before a transpose instead of after it,
//! so each transpose sinks until it meets its inverse. Reshapes sink in the same way.

use std::collections::HashMap;

use dunnock_runtime::ops::{ArgReduce, Attention, Concat, Normalize, Reduce, Softmax};

use super::regroup::regroup;
use crate::Result;
use crate::build::Builder;
use crate::dim::Dim;
use crate::graph::{Graph, Kind, Node, Value};

/// Axis `i` of a transpose's output is axis `order[i]` of its input.
type Order = Vec<usize>;

pub fn sink_transposes(graph: &mut Builder) -> Result<()> {
    let mut sinker = Sinker::default();
    graph.rewrite(|graph, node| match node.kind {
        Kind::Attention(op) => absorb_transposes(graph, node, op).map(Some),
        _ if node.outputs.len() != 1 => Ok(None),
        _ => {
            let sunk = sinker.sink(graph, node)?;
            let sunk = if sunk.is_some() { sunk } else { sink_reshape(graph, node)? };
            Ok(sunk.map(|value| vec![value]))
        }
    })?;
    // Layers that have passed a transpose may now stand behind a reshape.
    graph.replace(sink_reshape)
}

/// The input and the order of the transpose that computes a value.
pub fn transposed(graph: &Graph, value: Value) -> Option<(Value, Order)> {
    let (Kind::Transpose(transpose), x) = graph.made_by(value)? else { return None };
    Some((x, transpose.permutation[..graph.rank(x)].iter().map(|&axis| axis as usize).collect()))
}

/// Swaps the last two axes of a transpose's result, by transposing its input instead.
pub fn swap_last_axes(graph: &mut Builder, x: Value) -> Result<Value> {
    let (source, mut order) = transposed(graph, x).unwrap_or((x, (0..graph.rank(x)).collect()));
    order.last_chunk_mut::<2>().into_iter().for_each(|last| last.reverse());
    graph.transpose(source, &order.iter().map(|&axis| axis as i64).collect::<Vec<_>>())
}

/// Lets attention read its operands in the order that they have before a transpose.
fn absorb_transposes(graph: &mut Builder, node: &Node, mut op: Attention) -> Result<Vec<Value>> {
    let mut inputs = node.inputs.clone();
    for (input, axes) in inputs.iter_mut().flatten().zip(&mut op.axes) {
        if let Some((source, order)) = transposed(graph, *input).filter(|(_, order)| order[3] == 3)
        {
            *input = source;
            *axes = axes.map(|axis| order[axis as usize] as u32);
        }
    }
    let outputs = graph.like(&node.outputs);
    graph.push(op, &inputs, node.extents.clone(), outputs)
}

fn inverse(order: &[usize]) -> Order {
    let mut inverse: Order = (0..order.len()).collect();
    inverse.sort_by_key(|&axis| order[axis]);
    inverse
}

/// The inputs of a node that are laid out as its output is, if it treats all elements alike.
fn elementwise_inputs(graph: &Graph, node: &Node) -> Option<usize> {
    match node.kind {
        Kind::Unary(_) | Kind::Cast(_) | Kind::Binary(_) | Kind::Where(_) => {
            Some(node.inputs.len())
        }
        Kind::Quantize(_) | Kind::Dequantize(_) if graph.elements(node.input(1)?) == 1 => Some(1),
        _ => None,
    }
}

/// Whether the axes in a bit mask have no other between them.
pub fn are_neighbours(axes: u32) -> bool {
    (axes >> axes.trailing_zeros().min(31)).wrapping_add(1).is_power_of_two()
}

/// The transposes made so far, by input, order and guard.
#[derive(Default)]
struct Sinker(HashMap<(Value, Order, Option<Value>), Value>);

impl Sinker {
    fn transpose(&mut self, graph: &mut Builder, x: Value, order: &[usize]) -> Result<Value> {
        let (x, order) = match transposed(graph, x) {
            Some((source, first)) => (source, order.iter().map(|&axis| first[axis]).collect()),
            None => (x, order.to_vec()),
        };
        if let Some(&made) = self.0.get(&(x, order.clone(), graph.guard)) {
            return Ok(made);
        }
        let made =
            graph.transpose(x, &order.iter().map(|&axis| axis as i64).collect::<Vec<_>>())?;
        self.0.insert((x, order, graph.guard), made);
        Ok(made)
    }

    fn sink(&mut self, graph: &mut Builder, node: &Node) -> Result<Option<Value>> {
        let (Some(x), output) = (node.input(0), node.outputs[0]) else { return Ok(None) };
        let laid_out = match node.kind {
            Kind::Transpose(transpose) => {
                let order: Order = transpose.permutation[..graph.rank(x)]
                    .iter()
                    .map(|&axis| axis as usize)
                    .collect();
                return self.transpose(graph, x, &order).map(Some);
            }
            Kind::Reshape(_) => return self.reshape(graph, x, &graph.dims(output)),
            Kind::Concat(_) => node.inputs.len(),
            Kind::Slice(_)
            | Kind::Pad(_)
            | Kind::Reduce(_)
            | Kind::ArgReduce(_)
            | Kind::Softmax(_)
            | Kind::Expand(_) => 1,
            Kind::Normalize(_) if node.reads().count() == 1 => 1,
            _ => elementwise_inputs(graph, node).unwrap_or(0),
        };
        let Some(order) = choose_order(graph, &node.inputs[..laid_out], graph.rank(output)) else {
            return Ok(None);
        };
        let (Some(op), undo) = (reordered(node.kind, &order), inverse(&order)) else {
            return Ok(None);
        };
        let mut inputs = node.inputs.clone();
        for input in inputs[..laid_out].iter_mut().flatten() {
            let raised = graph.raise_rank(*input, order.len())?;
            *input = self.transpose(graph, raised, &undo)?;
        }
        let rearrange =
            |sizes: &[Dim]| undo.iter().map(|&axis| sizes[axis].clone()).collect::<Vec<_>>();
        let extents = node.extents.chunks(order.len()).flat_map(rearrange).collect();
        let result = graph.push(
            op,
            &inputs,
            extents,
            vec![(graph.data_type(output), rearrange(graph.shape(output)))],
        )?[0];
        self.transpose(graph, result, &order).map(Some)
    }

    fn reshape(&mut self, graph: &mut Builder, x: Value, shape: &[Dim]) -> Result<Option<Value>> {
        let x = match graph.made_by(x) {
            Some((Kind::Reshape(_), source)) => source,
            _ => x,
        };
        let Some(plan) =
            transposed(graph, x).and_then(|(_, order)| regroup(graph.shape(x), &order, shape))
        else {
            return Ok(None);
        };
        let arranged = self.transpose(graph, x, &plan.before)?;
        let sizes: Vec<Dim> = plan.after.iter().map(|&axis| shape[axis].clone()).collect();
        let reshaped = graph.reshape_directly(arranged, &sizes)?;
        self.transpose(graph, reshaped, &inverse(&plan.after)).map(Some)
    }
}

/// The order that most of the inputs' bytes are transposed from, unless more are not transposed so.
fn choose_order(graph: &Graph, inputs: &[Option<Value>], rank: usize) -> Option<Order> {
    let (mut votes, mut total) = (std::collections::BTreeMap::<Order, u64>::new(), 0);
    for &input in inputs.iter().flatten().filter(|&&input| graph.constant(input).is_none()) {
        total += graph.max_bytes(input);
        if let Some((_, order)) = transposed(graph, input).filter(|(_, order)| order.len() == rank)
        {
            *votes.entry(order).or_default() += graph.max_bytes(input);
        }
    }
    votes
        .into_iter()
        .max_by_key(|(_, bytes)| *bytes)
        .filter(|(_, bytes)| 2 * bytes >= total)
        .map(|(order, _)| order)
}

/// The operator that does before a transpose what `op` does after it, unless that is much slower.
fn reordered(op: Kind, order: &[usize]) -> Option<Kind> {
    let moved = |axis: u32| order[axis as usize] as u32;
    let mask = |axes: u32| {
        (0..order.len() as u32)
            .filter(|axis| axes >> axis & 1 == 1)
            .fold(0, |mask, axis| mask | 1 << moved(axis))
    };
    let is_last = |axis: u32| axis as usize + 1 == order.len();
    Some(match op {
        Kind::Concat(Concat { axis }) => Concat { axis: moved(axis) }.into(),
        Kind::ArgReduce(op) => ArgReduce { axis: moved(op.axis), ..op }.into(),
        Kind::Softmax(op) if is_last(op.axis) && !is_last(moved(op.axis)) => return None,
        Kind::Softmax(op) => Softmax { axis: moved(op.axis), ..op }.into(),
        Kind::Reduce(Reduce { axes, .. }) | Kind::Normalize(Normalize { axes, .. })
            if !are_neighbours(mask(axes)) =>
        {
            return None;
        }
        Kind::Reduce(op) => Reduce { axes: mask(op.axes), ..op }.into(),
        Kind::Normalize(op) => Normalize { axes: mask(op.axes), ..op }.into(),
        other => other,
    })
}

/// Moves an element-wise layer before the reshape of its inputs, where it can join their producer.
fn sink_reshape(graph: &mut Builder, node: &Node) -> Result<Option<Value>> {
    let (output, Some(laid_out)) = (node.outputs[0], elementwise_inputs(graph, node)) else {
        return Ok(None);
    };
    let source = |graph: &Graph, input: Value| match graph.made_by(input)? {
        (Kind::Reshape(_), source) if graph.shape(input) == graph.shape(output) => Some(source),
        _ => None,
    };
    let Some(shape) = node
        .reads()
        .take(laid_out)
        .find_map(|input| source(graph, input))
        .map(|first| graph.dims(first))
    else {
        return Ok(None);
    };
    let mut inputs = node.inputs.clone();
    for input in inputs[..laid_out].iter_mut().flatten() {
        let elements = graph.elements(*input);
        let is_per_channel = [graph.shape(*input), graph.shape(output), &shape]
            .iter()
            .all(|sizes| sizes.last() == Some(&elements));
        *input = match source(graph, *input) {
            Some(source) if graph.shape(source) == shape => source,
            _ if elements == 1 => graph.reshape(*input, &[])?,
            _ if is_per_channel && graph.constant(*input).is_some() => {
                graph.reshape(*input, &[elements])?
            }
            _ => return Ok(None),
        };
    }
    let result =
        graph.push(node.kind, &inputs, Vec::new(), vec![(graph.data_type(output), shape)])?[0];
    graph.reshape(result, &graph.dims(output)).map(Some)
}
