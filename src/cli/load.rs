//! From a path to a session.

use std::path::Path;

use dunnock::{Error, Model, Options, Session};
use dunnock_common::files::Inputs;

use crate::arguments::{Conversion, Job, Meaning};
use crate::failure::{About, Result};
use crate::input::Input;
use crate::paths::has_extension;

/// How a model came to be.
#[derive(Default)]
pub struct Origin {
    /// Whether it was converted just now.
    pub is_source: bool,
    /// Whether it took its size from the picture that it was converted for.
    pub is_sized_by_picture: bool,
    /// The inputs that it has as constants, at their examples' values.
    pub fixed_inputs: Vec<String>,
}

pub fn is_dnk(path: &Path) -> bool {
    has_extension(path, &["dnk"])
}

/// Maps a `.dnk` file, or converts a source in memory for inputs like `examples`.
pub fn model(
    path: &Path,
    conversion: &Conversion,
    meaning: &Meaning,
    examples: &[Input],
) -> Result<Model<'static>> {
    Ok(with_origin(path, conversion, meaning, examples)?.0)
}

fn with_origin(
    path: &Path,
    conversion: &Conversion,
    meaning: &Meaning,
    examples: &[Input],
) -> Result<(Model<'static>, Origin)> {
    Inputs::note(path);
    match Model::open(path) {
        Ok(_) if *conversion != Conversion::default() => {
            fail!("{}: it is converted already; give its source to change that", path.display())
        }
        #[cfg(feature = "convert")]
        Err(Error::NotAModel | Error::Io(_) | Error::Truncated { found: 0, .. })
            if !is_dnk(path) =>
        {
            let (converted, origin) =
                crate::convert::converted(path, conversion, meaning, examples, None)?;
            Ok((converted.model().clone(), origin))
        }
        #[cfg(not(feature = "convert"))]
        Err(Error::NotAModel) if !is_dnk(path) => {
            let _ = (meaning, examples);
            fail!(
                "{}: this program runs only .dnk files; convert it with the full one",
                path.display()
            )
        }
        outcome => Ok((outcome.about(path)?, Origin::default())),
    }
}

/// `threads` is for a job that names no number.
pub fn session(
    job: &Job,
    threads: usize,
    examples: &[Input],
) -> Result<(Session<'static>, Origin)> {
    let (model, origin) = with_origin(&job.model, &job.conversion, &job.meaning, examples)?;
    let options = Options::new()
        .threads(job.threads.map_or(threads, usize::from))
        .backend(job.backend)
        .seed(job.seed);
    let options = job.core.into_iter().fold(options, Options::core);
    #[cfg(feature = "cuda")]
    let options = {
        static CUDA: dunnock::Cuda = dunnock::Cuda::new();
        options.accelerator(&CUDA)
    };
    Ok((Session::new(&model, &options).about(&job.model)?, origin))
}
