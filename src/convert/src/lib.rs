//! Dunnock's converter: importers -> graph -> passes -> lowering -> one `.dnk` file.
//!
//! Programs should use it as `dunnock::convert`.
#![forbid(unsafe_code)]

#[macro_use]
mod error;

mod build;
mod dim;
mod graph;
mod import;
mod lower;
mod tensor;

pub use error::Error;
use error::Result;
pub use tensor::Tensor;
