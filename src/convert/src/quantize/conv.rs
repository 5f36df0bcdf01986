//! Making an integer convolution from a float one, with a scale for each output channel.
//!
//! Weights that were integers in the source keep their values exactly, zero points included.

use dunnock_kernels::int8::{Channel, IntegerConvolution, Mix};
use dunnock_runtime::DataType;
use dunnock_runtime::format::Layout;
use dunnock_runtime::ops::{Conv, QuantizedBinary, QuantizedConv};

use super::grid::{Grid, integers_of};
use crate::build::Builder;
use crate::graph::{Kind, Node, Value};
use crate::tensor::IntegerRows;
use crate::{Result, Tensor};

/// The step of a channel's weights. If they lie on a symmetric grid, it finds that.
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

/// The source's own integers, or else the nearest to its floats. `None` if a weight is not finite.
fn integer_weights(tensor: &Tensor) -> Result<Option<IntegerRows>> {
    let is_usable =
        |rows: &IntegerRows| rows.scales.iter().all(|scale| (0.0..f32::INFINITY).contains(scale));
    if let Some(rows) = tensor.integer_rows()?.filter(is_usable) {
        return Ok(Some(rows));
    }
    let floats = tensor.to_f32s()?;
    if !floats.iter().all(|weight| weight.is_finite()) {
        return Ok(None);
    }
    let outputs = tensor.shape()[0];
    let mut rows = IntegerRows { codes: Vec::new(), scales: Vec::new(), zeros: vec![0; outputs] };
    for filter in floats.chunks_exact(floats.len() / outputs) {
        let step = weight_step(filter);
        rows.codes.extend(
            filter.iter().map(|&weight| (f64::from(weight) / f64::from(step)).round() as i8),
        );
        rows.scales.push(step);
    }
    Ok(Some(rows))
}

/// Moves a channel's codes and zero point together to where the kernels are fastest: to a zero point of
/// zero if they fit there, or else clear of -128. Returns the new zero point.
fn recentre(codes: &mut [i8], zero: i8) -> i8 {
    let low = codes.iter().fold(zero, |low, &code| low.min(code));
    let high = codes.iter().fold(zero, |high, &code| high.max(code));
    let fits = |offset: &i16| i16::from(low) + offset > -128 && i16::from(high) + offset < 128;
    let offset = [-i16::from(zero), 0, 1].into_iter().find(fits).unwrap_or(0);
    let moved = |code: i8| (i16::from(code) + offset) as i8;
    codes.iter_mut().for_each(|code| *code = moved(*code));
    moved(zero)
}

/// What the channels of one layer share.
struct Scaling {
    input_scale: f64,
    /// The input's scale over the output's.
    ratio: f64,
    shift: u32,
}

impl Scaling {
    /// One channel's terms, unless its sums could leave their range.
    fn channel(&self, codes: &mut [i8], scale: f32, zero: i8, real_bias: f32) -> Option<Channel> {
        let headroom = f64::from(1 << self.shift);
        let bias_steps = f64::from(real_bias) / self.input_scale;
        // A channel whose weights all but vanish still needs a precise multiplier, and a bias that fits.
        let step = f64::from(scale)
            .max(headroom * 0.5f64.powi(20) / self.ratio)
            .max(headroom * 0.5f64.powi(30) * bias_steps.abs());
        let distance = |code: i8| f64::from(code) - f64::from(zero);
        if step > f64::from(scale) {
            for code in codes.iter_mut() {
                *code =
                    ((distance(*code) * f64::from(scale) / step).round() + f64::from(zero)) as i8;
            }
        }
        let bias = (bias_steps / step).round();
        let multiplier = step * self.ratio / headroom;
        let largest_sum =
            || bias.abs() + 255.0 * codes.iter().map(|&code| distance(code).abs()).sum::<f64>();
        let fits = self.shift == 0 || largest_sum() * headroom < 2f64.powi(31);
        (fits && (0.0..1.0).contains(&multiplier)).then(|| Channel {
            bias: bias as i32,
            multiplier: (multiplier * 2f64.powi(31)).round() as i32,
            zero: recentre(codes, zero),
        })
    }
}

