//! Post-training quantisation: measuring each tensor's range on samples, and then what was lost.

use std::collections::{BTreeSet, HashMap};

use dunnock_runtime::ops::{BinaryFunction, Op, Reduce, Reduction, Unary, UnaryFunction};
use dunnock_runtime::{DataType, Model, Options, Session};

use super::grid::Grid;
use super::to_integers;
use crate::graph::{Graph, Node, Value};
use crate::{Result, Tensor, lower};

/// The most samples on which the result is compared with the float model.
const COMPARED_SAMPLES: usize = 8;

/// How close a calibrated model is to its source, on the calibration samples.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fidelity {
    /// The cosine similarity of the least similar output.
    pub similarity: f32,
    /// The quantised layers, those that lose most first.
    pub layers: Vec<LayerFidelity>,
}

/// How close one quantised layer's output is to the float model's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LayerFidelity {
    /// The name that [`Converter::keep_f32`](crate::Converter::keep_f32) takes.
    pub name: String,
    /// The cosine similarity.
    pub similarity: f32,
    /// How much lower that is than for the layer's least similar input.
    pub loss: f32,
}

/// A layer that is to run in integers, and its result after any clamp.
struct Layer {
    name: String,
    inputs: Vec<Value>,
    output: Value,
}

/// Marks the tensors of a float graph with grids, but for the layers named in `kept`.
pub fn calibrate(
    graph: &mut Graph,
    samples: &[Vec<Tensor>],
    kept: &[String],
    progress: &dyn Fn(usize),
) -> Result<Fidelity> {
    let layers = choose_layers(graph, kept);
    let marked: BTreeSet<Value> = layers
        .iter()
        .flat_map(|layer| layer.inputs.iter().chain([&layer.output]))
        .copied()
        .collect();
    let own_outputs = graph
        .outputs
        .iter()
        .map(|port| port.value)
        .filter(|&value| graph.data_type(value) == DataType::F32);
    let watched: Vec<Value> = marked.iter().copied().chain(own_outputs).collect();
    let mut probe = graph.clone();
    probe.outputs.clear();
    watched.iter().for_each(|&value| probe.add_output("", value));

    let float_model = Model::from_vec(lower::lower_plainly(probe.clone())?)?;
    let mut floats = Session::new(&float_model, &Options::new())?;
    let mut ranges = vec![[0f32; 2]; marked.len()];
    for (done, sample) in samples.iter().enumerate() {
        run(&mut floats, sample)
            .map_err(|error| error.within(format!("calibration sample {}", done + 1)))?;
        for (index, range) in ranges.iter_mut().enumerate() {
            let finite = floats.output::<f32>(index)?.iter().filter(|value| value.is_finite());
            *range = finite.fold(*range, |[low, high], &value| [low.min(value), high.max(value)]);
        }
        progress(done + 1);
    }
    let grids = marked
        .iter()
        .zip(ranges)
        .map(|(&value, [low, high])| (value, Grid::covering(low, high)))
        .collect();
    mark(graph, &grids)?;
    mark(&mut probe, &grids)?;
    to_integers(&mut probe, kept)?;

    let similarities =
        compare(&mut floats, &Model::from_vec(lower::lower_plainly(probe)?)?, samples)?;
    let by_value: HashMap<_, _> = watched.iter().zip(&similarities).collect();
    let describe = |layer: Layer| {
        let (before, similarity) = (
            layer.inputs.iter().map(|input| *by_value[input]).fold(1.0, f32::min),
            *by_value[&layer.output],
        );
        LayerFidelity { name: layer.name, similarity, loss: before - similarity }
    };
    let mut layers: Vec<_> = layers.into_iter().map(describe).collect();
    layers.sort_by(|a, b| b.loss.total_cmp(&a.loss));
    Ok(Fidelity {
        similarity: similarities[marked.len()..].iter().copied().fold(1.0, f32::min),
        layers,
    })
}

fn run(session: &mut Session, sample: &[Tensor]) -> Result<()> {
    session.resize(&sample.iter().map(Tensor::shape).collect::<Vec<_>>())?;
    for (index, tensor) in sample.iter().enumerate() {
        let wanted = session.model().inputs().nth(index).map(|port| port.data_type());
        ensure!(
            wanted == Some(tensor.data_type()),
            "input {index} cannot be {}",
            tensor.data_type()
        );
        session.input_bytes_mut(index)?.copy_from_slice(tensor.bytes());
    }
    Ok(session.run()?)
}

