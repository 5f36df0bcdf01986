//! The parameters of a v2 model: after its configuration, in files of their own, or made up.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use dunnock_common::files::folder_of;
use dunnock_runtime::DataType;

use super::proto::{Model, Parameter};
use crate::import::paddle::cursor::Cursor;
use crate::import::paddle::{Parameters, files};
use crate::{Result, Tensor};

/// The most values that are made up for one model: 1 GiB of them.
const MAX_RANDOM: u64 = 1 << 28;

/// Vectors, by name. Their layers know their shapes.
pub type Weights<'a> = HashMap<&'a str, Tensor>;

fn each(model: &Model, mut read: impl FnMut(&Parameter) -> Result<Tensor>) -> Result<Weights<'_>> {
    model.parameters.iter().map(|parameter| Ok((&*parameter.name, read(parameter)?))).collect()
}

fn record(cursor: &mut Cursor, parameter: &Parameter) -> Result<Tensor> {
    let mut read = || {
        let format = cursor.read::<i32>()?;
        let width = cursor.read::<u32>()?;
        let count = cursor.read::<u64>()?;
        match (format, width, parameter.is_sparse) {
            (0, 4, false) => {}
            (_, _, true) => return Err(unsupported!("sparse parameters are not supported")),
            (1, ..) => return Err(unsupported!("the MKL-DNN layout is not supported")),
            (0, 8, _) => return Err(unsupported!("8-byte values are not supported")),
            _ => return Err(invalid!("its header is damaged")),
        }
        ensure!(count == parameter.size, "it has {count} values, not {}", parameter.size);
        let bytes = cursor.take(count.saturating_mul(4))?;
        Tensor::from_bytes(DataType::F32, &[bytes.len() / 4], bytes)
    };
    read().map_err(|error| error.within(format!("parameter '{}'", parameter.name)))
}

pub fn merged<'a>(model: &'a Model, mut cursor: Cursor) -> Result<Weights<'a>> {
    let weights = each(model, |parameter| record(&mut cursor, parameter))?;
    cursor.finish().map(|()| weights)
}

/// Reads the parameters that go with the configuration at `path`.
pub fn unmerged<'a>(model: &'a Model, path: &Path, parameters: &Parameters) -> Result<Weights<'a>> {
    let folder = match parameters {
        Parameters::Folder(folder) => folder.clone(),
        Parameters::Nearby => nearby(model, folder_of(path))?,
        Parameters::Random => return random(model),
    };
    ensure!(
        !folder.is_file(),
        "{} is not a folder of parameters: unpack it with tar",
        folder.display()
    );
    each(model, |parameter| {
        files::parse(&files::parameter(&folder, &parameter.name)?, |cursor| {
            record(cursor, parameter)
        })
    })
}

/// The one place, of `folder` and the folders in it, that holds the first parameter.
fn nearby(model: &Model, folder: &Path) -> Result<PathBuf> {
    let Some(Parameter { name, .. }) = model.parameters.first() else {
        return Ok(folder.to_owned());
    };
    let mut places = files::entries(folder)?;
    places.push(folder.to_owned());
    places.retain(|place| place.join(name).is_file());
    ensure!(places.len() < 2, "several folders beside it hold parameters: give --parameters DIR");
    places.pop().ok_or_else(|| {
        invalid!("the parameter file {name} is missing: give its folder as --parameters DIR")
    })
}

fn random(model: &Model) -> Result<Weights<'_>> {
    let total =
        model.parameters.iter().fold(0u64, |total, parameter| total.saturating_add(parameter.size));
    ensure!(total <= MAX_RANDOM, "its parameters are over the limit of 1 GiB");
    let mut random = fastrand::Rng::with_seed(1);
    each(model, |parameter| {
        let noise = (0..parameter.size).map(|_| 0.1 * random.f32() - 0.05);
        Ok(Tensor::vector(&noise.collect::<Vec<_>>()))
    })
}
