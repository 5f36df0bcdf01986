//! Giving layers the operators that read their weights in a compact form.

use std::collections::{HashMap, HashSet};

use dunnock_kernels::Convolution;
use dunnock_kernels::compact::Code;
use dunnock_runtime::DataType;
use dunnock_runtime::ops::{CompactConv, Conv};

use super::dynamic::{self, Quantized};
use super::matrix::Matrix;
use super::tables;
use crate::build::Builder;
use crate::graph::{Graph, Kind, Node, Value};
use crate::lower::{convolution, tile_for};
use crate::tensor::{MIN_COMPACT, Stored};
use crate::{Precision, Result, Tensor};

/// A layer with fewer outputs, or fewer weights for each, gains less from integers than quantising
/// its input costs. It also has too few terms to average away the error of 4-bit weights.
const MIN_WIDTH: usize = 64;

/// What the user asks of weights.
pub struct Options<'a> {
    pub precision: Precision,
    /// The layers whose weights are not to be rounded, nor their inputs.
    pub kept: &'a [String],
}

/// Makes every matrix, filter and table compact that can be, and that the options allow.
pub fn compact(graph: &mut Builder, options: &Options) -> Result<()> {
    let mut compactor = Compactor {
        options,
        ties: HashMap::new(),
        shared: HashSet::new(),
        packed: HashMap::new(),
        quantized: HashMap::new(),
    };
    compactor.find_shared(graph)?;
    graph.rewrite(|graph, node| match node.kind {
        Kind::Conv(conv) => Ok(compactor.product(graph, node, conv)?.map(|value| vec![value])),
        Kind::Gather(_) => Ok(compactor.table(graph, node)?.map(|value| vec![value])),
        Kind::Lstm(_) | Kind::Gru(_) | Kind::Rnn(_) => compactor.recurrent(graph, node),
        Kind::DynamicRange(_) => dynamic::skip_moves(graph, node),
        _ => Ok(None),
    })
}

/// What tells one view of weights from another.
type Key = Option<Stored>;
/// A matrix, and its value in the graph.
type Packed = (Matrix, Value);

fn key(rows: &Tensor) -> Key {
    rows.stored().cloned()
}

struct Compactor<'a> {
    options: &'a Options<'a>,
    /// For a table, the equal matrix of a product.
    ties: HashMap<Key, Tensor>,
    /// The matrices that are compact even as floats, since a float layer's weights hold its bias and
    /// serve nothing else.
    shared: HashSet<Key>,
    /// By the matrix and the bits that it may be rounded to.
    packed: HashMap<(Key, Option<u8>), Option<Packed>>,
    /// By the floats and the guard.
    quantized: HashMap<(Value, Option<Value>), Quantized>,
}

/// A float layer, and its weights with a row for each output, if the compact kernels can run it.
fn filters(graph: &Graph, node: &Node) -> Result<Option<(Convolution, Tensor)>> {
    let layer = convolution(graph, node).filter(|layer| {
        let has_whole_panels = !layer.transposed && layer.outputs.is_multiple_of(8 * layer.groups);
        graph.data_type(node.outputs[0]) == DataType::F32 && (layer.groups == 1 || has_whole_panels)
    });
    let weights = node.input(1).and_then(|weights| graph.constant(weights));
    let Some((layer, weights)) = layer.zip(weights.filter(|all| all.len() >= MIN_COMPACT)) else {
        return Ok(None);
    };
    let rows = weights.transposed(if layer.transposed { &[1, 2, 3, 0] } else { &[0, 2, 3, 1] })?;
    let rows = match layer.window.taps() {
        1 => rows.reshaped(&[layer.outputs, rows.len() / layer.outputs])?,
        _ => rows,
    };
    Ok(Some((layer, rows)))
}

