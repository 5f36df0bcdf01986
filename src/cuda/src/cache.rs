//! Compiled kernels on disk, since compiling takes seconds. An entry ends with its checksum.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use etcetera::base_strategy::{BaseStrategy, Xdg};

use crate::compile::{OPTIONS, SOURCE};

fn folder() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.cache_dir().join("dunnock"))
}

fn name(architecture: i32) -> String {
    let version = env!("CARGO_PKG_VERSION");
    let source = crc32fast::hash(format!("{OPTIONS:?}{SOURCE}").as_bytes());
    format!("kernels-{version}-{source:08x}-sm_{architecture}")
}

/// The kernels for this architecture, if they are there and whole.
pub fn read(architecture: i32) -> Option<Vec<u8>> {
    let entry = fs::read(folder()?.join(name(architecture))).ok()?;
    let (image, checksum) = entry.split_last_chunk()?;
    let is_whole = !image.is_empty() && crc32fast::hash(image) == u32::from_le_bytes(*checksum);
    is_whole.then(|| image.to_vec())
}

/// Saves the kernels, in such a way that other processes see all of them or none.
pub fn write(architecture: i32, image: &[u8]) -> io::Result<()> {
    let folder = folder().ok_or_else(|| io::Error::other("there is no home folder"))?;
    fs::create_dir_all(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(image)?;
    file.write_all(&crc32fast::hash(image).to_le_bytes())?;
    file.persist(folder.join(name(architecture)))?;
    Ok(())
}
