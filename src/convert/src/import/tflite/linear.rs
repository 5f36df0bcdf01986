//! Matrix products.

use super::Builder::{self, One};
use super::Node;
use crate::Result;
use crate::graph::{Graph, Value};

pub const OPERATORS: &[(&str, Builder)] =
    &[("BATCH_MATMUL", One(batch_matmul)), ("FULLY_CONNECTED", One(fully_connected))];

fn fully_connected(graph: &mut Graph, node: &Node) -> Result<Value> {
    if node.options().flag(1)? {
        return Err(unsupported!("shuffled weights are not supported"));
    }
    let (mut x, weights) = (node.input(0)?, node.input(1)?);
    if !node.options().flag(2)? {
        let [_, depth] = graph.dims_of_rank(weights)?;
        x = graph.reshape(x, &[(-1).into(), depth])?;
    }
    let product = graph.fully_connected(x, weights, node.optional(2))?;
    node.activate(graph, product, 0)
}

fn batch_matmul(graph: &mut Graph, node: &Node) -> Result<Value> {
    let (mut a, mut b) = (node.input(0)?, node.input(1)?);
    if node.options().flag(0)? {
        a = graph.move_axis(a, -1, -2)?;
    }
    if node.options().flag(1)? {
        if graph.constant(b).is_none() {
            return graph.batched_product(a, b, true);
        }
        b = graph.move_axis(b, -1, -2)?;
    }
    graph.matmul(a, b)
}
