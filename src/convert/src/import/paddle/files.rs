//! Finding the files that make up a model.

use std::path::{Component, Path, PathBuf};

use super::cursor::Cursor;
use crate::{Error, Result, source};

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A folder's entries, in order.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = std::fs::read_dir(folder).map_err(Error::io(folder))?;
    let mut paths: Vec<_> = listing.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

/// The program in a model's folder.
pub fn model_in(folder: &Path) -> Result<PathBuf> {
    let is_program = |path: &PathBuf| match path.extension() {
        _ if !path.is_file() => false,
        Some(extension) if extension == "json" => path.with_extension("pdiparams").exists(),
        Some(extension) => extension == "pdmodel",
        None => path.ends_with("__model__") || path.ends_with("model"),
    };
    let mut found: Vec<_> = entries(folder)?.into_iter().filter(is_program).collect();
    // One model may be there in both forms.
    found.dedup_by_key(|path| path.with_extension(""));
    let names: Vec<_> = found.iter().map(|path| name(path)).collect();
    ensure!(found.len() < 2, "it holds several models: name one of {}", names.join(", "));
    found.pop().ok_or_else(|| {
        invalid!("it is a folder with no Paddle model: no __model__, no .pdmodel, and no .json beside a .pdiparams")
    })
}

/// The file in which a parameter is kept alone. The model names it, so it must not leave the folder.
pub fn parameter(folder: &Path, name: &str) -> Result<PathBuf> {
    let is_inside = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(
        is_inside && !name.is_empty(),
        "parameter '{name}' does not name a file in the model's folder"
    );
    Ok(folder.join(name))
}

/// Parses the whole of a file of parameters, and names it in any error.
pub fn parse<T>(path: &Path, parser: impl FnOnce(&mut Cursor) -> Result<T>) -> Result<T> {
    ensure!(path.is_file(), "the parameter file {} is missing", path.display());
    let bytes = source::read(path)?;
    let mut cursor = Cursor(&bytes);
    let parsed = parser(&mut cursor).and_then(|parsed| cursor.finish().map(|()| parsed));
    parsed.map_err(|error| error.within(name(path)))
}
