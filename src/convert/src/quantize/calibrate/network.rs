//! The layers of a float graph that could run in integers, and the activations between them.

use std::collections::{HashMap, HashSet};

use dunnock_runtime::DataType;
use dunnock_runtime::ops::{
    BinaryFunction, Conv, PoolKind, Reduce, Reduction, Unary, UnaryFunction,
};

use crate::graph::{Graph, Kind, Node, Value};

/// The most channels that get statistics and scales of their own.
const MAX_CHANNELS: usize = 1 << 16;

/// What a layer's integer form allows by way of a scale for each channel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scaling {
    /// Its weights absorb any scales, on either side.
    Conv(Conv),
    /// Its output has the scales of its inputs, which must agree: a sum, a mean, a ReLU.
    Proportional,
    /// Its output has the scales of its first input, and its second has none: a product.
    Gated,
    /// It allows none, as one table serves all channels.
    Uniform,
}

/// A node with an integer form, and any clamp of its result.
#[derive(Debug)]
pub struct Layer {
    pub name: String,
    pub kind: Scaling,
    /// The position of its node.
    pub node: usize,
    /// The position of the clamp.
    pub clamp: Option<usize>,
    /// Positions in [`Network::activations`].
    pub inputs: Vec<usize>,
    pub output: usize,
}

/// A tensor that an integer layer would read or write, with the copies that only move it about.
#[derive(Debug)]
pub struct Activation {
    pub value: Value,
    /// The size of its last axis, or 1 if that varies.
    pub channels: usize,
    /// A position in [`Network::layers`].
    pub producer: Option<usize>,
    pub consumers: Vec<usize>,
    /// Whether a node with no integer form, or the caller, reads it.
    pub has_float_reader: bool,
    /// Whether it must have one scale for all channels, whichever layers are integers.
    pub is_uniform: bool,
    /// Whether one of its copies has other channels.
    pub is_reordered: bool,
    /// Whether it is part of the model's answer: no convolution comes after it.
    pub is_answer: bool,
    /// Whether the caller reads or writes it as integers.
    pub is_integer_port: bool,
    /// The function of one element that made it, and that function's argument.
    pub origin: Option<(Unary, Value)>,
    /// The function of one element that is all that reads it.
    pub sole_reader: Option<Unary>,
}

#[derive(Debug, Default)]
pub struct Network {
    pub layers: Vec<Layer>,
    pub activations: Vec<Activation>,
    /// The activation that each value is, or is a moved copy of.
    activation_of: HashMap<Value, usize>,
}

