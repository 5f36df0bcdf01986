//! Replacing float layers between a `Dequantize` and a `Quantize` by integer ones.
//!
//! A layer that only moves elements is put before the `Dequantize` of its input. At each `Quantize`,
//! the layer that computes its input is built again from integers, if its own inputs have them.

use dunnock_kernels::Window;
use dunnock_kernels::int8::Mix;
use dunnock_runtime::DataType;
use dunnock_runtime::ops::{
    BinaryFunction, Lookup, Pool, PoolKind, QuantizedBinary, QuantizedPool, Reduce, Reduction,
    Unary, UnaryFunction,
};

use super::conv;
use super::grid::{Grid, integers_of};
use crate::build::Builder;
use crate::graph::{Graph, Kind, Node, Value};
use crate::{Result, Tensor};

/// How many layers back from a `Quantize` are looked at.
const MAX_DEPTH: usize = 8;
const UNLIMITED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// Converts every layer that can be, but for those named in `kept`.
pub fn to_integers(graph: &mut Builder, kept: &[String]) -> Result<()> {
    graph.replace(|graph, node| {
        let Some(x) = node.input(0) else { return Ok(None) };
        match (node.kind, Grid::of(graph, node)) {
            (Kind::Quantize(_), Some(grid)) => {
                let integers = quantized(graph, x, grid, kept, 0)?;
                let integers = flip_sign(graph, integers, graph.data_type(node.outputs[0]))?;
                Ok(Some(grid.annotate(graph, integers)))
            }
            (Kind::Dequantize(_), Some(grid)) => {
                grid.annotate(graph, x);
                let integers = flip_sign(graph, x, DataType::I8)?;
                grid.dequantize(graph, integers).map(Some)
            }
            (Kind::Cast(_), _) => pool_bytes(graph, x, graph.data_type(node.outputs[0])),
            (Kind::ArgReduce(_), _) => match ordered_alike(graph, x) {
                Some(bytes) => graph.revise(node, node.kind, &[Some(bytes)]).map(Some),
                None => Ok(None),
            },
            _ => hoist(graph, node),
        }
    })?;
    conv::fuse_residuals(graph)
}

/// The bytes that `x` was dequantised from or had its sign flipped from, which are in the same order.
fn ordered_alike(graph: &Builder, x: Value) -> Option<Value> {
    integers_of(graph, x).map(|(bytes, _)| bytes).or_else(|| graph.flipped_from(x))
}

/// Applies a table, joined to any that was applied just before.
fn lookup(
    graph: &mut Builder,
    x: Value,
    data_type: DataType,
    entry: impl Fn(u8) -> u8,
) -> Result<Value> {
    let earlier = graph.producer(x).filter(|node| matches!(node.kind, Kind::Lookup(_)));
    let (x, table): (_, Vec<u8>) =
        match earlier.and_then(|node| Some((node.input(0)?, graph.constant(node.input(1)?)?))) {
            Some((source, first)) => (source, first.bytes().iter().copied().map(entry).collect()),
            None => (x, (0..=255).map(entry).collect()),
        };
    if data_type == graph.data_type(x) && table.iter().copied().eq(0..=255) {
        return Ok(x);
    }
    let table = graph.add_constant(Tensor::from_bytes(data_type, &[256], &table)?);
    graph.layer(Lookup {}, &[x, table], Vec::new(), data_type, graph.dims(x))
}

/// Moves bytes between `I8` and `U8`, which differ by 128, unless they have `data_type` already.
fn flip_sign(graph: &mut Builder, x: Value, data_type: DataType) -> Result<Value> {
    if graph.data_type(x) == data_type {
        Ok(x)
    } else {
        lookup(graph, x, data_type, |bits| bits ^ 0x80)
    }
}

