//! Making an integer convolution from a float one, with a scale for each output channel.

use dunnock_runtime::DataType;
use dunnock_runtime::format::Layout;
use dunnock_runtime::ops::{Conv, QuantizedConv};

use super::grid::{Grid, integers_of};
use crate::graph::{Graph, Node, Value};
use crate::{Result, Tensor};

/// The step of a channel's weights. If they were integers in the source, it gives those back.
fn weight_step(weights: &[f32]) -> f32 {
    let peak = weights.iter().fold(0f32, |peak, weight| peak.max(weight.abs()));
    let is_exact = |step: &f32| {
        weights
            .iter()
            .map(|weight| weight / step)
            .all(|steps| (steps - steps.round()).abs() < 1e-3 && steps < 127.5)
    };
    [127, 128]
        .into_iter()
        .chain((1..127).rev())
        .map(|steps: u8| peak / f32::from(steps))
        .find(is_exact)
        .unwrap_or(peak / 127.0)
}

/// The integer layer for `node`, whose results are clamped to `range`, unless it cannot be one.
pub fn quantize(
    graph: &mut Graph,
    node: &Node,
    conv: Conv,
    output: Grid,
    range: [f32; 2],
) -> Result<Option<Value>> {
    let known = |index: usize| graph.constant(node.input(index)?);
    let (Some((x, input)), Some(tensor), false) =
        (node.input(0).and_then(|x| integers_of(graph, x)), known(1), conv.transposed)
    else {
        return Ok(None);
    };
    let (shape, floats) = (tensor.shape().to_vec(), tensor.elements::<f32>()?);
    let float_bias = known(2).map_or(Ok(vec![0.0; shape[0]]), Tensor::to_f32s)?;
    let (mut weights, mut bias, mut multipliers) =
        (Vec::with_capacity(floats.len()), Vec::new(), Vec::new());
    let ratio = f64::from(input.scale) / f64::from(output.scale);
    for (filter, real_bias) in floats.chunks_exact(floats.len() / shape[0]).zip(float_bias) {
        // A channel of tiny weights still needs a precise multiplier, and a bias that fits.
        let bias_steps = f64::from(real_bias) / f64::from(input.scale);
        let step = f64::from(weight_step(filter))
            .max(0.5f64.powi(20) / ratio)
            .max(bias_steps.abs() * 0.5f64.powi(30));
        if !(0.0..1.0).contains(&(step * ratio)) {
            return Ok(None);
        }
        weights.extend(filter.iter().map(|&weight| (f64::from(weight) / step).round() as i8));
        bias.push((bias_steps / step).round() as i32);
        multipliers.push((step * ratio * 2f64.powi(31)).round() as i32);
    }
    let Conv { window, groups, .. } = conv;
    let op = QuantizedConv {
        window,
        groups,
        input_zero: input.zero,
        limits: output.limits(range),
        full_range: weights.contains(&i8::MIN),
    };
    let convolution = op.describe(shape[1] * groups as usize, shape[0]);
    let Some(length) = convolution.packed_len().filter(|&length| length < 1 << 28) else {
        return Ok(None);
    };
    let mut packed = vec![0; length];
    convolution.pack(&weights, &bias, &multipliers, &mut packed);
    let packed = graph.add_packed(
        shape.into_iter().map(Into::into).collect(),
        Layout::QuantizedPanels,
        Tensor::vector(&packed),
    );
    graph.layer(op, &[x, packed], Vec::new(), DataType::I8, graph.dims(node.outputs[0])).map(Some)
}
