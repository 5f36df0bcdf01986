//! Finding the values that can lie inside others, so that no layer has to copy them.
//!
//! The parts of a concatenation are written straight into the whole, as is the result of either
//! branch. A reshape or a slice is another view of its input. An element-wise layer overwrites an
//! input that nothing else needs. Except for that last case, a layer never reads and writes one blob.

use std::collections::{HashMap, HashSet};

use dunnock_runtime::ops::Concat;

use crate::dim::Dim;
use crate::graph::{Graph, Kind, Node, Source, Value};

/// Where a value lies within the blob of another.
#[derive(Clone, Copy)]
pub struct View {
    pub root: Value,
    pub offset: u64,
    /// Elements from one pixel to the next, or zero if it is dense.
    pub stride: usize,
}

/// The place of every value that is not a blob of its own.
#[derive(Default)]
pub struct Views(HashMap<Value, View>);

impl Views {
    pub fn of(&self, value: Value) -> View {
        self.0.get(&value).copied().unwrap_or(View { root: value, offset: 0, stride: 0 })
    }
}

/// Chooses the views, and removes the nodes that they make needless. The `variables` of loops are
/// treated as states are, and so are the values that lie `within` a state.
pub fn share_storage(
    graph: &mut Graph,
    mut variables: HashSet<Value>,
    within: &HashMap<Value, Value>,
) -> Views {
    variables.extend(within.keys());
    let mut sharing = Sharing::new(graph, variables);
    for (&value, &root) in within {
        sharing.place(value, View { root, offset: 0, stride: 0 });
    }
    // The outermost concatenation comes first, so that the inner ones find their place in it.
    let mut copies = HashMap::new();
    for position in (0..graph.nodes.len()).rev() {
        let nodes = match graph.nodes[position].kind {
            Kind::Merge => Some(sharing.dissolve_merge(graph, position)),
            _ => sharing.dissolve_concat(graph, position),
        };
        copies.extend(nodes.map(|nodes| (position, nodes)));
    }
    let mut nodes = Vec::new();
    for (position, node) in graph.nodes.iter().enumerate() {
        match copies.remove(&position) {
            Some(copies) => nodes.extend(copies),
            None if sharing.needless.contains(&position) || sharing.make_view(graph, node) => {}
            None => {
                sharing.work_in_place(graph, position);
                nodes.push(node.clone());
            }
        }
    }
    graph.nodes = nodes;
    sharing.views
}

struct Sharing {
    views: Views,
    /// The positions of the nodes that read each value.
    readers: HashMap<Value, Vec<usize>>,
    /// The last node to read any value in each blob, for the blobs that hold views.
    last_reads: HashMap<Value, usize>,
    /// Inputs, outputs and states, which are dense and are never overwritten.
    lasting: HashSet<Value>,
    /// Parts of concatenations and states, of which no view is made.
    sealed: HashSet<Value>,
    /// The positions of the reshapes whose input lies where their output does.
    needless: HashSet<usize>,
}

impl Sharing {
    fn new(graph: &Graph, mut sealed: HashSet<Value>) -> Self {
        let mut readers = HashMap::<_, Vec<_>>::new();
        for (position, node) in graph.nodes.iter().enumerate() {
            node.reads().for_each(|value| readers.entry(value).or_default().push(position));
        }
        sealed.extend(graph.states.iter().map(|state| state.current));
        let ports = graph.inputs.iter().chain(&graph.outputs).map(|port| port.value);
        let lasting = ports.chain(sealed.iter().copied()).collect();
        Self {
            views: Views::default(),
            readers,
            last_reads: HashMap::new(),
            lasting,
            sealed,
            needless: HashSet::new(),
        }
    }

    fn readers(&self, value: Value) -> &[usize] {
        self.readers.get(&value).map_or(&[], Vec::as_slice)
    }

    fn last_read(&self, root: Value) -> usize {
        let own = || self.readers(root).last().copied().unwrap_or(0);
        if self.lasting.contains(&root) {
            usize::MAX
        } else {
            self.last_reads.get(&root).copied().unwrap_or_else(own)
        }
    }

