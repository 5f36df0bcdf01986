//! Layers whose input is quantised as the model runs.
//!
//! ONNX writes one as an integer product, a cast, and a multiplication by the scales of the input and
//! of the weights. Here the scales go back to the operands, which leaves a float layer after a
//! `Dequantize`. Other passes then fuse that as any other, and it becomes an integer layer last.

use dunnock_runtime::DataType;
use dunnock_runtime::ops::{Binary, BinaryFunction, DynamicRange, Unary, UnaryFunction};

use crate::build::Builder;
use crate::dim::Dim;
use crate::graph::{Graph, Kind, Node, Value};
use crate::{Result, Tensor};

/// Signed integers, with a scale and a zero point for each of some equal runs of them.
#[derive(Clone, Copy)]
pub struct Quantized {
    pub integers: Value,
    pub scales: Value,
    pub zeros: Value,
}

/// The reshapes and transposes that lead to a value, last first, and what they start from.
struct Moves {
    nodes: Vec<Node>,
    source: Value,
}

impl Moves {
    fn to(graph: &Graph, mut source: Value) -> Self {
        const MOST: usize = 8;
        let mut nodes = Vec::new();
        while let Some((Kind::Reshape(_) | Kind::Transpose(_), before)) = graph.made_by(source)
            && nodes.len() < MOST
        {
            nodes.extend(graph.producer(source).cloned());
            source = before;
        }
        Self { nodes, source }
    }

    /// The node that computes the source, if it runs whenever the node being rewritten does.
    fn origin(&self, graph: &Graph) -> Option<Node> {
        graph
            .producer(self.source)
            .filter(|node| [None, graph.guard].contains(&node.guard))
            .cloned()
    }

    /// Makes the same moves from another source.
    fn repeat(&self, graph: &mut Builder, source: Value) -> Result<Value> {
        self.nodes.iter().rev().try_fold(source, |x, node| {
            graph.layer(
                node.kind,
                &[x],
                Vec::new(),
                graph.data_type(x),
                graph.dims(node.outputs[0]),
            )
        })
    }
}

/// Moves the input's scale from after each integer product to before it.
pub fn fold_scales(graph: &mut Builder) -> Result<()> {
    graph.replace(|graph, node| {
        let Some([a, b]) = factors(node) else { return Ok(None) };
        for [sums, factor] in [[a, b], [b, a]] {
            if let Some(scaled) = scaled_product(graph, sums, factor)? {
                return Ok(Some(scaled));
            }
        }
        Ok(None)
    })
}

fn factors(node: &Node) -> Option<[Value; 2]> {
    let is_product =
        matches!(node.kind, Kind::Binary(Binary { function: BinaryFunction::Mul, .. }));
    Some([node.input(0).filter(|_| is_product)?, node.input(1)?])
}

/// The floats that were rounded and cast to `I32` and back to give `sums`.
fn before_casts(graph: &Graph, sums: Value) -> Option<Value> {
    let (Kind::Cast(_), integers) = graph.made_by(sums)? else { return None };
    let (Kind::Cast(_), rounded) = graph.made_by(integers)? else { return None };
    let (Kind::Unary(Unary { function: UnaryFunction::Round, .. }), x) = graph.made_by(rounded)?
    else {
        return None;
    };
    let types = [sums, integers].map(|value| graph.data_type(value));
    (types == [DataType::F32, DataType::I32] && graph.is_read_once(sums)).then_some(x)
}

/// `factor` as one number, which may be known only at run time, times any constant.
fn split(graph: &Graph, factor: Value) -> Option<(Option<Value>, Option<Value>)> {
    if graph.constant(factor).is_some() {
        return Some((None, Some(factor)));
    }
    let is_single = |value: Value| graph.elements(value) == 1;
    let [a, b] = graph.producer(factor).and_then(factors).unwrap_or([factor; 2]);
    let pair =
        [[a, b], [b, a]].into_iter().find(|&[a, b]| is_single(a) && graph.constant(b).is_some());
    match pair {
        Some([single, constant]) => Some((Some(single), Some(constant))),
        None => is_single(factor).then_some((Some(factor), None)),
    }
}

