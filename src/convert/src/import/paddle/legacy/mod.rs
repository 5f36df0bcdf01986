//! Paddle v2: a list of layers, each of which gives a matrix with a row for each sample or step.
//!
//! Images keep their shape `[N, C, H, W]` for as long as they can, so that the passes see an
//! ordinary network. They are flattened for the layers that want columns, and at the outputs.

mod activation;
mod layers;
mod proto;
mod spatial;
mod unknown;
mod weights;

use std::collections::HashMap;
use std::path::Path;

use dunnock_runtime::DataType;
use prost::Message;

use super::Parameters;
use super::cursor::Cursor;
use super::sequence::Rows;
use crate::Result;
use crate::build::Builder;
use crate::dim::Dim;
use crate::graph::Value;
use crate::import::{Declared, Missing, Request, needed};
use weights::Weights;

/// Builds a layer, its activation included.
type Rule = fn(&mut Builder, &Layer) -> Result<Rows>;

fn builders() -> impl Iterator<Item = (&'static str, Rule)> {
    layers::LAYERS.iter().chain(spatial::LAYERS).copied()
}

/// The types of layer that can be imported.
pub fn operators() -> Vec<&'static str> {
    builders().map(|(name, _)| name).chain(["data"]).collect()
}

/// A layer with its inputs resolved. There is at least one.
struct Layer<'a> {
    source: &'a proto::Layer,
    inputs: Vec<Rows>,
    weights: &'a Weights<'a>,
}

impl Layer<'_> {
    fn parameter(&self, graph: &mut Builder, name: &str, shape: &[Dim]) -> Result<Value> {
        let tensor =
            self.weights.get(name).ok_or_else(|| invalid!("there is no parameter '{name}'"))?;
        let values = graph.add_constant(tensor.clone());
        graph.reshape(values, shape).map_err(|error| error.within(format!("parameter '{name}'")))
    }

    /// The parameter that goes with an input.
    fn weight(&self, graph: &mut Builder, input: usize, shape: &[Dim]) -> Result<Value> {
        let input = self
            .source
            .inputs
            .get(input)
            .ok_or_else(|| invalid!("its input {input} is missing"))?;
        self.parameter(graph, &input.parameter, shape)
    }

    fn bias(&self, graph: &mut Builder, shape: &[Dim]) -> Result<Option<Value>> {
        let name = &self.source.bias;
        (!name.is_empty()).then(|| self.parameter(graph, name, shape)).transpose()
    }

    /// Adds the bias, which has a value for each column.
    fn add_bias(&self, graph: &mut Builder, x: Value) -> Result<Value> {
        let shape = graph.dims(x);
        self.bias(graph, &shape[1..])?.map_or(Ok(x), |bias| graph.add(x, bias))
    }

    /// A result whose rows are those of the first input.
    fn rows(&self, value: Value) -> Rows {
        Rows { value, sequences: self.inputs[0].sequences.clone() }
    }

    fn activated(&self, graph: &mut Builder, x: Value) -> Result<Rows> {
        Ok(self.rows(activation::apply(graph, &self.source.activation, x)?))
    }
}

/// Whether `bytes` start a `ModelConfig`.
fn is_bare(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x0a\x02nn") || bytes.starts_with(b"\x0a\x0crecurrent_nn")
}

/// Whether `bytes` start a `ModelConfig`, or a `TrainerConfig`, whose first field is one.
pub fn is_configuration(bytes: &[u8]) -> bool {
    let inner =
        |mut rest: &[u8]| prost::decode_length_delimiter(&mut rest).is_ok() && is_bare(rest);
    is_bare(bytes) || bytes.strip_prefix(b"\x0a").is_some_and(inner)
}

fn decode(bytes: &[u8]) -> Result<proto::Model> {
    ensure!(is_configuration(bytes), "it is damaged, or not a Paddle v2 model");
    let damaged = |error| invalid!("its configuration is truncated or damaged: {error}");
    let trainer = (!is_bare(bytes)).then(|| proto::Container::decode(bytes)).transpose();
    let trainer = trainer.map_err(damaged)?;
    let bytes = trainer.as_ref().map_or(bytes, |trainer| &trainer.first);
    let model = proto::Model::decode(bytes).map_err(damaged)?;
    unknown::check(bytes)?;
    Ok(model)
}

pub fn import_merged(bytes: &[u8], request: &Request) -> Result<Builder> {
    let mut cursor = Cursor(bytes);
    let length = cursor.read()?;
    let model = decode(cursor.take(length)?)?;
    build(&model, request, || weights::merged(&model, cursor))
}