impl Network {
    /// Takes every convolution that the `compared` values depend on, and the layers that follow
    /// from those. The harm that rounding any other would do could not be measured.
    pub fn of(graph: &Graph, compared: &[Value], own_outputs: usize, integer_ports: bool) -> Self {
        let mut measurable: HashSet<Value> = compared.iter().copied().collect();
        let copies =
            graph.results().filter(|&value| compared.contains(&graph.before_rearranging(value)));
        measurable.extend(copies);
        let mut convolved = HashSet::<Value>::new();
        let mut readers = HashMap::<Value, Vec<usize>>::new();
        for (position, node) in graph.nodes.iter().enumerate().rev() {
            if node.outputs.iter().any(|output| measurable.contains(output)) {
                measurable.extend(node.reads());
            }
            let is_conv = matches!(node.kind, Kind::Conv(_));
            if is_conv || node.outputs.iter().any(|output| convolved.contains(output)) {
                convolved.extend(node.reads());
            }
            node.reads().for_each(|value| readers.entry(value).or_default().push(position));
        }
        let sole_reader = |value: Value| {
            let position = *readers.get(&value).filter(|_| graph.is_read_once(value))?.first()?;
            match graph.nodes[position] {
                Node { kind: Kind::Unary(function), guard: None, .. } => Some((position, function)),
                _ => None,
            }
        };

        let mut network = Self::default();
        // The positions of the nodes that belong to a layer, or move an activation.
        let mut absorbed = HashSet::new();
        for (position, node) in graph.nodes.iter().enumerate() {
            let &[output] = &node.outputs[..] else { continue };
            if node.guard.is_some()
                || graph.data_type(output) != DataType::F32
                || !measurable.contains(&output)
                || absorbed.contains(&position)
            {
                continue;
            }
            if let Some(kind) = network.kind_of(graph, node) {
                let clamp = sole_reader(output).filter(|(_, reader)| {
                    reader.function == UnaryFunction::Clamp
                        && !matches!(
                            node.kind,
                            Kind::Concat(_) | Kind::Interleave(_) | Kind::Unary(_)
                        )
                });
                let clamp = clamp.map(|(position, _)| position);
                network.add_layer(graph, kind, position, clamp);
                absorbed.extend([position].into_iter().chain(clamp));
            } else if network.add_copy(graph, node) {
                absorbed.insert(position);
            }
        }

        let others = graph.nodes.iter().enumerate().filter(|(at, _)| !absorbed.contains(at));
        for value in others.flat_map(|(_, node)| node.reads()).chain(graph.results()) {
            if let Some(index) = network.activation(value) {
                network.activations[index].has_float_reader = true;
            }
        }
        for port in &graph.outputs[..own_outputs] {
            if let Some(index) = network.activation(port.value) {
                network.activations[index].is_integer_port = integer_ports;
            }
        }
        for activation in &mut network.activations {
            activation.sole_reader = sole_reader(activation.value).map(|(_, function)| function);
            activation.is_answer = !convolved.contains(&activation.value);
            activation.is_integer_port |= integer_ports && is_input(graph, activation.value);
            activation.is_uniform |= activation.is_integer_port || activation.is_reordered;
        }
        network
    }

    /// The activation that a value is, or is a moved copy of.
    pub fn activation(&self, value: Value) -> Option<usize> {
        self.activation_of.get(&value).copied()
    }

    /// The layers that write or read an activation.
    pub fn neighbours(&self, activation: usize) -> impl Iterator<Item = usize> {
        let activation = &self.activations[activation];
        activation.producer.iter().chain(&activation.consumers).copied()
    }

    /// The convolutions that read an activation.
    pub fn convolutions_of(&self, activation: &Activation) -> impl Iterator<Item = (&Layer, Conv)> {
        let consumers = activation.consumers.iter().map(|&layer| &self.layers[layer]);
        consumers.filter_map(|layer| match layer.kind {
            Scaling::Conv(conv) => Some((layer, conv)),
            _ => None,
        })
    }

    fn kind_of(&self, graph: &Graph, node: &Node) -> Option<Scaling> {
        let is_whole = |x: Value| graph.shape(x) == graph.shape(node.outputs[0]);
        let kind = match node.kind {
            Kind::Conv(conv) => {
                let has_floats = graph.constant(node.input(1)?).is_some();
                let is_computed = graph.constant(node.input(0)?).is_none();
                return (has_floats && is_computed && !conv.transposed)
                    .then_some(Scaling::Conv(conv));
            }
            Kind::Binary(binary) => {
                let [a, b] = [node.input(0)?, node.input(1)?];
                let fits = |whole, other| is_whole(whole) && graph.fits_beside(other, whole);
                match binary.function {
                    _ if !fits(a, b) && !fits(b, a) => return None,
                    BinaryFunction::Add => Scaling::Proportional,
                    BinaryFunction::Mul => Scaling::Gated,
                    _ => return None,
                }
            }
            Kind::Unary(unary) if is_proportional(unary) => Scaling::Proportional,
            Kind::Unary(unary) if unary.as_activation().is_some() => Scaling::Uniform,
            Kind::Reduce(Reduce { reduction: Reduction::Mean, axes: 0b110 })
                if graph.rank(node.input(0)?) == 4 =>
            {
                Scaling::Proportional
            }
            Kind::Pool(pool) if pool.kind != PoolKind::Max => Scaling::Proportional,
            Kind::Concat(_) | Kind::Interleave(_) => Scaling::Uniform,
            _ => return None,
        };
        node.reads().all(|input| self.activation(input).is_some()).then_some(kind)
    }