/// The integer layer for `node`, whose results are clamped to `range`, unless it cannot be one.
pub fn quantize(
    graph: &mut Builder,
    node: &Node,
    conv: Conv,
    output: Grid,
    range: [f32; 2],
) -> Result<Option<Value>> {
    let known = |index: usize| graph.constant(node.input(index)?);
    let Some((x, input)) = node.input(0).and_then(|x| integers_of(graph, x)) else {
        return Ok(None);
    };
    let Some(tensor) = known(1).filter(|_| !conv.transposed) else { return Ok(None) };
    let Some(IntegerRows { mut codes, scales, zeros }) = integer_weights(tensor)? else {
        return Ok(None);
    };
    let shape = tensor.shape().to_vec();
    let biases = known(2).map_or(Ok(vec![0.0; shape[0]]), Tensor::to_f32s)?;

    let ratio = f64::from(input.scale) / f64::from(output.scale);
    let largest = ratio * f64::from(scales.iter().fold(0.0, |largest, scale| scale.max(largest)));
    let Some(shift) =
        (0..=IntegerConvolution::MAX_SHIFT).find(|shift| largest < f64::from(1 << shift))
    else {
        return Ok(None);
    };
    let scaling = Scaling { input_scale: input.scale.into(), ratio, shift };
    let filter_len = codes.len() / shape[0];
    let channels = codes.chunks_exact_mut(filter_len).enumerate();
    let channels =
        channels.map(|(at, filter)| scaling.channel(filter, scales[at], zeros[at], biases[at]));
    let Some(channels) = channels.collect::<Option<Vec<_>>>() else { return Ok(None) };

    // A grouped layer's panels also hold zero points as codes.
    let is_least = |channel: &Channel| conv.groups > 1 && channel.zero == i8::MIN;
    let op = QuantizedConv {
        window: conv.window,
        groups: conv.groups,
        input_zero: input.zero,
        limits: output.limits(range),
        full_range: codes.contains(&i8::MIN) || channels.iter().any(is_least),
        corrected: shift > 0 || channels.iter().any(|channel| channel.zero != 0),
        shift,
        mix: Mix::default(),
    };
    let convolution = op.describe(shape[1] * conv.groups as usize, shape[0]);
    let Some(lengths) = convolution.packed_lens().filter(|&[codes, _]| codes < 1 << 28) else {
        return Ok(None);
    };
    let [mut packed, mut terms] = lengths.map(|length| vec![0; length]);
    convolution.pack(&codes, &channels, &mut packed, &mut terms);
    let shape = shape.into_iter().map(Into::into).collect();
    let packed = graph.add_packed(shape, Layout::IntegerCodes, Tensor::vector(&packed));
    let terms = graph.add_constant(Tensor::vector(&terms));
    let dims = graph.dims(node.outputs[0]);
    graph.layer(op, &[x, packed, terms], Vec::new(), DataType::I8, dims).map(Some)
}

/// Moves each sum of two whole tensors into an integer convolution that computes one of them for it alone.
pub fn fuse_residuals(graph: &mut Builder) -> Result<()> {
    graph.replace(|graph, node| {
        let Kind::QuantizedBinary(QuantizedBinary { mix }) = node.kind else { return Ok(None) };
        let [Some(a), Some(b)] = node.inputs[..] else { return Ok(None) };
        if mix.multiplies || graph.shape(a) != graph.shape(b) {
            return Ok(None);
        }
        // The layer moves to the sum's place, so the later one keeps its neighbours and its chain.
        let swapped = Mix {
            zeros: [mix.zeros[1], mix.zeros[0]],
            factors: [mix.factors[1], mix.factors[0]],
            ..mix
        };
        let (own, residual, mix) =
            if graph.position(a) > graph.position(b) { (a, b, mix) } else { (b, a, swapped) };
        let Some(before @ Node { kind: Kind::QuantizedConv(conv), .. }) =
            graph.private_producer(own).filter(|before| before.input(3).is_none()).cloned()
        else {
            return Ok(None);
        };
        let inputs = [before.input(0), before.input(1), before.input(2), Some(residual)];
        let fused = graph.revise(&before, QuantizedConv { mix, ..conv }, &inputs)?;
        graph[fused].quantization = graph[node.outputs[0]].quantization;
        Ok(Some(fused))
    })
}
