//! Moving activations and residual additions into the layers before them.

use dunnock_kernels::Activation;
use dunnock_runtime::DataType;
use dunnock_runtime::ops::{Binary, BinaryFunction, Conv, ScaleShift};

use crate::Result;
use crate::build::Builder;
use crate::graph::{Graph, Kind, Node, Value};

pub fn fuse(graph: &mut Builder) -> Result<()> {
    graph.replace(|graph, node| match (node.kind, node.input(0), node.input(1)) {
        _ if graph.data_type(node.outputs[0]) != DataType::F32 => Ok(None),
        (Kind::Unary(unary), Some(x), _) => {
            unary.as_activation().map_or(Ok(None), |activation| activate(graph, x, activation))
        }
        (Kind::Binary(binary), Some(a), Some(b))
            if matches!(binary.function, BinaryFunction::Add | BinaryFunction::Mul) =>
        {
            commutative(graph, node, binary, [a, b])
        }
        _ => Ok(None),
    })
}

fn activate(graph: &mut Builder, x: Value, activation: Activation) -> Result<Option<Value>> {
    let Some(before) = graph.private_producer(x).cloned() else { return Ok(None) };
    let op: Kind = match before.kind {
        Kind::Conv(op @ Conv { activation: Activation::None, .. }) => {
            Conv { activation, ..op }.into()
        }
        Kind::Binary(op @ Binary { activation: Activation::None, .. }) => {
            Binary { activation, ..op }.into()
        }
        Kind::ScaleShift(ScaleShift { activation: Activation::None }) => {
            ScaleShift { activation }.into()
        }
        _ => return Ok(None),
    };
    graph.revise(&before, op, &before.inputs).map(Some)
}

fn commutative(
    graph: &mut Builder,
    node: &Node,
    binary: Binary,
    mut operands: [Value; 2],
) -> Result<Option<Value>> {
    // Only the first operand can be overwritten or chained, so that should be the whole and newer one.
    let is_whole = |operand: Value| graph.shape(operand) == graph.shape(node.outputs[0]);
    operands
        .sort_by_key(|&operand| std::cmp::Reverse((is_whole(operand), graph.position(operand))));
    let is_residual = binary.function == BinaryFunction::Add && operands.into_iter().all(is_whole);
    for [sum, addend] in [operands, [operands[1], operands[0]]].into_iter().filter(|_| is_residual)
    {
        if let Some(
            before @ Node { kind: Kind::Conv(Conv { activation: Activation::None, .. }), .. },
        ) = graph.private_producer(sum).cloned()
            && before.input(3).is_none()
            && !is_enlarged(graph, addend)
        {
            let addend = without_zero_channels(graph, addend).unwrap_or(addend);
            return graph
                .revise(
                    &before,
                    before.kind,
                    &[before.input(0), before.input(1), before.input(2), Some(addend)],
                )
                .map(Some);
        }
    }
    graph.revise(node, binary, &operands.map(Some)).map(Some)
}

/// An enlarged image comes from deeper in the network. The convolution need not wait for it, and may
/// then free a larger input early.
fn is_enlarged(graph: &Graph, x: Value) -> bool {
    matches!(graph.made_by(x), Some((Kind::Resize(_), _)))
}

/// What `x` was before a layer appended channels of zeros, which a residual may leave out.
fn without_zero_channels(graph: &Graph, x: Value) -> Option<Value> {
    let (unpadded, before) = super::zero_padded(graph, x)?;
    let ((narrow, pixels), (wide, padded_pixels)) =
        (graph.shape(unpadded).split_last()?, graph.shape(x).split_last()?);
    let appends = before.iter().all(|amount| *amount == 0) && pixels == padded_pixels;
    (appends && (1..=wide.as_usize()?).contains(&narrow.as_usize()?)).then_some(unpadded)
}