    fn place(&mut self, value: Value, view: View) {
        let last_read = self.last_read(view.root).max(self.last_read(value));
        self.last_reads.insert(view.root, last_read);
        self.views.0.insert(value, view);
    }

    fn can_be_strided(&self, graph: &Graph, value: Value) -> bool {
        let accepts = |&reader: &usize| graph.nodes[reader].kind.accepts().strided;
        !self.lasting.contains(&value) && self.readers(value).iter().all(accepts)
    }

    /// The place of the part of `whole` that starts at `start` along `axis`, if a view can describe it.
    fn part(&self, graph: &Graph, whole: Value, axis: usize, start: usize) -> Option<View> {
        let outer = self.views.of(whole);
        let shape = graph.shape(whole);
        let inner: usize = shape[axis + 1..].iter().map(Dim::as_usize).product::<Option<_>>()?;
        let stride = match outer.stride {
            0 if shape[..axis].iter().all(|size| *size == 1) => 0,
            _ if axis + 1 < shape.len() => return None,
            0 => shape[axis].as_usize()?,
            stride => stride,
        };
        let offset = outer.offset + (start * inner * graph.data_type(whole).size()) as u64;
        Some(View { root: outer.root, offset, stride })
    }

    /// Places what parts it can inside a concatenation, and returns nodes that copy the others.
    fn dissolve_concat(&mut self, graph: &mut Graph, position: usize) -> Option<Vec<Node>> {
        let node = graph.nodes[position].clone();
        let Kind::Concat(Concat { axis }) = node.kind else { return None };
        let axis = axis as usize;
        let whole = node.outputs[0];
        let mut start = 0;
        let mut parts = Vec::new();
        for part in node.inputs.iter().copied() {
            let (part, shape) = (part?, graph.shape(part?));
            let agrees = |other: usize| other == axis || shape[other] == graph.shape(whole)[other];
            let size =
                shape[axis].as_usize().filter(|&size| size > 0 && (0..shape.len()).all(agrees))?;
            parts.push((part, self.part(graph, whole, axis, start)?));
            start += size;
        }
        let mut left = Vec::new();
        for &(part, view) in &parts {
            let is_repeated =
                self.readers(part).iter().filter(|&&reader| reader == position).count() > 1;
            if !is_repeated && self.fits_in(graph, part, view, position) {
                self.place_part(graph, part, view);
            } else {
                left.push((part, view));
            }
        }
        if left.len() == parts.len() {
            return None;
        }
        let copy = |(part, view): (Value, View)| {
            let target = graph.add_like(part);
            graph[target].quantization = graph[whole].quantization;
            self.place(target, view);
            Node { inputs: vec![Some(part)], outputs: vec![target], ..node.clone() }
        };
        Some(left.into_iter().map(copy).collect())
    }

    /// Places a part of a whole, and with it what the part is reshaped from, if nothing else reads that.
    fn place_part(&mut self, graph: &Graph, part: Value, view: View) {
        self.place(part, view);
        self.sealed.insert(part);
        if let Some((Kind::Reshape(_), source)) = graph.made_by(part)
            && let &[reshape] = self.readers(source)
            && view.stride == 0
            && graph.elements(source) == graph.elements(part)
            && graph.producer(source).is_some_and(|node| node.guard == graph.nodes[reshape].guard)
            && self.fits_in(graph, source, view, reshape)
        {
            self.place(source, view);
            self.sealed.insert(source);
            self.needless.insert(reshape);
        }
    }

    /// Lets each branch write its result where they meet, and returns nodes that copy those that cannot.
    fn dissolve_merge(&mut self, graph: &mut Graph, position: usize) -> Vec<Node> {
        let node = graph.nodes[position].clone();
        let (guards, sides) = node.inputs.split_at(2);
        let view = self.views.of(node.outputs[0]);
        let mut copies = Vec::new();
        for (&guard, &side) in guards.iter().zip(sides.iter().flatten()) {
            let is_own = graph.producer(side).is_some_and(|producer| producer.guard == guard);
            let fits = is_own && self.fits_in(graph, side, view, position);
            let part = if fits { side } else { graph.add_like(side) };
            self.place(part, view);
            self.sealed.insert(part);
            copies.extend((!fits).then(|| Node::copy(&node.name, [side, part], guard)));
        }
        copies
    }

