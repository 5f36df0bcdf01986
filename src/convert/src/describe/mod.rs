//! What a model's inputs and outputs mean: what its source says, with what the user says on top.
//!
//! None of this touches the arithmetic, so it is read apart from the importers, and is attached to
//! the graph that they build.

mod onnx;
mod sequences;
mod settings;
mod tflite;
mod ultralytics;

use std::path::PathBuf;

use dunnock_common::heads::Hints;
use dunnock_common::labels::Labels;
use dunnock_common::outline::{Outline, PortOutline};
use dunnock_runtime::task::{Fit, Head, Integers, Picture, Sequences, Task, TaskRecord};
use dunnock_runtime::{Blank, DataType, ImageInput};
use prost::bytes::Bytes;

use crate::build::Builder;
use crate::graph::{Graph, Kind, Port};
use crate::{Error, Result};

/// Each field is absent unless something says it.
#[derive(Clone, Debug, Default)]
pub struct Description {
    labels: Option<Labels>,
    label_file: Option<PathBuf>,
    mean: Option<[f32; 3]>,
    std: Option<[f32; 3]>,
    /// Whether an input of `uint8` takes the pixels as they are, whatever the mean and std.
    bytes_are_pixels: bool,
    crop: Option<f32>,
    bgr: Option<bool>,
    fit: Option<Fit>,
    /// A record of which only the way to frame a picture counts.
    framing: Option<TaskRecord>,
    /// The height and width that it was trained at.
    size: Option<[usize; 2]>,
    task: Option<Task>,
    hints: Hints,
    ctc: Option<Blank>,
    sequences: Option<Sequences>,
    /// The names of the first input's axes and of the first output's; empty for one that has none.
    axis_names: [Vec<String>; 2],
}

impl Description {
    /// What an ONNX or TFLite file says.
    pub fn of(bytes: &Bytes) -> Result<Self> {
        if crate::import::tflite::recognizes(bytes) {
            tflite::read(bytes)
        } else {
            onnx::read(bytes)
        }
    }

    /// Settles the graph's labels, pictures and task, with `self` on top of what its source says.
    /// If the graph `is_cut`, it does not end in the outputs that the source describes.
    pub fn attach(&self, graph: &mut Builder, is_cut: bool) -> Result<()> {
        let source = std::mem::take(&mut graph.about.description);
        let outline = outline(graph);
        let fits = |blank| {
            let classes = outline.classes(&TaskRecord::default(), Some(blank));
            source.labels.as_ref().is_none_or(|labels| labels.fit(&classes).is_ok())
        };
        let blank = self.ctc.or(source.ctc.filter(|&blank| !is_cut || fits(blank)));
        if let Some(port) = graph.outputs.first_mut() {
            port.ctc_blank = blank;
        }
        let file = self.label_file.as_deref().map(Labels::read).transpose();
        let labels = file.map_err(Error::Invalid)?.or_else(|| self.labels.clone());

        let mut task = self.task(&source, labels.as_ref(), &outline, graph, is_cut)?;
        let [input_names, output_names] = &source.axis_names;
        let names = [&input_names[..], if is_cut { &[][..] } else { output_names }];
        let told = self.sequences.or(source.sequences.filter(|_| !is_cut));
        task.sequences = told.or_else(|| sequences::find(graph, names));

        let classes = outline.classes(&task, blank);
        graph.about.labels = match (labels, &source.labels) {
            (Some(labels), _) if labels.count() == 0 => Vec::new(),
            (Some(labels), _) => labels.fit(&classes).map_err(Error::Invalid)?,
            (None, Some(labels)) => match labels.fit(&classes) {
                Ok(names) => names,
                Err(_) if is_cut => Vec::new(),
                // A retrained SSD may keep more classes than it uses.
                Err(_) if task.head == Some(Head::Ssd) => labels.likeliest().to_vec(),
                // TFLite gives labels to one output, such as a hand's side beside its landmarks.
                Err(_) if source.hints.is_tflite && outline.outputs.len() > 1 => Vec::new(),
                Err(reason) => {
                    return Err(invalid!("in its metadata {reason}: give --labels FILE"));
                }
            },
            (None, None) if task.head == Some(Head::Joints) => vec!["person".to_owned()],
            (None, None) => Vec::new(),
        };
        let is_picture = Picture::of(&outline.input).is_ok();
        if task.task.is_none() && blank.is_none() && is_picture {
            let classifier = outline.head(Task::Classify, &source.hints);
            if classifier.is_some_and(|head| head.classes as usize == graph.about.labels.len()) {
                task = outline.told(Task::Classify, task, &source.hints).map_err(Error::Invalid)?;
            }
        }
        self.attach_image(source, is_picture, &mut task, graph)?;
        graph.about.task = task;
        Ok(())
    }