pub fn import_unmerged(
    path: &Path,
    bytes: &[u8],
    parameters: &Parameters,
    request: &Request,
) -> Result<Builder> {
    let model = decode(bytes)?;
    build(&model, request, || weights::unmerged(&model, path, parameters))
}

fn build<'a>(
    model: &'a proto::Model,
    request: &Request,
    weights: impl FnOnce() -> Result<Weights<'a>>,
) -> Result<Builder> {
    let outputs = if request.blobs.is_empty() { &model.outputs } else { &request.blobs };
    ensure!(!outputs.is_empty(), "its configuration names no output");
    let needed = needed(&model.layers, outputs, |layer| {
        (layer.inputs.iter().map(|input| &input.layer), [&layer.name])
    });
    let (mut data, layers): (Vec<_>, Vec<_>) =
        needed.into_iter().partition(|layer| layer.kind == "data");
    let positions: HashMap<_, _> = model.inputs.iter().zip(0usize..).collect();
    data.sort_by_key(|layer| positions.get(&layer.name).unwrap_or(&usize::MAX));

    let mut graph = Builder::default();
    let mut values = HashMap::new();
    let images = spatial::expected_images(&layers);
    for layer in data {
        let value = add_input(&mut graph, layer, images.get(&*layer.name).copied(), request)?;
        values.insert(&layer.name, Rows { value, sequences: None });
    }
    if request.is_survey {
        return Ok(graph);
    }
    let (builders, mut missing) = (builders().collect::<HashMap<_, _>>(), Missing::default());
    for layer in layers.iter().filter(|layer| !builders.contains_key(&*layer.kind)) {
        // A group's own layers are agents and steps, which say less than the group does.
        let group = model.layers.iter().find(|group| group.kind == "recurrent_layer_group");
        let layer = group.filter(|_| layer.kind.ends_with("agent")).unwrap_or(layer);
        missing.add(&layer.kind, &layer.name);
    }
    missing.check()?;

    let weights = weights()?;
    let get = |values: &HashMap<&String, Rows>, name: &String| {
        values.get(name).cloned().ok_or_else(|| invalid!("nothing computes '{name}'"))
    };
    for source in layers {
        graph.enter(&source.name)?;
        let mut add = || {
            let inputs = source
                .inputs
                .iter()
                .map(|input| get(&values, &input.layer))
                .collect::<Result<Vec<_>>>()?;
            ensure!(!inputs.is_empty(), "it has no input");
            let rows =
                builders[&*source.kind](&mut graph, &Layer { source, inputs, weights: &weights })?;
            // Dropout scales at inference, not in training.
            Ok(Rows {
                value: graph.affine(rows.value, (1.0 - source.drop_rate) as f32, 0.0)?,
                ..rows
            })
        };
        let place = format!("layer '{}' ({})", source.name, source.kind);
        let rows = add().map_err(|error: crate::Error| error.within(place))?;
        values.insert(&source.name, rows);
    }
    for name in outputs {
        let matrix = graph.flatten(get(&values, name)?.value, 1)?;
        graph.add_output(name, matrix);
    }
    Ok(graph)
}

/// An input is an image if it says so, or if a layer reads it as the image `expected`. Like Paddle,
/// the model also takes plain rows, and images of another height and width.
fn add_input(
    graph: &mut Builder,
    layer: &proto::Layer,
    expected: Option<[u32; 3]>,
    request: &Request,
) -> Result<Value> {
    let [size, height, width] = [layer.size, layer.height, layer.width].map(|size| size as usize);
    let channels = height.checked_mul(width).and_then(|area| size.checked_div(area));
    let image = channels
        .map(|channels| [channels, height, width])
        .or(expected.map(|sizes| sizes.map(|size| size as usize)));
    let image = image
        .filter(|sizes| sizes.iter().try_fold(1usize, |all, &n| all.checked_mul(n)) == Some(size));
    let open = || Declared::Open(String::new());
    let fixed = Declared::Fixed;
    let asked = request.asked(&layer.name);
    let declared = match (image, asked.as_deref()) {
        (None, _) | (_, Some([_, _])) => vec![open(), fixed(size)],
        (Some([channels, ..]), Some([_, given, _, _])) if *given == (channels..=channels) => {
            vec![open(), fixed(channels), open(), open()]
        }
        (Some(image), _) => [open()].into_iter().chain(image.map(fixed)).collect(),
    };
    request.add_input(graph, &layer.name, DataType::F32, Some(&declared))
}
