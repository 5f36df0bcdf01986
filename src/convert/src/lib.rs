//! Dunnock's converter: importers -> graph -> passes -> lowering -> one `.dnk` file.
//!
//! Programs should use it as `dunnock::convert`.

#![forbid(unsafe_code)]

#[macro_use]
mod error;

mod build;
mod converted;
mod converter;
mod describe;
mod dim;
mod firmware;
mod graph;
mod import;
mod lower;
mod passes;
mod quantize;
mod source;
mod tensor;
mod weights;

pub use converted::Converted;
pub use converter::{Converter, Precision};
pub use error::Error;
use error::Result;
pub use import::SourceInput;

pub use quantize::{Fidelity, LayerFidelity};
#[doc(hidden)]
pub use quantize::{Sample, Samples};
pub use tensor::Tensor;

/// The operators that each importer takes, by format. Not part of the stable interface.
#[doc(hidden)]
pub fn operators() -> Vec<(&'static str, Vec<&'static str>)> {
    vec![
        ("ONNX", import::onnx::operators()),
        ("TFLite", import::tflite::operators()),
        ("Paddle", import::paddle::program::operators()),
        ("Paddle v2", import::paddle::legacy::operators()),
    ]
}