fn scaled_product(graph: &mut Builder, sums: Value, factor: Value) -> Result<Option<Value>> {
    let (Some(result), Some((scale, mut rest))) = (before_casts(graph, sums), split(graph, factor))
    else {
        return Ok(None);
    };
    let after = Moves::to(graph, result);
    let Some(conv @ Node { kind: Kind::Conv(_), .. }) = after.origin(graph) else {
        return Ok(None);
    };
    let [Some(x), Some(mut weights)] = conv.inputs[..] else { return Ok(None) };
    let before = Moves::to(graph, x);
    let Some(centring @ Node { kind: Kind::Dequantize(_), .. }) = before.origin(graph) else {
        return Ok(None);
    };
    let is_whole = centring.input(1).and_then(|scale| graph.as_scalar(scale)) == Some(1.0)
        && graph.constant(weights).is_some_and(Tensor::is_whole);
    if !is_whole || graph.rank(factor) > graph.rank(sums) {
        return Ok(None);
    }
    let mut inputs = centring.inputs.clone();
    if let Some(scale) = scale {
        inputs[1] = Some(graph.reshape(scale, &[Dim::ONE])?);
    }
    let x = graph.revise(&centring, centring.kind, &inputs)?;
    let x = before.repeat(graph, x)?;
    // A table that shares the weights has their scale too, and must be seen to equal them.
    if let Some(only) = rest.and_then(|rest| graph.as_scalar(rest))
        && let Some(tensor) = graph.constant(weights)
        && let Some(scaled) = tensor.times(&Tensor::new(&[1; 4], &[only])?)?
    {
        weights = graph.add_constant(scaled);
        rest = None;
    }
    let product = graph.revise(&conv, conv.kind, &[Some(x), Some(weights)])?;
    let product = after.repeat(graph, product)?;
    rest.map_or(Ok(product), |rest| graph.mul(product, rest)).map(Some)
}

/// Takes the range of a whole tensor before any moves, which then need not be made for its sake.
pub fn skip_moves(graph: &mut Builder, node: &Node) -> Result<Option<Vec<Value>>> {
    let Some(x) = node.input(0).filter(|_| graph.elements(node.outputs[0]) == 1) else {
        return Ok(None);
    };
    let outputs = graph.like(&node.outputs);
    let source = Moves::to(graph, x).source;
    graph.push(DynamicRange {}, &[Some(source)], Vec::new(), outputs).map(Some)
}

/// The integers that `x` was dequantised from, if it has one scale.
pub fn integers_of(graph: &mut Builder, x: Value) -> Result<Option<Quantized>> {
    let moves = Moves::to(graph, x);
    let Some(node @ Node { kind: Kind::Dequantize(_), .. }) = moves.origin(graph) else {
        return Ok(None);
    };
    let (Some(integers), Some(scales)) = (node.input(0), node.input(1)) else { return Ok(None) };
    let data_type = graph.data_type(integers);
    if graph.elements(scales) != 1 || !matches!(data_type, DataType::I8 | DataType::U8) {
        return Ok(None);
    }
    let mut zeros = node.input(2).map_or_else(|| graph.zeros(data_type, &[Dim::ONE]), Ok)?;
    let mut integers = integers;
    if data_type == DataType::U8 {
        integers = graph.flip_sign(integers)?;
        zeros = graph.flip_sign(zeros)?;
    }
    Ok(Some(Quantized { integers: moves.repeat(graph, integers)?, scales, zeros }))
}

/// Quantises each image of `x`, or each row if it is not of images.
pub fn quantize(graph: &mut Builder, x: Value) -> Result<Quantized> {
    let runs = if graph.rank(x) == 4 { x } else { graph.flatten(x, -1)? };
    let [scales, zeros] = graph.dynamic_range(runs, &[graph.shape(runs)[0].clone()])?;
    let integers = graph.quantize(runs, scales, Some(zeros), 0, DataType::I8)?;
    Ok(Quantized { integers: graph.reshape(integers, &graph.dims(x))?, scales, zeros })
}
