//! Tensors as operators see them: a description, and views of the bytes.

use core::ops::Deref;

use bytemuck::Pod;
use dunnock_kernels::{Matrix, MatrixMut};

use crate::format::{Layout, Storage};
use crate::{DataType, Fault, Quantization, Shape};

/// A tensor at the current input sizes.
///
/// The verifier has shown that the product of its sizes, zeros left out, fits
/// [`MAX_BYTES`](crate::format::MAX_BYTES), so products of some of them cannot overflow.
#[derive(Clone, Copy, Debug)]
pub struct TensorInfo {
    /// The type of its elements.
    pub data_type: DataType,
    /// Its sizes. For packed weights these are the sizes before packing.
    pub shape: Shape,
    /// The elements from one row of the last axis to the next: the pixel stride.
    pub stride: usize,
    /// How its elements are arranged.
    pub layout: Layout,
    /// What its integers stand for.
    pub quantization: Option<Quantization>,
    /// Where it lives.
    pub storage: Storage,
    /// Where it starts there.
    pub offset: usize,
    /// The bytes from its first element to the end of its last.
    pub bytes: usize,
}

impl TensorInfo {
    /// Describes a dense tensor outside any plan.
    pub fn dense(data_type: DataType, shape: Shape) -> Self {
        Self {
            data_type,
            shape,
            stride: shape.last().copied().unwrap_or(1),
            layout: Layout::Plain,
            quantization: None,
            storage: Storage::Arena,
            offset: 0,
            bytes: shape.elements().saturating_mul(data_type.size()),
        }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.elements()
    }

    /// The size of the last axis; one for a scalar.
    pub fn channels(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The product of the sizes before the last.
    pub fn pixels(&self) -> usize {
        self.shape.iter().rev().skip(1).product()
    }

    /// Whether there is no gap between rows.
    pub fn is_dense(&self) -> bool {
        self.stride == self.channels()
    }

    /// The sizes of a tensor that must have `N` axes.
    pub fn sizes<const N: usize>(&self) -> Result<[usize; N], Fault> {
        (*self.shape).try_into().map_err(|_| Fault("a tensor has the wrong number of axes"))
    }

    /// The description again, of a tensor that must have this type.
    pub fn of_type(self, data_type: DataType) -> Result<Self, Fault> {
        ensure!(self.data_type == data_type, "a tensor has a type that the operator does not take");
        Ok(self)
    }

    /// Rows, columns and stride when the bytes are read as `T`, which is no wider than an element.
    fn grid<T>(&self) -> (usize, usize, usize) {
        let parts = self.data_type.size() / size_of::<T>();
        let rows = if self.bytes == 0 { 0 } else { self.pixels() };
        (rows, self.channels() * parts, self.stride * parts)
    }
}

/// A tensor to read.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    info: TensorInfo,
    data: &'a [u8],
}

impl<'a> Tensor<'a> {
    /// Pairs a description with its `info.bytes` bytes, aligned for its type.
    pub fn new(info: TensorInfo, data: &'a [u8]) -> Self {
        Self { info, data }
    }

    /// All its bytes as `T`, the gaps of a strided tensor included.
    pub fn slice<T: Pod>(&self) -> &'a [T] {
        if self.data.is_empty() { &[] } else { bytemuck::cast_slice(self.data) }
    }

    /// Its pixels as rows.
    pub fn matrix<T: Pod>(&self) -> Matrix<'a, T> {
        let (rows, columns, stride) = self.grid::<T>();
        Matrix::new(self.slice(), rows, columns, stride)
    }
}

/// A tensor to write.
pub struct TensorMut<'a> {
    info: TensorInfo,
    data: &'a mut [u8],
}

impl<'a> TensorMut<'a> {
    /// Pairs a description with its `info.bytes` bytes, aligned for its type.
    pub fn new(info: TensorInfo, data: &'a mut [u8]) -> Self {
        Self { info, data }
    }

    /// An empty tensor, which stands for an output that the layer does not have.
    pub fn absent() -> Self {
        let empty = Shape::zeros(1).unwrap_or_default();
        Self::new(TensorInfo::dense(DataType::U8, empty), &mut [])
    }

    /// All its bytes as `T`, the gaps of a strided tensor included, which are not its to write.
    pub fn slice<T: Pod>(&mut self) -> &mut [T] {
        if self.data.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(self.data) }
    }

    /// Its pixels as rows.
    pub fn matrix<T: Pod>(&mut self) -> MatrixMut<'_, T> {
        let (rows, columns, stride) = self.grid::<T>();
        MatrixMut::new(self.slice(), rows, columns, stride)
    }
}

impl Deref for Tensor<'_> {
    type Target = TensorInfo;
    fn deref(&self) -> &TensorInfo {
        &self.info
    }
}

impl Deref for TensorMut<'_> {
    type Target = TensorInfo;
    fn deref(&self) -> &TensorInfo {
        &self.info
    }
}
