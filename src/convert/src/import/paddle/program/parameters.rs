//! The weights of a program: tensor records in one file, or in a file each.

use std::collections::BTreeMap;
use std::path::Path;

use dunnock_common::files::folder_of;
use dunnock_runtime::DataType;
use prost::Message;

use super::proto::TensorDesc;
use crate::import::paddle::cursor::Cursor;
use crate::import::paddle::files;
use crate::{Result, Tensor};

const F16: i32 = 4;
const F32: i32 = 5;
const F64: i32 = 6;
const BF16: i32 = 22;

/// The code of each type by its name in JSON programs.
pub fn type_code(name: &str) -> Option<i32> {
    let names = ["bool", "int16", "int32", "int64", "float16", "float32", "float64"];
    let codes = names.into_iter().zip(0..).chain([("uint8", 20), ("int8", 21), ("bfloat16", BF16)]);
    codes.into_iter().find(|&(known, _)| known == name).map(|(_, code)| code)
}

/// The type that holds such elements in the graph.
pub fn data_type(code: i32) -> Result<DataType> {
    match code {
        0 => Ok(DataType::Bool),
        2 => Ok(DataType::I32),
        3 => Ok(DataType::I64),
        F16 | F32 | F64 | BF16 => Ok(DataType::F32),
        20 => Ok(DataType::U8),
        21 => Ok(DataType::I8),
        _ => Err(unsupported!("data type {code} is not supported")),
    }
}

/// Reads the weights of these names and shapes, for the program at `path`.
pub fn read(weights: &BTreeMap<String, Vec<i64>>, path: &Path) -> Result<Vec<Tensor>> {
    let folder = folder_of(path);
    let record = |cursor: &mut Cursor, name: &str, shape: &[i64]| {
        record(cursor, shape).map_err(|error| error.within(format!("parameter '{name}'")))
    };
    let combined = match path.extension() {
        Some(_) => path.with_extension("pdiparams"),
        None if folder.join("params").is_file() => folder.join("params"),
        None => folder.join("__params__"),
    };
    // With no file of either kind, the combined one is what is reported missing.
    let is_split = weights.keys().any(|name| folder.join(name).is_file());
    if !weights.is_empty() && (combined.is_file() || !is_split) {
        return files::parse(&combined, |cursor| {
            weights.iter().map(|(name, shape)| record(cursor, name, shape)).collect()
        });
    }
    let alone = |(name, shape): (&String, &Vec<i64>)| {
        files::parse(&files::parameter(folder, name)?, |cursor| record(cursor, name, shape))
    };
    weights.iter().map(alone).collect()
}

fn record(cursor: &mut Cursor, declared: &[i64]) -> Result<Tensor> {
    ensure!(cursor.read::<u32>()? == 0, "its header is damaged");
    for _ in 0..cursor.read::<u64>()? {
        let offsets = cursor.read()?;
        cursor.take(offsets)?;
    }
    ensure!(cursor.read::<u32>()? == 0, "its header is damaged");
    let length = cursor.read::<u32>()?;
    let TensorDesc { element, shape } = TensorDesc::decode(cursor.take(length.into())?)
        .map_err(|_| invalid!("its header is damaged"))?;
    let suits = |(found, declared): (&i64, &i64)| found == declared || *declared == -1;
    ensure!(
        shape.len() == declared.len() && shape.iter().zip(declared).all(suits),
        "it is {shape:?} here and {declared:?} in the program"
    );
    let sizes: Result<Vec<usize>, _> = shape.into_iter().map(usize::try_from).collect();
    let sizes = sizes.map_err(|_| invalid!("a size is out of range"))?;
    let count = sizes.iter().fold(1u64, |count, &size| count.saturating_mul(size as u64));
    let mut take = |width: usize| cursor.take(count.saturating_mul(width as u64));
    let floats: Vec<f32> = match element {
        F16 => Tensor::from_bytes(DataType::F16, &sizes, take(2)?)?.to_f32s()?,
        F64 => {
            take(8)?.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes) as f32).collect()
        }
        BF16 => take(2)?
            .as_chunks()
            .0
            .iter()
            .map(|&bytes| half::bf16::from_le_bytes(bytes).to_f32())
            .collect(),
        _ => {
            let data_type = data_type(element)?;
            return Tensor::from_bytes(data_type, &sizes, take(data_type.size())?);
        }
    };
    Tensor::new(&sizes, &floats)
}
