//! The files of `--output-dir` and `--draw`.

use std::io;
use std::path::{Path, PathBuf};

use dunnock::Task;
use dunnock_common::files::{self, Draft, Inputs};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder};

use crate::arguments::Run;
use crate::failure::{About, Result};
use crate::input::Input;
use crate::paths::has_extension;
use crate::picture::Picture;
use crate::report::Report;
use crate::{draw, memory, npy};

const JPEG_QUALITY: u8 = 90;

/// Where one run's files go.
pub struct Destinations {
    folder: Option<PathBuf>,
    drawing: Option<PathBuf>,
    /// Whether to make the drawing's folder.
    is_one_of_many: bool,
}

/// The drawing of a file has its name, and says which kind of picture it is.
fn drawing_name(file: &Path) -> PathBuf {
    if has_extension(file, &["jpg", "jpeg", "png"]) {
        file.into()
    } else {
        file.with_added_extension("jpg")
    }
}

impl Destinations {
    pub fn of_one(arguments: &Run, inputs: &[Input]) -> Self {
        let name = inputs.first().and_then(|input| input.path.file_name());
        let drawing = arguments.draw.as_ref().map(|path| match name {
            Some(name) if path.is_dir() => path.join(drawing_name(name.as_ref())),
            _ => path.clone(),
        });
        Self { folder: arguments.output_dir.clone(), drawing, is_one_of_many: false }
    }

    /// For the file of this name, or else the frame of this number.
    pub fn of_many(arguments: &Run, file: Option<&Path>, number: usize) -> Self {
        let name = file.map_or_else(|| format!("{number:06}").into(), Path::to_owned);
        Self {
            folder: arguments.output_dir.as_ref().map(|folder| folder.join(&name)),
            drawing: arguments.draw.as_ref().map(|folder| folder.join(drawing_name(&name))),
            is_one_of_many: true,
        }
    }

    /// Replaces no file until all are written, so that a full disk leaves no mix of old and new.
    pub fn save(&self, report: &Report, picture: Option<&Picture>, inputs: &Inputs) -> Result<()> {
        let mut set = Set { inputs, drafts: Vec::new(), stale: Vec::new() };
        if let Some(folder) = &self.folder {
            set.add_results(folder, report)?;
        }
        if let Some(path) = &self.drawing {
            let Some(picture) = picture else {
                fail!("--draw needs a JPEG, a PNG or frames to draw on")
            };
            if report.is_only_tensors() {
                fail!("--draw has nothing to draw: name what the model finds with --task");
            }
            let is_jpeg = has_extension(path, &["jpg", "jpeg"]);
            if !is_jpeg && path.extension().is_some() && !has_extension(path, &["png"]) {
                fail!("{}: --draw writes .jpg and .png files", path.display());
            }
            if let Some(folder) = path.parent().filter(|_| self.is_one_of_many) {
                files::create_folder(folder).about(folder)?;
            }
            let pixels = draw::draw(picture, report).about(path)?;
            set.add_picture(path, &pixels, picture.size, is_jpeg)?;
        }
        set.commit()
    }
}

/// Files that belong together.
struct Set<'a> {
    inputs: &'a Inputs,
    drafts: Vec<(PathBuf, Draft)>,
    /// Those of an earlier run, which would pass for this one's.
    stale: Vec<PathBuf>,
}

impl Set<'_> {
    fn add(
        &mut self,
        path: &Path,
        content: impl FnOnce(&mut Draft) -> io::Result<()>,
    ) -> Result<()> {
        let mut draft = Draft::create(path, self.inputs).about(path)?;
        content(&mut draft).and_then(|()| draft.sync()).about(path)?;
        self.drafts.push((path.to_owned(), draft));
        Ok(())
    }

    /// Adds grey or colour pixels.
    fn add_picture(
        &mut self,
        path: &Path,
        pixels: &[u8],
        size: [usize; 2],
        is_jpeg: bool,
    ) -> Result<()> {
        let is_grey = pixels.len() == size[0] * size[1];
        let colours = if is_grey { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
        let [width, height] = size.map(|side| side as u32);
        // The PNG encoder holds its whole result, in a buffer that doubles.
        memory::ensure(if is_jpeg { 0 } else { 2 * pixels.len() }).about(path)?;
        self.add(path, |file| {
            match is_jpeg {
                true => JpegEncoder::new_with_quality(file, JPEG_QUALITY)
                    .write_image(pixels, width, height, colours),
                false => PngEncoder::new_with_quality(file, CompressionType::Fast, FilterType::Up)
                    .write_image(pixels, width, height, colours),
            }
            .map_err(io::Error::other)
        })
    }

    fn add_results(&mut self, folder: &Path, report: &Report) -> Result<()> {
        files::create_folder(folder).about(folder)?;
        for (index, output) in report.outputs().enumerate() {
            let path = folder.join(format!("output_{index}.npy"));
            self.add(&path, |file| {
                npy::write(file, output.port.data_type(), &output.shape, output.bytes)
            })?;
        }
        self.find_stale(folder, ["output_", ".npy"], report.outputs().len())?;
        let Some(things) = &report.things else { return Ok(()) };
        if let Some(classes) = &things.class_map {
            self.add_picture(&folder.join("classes.png"), classes, things.size(), false)?;
        }
        if things.task == Task::Segment {
            let mut mask = memory::zeros(things.size().iter().product())?;
            for (index, found) in things.detections.iter().enumerate() {
                things.mask(found, &mut mask)?;
                self.add_picture(
                    &folder.join(format!("mask_{index}.png")),
                    &mask,
                    things.size(),
                    false,
                )?;
            }
            self.find_stale(folder, ["mask_", ".png"], things.detections.len())?;
        }
        Ok(())
    }

    /// Finds the files with a number of `count` or more between this prefix and this suffix.
    fn find_stale(
        &mut self,
        folder: &Path,
        [prefix, suffix]: [&str; 2],
        count: usize,
    ) -> Result<()> {
        for entry in std::fs::read_dir(folder).about(folder)? {
            let path = entry.about(folder)?.path();
            let name = path.file_name().and_then(|name| name.to_str());
            let digits = name.and_then(|name| name.strip_prefix(prefix)?.strip_suffix(suffix));
            let is_beyond = |digits: &str| {
                digits
                    .parse()
                    .is_ok_and(|number: usize| number >= count && number.to_string() == digits)
            };
            if digits.is_some_and(is_beyond) && path.is_file() {
                if self.inputs.spare(&path).is_err() {
                    fail!(
                        "{}: it is an input, and would pass for a result: use another folder",
                        path.display()
                    );
                }
                self.stale.push(path);
            }
        }
        Ok(())
    }

    fn commit(self) -> Result<()> {
        for path in &self.stale {
            files::remove(path, self.inputs).about(path)?;
        }
        self.drafts.into_iter().try_for_each(|(path, draft)| draft.commit().about(&path))
    }
}
