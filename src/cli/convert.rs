//! `dunnock convert`, and conversion in memory for the other commands.

use std::path::Path;

use dunnock::Shape;
use dunnock::convert::{Converted, Converter, Error, Precision, SourceInput, Tensor};
use dunnock_runtime::task::{Sequences, TaskRecord};

use crate::arguments::{self, Conversion, Convert, Meaning};
use crate::array::Array;
use crate::failure::{About, Result};
use crate::input::{Content, Input};
use crate::load::Origin;
use crate::paths::has_extension;
use crate::{calibration, terminal};

/// The largest side at which a picture goes into a model that leaves its size open.
const OPEN_SIDE: usize = 2048;

pub fn convert(arguments: &Convert) -> Result<String> {
    let Convert { source, target, examples, c_source, conversion, meaning } = arguments;
    spare_target(target, c_source.as_deref())?;
    let examples = Input::read_all(examples)?;
    let (converted, _) = converted(source, conversion, meaning, &examples, Some(target))?;
    // Only now may a link to the target lead somewhere.
    spare_target(target, c_source.as_deref())?;
    c_source.iter().try_for_each(|path| converted.write_c_source(path))?;
    let [file, arena] =
        [converted.bytes().len(), converted.model().arena_bytes(1)].map(terminal::size);
    let note = converted.size_note().map_or(String::new(), |note| format!("note: {note}\n"));
    let mut summary = format!("{}: {file}, runs in an arena of {arena}\n{note}", target.display());
    for (index, input) in converted.model().inputs().enumerate() {
        if converted.fixed_inputs().iter().any(|name| name == input.name()) {
            summary += &format!("input {index} is fixed at its example\n");
        }
    }
    Ok(summary + &converted.fidelity().map(calibration::describe).unwrap_or_default())
}

/// Fails if the C source or its header would take the place of the `.dnk` file.
fn spare_target(target: &Path, c_source: Option<&Path>) -> Result<()> {
    let real = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    for path in c_source.into_iter().flat_map(|path| [path.to_owned(), path.with_extension("h")]) {
        if real(&path) == real(target) {
            fail!("{}: -o and --c-source would both write it", path.display());
        }
    }
    Ok(())
}

/// Converts a source, into `target` if there is one. `examples` give the shapes that the flags do not.
pub fn converted(
    source: &Path,
    conversion: &Conversion,
    meaning: &Meaning,
    examples: &[Input],
    target: Option<&Path>,
) -> Result<(Converted, Origin)> {
    let mut converter = with_meaning(Converter::new(source), meaning).chains(!conversion.no_chains);
    converter = conversion.winograd_growth.into_iter().fold(converter, Converter::winograd_growth);
    converter = conversion.parameters.iter().fold(converter, Converter::parameters);
    converter = conversion.shapes.iter().fold(converter, |converter, (name, sizes)| {
        converter.shape(name.as_deref(), sizes.clone())
    });
    for (name, sizes) in &conversion.dims {
        converter = converter.dim(name, sizes.clone());
    }
    for (input, values) in &conversion.fixed {
        converter = converter.fix(input, constant(input, values)?);
    }
    for (output, input) in &conversion.carried {
        converter = converter.carry(output, input);
    }
    converter = conversion.outputs.iter().fold(converter, |converter, blob| converter.output(blob));
    converter = conversion
        .limits
        .iter()
        .fold(converter, |converter, (blob, most)| converter.limit(blob.as_deref(), *most));
    converter = conversion.signature.as_deref().into_iter().fold(converter, Converter::signature);
    converter = conversion
        .meta
        .iter()
        .fold(converter, |converter, (key, value)| converter.meta(key, value));
    let is_sized_by_picture;
    (converter, is_sized_by_picture) = with_examples(converter, source, examples)?;

    let mut bar = terminal::progress("converting", None);
    if let Some(folder) = &conversion.calibrate {
        if conversion.precision != arguments::Precision::Int8 {
            fail!("--calibrate goes with --precision int8");
        }
        bar = terminal::progress("calibrating", Some(0));
        converter = converter.samples(calibration::Folder::open(folder, bar.clone())?);
        converter = conversion.min_snr.into_iter().fold(converter, Converter::min_snr);
    }
    converter =
        conversion.keep_f32.iter().fold(converter, |converter, layer| converter.keep_f32(layer));
    let converter =
        converter.quantized_io(conversion.quantized_io).precision(match conversion.precision {
            arguments::Precision::F32 => Precision::F32,
            arguments::Precision::F16 => Precision::F16,
            arguments::Precision::Int8 => Precision::Int8,
            arguments::Precision::Int8Weights => Precision::Int8Weights,
            arguments::Precision::Int4Weights => Precision::Int4Weights,
        });
    let progress = |done| {
        bar.set_position(done as u64);
        if bar.length() == Some(done as u64) {
            bar.set_message("comparing with the float model");
        }
    };
    let converted = match target.map_or_else(
        || converter.convert_reporting(&progress),
        |target| converter.convert_to(target, &progress),
    ) {
        Err(error @ Error::Io { .. }) => Err(error.into()),
        outcome => outcome.about(source),
    }?;
    let fixed_inputs = converted.fixed_inputs().to_vec();
    Ok((converted, Origin { is_source: true, is_sized_by_picture, fixed_inputs }))
}

