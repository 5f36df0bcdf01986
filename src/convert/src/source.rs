//! Telling which format a source is in, and saying so plainly when it is not a model at all.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use prost::bytes::Bytes;

use crate::build::Builder;
use crate::import::paddle::{self, Parameters};
use crate::import::{Request, onnx, tflite};
use crate::{Error, Result};

/// The largest source file: protobuf's own limit.
const MAX_FILE_BYTES: u64 = 2 << 30;
/// Less than this is read rather than mapped, since a process may have only so many mappings.
const MIN_MAPPED_BYTES: u64 = 64 << 10;

/// Some bytes of a file, which must have them.
pub fn part(mut file: &File, offset: u64, length: u64) -> io::Result<Bytes> {
    if length >= MIN_MAPPED_BYTES {
        match dunnock_runtime::map(file, offset, length) {
            Ok(mapping) => return Ok(Bytes::from_owner(mapping)),
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => return Err(error),
            // Some file systems can only be read.
            Err(_) => {}
        }
    }
    file.seek(SeekFrom::Start(offset))?;
    let bytes = read_up_to(file, length)?;
    if bytes.len() as u64 == length { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn read_up_to(file: &File, limit: u64) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}

/// A whole file of a model.
pub fn read(path: &Path) -> Result<Bytes> {
    dunnock_common::files::Inputs::note(path);
    let file = File::open(path).map_err(Error::io(path))?;
    let metadata = file.metadata().map_err(Error::io(path))?;
    let too_large = || unsupported!("{} is over the limit of 2 GiB", path.display());
    let bytes = match metadata.len() {
        length if length > MAX_FILE_BYTES => return Err(too_large()),
        length if metadata.is_file() => part(&file, 0, length),
        _ => read_up_to(&file, MAX_FILE_BYTES + 1),
    };
    let bytes = bytes.map_err(Error::io(path))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(too_large());
    }
    let start = bytes[..bytes.len().min(64)].trim_ascii_start().to_ascii_lowercase();
    let name = path.file_name().unwrap_or_default().display();
    ensure!(
        !start.starts_with(b"version https://git-lfs"),
        "{name} is a Git LFS pointer, not the model: run `git lfs pull`"
    );
    ensure!(
        !start.starts_with(b"<!doctype") && !start.starts_with(b"<html"),
        "{name} is an HTML page, not the model: download the raw file"
    );
    ensure!(!bytes.is_empty(), "{name} is empty");
    Ok(bytes)
}

/// Imports a model. `parameters` go with an unmerged PaddlePaddle configuration.
pub fn import(path: &Path, parameters: &Parameters, request: &Request) -> Result<Builder> {
    if path.is_dir() {
        return paddle::import_folder(path, parameters, request);
    }
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    ensure!(
        extension != "pdiparams" && !path.ends_with("__params__"),
        "it holds only weights: name the .pdmodel, .json or __model__ beside it"
    );
    let bytes = read(path)?;
    ensure!(!bytes.starts_with(&dunnock_runtime::format::MAGIC), "it is already a Dunnock model");
    let mut graph = if tflite::recognizes(&bytes) || extension == "tflite" {
        tflite::import(&bytes, request)
    } else if let Some(format) = paddle::Format::of(path, &bytes) {
        return format.import(path, &bytes, parameters, request);
    } else {
        onnx::import(bytes.clone(), path, request)
    }?;
    graph.about.description = crate::describe::Description::of(&bytes)?;
    Ok(graph)
}
