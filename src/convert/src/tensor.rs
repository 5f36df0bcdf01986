//! Constant tensors.

use std::sync::Arc;

use dunnock_runtime::{DataType, Element};
use half::f16;

use crate::Result;

/// A dense, row-major array. A clone shares its elements.
#[derive(Clone, PartialEq)]
pub struct Tensor {
    data_type: DataType,
    shape: Vec<usize>,
    /// Whole words, so that the bytes are aligned for every element type.
    words: Arc<Vec<u64>>,
}

impl Tensor {
    /// Copies `elements`, which must be as many as `shape` says.
    pub fn new<T: Element>(shape: &[usize], elements: &[T]) -> Result<Self> {
        Self::from_bytes(T::DATA_TYPE, shape, bytemuck::cast_slice(elements))
    }

    /// Copies little-endian elements, which need not be aligned.
    pub fn from_bytes(data_type: DataType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        // Zeros are left out first, so that no partial product of a tensor's sizes overflows.
        let spanned = shape.iter().try_fold(data_type.size(), |all, &n| all.checked_mul(n.max(1)));
        let needed = spanned.map(|bytes| if shape.contains(&0) { 0 } else { bytes });
        let given = bytes.len();
        ensure!(needed == Some(given), "{given} bytes are not a {data_type} tensor of {shape:?}");
        Ok(Self::holding(data_type, shape.to_vec(), bytes))
    }

    fn holding(data_type: DataType, shape: Vec<usize>, bytes: &[u8]) -> Self {
        Self { data_type, shape, words: Arc::new(bytemuck::pod_collect_to_vec(bytes)) }
    }

    pub(crate) fn scalar<T: Element>(value: T) -> Self {
        Self::holding(T::DATA_TYPE, Vec::new(), bytemuck::bytes_of(&value))
    }

    pub(crate) fn vector<T: Element>(elements: &[T]) -> Self {
        Self::holding(T::DATA_TYPE, vec![elements.len()], bytemuck::cast_slice(elements))
    }

    /// The type of its elements.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its elements' bytes.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len() * self.data_type.size()]
    }

    /// Its elements, if they are of type `T`.
    pub fn elements<T: Element>(&self) -> Result<&[T]> {
        let (found, wanted) = (self.data_type, T::DATA_TYPE);
        ensure!(found.is::<T>(), "a tensor holds {found} where {wanted} is needed");
        Ok(bytemuck::cast_slice(self.bytes()))
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The same elements in another shape.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let spanned = shape.iter().try_fold(8usize, |all, &size| all.checked_mul(size.max(1)));
        let fits = spanned.is_some() && shape.iter().product::<usize>() == self.len();
        ensure!(fits, "{:?} cannot be reshaped to {shape:?}", self.shape);
        Ok(Self { shape: shape.to_vec(), ..self.clone() })
    }

    /// Its elements, if they are integers or Booleans.
    pub(crate) fn to_i64s(&self) -> Result<Vec<i64>> {
        match self.data_type {
            DataType::I8 => self.mapped(|value: i8| value.into()),
            DataType::U8 | DataType::Bool => self.mapped(|value: u8| value.into()),
            DataType::I32 => self.mapped(|value: i32| value.into()),
            _ => self.mapped(|value: i64| value),
        }
    }

    /// Its elements, whatever their type.
    pub(crate) fn to_f32s(&self) -> Result<Vec<f32>> {
        match self.data_type {
            DataType::F32 => self.mapped(|value: f32| value),
            DataType::F16 => self.mapped(f16::to_f32),
            _ => Ok(self.to_i64s()?.into_iter().map(|value| value as f32).collect()),
        }
    }

    fn mapped<T: Element, U>(&self, convert: impl Fn(T) -> U) -> Result<Vec<U>> {
        Ok(self.elements()?.iter().copied().map(convert).collect())
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {:?}", self.data_type, self.shape)
    }
}