    fn fits_in(&self, graph: &Graph, part: Value, view: View, concat: usize) -> bool {
        let Some(producer) = graph.producer(part) else { return false };
        let shares_root = |value: Value| self.views.of(value).root == view.root;
        let others = self.readers(part).iter().filter(|&&reader| reader != concat);
        let takes_stride = || producer.kind.accepts().strided && self.can_be_strided(graph, part);
        // A chain reads the inputs of all its layers while its last one writes.
        let chain_end =
            |start: usize| (start..).find(|&at| !graph.nodes[at].chained).unwrap_or(start);
        let Some(position) = graph.position(part) else { return false };
        let chained = graph.nodes[..position].iter().rev().take_while(|node| node.chained);
        !self.views.0.contains_key(&part)
            && !self.lasting.contains(&part)
            && producer.outputs.len() == 1
            && (view.stride == 0 || takes_stride())
            && !chained.chain([producer]).flat_map(Node::reads).any(shares_root)
            && !others
                .flat_map(|&reader| &graph.nodes[chain_end(reader)].outputs)
                .copied()
                .any(shares_root)
    }

    /// The input of a node whose output may lie in the same blob.
    fn shareable_input(&self, graph: &Graph, node: &Node) -> Option<Value> {
        let (input, &[output]) = (node.input(0)?, node.outputs.as_slice()) else { return None };
        let in_arena = matches!(graph[input].source, Source::Node(_) | Source::Outside);
        let is_placed = self.sealed.contains(&output) || self.last_reads.contains_key(&output);
        (in_arena && !self.sealed.contains(&input) && !is_placed).then_some(input)
    }

    /// Makes the output of a reshape or a slice a view of its input, if it can be one.
    fn make_view(&mut self, graph: &Graph, node: &Node) -> bool {
        let Some(input) = self.shareable_input(graph, node) else { return false };
        let output = node.outputs[0];
        let from = graph.shape(input);
        let to = graph.shape(output);
        let view = match node.kind {
            Kind::Reshape(_) if from.iter().product::<Dim>() == to.iter().product::<Dim>() => {
                Some(self.views.of(input))
                    .filter(|view| view.stride == 0 || from.last() == to.last())
            }
            Kind::Slice(_) => self.slice(graph, input, output, &node.extents),
            _ => None,
        };
        let view = view.filter(|view| view.stride == 0 || self.can_be_strided(graph, output));
        view.map(|view| self.place(output, view)).is_some()
    }

    fn slice(&self, graph: &Graph, input: Value, output: Value, extents: &[Dim]) -> Option<View> {
        let from = graph.shape(input);
        let to = graph.shape(output);
        let (starts, steps) = extents.split_at_checked(from.len())?;
        let mut cut = (0..from.len()).filter(|&axis| from[axis] != to[axis] || starts[axis] != 0);
        let axis =
            cut.next().filter(|_| cut.next().is_none() && steps.iter().all(|step| *step == 1))?;
        let start = starts[axis].as_usize()?;
        let size = to[axis].as_usize()?;
        (size > 0 && start.checked_add(size)? <= from[axis].as_usize()?).then_some(())?;
        self.part(graph, input, axis, start)
    }

    /// Lets a node overwrite its input, if it can and nothing else needs that blob.
    fn work_in_place(&mut self, graph: &Graph, position: usize) {
        let node = &graph.nodes[position];
        let Some(input) = self.shareable_input(graph, node) else { return };
        let view = self.views.of(input);
        let output = node.outputs[0];
        let is_chained = node.chained || position > 0 && graph.nodes[position - 1].chained;
        let overwrites = node.kind.accepts().in_place
            && !is_chained
            && graph.shape(input) == graph.shape(output)
            && graph.data_type(input).size() == graph.data_type(output).size()
            && self.last_read(view.root) == position
            && node.reads().skip(1).all(|other| self.views.of(other).root != view.root)
            && (view.stride == 0 || self.can_be_strided(graph, output));
        if overwrites {
            self.place(output, view);
        }
    }
}