/// The tensor that `--fix` gives an input: a list of numbers or truths, or else the name of a file.
fn constant(input: &str, values: &str) -> Result<Tensor> {
    let words = || values.split(',').map(str::trim);
    let whole =
        |word: &str| word.parse().ok().or(word.to_lowercase().parse::<bool>().ok().map(i64::from));
    if let Some(integers) = words().map(whole).collect::<Option<Vec<i64>>>() {
        return Ok(Tensor::new(&[integers.len()], &integers)?);
    }
    if let Some(floats) = words().map(|word| word.parse().ok()).collect::<Option<Vec<f32>>>() {
        return Ok(Tensor::new(&[floats.len()], &floats)?);
    }
    let is_array = has_extension(Path::new(values), &["npy"]);
    match &Input::read_all(&Vec::from_iter(is_array.then(|| values.into())))?[..] {
        [Input { content: Content::Array(array), .. }] => tensor(array),
        _ => fail!("--fix {input}: give numbers with commas between, or a .npy file"),
    }
}

fn with_meaning(mut converter: Converter, meaning: &Meaning) -> Converter {
    converter = meaning.labels.iter().fold(converter, Converter::label_file);
    converter = meaning.mean.into_iter().fold(converter, Converter::mean);
    converter = meaning.std.into_iter().fold(converter, Converter::std);
    converter = meaning.crop.into_iter().fold(converter, Converter::crop);
    converter = meaning.ctc.into_iter().fold(converter, Converter::ctc);
    converter = meaning.task.into_iter().fold(converter, Converter::task);
    converter = meaning.fit.into_iter().fold(converter, Converter::fit);
    let time_first = meaning.ctc_layout.map(|order| order == Sequences::TimeFirst);
    converter = time_first.into_iter().fold(converter, Converter::time_first);
    if meaning.bgr { converter.bgr(true) } else { converter }
}

pub fn tensor(array: &Array) -> Result<Tensor> {
    Ok(Tensor::from_bytes(array.data_type, &array.shape, &array.bytes)?)
}

/// Gives the converter an example of each input, and says whether a picture's size is among them.
fn with_examples(
    converter: Converter,
    source: &Path,
    examples: &[Input],
) -> Result<(Converter, bool)> {
    let has_picture = examples.iter().any(|input| !matches!(input.content, Content::Array(_)));
    if has_picture && examples.len() == 1 && converter.described_shape().about(source)?.is_some() {
        return Ok((converter, false));
    }
    let declared = if has_picture { converter.inputs().about(source)? } else { Vec::new() };
    let tensors = examples.iter().enumerate().map(|(index, input)| {
        match &input.content {
            Content::Array(array) => tensor(array),
            Content::Photo(photo) => blank(photo.size(), declared.get(index)),
            Content::Picture(picture) => blank(picture.size, declared.get(index)),
        }
        .about(&input.path)
    });
    let is_open =
        declared.first().is_some_and(|input| input.shape.iter().skip(1).any(Option::is_none));
    Ok((converter.examples(tensors.collect::<Result<_>>()?), is_open))
}

/// Zeros in the shape that a picture of this size will take.
fn blank(size: [usize; 2], declared: Option<&SourceInput>) -> Result<Tensor> {
    let sizes = declared.map_or(&[][..], |declared| &declared.shape);
    let [min, max] = [1, OPEN_SIDE].map(|open| {
        let sizes: Vec<_> = sizes.iter().map(|size| size.unwrap_or(open)).collect();
        Shape::new(&sizes).unwrap_or_default()
    });
    let Ok(shape) = TaskRecord::default().shape_for(size, min, max) else {
        fail!("the model's input is not a grey or colour picture: give a .npy file");
    };
    let Some(length) = shape
        .iter()
        .try_fold(1usize, |length, &size| length.checked_mul(size))
        .filter(|&length| length <= 1 << 28)
    else {
        fail!("the model's input is over the limit of 1 GiB");
    };
    Ok(Tensor::new(&shape, &vec![0u8; length])?)
}
