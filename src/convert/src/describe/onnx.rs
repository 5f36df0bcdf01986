//! What an ONNX model says about itself, in key-value pairs and in the names of its axes.

use std::path::Path;

use dunnock_common::labels::{Labels, python_literal};
use dunnock_runtime::Blank;
use dunnock_runtime::task::{Fit, Sequences};
use prost::Message;
use serde_json::Value;

use super::{Description, ultralytics};
use crate::Result;
use crate::import::onnx::proto::{Dimension, Entry, ValueInfo};

/// A model without its nodes and weights, which decoding skips.
#[derive(Clone, PartialEq, Message)]
struct Cover {
    #[prost(message, optional, tag = "7")]
    ports: Option<Ports>,
    #[prost(message, repeated, tag = "14")]
    metadata: Vec<Entry>,
}

#[derive(Clone, PartialEq, Message)]
struct Ports {
    #[prost(message, repeated, tag = "11")]
    inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    outputs: Vec<ValueInfo>,
}

fn axes(ports: &[ValueInfo]) -> &[Dimension] {
    let tensor = ports.first().and_then(ValueInfo::tensor_type);
    tensor.and_then(|tensor| tensor.shape.as_ref()).map_or(&[], |shape| &shape.dims)
}

pub fn read(bytes: &[u8]) -> Result<Description> {
    let Cover { ports, metadata } = Cover::decode(bytes).unwrap_or_default();
    let Ports { inputs, outputs } = ports.unwrap_or_default();
    let names = |ports| axes(ports).iter().map(|axis| axis.name.clone()).collect();
    let mut description =
        Description { axis_names: [names(&inputs), names(&outputs)], ..Description::default() };
    ultralytics::add(&mut description, &exported(&metadata));
    for Entry { key, value } in &metadata {
        add_standard(&mut description, key, value);
    }
    for Entry { key, value } in &metadata {
        add(&mut description, key, value)
            .ok_or_else(|| invalid!("its metadata '{key}' is not valid"))?;
    }
    Ok(description)
}

/// The keys that Ultralytics writes, each with Python's `str` of its value.
fn exported(metadata: &[Entry]) -> Value {
    const LITERALS: [&str; 4] = ["names", "imgsz", "kpt_shape", "args"];
    const TEXTS: [&str; 5] = ["task", "stride", "end2end", "head", "description"];
    let entry = |Entry { key, value }: &Entry| {
        let text = str::from_utf8(value).ok()?;
        let literal = || serde_json::from_str(text).ok().or_else(|| python_literal(text));
        let value = match &**key {
            key if LITERALS.contains(&key) => literal()?,
            key if TEXTS.contains(&key) => text.into(),
            _ => return None,
        };
        Some((key.clone(), value))
    };
    Value::Object(metadata.iter().filter_map(entry).collect())
}

/// The image metadata of ONNX's own specification, which ignores case.
fn add_standard(description: &mut Description, key: &str, value: &[u8]) {
    let value = String::from_utf8_lossy(value).trim().to_ascii_lowercase();
    let mut between = |black: f32, white: f32| {
        description.mean = Some([-black / (white - black); 3]);
        description.std = Some([1.0 / (white - black); 3]);
    };
    match (&*key.to_ascii_lowercase(), &*value) {
        ("image.nominalpixelrange", "nominalrange_0_255") => between(0.0, 255.0),
        ("image.nominalpixelrange", "nominalrange_16_235") => between(16.0, 235.0),
        ("image.nominalpixelrange", "normalized_0_1") => between(0.0, 1.0),
        ("image.nominalpixelrange", "normalized_1_1") => between(-1.0, 1.0),
        ("image.bitmappixelformat", "bgr8") => description.bgr = Some(true),
        _ => {}
    }
}

/// Dunnock's own keys, and PaddleOCR's.
fn add(description: &mut Description, key: &str, value: &[u8]) -> Option<()> {
    let text = String::from_utf8_lossy(value);
    let labels = || Labels::parse(text.as_bytes(), Path::new("")).ok();
    let text = text.trim();
    let colour = || {
        let numbers = text.split(',').map(|number| number.trim().parse().ok());
        numbers.collect::<Option<Vec<f32>>>()?.try_into().ok()
    };
    let is_second = |names: [&str; 2]| Some(names.iter().position(|name| *name == text)? == 1);
    match key {
        "labels" => description.labels = labels(),
        // PaddleOCR's recognisers keep their alphabet here, and all take BGR from -1 to 1.
        "character" => {
            description.labels = labels();
            description.ctc.get_or_insert(Blank::First);
            description.mean.get_or_insert([0.5; 3]);
            description.std.get_or_insert([0.5; 3]);
            description.bgr.get_or_insert(true);
        }
        "ctc.blank" => {
            let is_last = is_second(["first", "last"])?;
            description.ctc = Some(if is_last { Blank::Last } else { Blank::First });
        }
        "ctc.layout" => {
            let is_time_first = is_second(["batch-first", "time-first"])?;
            let order = if is_time_first { Sequences::TimeFirst } else { Sequences::BatchFirst };
            description.sequences = Some(order);
        }
        "image.mean" => description.mean = Some(colour()?),
        "image.std" => description.std = Some(colour()?),
        "image.crop" => description.crop = Some(text.parse().ok()?),
        "image.fit" => {
            let is_letterbox = is_second(["stretch", "letterbox"])?;
            description.fit = Some(if is_letterbox { Fit::Letterbox } else { Fit::Stretch });
        }
        "image.order" => description.bgr = Some(is_second(["rgb", "bgr"])?),
        _ => {}
    }
    Some(())
}
