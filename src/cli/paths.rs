//! The names of files, and the listing of folders.

use std::io;
use std::path::{Path, PathBuf};

use crate::failure::{About, Result};

/// Whether its extension is one of these, in any case.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// The entries that are wanted, in order of name, without the hidden ones that operating systems leave.
pub fn list(folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let is_hidden = |path: &Path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let entries = folder.read_dir().about(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>().about(folder)?;
    paths.retain(|path| !is_hidden(path) && is_wanted(path));
    paths.sort();
    Ok(paths)
}