    fn add_layer(&mut self, graph: &Graph, kind: Scaling, position: usize, clamp: Option<usize>) {
        let node = &graph.nodes[position];
        let last = &graph.nodes[clamp.unwrap_or(position)];
        let mut operands: Vec<Value> = node.reads().collect();
        match kind {
            Scaling::Conv(_) => operands.truncate(1),
            Scaling::Gated if graph.shape(operands[0]) != graph.shape(node.outputs[0]) => {
                operands.reverse();
            }
            _ => {}
        }
        let inputs: Vec<usize> = operands.into_iter().map(|x| self.intern(graph, x)).collect();
        let output = self.intern(graph, last.outputs[0]);

        let layer = self.layers.len();
        inputs.iter().for_each(|&input| self.activations[input].consumers.push(layer));
        self.activations[output].producer = Some(layer);
        // Channels are only ever magnified, so a clamp from zero still cuts what it did.
        if let (Some(_), Kind::Unary(Unary { alpha: min, .. })) = (clamp, last.kind) {
            self.activations[output].is_uniform |= min != 0.0;
        }
        let name = node.name.clone();
        self.layers.push(Layer { name, kind, node: position, clamp, inputs, output });
    }

    /// Takes a node's output as a copy of its input, if all that it does is move elements about.
    fn add_copy(&mut self, graph: &Graph, node: &Node) -> bool {
        let Some((x, index)) = node.input(0).and_then(|x| Some((x, self.activation(x)?))) else {
            return false;
        };
        let keeps_last_size = graph.shape(x).last() == graph.shape(node.outputs[0]).last();
        let keeps_channels = match node.kind {
            Kind::Pool(pool) if pool.kind == PoolKind::Max => true,
            Kind::Reshape(_) => keeps_last_size,
            Kind::Resize(resize) if resize.only_copies() => keeps_last_size,
            Kind::Pad(_) if node.input(1).is_none() => {
                keeps_last_size && node.extents.last().is_some_and(|before| *before == 0)
            }
            Kind::Transpose(op) => {
                let last = graph.rank(x).saturating_sub(1);
                op.permutation[last] as usize == last
            }
            Kind::Slice(_) => false,
            _ => return false,
        };
        self.activations[index].is_reordered |= !keeps_channels;
        self.activation_of.insert(node.outputs[0], index);
        true
    }

    fn intern(&mut self, graph: &Graph, value: Value) -> usize {
        *self.activation_of.entry(value).or_insert_with(|| {
            let channels = graph.shape(value).last().and_then(|size| size.as_usize());
            let channels = channels.filter(|channels| (1..=MAX_CHANNELS).contains(channels));
            let origin = graph.made_by(value).and_then(|(op, argument)| match op {
                Kind::Unary(function) if function.as_activation().is_some() => {
                    Some((function, argument))
                }
                _ => None,
            });
            self.activations.push(Activation {
                value,
                channels: channels.unwrap_or(1),
                producer: None,
                consumers: Vec::new(),
                has_float_reader: false,
                is_uniform: channels.unwrap_or(1) == 1,
                is_reordered: false,
                is_answer: false,
                is_integer_port: false,
                origin,
                sole_reader: None,
            });
            self.activations.len() - 1
        })
    }
}

/// Whether scaling its argument scales its result alike.
fn is_proportional(unary: Unary) -> bool {
    match unary.function {
        UnaryFunction::Clamp => unary.alpha == 0.0 && unary.beta >= f32::MAX,
        function => function == UnaryFunction::LeakyRelu,
    }
}

fn is_input(graph: &Graph, value: Value) -> bool {
    let source = graph.before_rearranging(value);
    graph.inputs.iter().any(|port| port.value == source)
}

impl Graph {
    /// What a value was before any reshaping and transposing.
    pub(super) fn before_rearranging(&self, mut value: Value) -> Value {
        while let Some((Kind::Reshape(_) | Kind::Transpose(_), source)) = self.made_by(value) {
            value = source;
        }
        value
    }
}
