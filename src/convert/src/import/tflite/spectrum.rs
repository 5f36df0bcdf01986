//! The Fourier transform with which audio models start.
//!
//! A complex tensor is held as its real and imaginary parts, stacked along a new first axis.

use std::f64::consts::TAU;

use dunnock_runtime::ops::UnaryFunction;

use super::Builder::{self, One};
use super::Node;
use crate::graph::{Graph, Value};
use crate::{Result, Tensor};

pub const OPERATORS: &[(&str, Builder)] = &[
    ("COMPLEX_ABS", One(magnitude)),
    ("IMAG", One(|graph, node| graph.pick(node.input(0)?, 0, 1))),
    ("REAL", One(|graph, node| graph.pick(node.input(0)?, 0, 0))),
    ("RFFT2D", One(transform)),
];

/// The longest transform. It is a matrix product, whose weights grow with the square of this.
const MAX_LENGTH: i64 = 2048;

/// Builds an operator that has a complex input.
pub fn on_complex(graph: &mut Graph, builder: Builder, mut node: Node) -> Result<Value> {
    match (&*node.source.kind, builder) {
        ("COMPLEX_ABS" | "IMAG" | "REAL", One(build)) => build(graph, &node),
        (
            "EXPAND_DIMS" | "RESHAPE" | "SLICE" | "SQUEEZE" | "STRIDED_SLICE" | "TRANSPOSE",
            One(build),
        ) => {
            let both = node.input(0)?;
            let mut moved = |part: usize| {
                node.inputs[0] = Some([graph.pick(both, 0, part)?; 2]);
                build(graph, &node)
            };
            let parts = [moved(0)?, moved(1)?];
            graph.stack(&parts, 0)
        }
        _ => Err(unsupported!("it is not supported for complex numbers")),
    }
}

fn magnitude(graph: &mut Graph, node: &Node) -> Result<Value> {
    let squares = graph.map(UnaryFunction::Square, node.input(0)?)?;
    let (real, imaginary) = (graph.pick(squares, 0, 0)?, graph.pick(squares, 0, 1)?);
    let sums = graph.add(real, imaginary)?;
    graph.map(UnaryFunction::Sqrt, sums)
}

/// Converters write a 1-D transform as a 2-D one of a single row.
fn transform(graph: &mut Graph, node: &Node) -> Result<Value> {
    let [1, length @ 1..=MAX_LENGTH] = node.ints(graph, 1, "length")?[..] else {
        return Err(unsupported!(
            "only a 1-D transform of at most {MAX_LENGTH} samples is supported"
        ));
    };
    let (length, rows) = (length as usize, graph.narrow(node.input(0)?, -2, 0, 1)?);
    // Samples past the length are cut off, and missing ones are zeros, which need no weights.
    let samples = graph.shape(rows)[graph.rank(rows) - 1].minimum(length).as_usize();
    let samples = samples.ok_or_else(|| unsupported!("its frames must have a fixed length"))?;
    let rows = graph.narrow(rows, -1, 0, samples)?;
    let bins = length / 2 + 1;
    let mut part = |wave: fn(f64) -> f64| {
        let turns = (0..bins).flat_map(|bin| (0..samples).map(move |time| bin * time % length));
        let weights: Vec<_> =
            turns.map(|turn| wave(-TAU * turn as f64 / length as f64) as f32).collect();
        let weights = graph.add_constant(Tensor::new(&[bins, samples], &weights)?);
        graph.fully_connected(rows, weights, None)
    };
    let parts = [part(f64::cos)?, part(f64::sin)?];
    graph.stack(&parts, 0)
}
