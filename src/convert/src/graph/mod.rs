//! The network between import and lowering: values, and the nodes that compute them.
//!
//! Nodes are in an order in which they can run, and each value is written once. The graph only holds
//! them and answers questions. Importers and passes change it through a [`Builder`](crate::build::Builder).

mod kind;
mod query;
mod readers;
mod symbols;

use std::collections::{HashSet, VecDeque};

use dunnock_runtime::format::{Layout, MAX_BYTES, MAX_RANK};
use dunnock_runtime::ops::Reshape;
use dunnock_runtime::{Blank, DataType, ImageInput, Quantization};

pub use kind::Kind;
pub use symbols::{Symbol, Symbols};

use crate::dim::Dim;
use crate::{Result, Tensor};

/// A tensor of the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(usize);

/// What is known about a value.
#[derive(Clone, Debug)]
pub struct ValueInfo {
    pub name: String,
    pub data_type: DataType,
    pub shape: Vec<Dim>,
    /// What its integers stand for.
    pub quantization: Option<Quantization>,
    pub source: Source,
}

/// Where a value comes from.
#[derive(Clone, Debug)]
pub enum Source {
    /// The caller, or the run before.
    Outside,
    /// The node at this position.
    Node(usize),
    Constant(Tensor),
    /// Weights arranged for the kernels. The value keeps the shape that they had before.
    Packed(Layout, Tensor),
}

/// One application of an operator.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub kind: Kind,
    pub inputs: Vec<Option<Value>>,
    pub outputs: Vec<Value>,
    /// Integer operands that may depend on the input sizes.
    pub extents: Vec<Dim>,
    /// A Boolean scalar that must be true for the node to run.
    pub guard: Option<Value>,
    /// Whether it runs depth-first with the next node.
    pub chained: bool,
}

impl Node {
    /// A copy of one value into another, which may be written more than once.
    pub fn copy(name: &str, [from, to]: [Value; 2], guard: Option<Value>) -> Self {
        Self {
            name: name.to_owned(),
            kind: Reshape {}.into(),
            inputs: vec![Some(from)],
            outputs: vec![to],
            extents: Vec::new(),
            guard,
            chained: false,
        }
    }

    /// An input, if it is present.
    pub fn input(&self, index: usize) -> Option<Value> {
        self.inputs.get(index).copied().flatten()
    }

    /// Every value that it reads, its guard included.
    pub fn reads(&self) -> impl Iterator<Item = Value> {
        self.inputs.iter().flatten().chain(&self.guard).copied()
    }
}

/// A model input or output.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub value: Value,
    /// Its name in the TFLite signature.
    pub signature_name: Option<String>,
    /// How a picture becomes this input.
    pub image: Option<ImageInput>,
    /// Where the blank is, if this output holds CTC scores.
    pub ctc_blank: Option<Blank>,
}

impl Port {
    fn new(name: &str, value: Value) -> Self {
        Self { name: name.to_owned(), value, signature_name: None, image: None, ctc_blank: None }
    }
}

/// A value that is carried from one run to the next.
#[derive(Clone, Debug)]
pub struct State {
    /// What a run finds.
    pub current: Value,
    /// What a run leaves for the next.
    pub next: Value,
    /// What the first run finds.
    pub initial: Tensor,
}

/// What the file says about a network, apart from how to run it.
#[derive(Clone, Debug, Default)]
pub struct About {
    pub labels: Vec<String>,
    /// Text that the user stores in the file.
    pub metadata: std::collections::BTreeMap<String, String>,
    /// What the source says about itself, from which the labels and the task are settled.
    pub description: crate::describe::Description,
    pub task: dunnock_runtime::task::TaskRecord,
    /// The TFLite signature that it implements.
    pub signature: Option<String>,
    /// The inputs that are fixed at an example's value.
    pub fixed_inputs: Vec<String>,
}

/// A network.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    values: Vec<ValueInfo>,
    pub nodes: Vec<Node>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub states: Vec<State>,
    pub symbols: Symbols,
    pub about: About,
    /// The name that new nodes and values get: that of the source node being imported.
    pub scope: String,
    /// The guard that new nodes get. It must itself be computed whenever they could run.
    pub guard: Option<Value>,
    /// How many operands, outputs and states take each value, as of the last rewrite.
    readers: Vec<u32>,
}

impl Graph {
    fn add_value(&mut self, data_type: DataType, shape: Vec<Dim>, source: Source) -> Value {
        let name = self.scope.clone();
        self.values.push(ValueInfo { name, data_type, shape, quantization: None, source });
        Value(self.values.len() - 1)
    }

    /// How many values it has had, dropped ones included.
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// Adds a model input.
    pub fn add_input(&mut self, name: &str, data_type: DataType, shape: Vec<Dim>) -> Result<Value> {
        check_shape(data_type, &shape).map_err(|error| error.within(format!("input '{name}'")))?;
        let value = self.add_value(data_type, shape, Source::Outside);
        self[value].name = name.to_owned();
        self.inputs.push(Port::new(name, value));
        Ok(value)
    }

    /// Makes any value a model output.
    pub fn add_output(&mut self, name: &str, value: Value) {
        self.outputs.push(Port::new(name, value));
    }

    /// Adds a state and returns its position in `states`. Until `next` is set, it never changes.
    pub fn add_state(&mut self, initial: Tensor) -> usize {
        let current = self.add_value(initial.data_type(), dims_of(&initial), Source::Outside);
        self.states.push(State { current, next: current, initial });
        self.states.len() - 1
    }

