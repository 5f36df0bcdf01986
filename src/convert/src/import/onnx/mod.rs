//! The ONNX importer.

mod attention;
mod constant;
mod control;
mod elementwise;
mod fused;
mod index;
mod integer_products;
mod linear;
mod loss;
mod movement;
mod node;
mod order;
pub mod proto;
mod quantized;
mod quantized_weights;
mod random;
mod recurrent;
mod resize;
mod sequence;
mod signal;
mod spatial;
mod statistics;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use dunnock_runtime::DataType;
use prost::Message;
use prost::bytes::Bytes;

use super::control::Operand;
use super::{Declared, MAX_NESTING, Missing, Request};
use crate::Result;
use crate::build::Builder;
use crate::graph::Value;
use node::Node;

/// The operator sets whose meanings are known. Later ones have so far only added to them.
const OLDEST_OPSET: i64 = 7;

/// Builds an operator's outputs. The graph is apart from the node so that both can be borrowed.
type Rule = fn(&mut Builder, &Node) -> Result<Vec<Value>>;

/// Every operator that takes and gives tensors alone.
fn builders() -> impl Iterator<Item = (&'static str, Rule)> {
    let tables = [
        attention::OPERATORS,
        elementwise::OPERATORS,
        fused::OPERATORS,
        index::OPERATORS,
        integer_products::OPERATORS,
        linear::OPERATORS,
        loss::OPERATORS,
        movement::OPERATORS,
        quantized::OPERATORS,
        quantized_weights::OPERATORS,
        random::OPERATORS,
        recurrent::OPERATORS,
        resize::OPERATORS,
        signal::OPERATORS,
        spatial::OPERATORS,
        statistics::OPERATORS,
    ];
    tables.into_iter().flatten().copied().chain(elementwise::simple_operators())
}

/// The names of the operators that can be imported.
pub fn operators() -> Vec<&'static str> {
    let on_sequences = sequence::OPERATORS.iter().map(|(name, _)| *name);
    builders().map(|(name, _)| name).chain(on_sequences).chain(control::OPERATORS).collect()
}

/// What all of a model's nodes share.
struct Importer<'a> {
    request: &'a Request,
    /// The model's file, beside which external data is.
    path: &'a Path,
    opset: i64,
    builders: HashMap<&'static str, Rule>,
    functions: HashMap<[&'a str; 3], &'a proto::Function>,
}

/// The values that nodes can name.
#[derive(Default)]
struct Scope<'a> {
    values: HashMap<&'a str, Operand>,
    /// The names that nothing reads but casts to float.
    read_as_floats: HashSet<&'a str>,
    outer: Option<&'a Scope<'a>>,
    /// Inside a function, the attributes of its call.
    arguments: Vec<&'a proto::Attribute>,
    depth: usize,
}

impl Scope<'_> {
    fn get(&self, name: &str) -> Result<Operand> {
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        scopes
            .find_map(|scope| scope.values.get(name).cloned())
            .ok_or_else(|| invalid!("nothing computes '{name}'"))
    }
}