impl Compactor<'_> {
    fn find_shared(&mut self, graph: &Graph) -> Result<()> {
        let mut biases = HashMap::new();
        let mut matrices: HashMap<Vec<usize>, Vec<Tensor>> = HashMap::new();
        for node in &graph.nodes {
            let Some((_, rows)) = filters(graph, node)?.filter(|(_, rows)| rows.shape().len() == 2)
            else {
                continue;
            };
            let bias = node.input(2).and_then(|bias| graph.constant(bias));
            if *biases.entry(key(&rows)).or_insert(bias) != bias {
                self.shared.insert(key(&rows));
            }
            matrices.entry(rows.shape().to_vec()).or_default().push(rows);
        }
        for node in &graph.nodes {
            let Some(table) = tables::rows(graph, node)? else { continue };
            for matrix in matrices.get(table.shape()).into_iter().flatten() {
                if !self.ties.contains_key(&key(&table)) && tables::are_equal(&table, matrix)? {
                    self.shared.insert(key(matrix));
                    self.ties.insert(key(&table), matrix.clone());
                }
            }
        }
        Ok(())
    }

    /// The code that the user wants a node's weights rounded to.
    fn asked(&self, node: &Node, rows: &Tensor) -> Option<Code> {
        let code = match self.options.precision {
            _ if self.options.kept.contains(&node.name) => None,
            Precision::F16 => Some(Code::Half),
            Precision::Int4Weights if rows.len() / rows.shape()[0] >= MIN_WIDTH => {
                Some(Code::Nibble)
            }
            Precision::Int4Weights | Precision::Int8Weights => Some(Code::Byte),
            _ => None,
        };
        code.or(self.shared.contains(&key(rows)).then_some(Code::Float))
    }

    fn pack(
        &mut self,
        graph: &mut Builder,
        rows: &Tensor,
        narrowest: Option<Code>,
    ) -> Result<Option<Packed>> {
        let key = (key(rows), narrowest.map(|code| code as u8));
        if let Some(known) = self.packed.get(&key) {
            return Ok(known.clone());
        }
        let packed = Matrix::choose(rows, narrowest)?.map(|matrix| {
            let value = matrix.add_to(graph);
            (matrix, value)
        });
        self.packed.insert(key, packed.clone());
        Ok(packed)
    }

    fn product(&mut self, graph: &mut Builder, node: &Node, conv: Conv) -> Result<Option<Value>> {
        let (Some((layer, rows)), Some(x)) = (filters(graph, node)?, node.input(0)) else {
            return Ok(None);
        };
        let Some((matrix, packed)) = self.pack(graph, &rows, self.asked(node, &rows))? else {
            return Ok(None);
        };
        let is_kept = self.options.kept.contains(&node.name);
        // Filters are asked to compute in `f16` for speed, and matrices of it are as small that way.
        let is_better_as_halves = match matrix.encoding.code {
            Code::Half => true,
            Code::Byte => graph.rank(x) == 4 && dynamic::integers_of(graph, x)?.is_none(),
            Code::Float | Code::Nibble => false,
        };
        let is_free = !is_kept && !self.shared.contains(&key(&rows));
        if self.options.precision == Precision::F16 && is_better_as_halves && is_free {
            return Ok(None);
        }

        let mut inputs = vec![Some(x), Some(packed), node.input(2), node.input(3)];
        let is_wide = layer.outputs.min(matrix.encoding.depth) >= MIN_WIDTH;
        let is_rounded_nibbles = matrix.is_rounded && matrix.encoding.code == Code::Nibble;
        let may_round = !is_kept && (rows.may_round_inputs() || is_rounded_nibbles);
        let mut quantized = None;
        if !is_kept && !conv.transposed && matrix.encoding.code == Code::Byte {
            quantized = dynamic::integers_of(graph, x)?;
            if quantized.is_none() && may_round && is_wide {
                quantized = Some(self.quantize(graph, x)?);
            }
        }
        if let Some(Quantized { integers, scales, zeros }) = quantized
            && let Some(op) = matrix.on_integers(conv)?
        {
            inputs[0] = Some(integers);
            inputs.extend([Some(scales), Some(zeros)]);
            return graph.revise(node, op, &inputs).map(Some);
        }
        let tile = tile_for(layer, matrix.encoding, graph.shape(node.outputs[0]));
        graph.revise(node, CompactConv { conv, may_round, tile }, &inputs).map(Some)
    }

    fn quantize(&mut self, graph: &mut Builder, x: Value) -> Result<Quantized> {
        let key = (x, graph.guard);
        let known = self.quantized.get(&key).copied();
        let quantized = known.map_or_else(|| dynamic::quantize(graph, x), Ok)?;
        self.quantized.insert(key, quantized);
        Ok(quantized)
    }

    fn table(&mut self, graph: &mut Builder, node: &Node) -> Result<Option<Value>> {
        let Some(table) = tables::rows(graph, node)? else {
            return tables::gather_stored(graph, node);
        };
        let tie = self.ties.get(&key(&table)).cloned();
        let packed = match &tie {
            Some(matrix) => self.pack(graph, matrix, self.asked(node, matrix))?,
            None => {
                self.pack(graph, &table, tables::narrowest(&table, self.asked(node, &table)))?
            }
        };
        if tie.is_none()
            && packed.as_ref().is_none_or(|(matrix, _)| !matrix.is_rounded)
            && let Some(rows) = tables::gather_stored(graph, node)?
        {
            return Ok(Some(rows));
        }
        let depth = table.shape()[1];
        packed.map(|(_, packed)| tables::gather_packed(graph, node, packed, depth)).transpose()
    }

    fn recurrent(&mut self, graph: &mut Builder, node: &Node) -> Result<Option<Vec<Value>>> {
        let mut inputs = node.inputs.clone();
        let matrices = if matches!(node.kind, Kind::Gru(_)) { 1..3 } else { 1..2 };
        for input in inputs[matrices].iter_mut().flatten() {
            let Some(rows) = graph.constant(*input).filter(|rows| rows.len() > 0).cloned() else {
                continue;
            };
            // Each step feeds the error of 4 bits to the next.
            let code = self.asked(node, &rows).map(|code| match code {
                Code::Nibble => Code::Byte,
                other => other,
            });
            *input = self.pack(graph, &rows, code)?.map_or(*input, |(_, packed)| packed);
        }
        let outputs = graph.like(&node.outputs);
        Ok(Some(graph.push_unfolded(node.kind, &inputs, node.extents.clone(), outputs)))
    }
}
