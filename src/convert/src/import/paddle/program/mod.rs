//! The programs of Fluid, 2.x and 3.x: lists of operations on named variables.
//!
//! Both file formats are read into one [`Program`], with the names that the protobuf form uses.

mod attributes;
mod elementwise;
pub mod json;
mod linear;
mod movement;
mod node;
mod parameters;
mod pool;
mod proto;
pub mod protobuf;
mod recurrent;
mod resize;
mod spatial;
mod statistics;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::sequence::Rows;
use crate::Result;
use crate::build::Builder;
use crate::graph::Value;
use crate::import::{Declared, Missing, Request, needed};
use node::Node;

/// A network, apart from its weights' values.
#[derive(Default)]
pub struct Program {
    /// Each input's variable, and its type's code and sizes.
    inputs: Vec<(String, proto::TensorDesc)>,
    /// Each output's name, and its variable.
    outputs: Vec<[String; 2]>,
    /// The shape of each weight, in the order of a combined parameter file.
    weights: BTreeMap<String, Vec<i64>>,
    operations: Vec<Operation>,
    /// Variables declared with one axis. Older programs have those in place of scalars.
    vectors: HashSet<String>,
}

#[derive(Default)]
struct Operation {
    kind: String,
    /// The variables in each slot that is not empty. An attribute that is computed has a slot too.
    inputs: BTreeMap<String, Vec<String>>,
    /// The variables of its results, in the order that its builder gives them.
    outputs: Vec<String>,
    /// Booleans, integers and floats, single or listed.
    numbers: HashMap<String, Vec<f64>>,
    texts: HashMap<String, String>,
}

impl Operation {
    fn label(&self) -> &str {
        self.outputs.first().unwrap_or(&self.kind)
    }
}

#[derive(Clone, Copy)]
enum Rule {
    One(fn(&mut Builder, &Node) -> Result<Value>),
    Many(fn(&mut Builder, &Node) -> Result<Vec<Value>>),
    /// Its result does not have the sequences of its inputs.
    Sequences(fn(&mut Builder, &Node) -> Result<Rows>),
}

fn builders() -> impl Iterator<Item = (&'static str, Rule)> {
    let tables = [
        elementwise::OPERATORS,
        linear::OPERATORS,
        movement::OPERATORS,
        pool::OPERATORS,
        recurrent::OPERATORS,
        resize::OPERATORS,
        spatial::OPERATORS,
        statistics::OPERATORS,
    ];
    tables.into_iter().flatten().copied()
}

/// The operations that can be imported, by their names in protobuf programs.
pub fn operators() -> Vec<&'static str> {
    builders().map(|(name, _)| name).collect()
}

/// Imports the program that was read from `path`, with the weights beside it.
pub fn import(program: Program, path: &Path, request: &Request) -> Result<Builder> {
    let mut graph = Builder::default();
    let mut values = HashMap::new();
    let reads_lines = program.operations.iter().any(|operation| operation.kind == "im2sequence");
    for (name, declared) in &program.inputs {
        let data_type = parameters::data_type(declared.element)
            .map_err(|error| error.within(format!("input '{name}'")))?;
        let declare = |&size: &i64| {
            usize::try_from(size).map_or(Declared::Open(String::new()), Declared::Fixed)
        };
        let mut shape: Vec<_> = declared.shape.iter().map(declare).collect();
        // Fluid's text recognisers declare the width they were trained at, and take any other.

        if let ([_, _, _, width], true) = (&mut shape[..], reads_lines)
            && request.asked(name).is_some_and(|sizes| sizes.len() == 4)
        {
            *width = Declared::Open(String::new());
        }
        let value = request.add_input(&mut graph, name, data_type, Some(&shape))?;
        values.insert(&**name, Rows { value, sequences: None });
    }
    if request.is_survey {
        return Ok(graph);
    }
    let asked: Vec<_> = request.outputs().iter().map(|name| [name.clone(), name.clone()]).collect();
    let outputs = if asked.is_empty() { &program.outputs } else { &asked };
    ensure!(
        !outputs.is_empty(),
        "it has no outputs: it is truncated, or was not saved for inference"
    );
    let operations =
        needed(&program.operations, outputs.iter().map(|[_, variable]| variable), |operation| {
            (operation.inputs.values().flatten(), &operation.outputs)
        });
    let (builders, mut missing) = (builders().collect::<HashMap<_, _>>(), Missing::default());
    for operation in operations.iter().filter(|operation| !builders.contains_key(&*operation.kind))
    {
        missing.add(&operation.kind, operation.label());
    }
    missing.check()?;

    for (name, tensor) in program.weights.keys().zip(parameters::read(&program.weights, path)?) {
        graph.scope.clone_from(name);
        values.insert(name, Rows { value: graph.add_constant(tensor), sequences: None });
    }
    for operation in operations {
        graph.enter(operation.label())?;
        request.limits.enter(operation.outputs.iter().map(|name| &**name));
        let place = format!("node '{}' ({})", operation.label(), operation.kind);
        let results =
            Node::new(operation, &values, request).build(&mut graph, builders[&*operation.kind]);
        for (name, mut rows) in
            operation.outputs.iter().zip(results.map_err(|error| error.within(place))?)
        {
            if program.vectors.contains(name) {
                rows.value = graph.raise_rank(rows.value, 1)?;
            }
            request.limits.define(name, rows.value);
            values.insert(name, rows);
        }
    }
    for [name, variable] in outputs {
        let rows =
            values.get(&**variable).ok_or_else(|| invalid!("nothing computes '{variable}'"))?;
        graph.add_output(name, rows.value);
    }
    Ok(graph)
}
