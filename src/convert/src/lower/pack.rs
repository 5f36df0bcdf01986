//! Arranging float weights as the kernels read them.

use dunnock_kernels::{Convolution, Element, Layout, f16};
use dunnock_runtime::DataType;
use dunnock_runtime::format::{self, MAX_BYTES};
use dunnock_runtime::ops::Op;

use super::winograd::Layouts;
use crate::graph::{Graph, Node, Value};
use crate::{Result, Tensor};

/// Replaces the weights of convolutions and recurrent layers by packed ones.
pub fn pack_weights(graph: &mut Graph, layouts: &Layouts) -> Result<()> {
    let mut room = MAX_BYTES;
    for position in 0..graph.nodes.len() {
        let layout = layouts.get(&position).copied().unwrap_or(Layout::Direct);
        let mut node = graph.nodes[position].clone();
        graph.scope = node.name.clone();
        pack_node(graph, &mut node, layout, &mut room)
            .map_err(|error| error.within(format!("node '{}'", node.name)))?;
        graph.nodes[position] = node;
    }
    Ok(())
}

/// What the kernels call a float convolution whose weights are still plain.
pub fn convolution(graph: &Graph, node: &Node) -> Option<Convolution> {
    let Op::Conv(conv) = node.op else { return None };
    let channels = |value: Value| graph.shape(value).last()?.as_usize();
    graph.constant(node.input(1)?)?;
    Some(conv.describe(channels(node.input(0)?)?, channels(node.outputs[0])?, Layout::Direct))
}

fn pack_node(graph: &mut Graph, node: &mut Node, layout: Layout, room: &mut usize) -> Result<()> {
    let matrices = match node.op {
        Op::Lstm(_) | Op::Rnn(_) => 1..2,
        Op::Gru(_) => 1..3,
        Op::Conv(_) => {
            let layer = convolution(graph, node)
                .ok_or_else(|| unsupported!("its weights and channel counts must be constants"))?;
            let bias = node.inputs.get_mut(2).and_then(Option::take);
            let data_type = graph.data_type(node.outputs[0]);
            let layer = Convolution { layout, ..layer };
            node.inputs[1] = Some(pack(graph, layer, data_type, node.input(1), bias, room)?);
            return Ok(());
        }
        _ => return Ok(()),
    };
    for index in matrices {
        let weights = known(graph, node.input(index))?;
        let outputs = weights.shape().first().copied().unwrap_or(0).max(1);
        let layer = Convolution::pointwise(weights.len() / outputs, outputs);
        node.inputs[index] =
            Some(pack(graph, layer, DataType::F32, node.input(index), None, room)?);
    }
    Ok(())
}

fn known(graph: &Graph, value: Option<Value>) -> Result<&Tensor> {
    let tensor = value.and_then(|value| graph.constant(value));
    tensor.ok_or_else(|| unsupported!("its weights must be constants"))
}

fn pack(
    graph: &mut Graph,
    layer: Convolution,
    data_type: DataType,
    weights: Option<Value>,
    bias: Option<Value>,
    room: &mut usize,
) -> Result<Value> {
    let weights = known(graph, weights)?;
    let bias = bias.map(|bias| known(graph, Some(bias))?.to_f32s()).transpose()?;
    let length =
        layer.packed_len().ok_or_else(|| invalid!("its window or its groups are invalid"))?;
    *room = room
        .checked_sub(length.saturating_mul(data_type.size()))
        .ok_or_else(|| unsupported!("the weights are over the limit of 1 GiB"))?;
    let expected = layer.outputs * (layer.inputs / layer.groups) * layer.window.taps();
    let bias_fits = bias.as_ref().is_none_or(|bias| bias.len() == layer.outputs);
    ensure!(weights.len() == expected && bias_fits, "its weights do not fit its channels");

    let values = weights.to_f32s()?;
    let packed = match data_type {
        DataType::F16 => packed_as::<f16>(&layer, &values, bias.as_deref(), length),
        _ => packed_as::<f32>(&layer, &values, bias.as_deref(), length),
    };
    let layout = match layer.layout {
        Layout::Direct => format::Layout::Panels,
        Layout::Winograd2 => format::Layout::Winograd2,
        Layout::Winograd4 => format::Layout::Winograd4,
    };
    let shape = weights.shape().iter().map(|&size| size.into()).collect();
    Ok(graph.add_packed(shape, layout, packed))
}

fn packed_as<T: Element + dunnock_runtime::Element>(
    layer: &Convolution,
    weights: &[f32],
    bias: Option<&[f32]>,
    length: usize,
) -> Tensor {
    let mut packed = vec![T::zeroed(); length];
    layer.pack(weights, bias, &mut packed);
    Tensor::vector(&packed)
}
