//! The result of a conversion.

use std::io::Write;
use std::path::Path;

use dunnock_common::files::{self, Inputs};
use dunnock_runtime::Model;

use crate::{Error, Fidelity, Result, weights};

/// A converted and verified model.
#[derive(Clone, Debug)]
pub struct Converted {
    pub(crate) model: Model<'static>,
    pub(crate) fidelity: Option<Fidelity>,
    pub(crate) inputs: Inputs,
    pub(crate) fixed_inputs: Vec<String>,
    pub(crate) growth: weights::Growth,
}

impl Converted {
    /// The model, ready to run.
    pub fn model(&self) -> &Model<'static> {
        &self.model
    }

    /// How close it is to its source, if it was calibrated.
    pub fn fidelity(&self) -> Option<&Fidelity> {
        self.fidelity.as_ref()
    }

    /// The inputs that had to be constants, and were fixed at their [examples](crate::Converter::examples).
    /// What depends on them alone has been computed already.
    pub fn fixed_inputs(&self) -> &[String] {
        &self.fixed_inputs
    }

    /// If the file is much larger than its source, a sentence that says why.
    pub fn size_note(&self) -> Option<String> {
        self.growth.note(self.inputs.bytes(), self.bytes().len() as u64)
    }

    /// The bytes of the `.dnk` file.
    pub fn bytes(&self) -> &[u8] {
        self.model.plan().file
    }

    /// Writes the file. One that is there already stays whole until the new one is complete, and
    /// programs that have it open keep their copy. A link is followed, the old mode is kept, a pipe
    /// or a device is written into, and a file that the conversion read is refused.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        files::write(path, &self.inputs, |file| file.write_all(self.bytes()))
            .map_err(Error::io(path))
    }
}