/// Takes the maximum of bytes directly, where the builder has taken it of their floats.
fn pool_bytes(graph: &mut Builder, pooled: Value, data_type: DataType) -> Result<Option<Value>> {
    let Some((Kind::Pool(pool @ Pool { kind: PoolKind::Max, .. }), floats)) = graph.made_by(pooled)
    else {
        return Ok(None);
    };
    let Some((Kind::Cast(_), x)) = graph.made_by(floats) else { return Ok(None) };
    if graph.data_type(x) != data_type || !matches!(data_type, DataType::I8 | DataType::U8) {
        return Ok(None);
    }
    let (x, grid) = (flip_sign(graph, x, DataType::I8)?, Grid { scale: 1.0, zero: 0 });
    let largest = graph.layer(
        pooling(pool, grid, grid, UNLIMITED),
        &[x],
        Vec::new(),
        DataType::I8,
        graph.dims(pooled),
    )?;
    flip_sign(graph, largest, data_type).map(Some)
}

/// Adds a copy of `node` that works on integers.
fn on_integers(
    graph: &mut Builder,
    node: &Node,
    op: impl Into<Kind>,
    inputs: &[Value],
) -> Result<Value> {
    graph.layer(op, inputs, node.extents.clone(), DataType::I8, graph.dims(node.outputs[0]))
}

/// Does a layer that keeps its input's grid before that input is dequantised.
fn hoist(graph: &mut Builder, node: &Node) -> Result<Option<Value>> {
    let Some((x, grid)) = node.input(0).and_then(|x| integers_of(graph, x)) else {
        return Ok(None);
    };
    let (op, inputs) = match node.kind {
        Kind::Reshape(_) | Kind::Transpose(_) | Kind::Slice(_) | Kind::Expand(_) => {
            (node.kind, vec![x])
        }
        Kind::Resize(resize) if resize.only_copies() => (node.kind, vec![x]),
        Kind::Gather(_) | Kind::GatherElements(_) | Kind::GatherNd(_) => {
            (node.kind, [x].into_iter().chain(node.input(1)).collect())
        }
        Kind::Pad(_) => {
            let fill = node.input(1).map_or(Some(0.0), |fill| graph.as_scalar(fill));
            let Some(fill) = fill.filter(|&fill| grid.real(grid.nearest(fill)) == fill) else {
                return Ok(None);
            };
            (node.kind, vec![x, graph.add_constant(Tensor::scalar(grid.nearest(fill)))])
        }
        Kind::Pool(pool @ Pool { kind: PoolKind::Max, .. }) => {
            (pooling(pool, grid, grid, UNLIMITED).into(), vec![x])
        }
        Kind::Concat(_) | Kind::Interleave(_) => {
            let on_grid = |part: &Option<Value>| {
                integers_of(graph, (*part)?).filter(|(_, own)| *own == grid).map(|(part, _)| part)
            };
            let Some(parts) = node.inputs.iter().map(on_grid).collect() else { return Ok(None) };
            (node.kind, parts)
        }
        _ => return Ok(None),
    };
    let moved = on_integers(graph, node, op, &inputs)?;
    grid.dequantize(graph, moved).map(Some)
}

fn pooling(pool: Pool, input: Grid, output: Grid, range: [f32; 2]) -> QuantizedPool {
    QuantizedPool {
        pool,
        input_zero: input.zero,
        scale: input.scale / output.scale,
        limits: output.limits(range),
    }
}

/// The integers on `grid` that are nearest to `reals`.
fn quantized(
    graph: &mut Builder,
    reals: Value,
    grid: Grid,
    kept: &[String],
    depth: usize,
) -> Result<Value> {
    let (mut source, mut range) = (reals, UNLIMITED);
    if let Some((Kind::Unary(Unary { function: UnaryFunction::Clamp, alpha, beta }), x)) =
        graph.made_by(reals)
    {
        (source, range) = (x, [alpha, beta]);
    }
    let built = match (
        tabulate(graph, reals, grid)?,
        graph
            .producer(source)
            .filter(|node| {
                node.guard == graph.guard && depth < MAX_DEPTH && !kept.contains(&node.name)
            })
            .cloned(),
    ) {
        (None, Some(node)) => {
            let scope = std::mem::replace(&mut graph.scope, node.name.clone());
            let built = rebuild(graph, &node, grid, range, kept, depth)?;
            graph.scope = scope;
            built
        }
        (table, _) => table,
    };
    built
        .map_or_else(|| grid.quantize(graph, reals), Ok)
        .map(|integers| grid.annotate(graph, integers))
}

