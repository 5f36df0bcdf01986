//! Where many pictures come from: a folder, or standard input.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use dunnock::ColorSpace;

use crate::arguments::Frames;
use crate::failure::{Failure, Result};
use crate::memory;
use crate::paths::{self, has_extension};
use crate::picture::jpeg::Splitter;
use crate::picture::{Photo, Picture};

/// A file with one of these is meant as a picture, and gets an error if it cannot be read as one.
const EXTENSIONS: [&str; 12] =
    ["jpg", "jpeg", "png", "avif", "bmp", "dng", "gif", "heic", "ppm", "tif", "tiff", "webp"];

/// The next picture, or what is wrong with it. The outer error ends the stream.
pub type Next = Result<Option<Result<Picture>>>;

/// The pictures of a folder, in order of name.
pub fn pictures_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = paths::list(folder, |path| {
        let starts_as_one = || {
            let mut start = [0; 4];
            let read = |mut file: std::fs::File| file.read_exact(&mut start);
            path.is_file()
                && std::fs::File::open(path).and_then(read).is_ok()
                && Photo::recognizes(&start)
        };
        let is_file = path.metadata().map_or(true, |file| file.is_file());
        is_file && (has_extension(path, &EXTENSIONS) || starts_as_one())
    })?;
    if paths.is_empty() {
        fail!("{}: it holds no JPEG or PNG", folder.display());
    }
    Ok(paths)
}

pub fn files(paths: Vec<PathBuf>) -> impl FnMut() -> Next {
    let mut paths = paths.into_iter();
    move || {
        Ok(paths.next().map(|path| {
            let file = std::fs::read(path)?;
            if !file.is_empty() && !Photo::recognizes(&file) {
                fail!("it is not a JPEG or a PNG");
            }
            Photo::new(file)?.decode()
        }))
    }
}

fn unreadable(error: io::Error) -> Failure {
    Failure(format!("standard input: {error}"))
}

pub fn jpegs() -> impl FnMut() -> Next {
    let mut splitter = Splitter::new(io::BufReader::with_capacity(1 << 16, io::stdin()));
    move || Ok(splitter.next().map_err(unreadable)?.map(|file| Photo::from_jpeg(file?)?.decode()))
}

pub fn frames(frames: Frames, color_space: ColorSpace) -> impl FnMut() -> Next {
    let Frames { format, size, stride } = frames;
    let length = format.frame_bytes(size[0], size[1], stride);
    move || {
        memory::ensure(length)?;
        let mut bytes = Vec::with_capacity(length);
        Ok(match io::stdin().take(length as u64).read_to_end(&mut bytes).map_err(unreadable)? {
            0 => None,
            read if read == length => {
                Some(Ok(Picture { format, color_space, size, stride, bytes }))
            }
            read => Some(Err(Failure(format!(
                "the frame is cut short: it has {read} bytes of {length}"
            )))),
        })
    }
}
