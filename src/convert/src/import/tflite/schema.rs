//! The parts of TFLite's schema that inference needs.

use std::rc::Rc;

use dunnock_runtime::DataType;

use super::flatbuffer::{Flatbuffer, Table};
use super::options::Options;
use super::{builtin, fields};
use crate::Result;

/// The longest name of a custom operator that is kept.
const MAX_KIND: usize = 100;

/// A whole file.
pub struct Model<'a> {
    /// There is at least one. Without signatures, the first is the model.
    pub subgraphs: Vec<Subgraph<'a>>,
    pub signatures: Vec<Signature>,
}

/// An entry point, with stable names for the inputs and outputs of its subgraph.
pub struct Signature {
    pub key: String,
    pub subgraph: usize,
    /// Each name with its tensor.
    pub inputs: Vec<(String, usize)>,
    pub outputs: Vec<(String, usize)>,
}

/// A list of tensors, and the operators that connect them.
pub struct Subgraph<'a> {
    pub tensors: Vec<TensorInfo<'a>>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub operators: Vec<Operator<'a>>,
}

impl Subgraph<'_> {
    /// Operators have no names, so each goes by its first output's. Converters join the names of
    /// all that they fuse with semicolons.
    pub fn label<'s>(&'s self, operator: &'s Operator) -> &'s str {
        let name =
            operator.outputs.first().and_then(|&index| self.tensors[index].name.split(';').next());
        name.filter(|name| !name.is_empty()).unwrap_or(&operator.kind)
    }
}

/// The declaration of a tensor.
#[derive(Clone)]
pub struct TensorInfo<'a> {
    pub name: String,
    pub element: ElementType,
    pub shape: Vec<usize>,
    /// `shape` with -1 for each size that its author left open, or empty if there is none.
    pub signature: Vec<i32>,
    /// Empty unless it is a constant.
    pub data: prost::bytes::Bytes,
    /// Whether an operator updates it in place, as recurrent layers do with their state.
    pub is_variable: bool,
    /// What its integers stand for: one scale, one for each index of `scale_axis`, or none.
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    pub scale_axis: usize,
    pub sparsity: Table<'a>,
}

/// One application of an operator. Its tensor indices have been checked.
pub struct Operator<'a> {
    /// A built-in name such as `CONV_2D`, or a custom operator's own.
    pub kind: Rc<str>,
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    pub options: Options<'a>,
    pub custom_options: &'a [u8],
}

/// A `TensorType`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ElementType(pub u8);

impl ElementType {
    pub const F32: Self = Self(0);
    pub const F16: Self = Self(1);
    pub const I32: Self = Self(2);
    pub const U8: Self = Self(3);
    pub const I64: Self = Self(4);
    pub const STRING: Self = Self(5);
    pub const BOOL: Self = Self(6);
    pub const I16: Self = Self(7);
    pub const COMPLEX: Self = Self(8);
    pub const I8: Self = Self(9);
    pub const F64: Self = Self(10);
    pub const COMPLEX128: Self = Self(11);
    pub const U16: Self = Self(16);
    pub const I4: Self = Self(17);
    /// Not in the schema: `I16` with no scale, which stands for no real numbers.
    const WHOLE_I16: Self = Self(u8::MAX);