/// A table for `reals`, if they are a function of one quantised tensor, element by element.
fn tabulate(graph: &mut Builder, mut reals: Value, grid: Grid) -> Result<Option<Value>> {
    let mut functions = Vec::new();
    while let Some((function, x)) = graph
        .producer(reals)
        .and_then(|node| as_unary(graph, node))
        .filter(|_| functions.len() < MAX_DEPTH)
    {
        functions.push(function);
        reals = x;
    }
    let (x, input) = match (integers_of(graph, reals), graph.made_by(reals)) {
        (Some(dequantised), _) => dequantised,
        (_, Some((Kind::Cast(_), x)))
            if matches!(graph.data_type(x), DataType::I8 | DataType::U8) =>
        {
            let zero = if graph.data_type(x) == DataType::U8 { i8::MIN } else { 0 };
            (flip_sign(graph, x, DataType::I8)?, Grid { scale: 1.0, zero })
        }
        _ => return Ok(None),
    };
    let entry = |bits: u8| {
        grid.nearest(
            functions
                .iter()
                .rev()
                .fold(input.real(bits.cast_signed()), |x, function| function.evaluate(x)),
        )
    };
    lookup(graph, x, DataType::I8, |bits| entry(bits).cast_unsigned()).map(Some)
}

/// A node as a function of one float, if it is one.
fn as_unary(graph: &Graph, node: &Node) -> Option<(Unary, Value)> {
    let uniform = |index: usize| {
        let values = graph.constant(node.input(index)?)?.elements::<f32>().ok()?;
        values.first().copied().filter(|first| values.iter().all(|value| value == first))
    };
    let (function, alpha, beta) = match node.kind {
        Kind::Unary(unary) => return Some((unary, node.input(0)?)),
        Kind::ScaleShift(_) => (UnaryFunction::Affine, uniform(1)?, uniform(2)?),
        Kind::Binary(binary) => match (binary.function, uniform(1)?) {
            (BinaryFunction::Add, term) => (UnaryFunction::Affine, 1.0, term),
            (BinaryFunction::Sub, term) => (UnaryFunction::Affine, 1.0, -term),
            (BinaryFunction::Mul, factor) => (UnaryFunction::Affine, factor, 0.0),
            (BinaryFunction::Max, least) => (UnaryFunction::Clamp, least, f32::INFINITY),
            (BinaryFunction::Min, most) => (UnaryFunction::Clamp, f32::NEG_INFINITY, most),
            (BinaryFunction::PRelu, slope) => (UnaryFunction::LeakyRelu, slope, 0.0),
            _ => return None,
        },
        _ => return None,
    };
    Some((
        Unary { function, alpha, beta },
        node.input(0).filter(|&x| graph.shape(x) == graph.shape(node.outputs[0]))?,
    ))
}

