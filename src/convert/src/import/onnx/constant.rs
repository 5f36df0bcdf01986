//! ONNX's element types, and tensors stored in the file or beside it.

use std::fs::File;
use std::path::{Component, Path};

use dunnock_common::files::folder_of;
use dunnock_runtime::DataType;
use dunnock_runtime::format::MAX_BYTES;
use prost::bytes::Bytes;

use super::proto;
use crate::tensor::{Number, memory};
use crate::{Error, Result, Tensor, source};

pub const FLOAT: i32 = 1;
const FLOAT16: i32 = 10;
const DOUBLE: i32 = 11;
const BFLOAT16: i32 = 16;
const UINT4: i32 = 21;
const INT4: i32 = 22;

/// The type of an input or an output, which must be kept exactly.
pub fn port_type(code: i32) -> Result<DataType> {
    Ok(match code {
        FLOAT => DataType::F32,
        2 => DataType::U8,
        3 => DataType::I8,
        4 => DataType::U16,
        5 => DataType::I16,
        6 => DataType::I32,
        7 => DataType::I64,
        9 => DataType::Bool,
        FLOAT16 => DataType::F16,
        _ => return Err(unsupported!("the element type {} is not supported", type_name(code))),
    })
}

fn type_name(code: i32) -> String {
    let name = match code {
        0 => "undefined",
        8 => "string",
        DOUBLE => "double",
        12 => "uint32",
        13 => "uint64",
        14 => "complex64",
        15 => "complex128",
        BFLOAT16 => "bfloat16",
        UINT4 => "uint4",
        INT4 => "int4",
        _ => return format!("number {code}"),
    };
    name.to_owned()
}

/// Whether a type has 4 bits. Bytes hold such values.
pub fn is_nibble(code: i64) -> bool {
    [INT4, UINT4].map(i64::from).contains(&code)
}

/// The type in which inner values are computed: every float is `F32`.
pub fn inner_type(code: i64) -> Result<DataType> {
    match code as i32 {
        FLOAT16 | DOUBLE | BFLOAT16 => Ok(DataType::F32),
        code => port_type(code),
    }
}

/// The type that holds stored or quantised values. No other operator works in 4 bits.
pub fn stored_type(code: i64) -> Result<DataType> {
    match code as i32 {
        INT4 => Ok(DataType::I8),
        UINT4 => Ok(DataType::U8),
        _ => inner_type(code),
    }
}

/// A view of a tensor's numbers where they lie.
pub fn decode(tensor: &proto::Tensor, model: &Path) -> Result<Tensor> {
    let shape: Result<Vec<usize>, _> = tensor.dims.iter().map(|&size| size.try_into()).collect();
    let shape = shape.map_err(|_| invalid!("it has a negative size"))?;
    let data_type = stored_type(tensor.element_type.into())?;
    let raw = if tensor.is_external { read_external(tensor, model)? } else { tensor.raw.clone() };
    let number = match tensor.element_type {
        FLOAT16 => Number::F16,
        BFLOAT16 => Number::Bf16,
        INT4 => Number::I4,
        UINT4 => Number::U4,
        _ => data_type.into(),
    };
    let bytes = match number {
        _ if tensor.element_type == DOUBLE => {
            let stored = raw.as_chunks().0.iter().copied().map(f64::from_le_bytes);
            let doubles = stored.chain(tensor.doubles.iter().copied());
            memory::shared(doubles.map(|value| value as f32).collect())
        }
        _ if !raw.is_empty() => raw,
        Number::F32 => memory::shared(tensor.floats.clone()),
        Number::I32 => memory::shared(tensor.int32s.clone()),
        Number::I64 => memory::shared(tensor.int64s.clone()),
        _ if number.bits() == 16 => {
            memory::shared(tensor.int32s.iter().map(|&bits| bits as u16).collect())
        }
        _ => memory::shared(tensor.int32s.iter().map(|&bits| bits as u8).collect()),
    };
    Tensor::viewing(data_type, &shape, number, bytes)
}

fn read_external(tensor: &proto::Tensor, model: &Path) -> Result<Bytes> {
    let entry = |key: &str| {
        let found = tensor.external_data.iter().find(|entry| entry.key == key);
        found.map(|entry| String::from_utf8_lossy(&entry.value).into_owned())
    };
    let number = |key: &str| {
        entry(key)
            .map(|text| text.parse::<u64>().map_err(|_| invalid!("its external {key} is '{text}'")))
            .transpose()
    };
    let location =
        entry("location").ok_or_else(|| invalid!("its external data has no location"))?;
    let folder = folder_of(model);
    let path = folder.join(&location);
    let missing = |error| {
        invalid!(
            "its external data is missing: {}: {error}; keep that file beside the model",
            path.display()
        )
    };

    let stays_inside = Path::new(&location)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(stays_inside, "its external data '{location}' is outside the model's folder");
    let real = path.canonicalize().map_err(missing)?;
    // In a hub's cache, the model and its data are both links into one folder of blobs.
    let is_beside =
        model.canonicalize().is_ok_and(|model| model.is_file() && model.parent() == real.parent());
    let is_inside =
        is_beside || real.starts_with(folder.canonicalize().map_err(Error::io(folder))?);
    ensure!(
        is_inside && real.is_file(),
        "its external data '{location}' is not a file in the model's folder; copy it there"
    );

    dunnock_common::files::Inputs::note(&real);
    let file = File::open(real).map_err(missing)?;
    let offset = number("offset")?.unwrap_or(0);
    let size = file.metadata().map_err(Error::io(&path))?.len();
    let length = number("length")?.unwrap_or(size.saturating_sub(offset));
    ensure!(
        offset.saturating_add(length) <= size,
        "its external data '{location}' is cut short, or is a Git LFS pointer"
    );
    ensure!(length <= MAX_BYTES as u64, "{}", dunnock_runtime::over_limit!("it is"));
    source::part(&file, offset, length).map_err(Error::io(&path))
}