    pub fn is_integer(self) -> bool {
        matches!(self, Self::I4 | Self::I8 | Self::U8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The type of a model's input or output that has such elements.
    pub fn port_type(self) -> Result<DataType> {
        match self {
            Self::F16 => Ok(DataType::F16),
            Self::I16 => Ok(DataType::I16),
            Self::COMPLEX => Err(unsupported!("complex inputs and outputs are not supported")),
            _ => self.data_type(),
        }
    }

    /// The type that holds such elements in the graph.
    pub fn data_type(self) -> Result<DataType> {
        let name = match self {
            Self::F32 | Self::F16 | Self::I16 | Self::COMPLEX => return Ok(DataType::F32),
            Self::WHOLE_I16 => return Ok(DataType::I16),
            Self::U16 => return Ok(DataType::U16),
            Self::I32 => return Ok(DataType::I32),
            Self::U8 => return Ok(DataType::U8),
            Self::I64 => return Ok(DataType::I64),
            Self::BOOL => return Ok(DataType::Bool),
            Self::I8 | Self::I4 => return Ok(DataType::I8),
            Self::STRING => "string".to_owned(),
            Self::COMPLEX128 => "complex128".to_owned(),
            Self::F64 => "float64".to_owned(),
            Self(other) => format!("type {other}"),
        };
        Err(unsupported!("{name} tensors are not supported"))
    }
}

/// Reads everything but the elements of constants.
pub fn read<'a>(file: &'a Flatbuffer<'a>) -> Result<Model<'a>> {
    ensure!(file.range(4, 4).is_ok_and(|magic| magic == b"TFL3"), "it is not a TFLite model");
    let model = file.root()?;
    let version = model.scalar::<u32>(fields::model::VERSION)?;
    ensure!(version == 3, "its schema has version {version}, not 3");
    let kinds = model.tables(fields::model::OPERATOR_CODES, operator_kind)?;
    let buffers = model.tables(fields::model::BUFFERS, Ok)?;
    let subgraphs = model.tables(fields::model::SUBGRAPHS, |subgraph| {
        let tensors = subgraph
            .tables(fields::subgraph::TENSORS, |tensor| TensorInfo::read(tensor, &buffers, file))?;
        let indices = |field| required(tensor_indices(subgraph, field, tensors.len())?);
        let operators = subgraph.tables(fields::subgraph::OPERATORS, |operator| {
            Operator::read(operator, &kinds, tensors.len())
        })?;
        let inputs = indices(fields::subgraph::INPUTS)?;
        let outputs = indices(fields::subgraph::OUTPUTS)?;
        Ok(Subgraph { tensors, inputs, outputs, operators })
    })?;
    ensure!(!subgraphs.is_empty(), "it holds no graph");
    let signatures = model.tables(fields::model::SIGNATURE_DEFS, signature)?;
    Ok(Model { subgraphs, signatures })
}

/// The flatbuffer of `metadata_schema.fbs` that the file holds, if any.
pub fn metadata<'a>(file: &'a Flatbuffer<'a>) -> Result<Option<&'a [u8]>> {
    let model = file.root()?;
    for entry in model.tables(fields::model::METADATA, Ok)? {
        if entry.bytes(fields::metadata::NAME)? == b"TFLITE_METADATA" {
            let buffers = model.tables(fields::model::BUFFERS, Ok)?;
            let buffer = buffers.get(entry.scalar::<u32>(fields::metadata::BUFFER)? as usize);
            let buffer = buffer.ok_or_else(|| invalid!("its metadata is missing"))?;
            return buffer_data(buffer, file).map(Some);
        }
    }
    Ok(None)
}

fn signature(table: Table) -> Result<Signature> {
    use fields::{signature_def, tensor_map};
    let entry = |entry: Table| {
        let tensor = entry.scalar::<u32>(tensor_map::TENSOR_INDEX)?;
        Ok((entry.string(tensor_map::NAME)?, tensor as usize))
    };
    Ok(Signature {
        key: table.string(signature_def::SIGNATURE_KEY)?,
        subgraph: table.scalar::<u32>(signature_def::SUBGRAPH_INDEX)? as usize,
        inputs: table.tables(signature_def::INPUTS, entry)?,
        outputs: table.tables(signature_def::OUTPUTS, entry)?,
    })
}

fn operator_kind(code: Table) -> Result<Rc<str>> {
    use fields::operator_code::*;
    // Codes outgrew the first field, and old files lack the second.
    let old = code.scalar::<i8>(DEPRECATED_BUILTIN_CODE)?;
    let name = builtin::name(code.scalar::<i32>(BUILTIN_CODE)?.max(old.into()));
    if name != "CUSTOM" {
        return Ok(name.into());
    }
    let custom: String = code.string(CUSTOM_CODE)?.chars().take(MAX_KIND).collect();
    Ok(custom.into())
}

fn tensor_indices(table: Table, field: usize, tensors: usize) -> Result<Vec<Option<usize>>> {
    let check = |index: i32| match usize::try_from(index) {
        Ok(index) if index < tensors => Ok(Some(index)),
        Err(_) if index == -1 => Ok(None),
        _ => Err(invalid!("the file is damaged: there is no tensor {index}")),
    };
    table.vector(field)?.into_iter().map(check).collect()
}

fn required(indices: Vec<Option<usize>>) -> Result<Vec<usize>> {
    let present: Option<_> = indices.into_iter().collect();
    present.ok_or_else(|| invalid!("the file is damaged: an input or output is absent"))
}

impl<'a> TensorInfo<'a> {
    fn read(tensor: Table<'a>, buffers: &[Table<'a>], file: &Flatbuffer<'a>) -> Result<Self> {
        use fields::quantization::*;
        use fields::tensor::*;
        let name = tensor.string(NAME)?;
        let shape: Result<_, _> =
            tensor.vector::<i32>(SHAPE)?.into_iter().map(usize::try_from).collect();
        if tensor.scalar::<u32>(EXTERNAL_BUFFER)? != 0 {
            return Err(unsupported!("tensor '{name}' is kept in another file"));
        }
        let data = match tensor.scalar::<u32>(BUFFER)? as usize {
            0 => &[],
            index => {
                let buffer =
                    buffers.get(index).ok_or_else(|| invalid!("tensor '{name}' has no buffer"))?;
                buffer_data(buffer, file)?
            }
        };
        let mut element = ElementType(tensor.scalar(TYPE)?);
        let quantization = tensor.table(QUANTIZATION)?;
        if quantization.flag(DETAILS_TYPE)? {
            return Err(unsupported!("tensor '{name}' is quantised in blocks or in a custom way"));
        }
        // Floats may keep the scales of a calibration, and old converters write zero for none.
        let mut scales = quantization.vector::<f32>(SCALE)?;
        if scales == [0.0] || !element.is_integer() {
            scales.clear();
        }
        if element == ElementType::I16 && scales.is_empty() {
            element = ElementType::WHOLE_I16;
        }
        Ok(Self {
            element,
            shape: shape.map_err(|_| invalid!("tensor '{name}' has a negative size"))?,
            signature: tensor.vector(SHAPE_SIGNATURE)?,
            data: file.share(data),
            is_variable: tensor.flag(IS_VARIABLE)?,
            scales,
            zero_points: quantization.vector(ZERO_POINT)?,
            scale_axis: quantization.scalar::<u32>(QUANTIZED_DIMENSION)? as usize,
            sparsity: tensor.table(SPARSITY)?,
            name,
        })
    }

    /// The scale and zero point of an activation, if it is quantised.
    pub fn grid(&self) -> Result<Option<(f32, i64)>> {
        match self.scales[..] {
            [] => Ok(None),
            [scale] if scale > 0.0 && scale.is_finite() => {
                Ok(Some((scale, self.zero_points.first().copied().unwrap_or(0))))
            }
            _ => Err(invalid!("'{}' does not have one positive scale", self.name)),
        }
    }
}

/// A buffer's bytes, which newer converters put after the flatbuffer proper.
fn buffer_data<'a>(buffer: &Table<'a>, file: &Flatbuffer<'a>) -> Result<&'a [u8]> {
    let size =
        |field| buffer.scalar::<u64>(field).map(|size| size.try_into().unwrap_or(usize::MAX));
    match size(fields::buffer::OFFSET)? {
        0 | 1 => buffer.bytes(fields::buffer::DATA),
        offset => file.range(offset, size(fields::buffer::SIZE)?),
    }
}

impl<'a> Operator<'a> {
    fn read(operator: Table<'a>, kinds: &[Rc<str>], tensors: usize) -> Result<Self> {
        use fields::operator::*;
        let kind = kinds.get(operator.scalar::<u32>(OPCODE_INDEX)? as usize);
        let kind = kind.ok_or_else(|| invalid!("the file is damaged: an operator has no code"))?;
        // A union has room for 255 kinds of options, so later operators use a second one.
        let [code, options] = match operator.flag(BUILTIN_OPTIONS_2_TYPE)? {
            true => [BUILTIN_OPTIONS_2_TYPE, BUILTIN_OPTIONS_2],
            false => [BUILTIN_OPTIONS_TYPE, BUILTIN_OPTIONS],
        };
        Ok(Self {
            kind: kind.clone(),
            inputs: tensor_indices(operator, INPUTS, tensors)?,
            outputs: required(tensor_indices(operator, OUTPUTS, tensors)?)?,
            options: Options::new(kind, operator.scalar(code)?, operator.table(options)?),
            custom_options: operator.bytes(CUSTOM_OPTIONS)?,
        })
    }
}
