//! Changing a graph by rule, one node at a time.

use std::collections::HashMap;

use super::Builder;
use crate::Result;
use crate::graph::{Kind, Node, Value};

/// Pairs of a value and the one that later nodes are to read in its place.
pub type Substitutes = Vec<(Value, Value)>;

impl Builder {
    /// Offers each node to `rule`, in order, and then drops the nodes that nothing needs.
    ///
    /// The rule returns `None` to keep the node, or substitutes for all its outputs, and perhaps for
    /// earlier values. Nodes that it adds take the node's place, name and guard. Meanwhile `nodes` holds
    /// only the earlier nodes, as rewritten, and `is_read_once` stays exact.
    pub fn substitute(
        &mut self,
        mut rule: impl FnMut(&mut Self, &Node) -> Result<Option<Substitutes>>,
    ) -> Result<()> {
        self.drop_unused();
        let nodes = std::mem::take(&mut self.nodes);
        let mut replaced = HashMap::new();
        let replace = |replaced: &HashMap<Value, Value>, value: &mut Value| {
            *value = replaced.get(value).copied().unwrap_or(*value);
        };
        for mut node in nodes {
            let reads = node.inputs.iter_mut().flatten().chain(&mut node.guard);
            reads.for_each(|value| replace(&replaced, value));
            self.scope.clone_from(&node.name);
            self.guard = node.guard;
            let added = self.nodes.len();
            let outcome = rule(self, &node);
            let outcome = outcome.map_err(|error| error.within(format!("node '{}'", node.name)))?;
            self.count_reads(added);
            let Some(substitutes) = outcome else {
                self.append(node);
                continue;
            };
            for (old, new) in substitutes {
                self.move_readers(old, new);
                replaced.insert(old, new);
            }
            self.release(node.reads().collect());
        }
        self.guard = None;
        self.results_mut().for_each(|value| replace(&replaced, value));
        self.drop_unused();
        Ok(())
    }

    /// The same, for a rule that gives a value for each of the node's outputs.
    pub fn rewrite(
        &mut self,
        mut rule: impl FnMut(&mut Self, &Node) -> Result<Option<Vec<Value>>>,
    ) -> Result<()> {
        self.substitute(|graph, node| {
            Ok(rule(graph, node)?.map(|new| node.outputs.iter().copied().zip(new).collect()))
        })
    }

    /// The same, for a rule that replaces only nodes with one output.
    pub fn replace(
        &mut self,
        mut rule: impl FnMut(&mut Self, &Node) -> Result<Option<Value>>,
    ) -> Result<()> {
        self.substitute(|graph, node| match node.outputs[..] {
            [old] => Ok(rule(graph, node)?.map(|new| vec![(old, new)])),
            _ => Ok(None),
        })
    }

    /// Adds a copy of `node`, under its name, of another kind and with other inputs.
    pub fn revise(
        &mut self,
        node: &Node,
        kind: impl Into<Kind>,
        inputs: &[Option<Value>],
    ) -> Result<Value> {
        let outputs = self.like(&node.outputs);
        let scope = std::mem::replace(&mut self.scope, node.name.clone());
        let revised = self.push(kind, inputs, node.extents.clone(), outputs);
        self.scope = scope;
        Ok(revised?[0])
    }
}
