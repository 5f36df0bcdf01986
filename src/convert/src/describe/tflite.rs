//! What a TFLite model says about itself: in its metadata, in the zip archive at its end, and by
//! the operators that it ends in.

use std::io::{Cursor, Read};
use std::path::Path;

use dunnock_common::labels::{Labels, MAX_FILE_BYTES, python_literal};
use dunnock_runtime::Task;
use prost::bytes::Bytes;

use super::{Description, ultralytics};
use crate::Result;
use crate::import::tflite::flatbuffer::{Flatbuffer, Table};
use crate::import::tflite::flexbuffer;
use crate::import::tflite::schema::{self, Subgraph};

// Fields and codes of `metadata_schema.fbs`.
const MODEL_SUBGRAPHS: usize = 3;
const SUBGRAPH_INPUTS: usize = 2;
const SUBGRAPH_OUTPUTS: usize = 3;
const TENSOR_PROCESS_UNITS: usize = 4;
const TENSOR_FILES: usize = 6;
const UNIT_KIND: usize = 0;
const UNIT_OPTIONS: usize = 1;
const NORMALIZATION: u8 = 1;
const NORMALIZATION_MEAN: usize = 0;
const NORMALIZATION_STD: usize = 1;
const FILE_NAME: usize = 0;
const FILE_KIND: usize = 2;
const AXIS_LABELS: u8 = 2;
const VALUE_LABELS: u8 = 3;

pub fn read(bytes: &Bytes) -> Result<Description> {
    let mut description = Description::default();
    description.hints.is_tflite = true;
    let file = Flatbuffer::new(bytes);
    if let Some(metadata) = schema::metadata(&file)? {
        add_metadata(&mut description, &file.share(metadata), bytes)
            .map_err(|error| error.within("its metadata"))?;
    }
    let exported = ["metadata.json", "temp_meta.txt"].into_iter().find_map(|name| {
        let text = String::from_utf8(packed(bytes, name)?).ok()?;
        serde_json::from_str(&text).ok().or_else(|| python_literal(&text))
    });
    if let Some(exported) =
        exported.filter(|value: &serde_json::Value| value.get("names").is_some())
    {
        ultralytics::add(&mut description, &exported);
    }
    add_post_process(&mut description, &schema::read(&file)?.subgraphs[0]);
    Ok(description)
}

/// A file of the archive, or enough of it to show that it is over the limit for labels.
fn packed(model: &[u8], name: &str) -> Option<Vec<u8>> {
    // Without this, a model that has no archive would be searched from end to end.
    const END_OF_DIRECTORY: &[u8] = b"PK\x05\x06";
    model.windows(4).rev().take(1 << 17).find(|&bytes| bytes == END_OF_DIRECTORY)?;
    let mut archive = zip::ZipArchive::new(Cursor::new(model)).ok()?;
    let mut bytes = Vec::new();
    archive.by_name(name).ok()?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn add_metadata(description: &mut Description, metadata: &Bytes, model: &[u8]) -> Result<()> {
    let file = Flatbuffer::new(metadata);
    let subgraphs = file.root()?.tables(MODEL_SUBGRAPHS, Ok)?;
    let Some(subgraph) = subgraphs.first() else { return Ok(()) };
    if let Some(input) = subgraph.tables(SUBGRAPH_INPUTS, Ok)?.first() {
        for unit in input.tables(TENSOR_PROCESS_UNITS, Ok)? {
            if unit.scalar::<u8>(UNIT_KIND)? == NORMALIZATION {
                let options = unit.table(UNIT_OPTIONS)?;
                description.mean = colour(options, NORMALIZATION_MEAN)?;
                description.std = colour(options, NORMALIZATION_STD)?;
                description.bytes_are_pixels = true;
            }
        }
    }
    let outputs = subgraph.tables(SUBGRAPH_OUTPUTS, |output| output.tables(TENSOR_FILES, Ok))?;
    for file in outputs.into_iter().flatten() {
        if [AXIS_LABELS, VALUE_LABELS].contains(&file.scalar(FILE_KIND)?) {
            let name = file.string(FILE_NAME)?;
            // Tools that rewrite a model drop the archive, and leave the metadata.
            let labels = packed(model, &name).map(|bytes| Labels::parse(&bytes, Path::new(&name)));
            description.labels = labels.and_then(Result::ok);
            break;
        }
    }
    Ok(())
}

/// One or three levels out of 255, on a scale of 0..1. Other lengths are not a picture's.
fn colour(options: Table, field: usize) -> Result<Option<[f32; 3]>> {
    let levels = match options.vector::<f32>(field)?[..] {
        [grey] => Some([grey; 3]),
        [red, green, blue] => Some([red, green, blue]),
        _ => None,
    };
    Ok(levels.map(|levels| levels.map(|level| level / 255.0)))
}

/// Finds the four results of SSD's and EfficientDet's last operator among the outputs.
fn add_post_process(description: &mut Description, graph: &Subgraph) -> Option<()> {
    let last = graph.operators.iter().find(|last| &*last.kind == "TFLite_Detection_PostProcess")?;
    let place = |tensor: &usize| {
        let requantized = graph.operators.iter().find(|next| {
            next.kind.ends_with("QUANTIZE") && next.inputs.first() == Some(&Some(*tensor))
        });
        let tensor = requantized.and_then(|next| next.outputs.first()).unwrap_or(tensor);
        graph.outputs.iter().position(|output| output == tensor).map(|place| place as u32)
    };
    let places = last.outputs.iter().map(place).collect::<Option<Vec<_>>>()?;
    description.hints.post_process = Some(places.try_into().ok()?);
    let options = flexbuffer::entries(last.custom_options)?;
    let classes =
        options.into_iter().find(|(key, _)| key == "num_classes").and_then(|(_, count)| count);
    description.hints.classes = classes.map(|count| count as usize);
    description.task = Some(Task::Detect);
    Some(())
}