/// Imports the model whose file at `path` has these bytes.
pub fn import(bytes: Bytes, path: &Path, request: &Request) -> Result<Builder> {
    let model = proto::Model::decode(bytes)
        .map_err(|error| invalid!("it is damaged, cut short or not ONNX: {error}"))?;
    let source =
        model.graph.as_ref().ok_or_else(|| invalid!("it is not an ONNX model: it has no graph"))?;
    let opset = model
        .opsets
        .iter()
        .find(|opset| is_standard(&opset.domain))
        .map_or(OLDEST_OPSET, |opset| opset.version);
    let functions =
        model.functions.iter().map(|f| ([&*f.domain, &f.name, &f.overload], f)).collect();
    let importer = Importer { request, path, opset, builders: builders().collect(), functions };

    let mut graph = Builder::default();
    let mut scope = Scope::default();
    importer.add_constants(&mut graph, source, &mut scope)?;
    let inputs = source.inputs.iter().filter(|input| !scope.values.contains_key(&*input.name));
    let inputs: Vec<_> = inputs.map(|input| (input, declared_axes(input))).collect();
    request.declare(
        inputs.iter().map(|(input, axes)| (&*input.name, axes.as_deref().unwrap_or_default())),
    )?;
    for (input, axes) in &inputs {
        let value = add_input(&mut graph, input, axes.as_deref(), request)?;
        scope.values.insert(&input.name, Operand::Tensor(value));
    }
    if request.is_survey {
        return Ok(graph);
    }

    let asked = request.outputs();
    let outputs: Vec<&str> = if asked.is_empty() {
        source.output_names().collect()
    } else {
        asked.iter().map(|name| &**name).collect()
    };
    let needed = order::needed(&source.nodes, outputs.iter().copied())?;

    let mut missing = Missing::default();
    importer.find_missing(
        needed.nodes.iter().copied().chain(model.functions.iter().flat_map(|f| &f.nodes)),
        &mut missing,
    );
    missing.check()?;
    importer.add_nodes(&mut graph, needed, &mut scope)?;
    let ports: HashMap<_, _> = source.outputs.iter().map(|port| (&*port.name, port)).collect();
    for name in outputs {
        let declared = ports.get(name).copied().and_then(proto::ValueInfo::tensor_type);
        let mut value =
            scope.get(name)?.tensor().map_err(|error| error.within(format!("output '{name}'")))?;
        if let Some(declared) = declared.filter(|declared| declared.element_type != 0) {
            let data_type = constant::port_type(declared.element_type)
                .map_err(|error| error.within(format!("output '{name}'")))?;
            value = graph.cast(value, data_type)?;
        }
        graph.add_output(name, value);
    }
    Ok(graph)
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn declared_axes(input: &proto::ValueInfo) -> Option<Vec<Declared>> {
    let declare =
        |dim: &proto::Dimension| match dim.value.and_then(|size| usize::try_from(size).ok()) {
            Some(size) => Declared::Fixed(size),
            None => Declared::Open(dim.name.replace('?', "")),
        };
    Some(input.tensor_type()?.shape.as_ref()?.dims.iter().map(declare).collect())
}

fn add_input(
    graph: &mut Builder,
    input: &proto::ValueInfo,
    declared: Option<&[Declared]>,
    request: &Request,
) -> Result<Value> {
    let named = |error: crate::Error| error.within(format!("input '{}'", input.name));
    let tensor = input.tensor_type().ok_or_else(|| named(unsupported!("it is not a tensor")))?;
    let data_type = constant::port_type(tensor.element_type).map_err(named)?;
    let value = request.add_input(graph, &input.name, data_type, declared)?;
    if data_type == DataType::F16 {
        graph.cast(value, DataType::F32).map_err(named)
    } else {
        Ok(value)
    }
}

impl<'a> Importer<'a> {
    fn function(&self, node: &proto::Node) -> Option<&'a proto::Function> {
        self.functions.get(&[&*node.domain, &node.operator, &node.overload]).copied()
    }

    fn builder(&self, node: &proto::Node) -> Option<Rule> {
        let is_known = is_standard(&node.domain)
            || node.domain == "com.microsoft" && quantized::is_contributed(&node.operator);
        let name = if is_known { node.operator.clone() } else { node.qualified_operator() };
        self.builders.get(&*name).copied()
    }

    fn find_missing(&self, nodes: impl Iterator<Item = &'a proto::Node>, missing: &mut Missing) {
        let mut pending: Vec<_> = nodes.collect();
        pending.reverse();
        while let Some(node) = pending.pop() {
            let is_special = is_standard(&node.domain)
                && (control::OPERATORS.contains(&&*node.operator)
                    || sequence::builder(&node.operator).is_some());
            if !is_special && self.builder(node).is_none() && self.function(node).is_none() {
                missing.add(&node.qualified_operator(), node.label());
            }
            pending.extend(node.subgraphs().flat_map(|graph| &graph.nodes));
        }
    }

    fn add_constants<'s>(
        &self,
        graph: &mut Builder,
        source: &'s proto::Graph,
        scope: &mut Scope<'s>,
    ) -> Result<()> {
        ensure!(source.sparse_initializers.is_empty(), "sparse weights are not supported");
        for tensor in &source.initializers {
            graph.scope.clone_from(&tensor.name);
            let decoded = constant::decode(tensor, self.path)
                .map_err(|error| error.within(format!("tensor '{}'", tensor.name)))?;
            scope.values.insert(&tensor.name, Operand::Tensor(graph.add_constant(decoded)));
        }
        Ok(())
    }

    fn add_nodes<'s>(
        &self,
        graph: &mut Builder,
        needed: order::Needed<'s>,
        scope: &mut Scope<'s>,
    ) -> Result<()> {
        if scope.depth > MAX_NESTING {
            return Err(unsupported!(
                "branches and functions nest over the limit of {MAX_NESTING} deep"
            ));
        }
        scope.read_as_floats = needed.read_as_floats;
        for source in needed.nodes {
            let outputs = self.add_node(graph, source, scope);
            let outputs = outputs.map_err(|error| {
                error.within(format!("node '{}' ({})", source.label(), source.operator))
            })?;
            for (name, output) in source.outputs.iter().zip(outputs) {
                if let Operand::Tensor(value) = output {
                    self.request.limits.define(name, value);
                }
                scope.values.insert(name, output);
            }
        }
        Ok(())
    }

    fn add_node(
        &self,
        graph: &mut Builder,
        source: &proto::Node,
        scope: &Scope,
    ) -> Result<Vec<Operand>> {
        graph.enter(source.label())?;
        self.request
            .limits
            .enter(source.outputs.iter().map(|name| &**name).chain([source.label()]));
        let node = Node::new(source, scope, self)?;
        let outputs = match (self.function(source), self.builder(source)) {
            (Some(function), _) => self.call(graph, function, &node, scope)?,
            _ if self.opset < OLDEST_OPSET && !node.is_unchanged_since_first_opsets() => {
                return Err(unsupported!(
                    "operator set {} is older than {OLDEST_OPSET}: upgrade the model with onnx.version_converter",
                    self.opset
                ));
            }
            (_, Some(builder)) => {
                node.given.iter().flatten().try_for_each(|operand| operand.tensor().map(drop))?;
                builder(graph, &node)?.into_iter().map(Operand::Tensor).collect()
            }
            _ if let Some(builder) = sequence::builder(&source.operator) => {
                vec![builder(graph, &node)?]
            }
            _ => self.control(graph, &node, scope)?,
        };
        node.check_all_was_read(outputs.len())?;
        Ok(outputs)
    }
}