/// The integer form of `node`, with its results clamped to `range`, if it has one.
fn rebuild(
    graph: &mut Builder,
    node: &Node,
    grid: Grid,
    range: [f32; 2],
    kept: &[String],
    depth: usize,
) -> Result<Option<Value>> {
    let first = node.input(0).and_then(|x| integers_of(graph, x));
    match (node.kind, first) {
        (Kind::Conv(op), _) => conv::quantize(graph, node, op, grid, range),
        (Kind::Binary(op), _) => {
            let (Some(a), Some(b)) = (node.input(0), node.input(1)) else { return Ok(None) };
            binary(graph, node, op.function, [a, b], grid, range)
        }
        // What `passes::affine` makes of a lone product or sum with a constant for each channel.
        (Kind::ScaleShift(_), _) if let [Some(x), Some(scale), Some(shift)] = node.inputs[..] => {
            let is_all = |value: Value, neutral: f32| {
                let elements =
                    graph.constant(value).and_then(|tensor| tensor.elements::<f32>().ok());
                elements.is_some_and(|elements| elements.iter().all(|&element| element == neutral))
            };
            match (is_all(scale, 1.0), is_all(shift, 0.0)) {
                (true, _) => binary(graph, node, BinaryFunction::Add, [x, shift], grid, range),
                (_, true) => binary(graph, node, BinaryFunction::Mul, [x, scale], grid, range),
                _ => Ok(None),
            }
        }
        (Kind::Pool(pool), Some((x, input))) => {
            on_integers(graph, node, pooling(pool, input, grid, range), &[x]).map(Some)
        }
        (Kind::Resize(resize), Some((x, input)))
            if resize.is_plain() && input == grid && range == UNLIMITED =>
        {
            on_integers(graph, node, resize, &[x]).map(Some)
        }
        (Kind::Reduce(Reduce { reduction: Reduction::Mean, axes: 0b110 }), Some((x, input)))
            if let [_, height, width, _] = graph.shape(x) =>
        {
            // Taps outside the image are not counted, so the largest window serves every size.
            let window = Window {
                kernel: [height, width].map(|size| size.bounds().1.max(1) as u32),
                ..Window::POINT
            };
            let pool = Pool { kind: PoolKind::Average, window, pad_end: [0; 2] };
            on_integers(graph, node, pooling(pool, input, grid, range), &[x]).map(Some)
        }
        (Kind::Reshape(_) | Kind::Transpose(_) | Kind::Concat(_) | Kind::Interleave(_), _)
            if range == UNLIMITED && (depth == 0 || node.inputs.len() == 1) =>
        {
            let parts = node
                .inputs
                .iter()
                .flatten()
                .map(|&part| quantized(graph, part, grid, kept, depth + 1))
                .collect::<Result<Vec<_>>>()?;
            on_integers(graph, node, node.kind, &parts).map(Some)
        }
        _ => Ok(None),
    }
}

/// The integers of a dequantised value, or of a constant that was dequantised when it was imported.
fn operand(graph: &mut Builder, reals: Value) -> Option<(Value, Grid)> {
    let Some(tensor) = graph.constant(reals) else { return integers_of(graph, reals) };
    let elements = tensor.elements::<f32>().ok()?;
    let grid = Grid::holding(elements)?;
    let integers: Vec<_> = elements.iter().map(|&real| grid.nearest(real)).collect();
    let integers = Tensor::new(tensor.shape(), &integers).ok()?;
    Some((graph.add_constant(integers), grid))
}

fn binary(
    graph: &mut Builder,
    node: &Node,
    function: BinaryFunction,
    [a, b]: [Value; 2],
    output: Grid,
    range: [f32; 2],
) -> Result<Option<Value>> {
    let shape = graph.dims(node.outputs[0]);
    let is_swapped = graph.shape(a) != shape || graph.constant(a).is_some();
    let [whole, other] = if is_swapped { [b, a] } else { [a, b] };
    let fits = graph.shape(whole) == shape && !shape.is_empty() && graph.fits_beside(other, whole);
    let (Some((a, first)), Some((b, second)), true) =
        (integers_of(graph, whole), operand(graph, other), fits)
    else {
        return Ok(None);
    };
    let factors = match function {
        BinaryFunction::Add => [first.scale, second.scale],
        BinaryFunction::Sub if is_swapped => [-first.scale, second.scale],
        BinaryFunction::Sub => [first.scale, -second.scale],
        BinaryFunction::Mul => [first.scale * second.scale, 0.0],
        _ => return Ok(None),
    }
    .map(|factor| factor / output.scale);
    // As many fraction bits as leave the larger factor below 2^14, so that no product overflows.
    let shift = (14.0 - factors[0].abs().max(factors[1].abs()).log2()).floor().min(30.0);
    if shift < 1.0 {
        return Ok(None);
    }
    let mix = Mix {
        multiplies: function == BinaryFunction::Mul,
        zeros: [first.zero, second.zero],
        factors: factors.map(|factor| (factor * shift.exp2()).round() as i16),
        shift: shift as u32,
        limits: output.limits(range),
    };
    on_integers(graph, node, QuantizedBinary { mix }, &[a, b]).map(Some)
}
