//! The files given as a model's inputs, and its labels.

use std::path::{Path, PathBuf};

use dunnock::{Model, Session};
use image::RgbImage;

use crate::arguments::Meaning;
use crate::array::Array;
use crate::failure::{About, Result};
use crate::{npy, picture};

pub struct Input {
    pub path: PathBuf,
    pub content: Content,
}

pub enum Content {
    Array(Array),
    Picture(RgbImage),
}

impl Input {
    /// Reads a file by what it holds, whatever its name.
    pub fn read(path: &Path) -> Result<Self> {
        let file = std::fs::read(path).about(path)?;
        let content = match file.starts_with(npy::MAGIC) {
            true => npy::parse(&file).map(Content::Array),
            false => picture::decode(&file).map(Content::Picture),
        };
        Ok(Self { path: path.to_owned(), content: content.about(path)? })
    }

    pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        paths.iter().map(|path| Self::read(path)).collect()
    }
}

/// Gives each input the type that the model takes, and makes tensors of pictures.
pub fn prepare(model: &Model, inputs: &[Input], meaning: &Meaning) -> Result<Vec<Array>> {
    if inputs.len() != model.inputs().len() {
        let wanted: Vec<_> = model
            .inputs()
            .map(|port| format!("'{}' {}", port.name(), port.shape_range()))
            .collect();
        fail!(
            "{} inputs are given, and the model takes {}: {}",
            inputs.len(),
            wanted.len(),
            wanted.join(", ")
        );
    }
    let is_text = meaning.ctc.is_some() || model.outputs().any(|port| port.ctc_blank().is_some());
    let prepare = |(input, port): (&Input, dunnock::Port)| {
        match &input.content {
            Content::Array(array) => array.clone().into_type(port.data_type()),
            Content::Picture(picture) => {
                picture::to_input(picture, port, meaning.image(port.image()), is_text)
            }
        }
        .about(&input.path)
    };
    inputs.iter().zip(model.inputs()).map(prepare).collect()
}

pub fn fill(session: &mut Session, arrays: &[Array]) -> Result<()> {
    session.resize(&arrays.iter().map(|array| &*array.shape).collect::<Vec<_>>())?;
    for (index, array) in arrays.iter().enumerate() {
        session.input_bytes_mut(index)?.copy_from_slice(&array.bytes);
    }
    Ok(())
}

/// The lines of a label file, however its editor saved it. A label may be a single space.
pub fn labels(path: &Path) -> Result<Vec<String>> {
    let text = std::fs::read_to_string(path).about(path)?;
    if text.contains('\0') {
        fail!("{}: it is not UTF-8 text", path.display());
    }
    if text.is_empty() {
        fail!("{}: it holds no labels", path.display());
    }
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    Ok(text.trim_end_matches('\n').lines().map(str::to_owned).collect())
}