/// The cosine similarity of each output of the two models.
fn compare(floats: &mut Session, quantized: &Model, samples: &[Vec<Tensor>]) -> Result<Vec<f32>> {
    let mut integers = Session::new(quantized, &Options::new())?;
    let mut sums = vec![[f64::MIN_POSITIVE.sqrt(); 3]; quantized.outputs().len()];
    floats.reset();
    for sample in samples.iter().step_by(samples.len().div_ceil(COMPARED_SAMPLES)) {
        run(floats, sample)?;
        run(&mut integers, sample)?;
        for (index, [both, first, second]) in sums.iter_mut().enumerate() {
            for (&a, &b) in floats.output::<f32>(index)?.iter().zip(integers.output::<f32>(index)?)
            {
                let (a, b) = (f64::from(a), f64::from(b));
                (*both, *first, *second) = (*both + a * b, *first + a * a, *second + b * b);
            }
        }
    }
    Ok(sums
        .into_iter()
        .map(|[both, first, second]| (both / first.sqrt() / second.sqrt()) as f32)
        .collect())
}

/// Every convolution, and the layers with integer kernels that follow from those.
fn choose_layers(graph: &mut Graph, kept: &[String]) -> Vec<Layer> {
    graph.drop_unused();
    let is_clamp =
        |node: &&Node| matches!(node.op, Op::Unary(Unary { function: UnaryFunction::Clamp, .. }));
    let clamped: HashMap<Value, Value> = graph
        .nodes
        .iter()
        .filter(is_clamp)
        .filter_map(|node| Some((node.input(0)?, node.outputs[0])))
        .collect();
    let (mut layers, mut on_grid) = (Vec::new(), BTreeSet::new());
    for node in graph.nodes.iter().filter(|node| node.guard.is_none() && !kept.contains(&node.name))
    {
        let inputs: Vec<_> =
            node.reads().filter(|&input| graph.constant(input).is_none()).collect();
        let follows = inputs.iter().all(|input| on_grid.contains(input));
        let Some(&(mut output)) =
            node.outputs.first().filter(|&&output| graph.data_type(output) == DataType::F32)
        else {
            continue;
        };
        match node.op {
            Op::Conv(conv) if !conv.transposed => on_grid.extend(&inputs),
            _ if !follows || on_grid.contains(&output) => continue,
            Op::Binary(op)
                if inputs.len() == 2
                    && matches!(op.function, BinaryFunction::Add | BinaryFunction::Mul) => {}
            Op::Unary(op) if op.as_activation().is_some() => {}
            Op::Reduce(Reduce { reduction: Reduction::Mean, axes: 0b110 })
            | Op::Concat(_)
            | Op::Interleave(_) => {}
            Op::Pool(pool) if pool.kind != dunnock_runtime::ops::PoolKind::Max => {}
            Op::Pool(_)
            | Op::Reshape(_)
            | Op::Transpose(_)
            | Op::Slice(_)
            | Op::Pad(_)
            | Op::Resize(_) => {
                on_grid.insert(output);
                continue;
            }
            _ => continue,
        }
        if graph.is_read_once(output) && !matches!(node.op, Op::Concat(_) | Op::Interleave(_)) {
            output = clamped.get(&output).copied().unwrap_or(output);
        }
        on_grid.insert(output);
        layers.push(Layer { name: node.name.clone(), inputs, output });
    }
    layers
}

/// Rounds each value to its grid with a `Quantize` and a `Dequantize`.
fn mark(graph: &mut Graph, grids: &HashMap<Value, Grid>) -> Result<()> {
    let mut rounded = HashMap::new();
    let mut round = |graph: &mut Graph, value: Value| -> Result<Value> {
        let Some(grid) = grids.get(&value).filter(|_| !rounded.contains_key(&value)) else {
            return Ok(rounded.get(&value).copied().unwrap_or(value));
        };
        graph.scope = graph[value].name.clone();
        let integers = grid.quantize(graph, value)?;
        let reals = grid.dequantize(graph, integers)?;
        rounded.insert(value, reals);
        Ok(reals)
    };
    let ports: Vec<_> = graph
        .inputs
        .iter()
        .map(|port| port.value)
        .chain(graph.states.iter().map(|state| state.current))
        .collect();
    let nodes = std::mem::take(&mut graph.nodes);
    ports.into_iter().try_for_each(|value| round(graph, value).map(drop))?;
    for mut node in nodes {
        for input in node.inputs.iter_mut().flatten() {
            *input = round(graph, *input)?;
        }
        let outputs = node.outputs.clone();
        graph.append(node);
        outputs.into_iter().try_for_each(|value| round(graph, value).map(drop))?;
    }
    for index in 0..graph.outputs.len() {
        graph.outputs[index].value = round(graph, graph.outputs[index].value)?;
    }
    Ok(())
}
