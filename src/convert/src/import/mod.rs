//! Reading source models into a graph.

mod caches;
mod control;
mod fixed;
mod inputs;
mod limits;
mod missing;
mod needed;
pub mod onnx;
pub mod paddle;
pub mod tflite;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::build::Builder;
use crate::graph::{Graph, Value};
use crate::{Result, Tensor};
pub use caches::Carry;
pub use inputs::{Declared, ShapeRequest, Sizes, SourceInput};
pub use limits::Limits;
pub use missing::Missing;
use needed::needed;

/// How deeply branches, loops and functions may nest.
const MAX_NESTING: usize = 32;

/// What the user asks of an importer.
#[derive(Debug, Default)]
pub struct Request {
    pub shapes: Vec<ShapeRequest>,
    /// The sizes of the source's named dimensions.
    pub dims: BTreeMap<String, Sizes>,
    /// The inputs that become constants.
    pub constants: BTreeMap<String, Tensor>,
    pub carries: Vec<Carry>,
    /// Blobs to make the outputs, in place of the model's own if there are any.
    pub blobs: Vec<String>,
    /// A value for each input that stays one, or none at all. They give the sizes that nothing else does.
    pub examples: Vec<Tensor>,
    /// Which of a TFLite model's signatures to take.
    pub signature: Option<String>,
    /// The most that sizes from the data may be.
    pub limits: Limits,
    /// Whether the importer is to stop once it has added the inputs, which are then only listed.
    pub is_survey: bool,
    /// The inputs that are fixed at their example's value.
    fixed: BTreeSet<usize>,
    /// The inputs that an importer found it needs as constants.
    wanted: RefCell<BTreeSet<usize>>,
    /// The values that sizes and offsets come from, and the inputs among them. If the import fails,
    /// it may yet succeed with those fixed.
    sizing: RefCell<(HashSet<Value>, BTreeSet<usize>)>,
    inputs: RefCell<inputs::Progress>,
    caches: RefCell<caches::Caches>,
}

impl Request {
    /// The blobs to make the outputs, once the inputs are added; none, for the model's own.
    pub fn outputs(&self) -> Vec<String> {
        let caches = self.caches.borrow();
        let carried =
            caches.outputs().filter(|name| !self.blobs.is_empty() && !self.blobs.contains(name));
        self.blobs.iter().chain(carried).cloned().collect()
    }

    /// The elements of a value that must be known now; `what` names it for the error.
    ///
    /// If it depends on model inputs and there are examples, the import is tried again with those
    /// inputs fixed. So let the error end the import, or at least do not hide that it happened.
    pub fn require(&self, graph: &Graph, value: Value, what: &str) -> Result<Tensor> {
        if let Some(tensor) = graph.constant(value) {
            return Ok(tensor.clone());
        }
        self.want(graph, value);
        Err(unsupported!("its {what} must be a constant"))
    }

    /// Asks for the import to be tried again with the inputs fixed that `value` depends on.
    fn want(&self, graph: &Graph, value: Value) {
        if !self.examples.is_empty() {
            self.wanted.borrow_mut().extend(inputs_behind(graph, value, &mut HashSet::new()));
        }
    }
}

/// The inputs that a value depends on, other than through the values that have been `seen`.
fn inputs_behind(graph: &Graph, value: Value, seen: &mut HashSet<Value>) -> Vec<usize> {
    let sources = graph.ancestors(value, seen).filter(|&value| graph.producer(value).is_none());
    sources.filter_map(|value| graph.inputs.iter().position(|port| port.value == value)).collect()
}

/// Runs an importer, again if need be with more inputs fixed at their examples.
pub fn import_with(
    mut request: Request,
    importer: impl Fn(&Request) -> Result<Builder>,
) -> Result<Builder> {
    loop {
        let outcome = importer(&request);
        let mut wanted = request.wanted.take();
        let (_, sizing) = request.sizing.take();
        if outcome.is_ok() {
            wanted.clear();
        } else if wanted.is_subset(&request.fixed) {
            wanted = sizing;
        }
        let fixable = wanted.iter().all(|&input| input < request.examples.len());
        if !fixable || wanted.is_subset(&request.fixed) {
            let mut graph = outcome?;
            request.check_inputs()?;
            request.finish_caches(&mut graph)?;
            graph.count_runs()?;
            request.limits.check_names()?;
            ensure!(
                request.signature.is_none() || graph.about.signature.is_some(),
                "--signature is given, but the model has no signatures"
            );
            return Ok(graph);
        }
        request.fixed.extend(wanted);
        request.inputs.take();
        request.caches.take();
        request.limits.forget_blobs();
    }
}