    /// Adds a constant.
    pub fn add_constant(&mut self, tensor: Tensor) -> Value {
        self.add_value(tensor.data_type(), dims_of(&tensor), Source::Constant(tensor))
    }

    /// Adds a value like another, for a node that the caller makes to write.
    pub fn add_like(&mut self, value: Value) -> Value {
        self.values.push(ValueInfo { source: Source::Node(usize::MAX), ..self[value].clone() });
        Value(self.values.len() - 1)
    }

    /// Adds packed weights that stand for a tensor of `shape`.
    pub fn add_packed(&mut self, shape: Vec<Dim>, layout: Layout, packed: Tensor) -> Value {
        self.add_value(packed.data_type(), shape, Source::Packed(layout, packed))
    }

    /// Whether a size is known only once some layer has run.
    pub fn depends_on_count(&self, size: &Dim) -> bool {
        self.symbols.depends_on_count(size)
    }

    /// Adds a node as it is.
    pub fn push_unfolded(
        &mut self,
        kind: Kind,
        inputs: &[Option<Value>],
        extents: Vec<Dim>,
        outputs: Vec<(DataType, Vec<Dim>)>,
    ) -> Vec<Value> {
        let source = Source::Node(self.nodes.len());
        let add = |(data_type, shape)| self.add_value(data_type, shape, source.clone());
        let outputs: Vec<Value> = outputs.into_iter().map(add).collect();
        self.nodes.push(Node {
            name: self.scope.clone(),
            kind,
            inputs: inputs.to_vec(),
            outputs: outputs.clone(),
            extents,
            guard: self.guard,
            chained: false,
        });
        outputs
    }

    /// A value's sizes.
    pub fn shape(&self, value: Value) -> &[Dim] {
        &self[value].shape
    }

    /// A value's number of axes.
    pub fn rank(&self, value: Value) -> usize {
        self[value].shape.len()
    }

    /// A value's element type.
    pub fn data_type(&self, value: Value) -> DataType {
        self[value].data_type
    }

    /// A value's elements, if they are known.
    pub fn constant(&self, value: Value) -> Option<&Tensor> {
        match &self[value].source {
            Source::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The node that computes a value.
    pub fn producer(&self, value: Value) -> Option<&Node> {
        self.nodes.get(self.position(value)?)
    }

    /// Where that node is among the nodes.
    pub fn position(&self, value: Value) -> Option<usize> {
        if let Source::Node(position) = self[value].source { Some(position) } else { None }
    }

    /// The types and the shapes of some values, for a node whose outputs are to be like them.
    pub fn like(&self, values: &[Value]) -> Vec<(DataType, Vec<Dim>)> {
        values.iter().map(|&value| (self.data_type(value), self.dims(value))).collect()
    }

    /// The kind of node that computes a value, and its first input.
    pub fn made_by(&self, value: Value) -> Option<(Kind, Value)> {
        self.producer(value).and_then(|node| Some((node.kind, node.input(0)?)))
    }

    /// A value and all that it depends on, nearest first, other than through those that are `seen`.
    pub fn ancestors<'a>(
        &'a self,
        value: Value,
        seen: &'a mut HashSet<Value>,
    ) -> impl Iterator<Item = Value> {
        let mut pending = VecDeque::from([value]);
        std::iter::from_fn(move || {
            let next =
                std::iter::from_fn(|| pending.pop_front()).find(|&next| seen.insert(next))?;
            pending.extend(self.producer(next).into_iter().flat_map(Node::reads));
            Some(next)
        })
    }

    /// The bytes that a value takes at the largest input sizes.
    pub fn max_bytes(&self, value: Value) -> u64 {
        max_bytes(self.data_type(value), self.shape(value))
    }
}

impl std::ops::Index<Value> for Graph {
    type Output = ValueInfo;
    fn index(&self, value: Value) -> &ValueInfo {
        &self.values[value.0]
    }
}

impl std::ops::IndexMut<Value> for Graph {
    fn index_mut(&mut self, value: Value) -> &mut ValueInfo {
        &mut self.values[value.0]
    }
}

fn dims_of(tensor: &Tensor) -> Vec<Dim> {
    tensor.shape().iter().map(|&size| size.into()).collect()
}

/// The bytes of a tensor at its largest.
pub fn max_bytes(data_type: DataType, shape: &[Dim]) -> u64 {
    let sizes = shape.iter().map(|dim| dim.bounds().1.max(0) as u64);
    sizes.fold(data_type.size() as u64, u64::saturating_mul)
}

/// Checks that a tensor is within the limits of the format.
pub fn check_shape(data_type: DataType, shape: &[Dim]) -> Result<()> {
    if shape.len() > MAX_RANK {
        return Err(unsupported!("a tensor has {} axes; the limit is {MAX_RANK}", shape.len()));
    }
    ensure!(shape.iter().all(Dim::is_valid), "a size overflows or divides by zero");
    ensure!(
        shape.iter().all(|dim| dim.bounds().1 >= 0),
        "a size is negative: is the input too small?"
    );
    let spanned: Vec<Dim> = shape.iter().filter(|dim| dim.bounds().1 > 0).cloned().collect();
    if max_bytes(data_type, &spanned) > MAX_BYTES as u64 {
        return Err(unsupported!("{}", dunnock_runtime::over_limit!("a tensor is")));
    }
    Ok(())
}
