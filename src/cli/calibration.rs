//! The samples of `--calibrate`, and the report on what they showed.

use std::path::{Path, PathBuf};

use dunnock::Model;
use dunnock::convert::{Error, Fidelity, Sample, Samples};
use dunnock_common::files::Inputs;
use indicatif::ProgressBar;

use crate::arguments::Meaning;
use crate::failure::{About, Result};
use crate::input::{self, Input};
use crate::paths::{self, has_extension};
use crate::{convert, terminal};

/// The most samples that are used. They are taken evenly from the folder.
const MAX_SAMPLES: usize = 256;

/// A folder of samples, which are read as the converter asks for them.
#[derive(Debug)]
pub struct Folder {
    /// Each of its files alone, and the files of each folder in it together.
    groups: Vec<Vec<PathBuf>>,
    progress: ProgressBar,
}

impl Folder {
    pub fn open(folder: &Path, progress: ProgressBar) -> Result<Self> {
        let mut groups = Vec::new();
        for entry in entries(folder)? {
            let mut files = if entry.is_dir() { entries(&entry)? } else { vec![entry] };
            files.retain(|file| !file.is_dir());
            groups.push(files);
        }
        if groups.iter().all(Vec::is_empty) {
            fail!("{}: it holds no JPEG, PNG or .npy file", folder.display());
        }
        Ok(Self { groups, progress })
    }
}

impl Samples for Folder {
    fn read<'a>(
        &'a self,
        model: &'a Model,
    ) -> Box<dyn ExactSizeIterator<Item = std::result::Result<Sample, Error>> + 'a> {
        let inputs = model.inputs().len().max(1);
        let all: Vec<_> = self.groups.iter().flat_map(|files| files.chunks(inputs)).collect();
        let count = all.len().min(MAX_SAMPLES);
        self.progress.set_length(count as u64);
        Box::new((0..count).map(move |index| {
            read(model, all[index * all.len() / count]).map_err(|failure| Error::Invalid(failure.0))
        }))
    }
}

fn read(model: &Model, paths: &[PathBuf]) -> Result<Sample> {
    let arrays =
        input::prepare(model, &Input::read_all(paths)?, &Meaning::default()).about(&paths[0])?;
    let inputs = arrays.iter().map(convert::tensor).collect::<Result<_>>()?;
    Ok(Sample { name: paths[0].display().to_string(), inputs })
}

/// A folder's samples and inner folders, in order.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_data =
        |path: &Path| path.is_dir() || has_extension(path, &["npy", "jpg", "jpeg", "png"]);
    let paths = paths::list(folder, is_data)?;
    paths.iter().for_each(|path| Inputs::note(path));
    Ok(paths)
}

pub fn describe(fidelity: &Fidelity) -> String {
    let Fidelity { similarity, snr, samples, .. } = fidelity;
    let percent = |share: f32| format!("{:.1}%", 100.0 * share);
    let mut text = format!("similarity to the float model: {similarity:.4}\n");
    text += &format!("signal to noise: {snr:.1} dB on {samples} samples\n");
    if let Some(agreement) = fidelity.agreement {
        text += &format!("agreement on the top class: {}\n", percent(agreement));
    }
    text += &format!("multiply-adds in 8 bits: {}\n", percent(fidelity.integer_share));
    if !fidelity.kept.is_empty() {
        text += &terminal::table(["kept in f32:"], fidelity.kept.iter().map(|name| [name.clone()]));
    }
    if !fidelity.layers.is_empty() {
        let rows = fidelity.layers.iter().take(5).map(|layer| {
            [layer.name.clone(), format!("{:.4}", layer.similarity), format!("{:.4}", layer.loss)]
        });
        text += "worst layers, which --keep-f32 LAYER leaves in f32:\n";
        text += &terminal::table(["layer", ">similarity", ">loss"], rows);
    }
    text
}
