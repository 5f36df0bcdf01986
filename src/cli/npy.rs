//! NumPy's `.npy` files. The `npyz` crate takes exponential time over a header of nested brackets.

use std::io::{self, Write};

use crate::array::Array;
use crate::failure::Result;
use dunnock::DataType;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// Each type that is kept as it is, with NumPy's code for it.
const TYPES: [(DataType, &str); 9] = [
    (DataType::F32, "f4"),
    (DataType::F16, "f2"),
    (DataType::I8, "i1"),
    (DataType::U8, "u1"),
    (DataType::I16, "i2"),
    (DataType::U16, "u2"),
    (DataType::I32, "i4"),
    (DataType::I64, "i8"),
    (DataType::Bool, "b1"),
];

/// What a file says of itself, in the text of a Python dictionary.
struct Header<'a> {
    /// Such as `<f4`: byte order, kind and size.
    kind: &'a str,
    column_major: bool,
    shape: Vec<usize>,
}

/// The header, and the data after it.
fn split(file: &[u8]) -> Option<(Header<'_>, &[u8])> {
    let (length, rest) = match file.strip_prefix(MAGIC)? {
        [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return None,
    };
    let (text, data) = rest.split_at_checked(length as usize)?;
    let text = str::from_utf8(text).ok()?;
    let value = |key| Some(text.split_once(key)?.1.split_once(':')?.1.trim_start());
    let kind = value("descr")?.strip_prefix(['\'', '"']);
    let kind = kind.map_or(Some("of records"), |rest| rest.split(['\'', '"']).next())?;
    let order = value("fortran_order")?.split([',', ' ', '}']).next()?;
    let column_major = ["False", "True"].iter().position(|word| *word == order)? == 1;
    let sizes = value("shape")?.strip_prefix('(')?.split_once(')')?.0.trim().split_terminator(',');
    let shape = sizes.map(|size| size.trim().parse().ok()).collect::<Option<_>>()?;
    Some((Header { kind, column_major, shape }, data))
}

/// Reads an array of any numeric type, byte order and axis order.
pub fn parse(file: &[u8]) -> Result<Array> {
    let Some((Header { kind, column_major, shape }, file)) = split(file) else {
        fail!("its .npy header is damaged or cut short")
    };
    let code = kind.strip_prefix(['<', '>', '|', '=']).unwrap_or(kind);
    let kept = TYPES.iter().find(|(_, own)| *own == code);
    if kept.is_none() && !["f8", "u4", "u8"].contains(&code) {
        fail!("its type {} is not supported", kind.escape_debug());
    }
    let size: usize = code[1..].parse()?;
    let length = shape.iter().try_fold(size, |length, &size| length.checked_mul(size));
    let Some(data) = length.and_then(|length| file.get(..length)) else { fail!("it is cut short") };
    let mut bytes = if column_major { to_row_major(data, &shape, size) } else { data.to_vec() };
    if kind.starts_with('>') {
        bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    if let Some(&(data_type, _)) = kept {
        return Ok(Array { data_type, shape, bytes });
    }
    let words = bytes
        .chunks_exact(size)
        .map(|bytes| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    Ok(match code {
        "f8" => Array::from_numbers(DataType::F32, shape, words.map(f64::from_bits)),
        _ => Array::from_numbers(DataType::I64, shape, words.map(|word| word as f64)),
    })
}

fn to_row_major(data: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let source = |index: usize| {
        shape
            .iter()
            .rev()
            .fold((index, 0), |(rest, at), length| (rest / length, at * length + rest % length))
            .1
    };
    (0..data.len() / size)
        .flat_map(|index| &data[source(index) * size..][..size])
        .copied()
        .collect()
}

pub fn write(
    file: &mut dyn Write,
    data_type: DataType,
    shape: &[usize],
    bytes: &[u8],
) -> io::Result<()> {
    let code = TYPES.iter().find(|(own, _)| *own == data_type).map_or("u1", |(_, code)| code);
    let shape: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let header = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The data starts at a multiple of 64 bytes, after ten of preamble and a line feed.
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    file.write_all(&[MAGIC, &[1, 0], &(width as u16 + 1).to_le_bytes()].concat())?;
    writeln!(file, "{header:width$}")?;
    file.write_all(bytes)
}