    fn task(
        &self,
        source: &Self,
        labels: Option<&Labels>,
        outline: &Outline,
        graph: &Graph,
        is_cut: bool,
    ) -> Result<TaskRecord> {
        let mut hints = source.hints;
        let said = source.task.or_else(|| evident_task(source, outline, graph)).filter(|_| !is_cut);
        let counted = source.labels.as_ref().filter(|_| said == Some(Task::Semantic));
        hints.classes = hints.classes.or(counted.map(Labels::count));
        let mut record = said.and_then(|task| outline.head(task, &hints)).unwrap_or_default();
        if let Some(framing) = &source.framing {
            record.frame_as(framing);
        }
        if let Some(task) = self.task {
            let counted = Hints { classes: hints.classes.or(labels.map(Labels::count)), ..hints };
            let told = outline.told(task, record, &counted);
            record =
                told.or_else(|_| outline.told(task, record, &hints)).map_err(Error::Invalid)?;
        }
        record.refit(self.fit.or(source.fit), self.crop);
        Ok(record)
    }

    fn attach_image(
        &self,
        mut source: Self,
        is_picture: bool,
        task: &mut TaskRecord,
        graph: &mut Builder,
    ) -> Result<()> {
        let Some(input) = graph.inputs.first().map(|port| graph.data_type(port.value)) else {
            return Ok(());
        };
        let is_float = matches!(input, DataType::F32 | DataType::F16);
        let is_movenet = task.head == Some(Head::Joints);
        let takes_levels =
            source.bytes_are_pixels && input == DataType::U8 || is_movenet && !is_float;
        if takes_levels || source.bytes_are_pixels && !is_picture {
            [source.mean, source.std] = [None; 2];
        } else if is_movenet {
            source.std.get_or_insert([1.0 / 255.0; 3]);
        }
        let mean = self.mean.or(source.mean);
        let std = self.std.or(source.std);
        let is_scaled = mean.or(std).is_some();
        // An input of floats may yet be quantised, and must then still get the same picture.
        task.integers =
            Some(if is_scaled || is_float { Integers::Normalized } else { Integers::Levels });
        task.is_scale_assumed = !is_scaled && !takes_levels;
        let crop = self.crop.or(source.crop.filter(|_| self.fit.is_none()));
        let bgr = self.bgr.or(source.bgr);
        if !is_scaled && crop.is_none() && bgr.is_none() {
            return Ok(());
        }
        let mut image = ImageInput::default();
        image.mean = mean.unwrap_or(image.mean);
        image.std = std.unwrap_or(image.std);
        image.crop = crop.unwrap_or(image.crop);
        image.bgr = bgr.unwrap_or(image.bgr);
        ensure!(image.mean.iter().all(|mean| mean.is_finite()), "each mean must be a number");
        ensure!(
            image.std.iter().all(|std| std.is_normal()),
            "each standard deviation must be a number other than 0"
        );
        ensure!((0.0..=1.0).contains(&image.crop), "the crop must be from 0 to 1");
        graph.inputs[0].image = Some(image);
        Ok(())
    }
}

/// The task of a colour picture's model whose one output can mean nothing else.
fn evident_task(source: &Description, outline: &Outline, graph: &Graph) -> Option<Task> {
    let picture = Picture::of(&outline.input).ok().filter(|picture| picture.channels == 3)?;
    let [output] = &outline.outputs[..] else { return None };
    let [width, height] = picture.size;
    let elements = |value| graph.max_bytes(value) / graph.data_type(value).size() as u64;
    let arg_max = graph.nodes.iter().rfind(|node| matches!(node.kind, Kind::ArgReduce(_)));
    // A class map has a byte for each pixel.
    let has_few_classes = arg_max
        .and_then(|node| node.input(0))
        .is_some_and(|scores| elements(scores) <= 256 * (width * height) as u64);
    let labels = source.labels.as_ref().map(Labels::count);
    match output.shape[..] {
        [1, 1, 17, 3] if picture.channels_last && arg_max.is_some() => Some(Task::Pose),
        [1, rows, columns]
            if [rows, columns] == [height, width] && has_few_classes && !output.holds_reals() =>
        {
            Some(Task::Semantic)
        }
        [1, rows, columns, classes]
            if source.hints.is_tflite
                && labels == Some(classes)
                && rows * columns > 1
                && classes > 1 =>
        {
            Some(Task::Semantic)
        }
        _ => None,
    }
}

fn outline(graph: &Graph) -> Outline {
    let port = |port: &Port| PortOutline {
        shape: graph.shape(port.value).iter().map(|size| size.bounds().1.max(0) as usize).collect(),
        data_type: graph.data_type(port.value),
        is_quantized: graph
            .producer(port.value)
            .is_some_and(|node| matches!(node.kind, Kind::Quantize(_))),
    };
    Outline {
        input: graph.inputs.first().map(|input| port(input).shape).unwrap_or_default(),
        outputs: graph.outputs.iter().map(port).collect(),
    }
}
