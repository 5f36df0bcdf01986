//! One launch of a kernel: first in terms of a plan's tensors, and then of a session's addresses.

use std::sync::Arc;

use dunnock_kernels::{Activation, Convolution};
use dunnock_runtime::format::{Field, MAX_RANK, NONE};
use dunnock_runtime::ops::{Unary, UnaryFunction};
use dunnock_runtime::tensor::TensorInfo;

use crate::driver::Function;

/// The threads in a block, for all but the recurrent kernels.
pub const THREADS: usize = 256;
/// The most tensors that a kernel takes.
pub const MAX_POINTERS: usize = 9;
/// Room for any kernel's struct.
const MAX_WORDS: usize = 64;

/// What a kernel's pointer points to.
#[derive(Clone, Copy)]
pub struct Operand {
    pub tensor: u32,
    /// The elements of it that lie before the pointer.
    pub skipped: usize,
    /// For packed weights, the layer that they were packed for.
    pub filter: Option<Convolution>,
}

/// A launch under construction. The calls that add to it follow the kernel's declaration.
#[must_use]
pub struct Launch {
    pub kernel: &'static str,
    pub blocks: usize,
    pub threads: usize,
    /// `None` stands for a null pointer.
    pub operands: Vec<Option<Operand>>,
    words: Vec<u32>,
}

/// A launch that is ready for the driver.
pub struct Call {
    pub function: Arc<Function>,
    pub blocks: u32,
    pub threads: u32,
    pub pointers: Vec<u64>,
    pub words: [u32; MAX_WORDS],
}

impl Launch {
    pub fn new(kernel: &'static str, blocks: usize) -> Self {
        Self { kernel, blocks, threads: THREADS, operands: Vec::new(), words: Vec::new() }
    }

    /// A launch with a thread for each of `count` elements.
    pub fn over(kernel: &'static str, count: usize) -> Self {
        Self::new(kernel, count.div_ceil(THREADS))
    }

    /// Adds a pointer into a tensor, or a null one for [`NONE`].
    pub fn pointer(mut self, tensor: u32, skipped: usize) -> Self {
        self.operands.push((tensor != NONE).then_some(Operand { tensor, skipped, filter: None }));
        self
    }

    pub fn tensors(self, tensors: impl IntoIterator<Item = u32>) -> Self {
        tensors.into_iter().fold(self, |launch, tensor| launch.pointer(tensor, 0))
    }

    pub fn filter(mut self, tensor: u32, layer: Convolution) -> Self {
        self.operands.push(Some(Operand { tensor, skipped: 0, filter: Some(layer) }));
        self
    }

    /// Adds a parameter, as the file stores it.
    pub fn field(mut self, value: impl Field) -> Self {
        value.write(&mut |word| self.words.push(word));
        self
    }

    pub fn sizes<const N: usize>(self, sizes: [usize; N]) -> Self {
        self.field(sizes.map(|size| size as u32))
    }

    pub fn doubles(mut self, values: &[f64]) -> Self {
        self.words.extend(bytemuck::cast_slice::<f64, u32>(values));
        self
    }

    /// Adds an `Images`. A tensor of another rank than 4 is one row of pixels.
    pub fn images(self, tensor: &TensorInfo) -> Self {
        let sizes = tensor.sizes().unwrap_or([1, 1, tensor.pixels(), tensor.channels()]);
        self.sizes(sizes).sizes([tensor.stride])
    }

    /// Adds a `Function`.
    pub fn activation(self, activation: Activation) -> Self {
        use UnaryFunction as F;
        let (function, alpha, beta) = match activation {
            Activation::None => return self.field([-1, 0, 0]),
            Activation::Clamp { min, max } => (F::Clamp, min, max),
            Activation::HardSwish => (F::HardSwish, 0.0, 0.0),
            Activation::HardSigmoid { alpha, beta } => (F::HardSigmoid, alpha, beta),
            Activation::Sigmoid => (F::Sigmoid, 0.0, 0.0),
            Activation::Silu => (F::Silu, 0.0, 0.0),
            Activation::LeakyRelu(slope) => (F::LeakyRelu, slope, 0.0),
            Activation::Gelu => (F::Gelu, 0.0, 0.0),
            Activation::Tanh => (F::Tanh, 0.0, 0.0),
        };
        self.field(Unary { function, alpha, beta })
    }

    /// Adds a `Walk` through `shape`, merging the axes that every view steps through evenly, since
    /// each axis costs a division.
    pub fn walk<const N: usize>(self, shape: &[usize], strides: [&[i32]; N]) -> Self {
        let mut axes: Vec<(usize, [i32; N])> = Vec::new();
        for (axis, &size) in shape.iter().enumerate().rev().filter(|(_, size)| **size != 1) {
            let steps = strides.map(|strides| strides[axis]);
            match axes.last_mut() {
                Some((inner, known))
                    if known.map(|step| step.wrapping_mul(*inner as i32)) == steps =>
                {
                    *inner *= size
                }
                _ => axes.push((size, steps)),
            }
        }
        let launch = self.sizes([shape.iter().product(), axes.len()]);
        axes.resize(MAX_RANK, (1, [0; N]));
        axes.into_iter().fold(launch, |launch, (size, steps)| launch.sizes([size]).field(steps))
    }

    /// Makes the call, given the address of each operand.
    pub fn bind(&self, function: Arc<Function>, pointers: Vec<u64>) -> Call {
        let mut words = [0; MAX_WORDS];
        words[..self.words.len()].copy_from_slice(&self.words);
        Call { function, blocks: self.blocks as u32, threads: self.threads as u32, pointers, words }
    }
}
