//! Other orders in which a graph's layers can run.
//!
//! Exporters often interleave branches, which keeps the tensors of all alive and parts layers that
//! could chain. These orders finish one branch before they start the next.

use std::collections::HashMap;

use crate::graph::{Graph, Node, Value};

/// The orders that differ from the graph's own, as positions of its nodes. There are none where the
/// order carries meaning: around guards, counts and other effects.
pub fn alternatives(graph: &Graph) -> Vec<Vec<usize>> {
    if graph.nodes.iter().any(|node| node.guard.is_some() || graph.has_effect(node)) {
        return Vec::new();
    }
    let mut orders = Vec::from(
        [false, true]
            .map(|is_late_first| shrinking_early(graph, &depth_first(graph, is_late_first))),
    );
    orders.dedup();
    orders.retain(|order| !order.is_sorted());
    orders
}

/// Each node follows all that it needs. Of its inputs it starts with the one that the source computes
/// first, or else last.
fn depth_first(graph: &Graph, is_late_first: bool) -> Vec<usize> {
    let stacked = |values: &mut dyn Iterator<Item = Value>| {
        let mut positions: Vec<_> = values.filter_map(|value| graph.position(value)).collect();
        positions.sort_unstable();
        if !is_late_first {
            positions.reverse();
        }
        positions.into_iter().map(|position| (position, false))
    };
    let mut order = Vec::new();
    let mut is_seen = vec![false; graph.nodes.len()];
    let mut pending: Vec<_> = stacked(&mut graph.results()).collect();
    while let Some((position, is_ready)) = pending.pop() {
        if is_ready {
            order.push(position);
        } else if !std::mem::replace(&mut is_seen[position], true) {
            pending.push((position, true));
            pending.extend(stacked(&mut graph.nodes[position].reads()));
        }
    }
    order
}

/// The same order, except that a layer which is the last to need its only operand, and makes a smaller
/// tensor of it, runs as soon as it is the last.
fn shrinking_early(graph: &Graph, order: &[usize]) -> Vec<usize> {
    let computed = |node: &Node| {
        node.reads().filter(|&value| graph.position(value).is_some()).collect::<Vec<_>>()
    };
    let mut waiting = HashMap::<Value, Vec<usize>>::new();
    for &position in order.iter().rev() {
        computed(&graph.nodes[position])
            .into_iter()
            .for_each(|value| waiting.entry(value).or_default().push(position));
    }
    let mut is_done = vec![false; graph.nodes.len()];
    let mut result = Vec::new();
    let mut pending: Vec<usize> = order.iter().rev().copied().collect();
    while let Some(position) = pending.pop() {
        if std::mem::replace(&mut is_done[position], true) {
            continue;
        }
        result.push(position);
        for value in computed(&graph.nodes[position]) {
            let Some(readers) = waiting.get_mut(&value) else { continue };
            while readers.pop_if(|reader| is_done[*reader]).is_some() {}
            if let &[last] = &readers[..] {
                let node = &graph.nodes[last];
                let written: u64 = node.outputs.iter().map(|&output| graph.max_bytes(output)).sum();
                pending.extend(
                    (computed(node) == [value] && written < graph.max_bytes(value)).then_some(last),
                );
            }
        }
    }
    result
}
