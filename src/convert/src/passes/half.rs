//! Storing convolutions, and the layers between them, as `f16`.

use std::collections::HashMap;

use dunnock_runtime::DataType;
use dunnock_runtime::ops::{Op, Reduction};

use crate::Result;
use crate::graph::{Graph, Node, Value};

/// Converts every layer that can be, but for those named in `kept`.
pub fn to_half(graph: &mut Graph, kept: &[String]) -> Result<()> {
    // The `f16` form of each `f32` value that has one, by the guard under which it was made.
    let mut halves = HashMap::new();
    graph.replace(|graph, node| {
        let output = node.outputs[0];
        let Some(slots) = converted_inputs(graph, node)
            .filter(|_| graph.data_type(output) == DataType::F32 && !kept.contains(&node.name))
        else {
            return Ok(None);
        };
        let is_ready = |&slot: &usize| {
            node.input(slot).is_none_or(|x| halves.contains_key(&(x, node.guard)) || fits(graph, x))
        };
        if !matches!(node.op, Op::Conv(_)) && !slots.iter().all(is_ready) {
            return Ok(None);
        }
        let mut inputs = node.inputs.clone();
        for slot in slots {
            if let Some(Some(x)) = inputs.get_mut(slot) {
                let half = halves
                    .get(&(*x, node.guard))
                    .copied()
                    .map_or_else(|| graph.cast(*x, DataType::F16), Ok)?;
                halves.insert((*x, node.guard), half);
                *x = half;
            }
        }
        let half = graph.push(
            node.op,
            &inputs,
            node.extents.clone(),
            vec![(DataType::F16, graph.dims(output))],
        )?[0];
        let single = graph.cast(half, DataType::F32)?;
        halves.insert((single, node.guard), half);
        Ok(Some(single))
    })
}

/// Whether a value is a constant with no element too large for `f16`.
fn fits(graph: &Graph, value: Value) -> bool {
    let values = graph.constant(value).and_then(|tensor| tensor.elements::<f32>().ok());
    values.is_some_and(|values| values.iter().all(|value| value.abs() <= half::f16::MAX.to_f32()))
}

/// The inputs that become `f16` with the output, if the node can work in `f16`.
fn converted_inputs(graph: &Graph, node: &Node) -> Option<Vec<usize>> {
    let all = || (0..node.inputs.len()).collect();
    match node.op {
        Op::Conv(_)
            if [1, 2].iter().all(|&slot| node.input(slot).is_none_or(|x| fits(graph, x))) =>
        {
            Some(vec![0, 3])
        }
        Op::Binary(binary) => binary.function.arithmetic().map(|_| all()),
        Op::Unary(unary) => unary.as_activation().map(|_| all()),
        Op::Reduce(reduce) if reduce.reduction == Reduction::Mean && reduce.axes == 0b110 => {
            Some(all())
        }
        Op::Pool(_)
        | Op::Reshape(_)
        | Op::Concat(_)
        | Op::Slice(_)
        | Op::Pad(_)
        | Op::Interleave(_) => Some(all()),
        _ => None,
    }
}
