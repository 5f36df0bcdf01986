//! What every operator implements, and what it is given.

use dunnock_kernels::Isa;
use dunnock_kernels::crew::Workers;

use crate::Fault;
use crate::banded::Banded;
use crate::format::{Layout, MAX_OUTPUTS, NONE, Storage};
use crate::plan::{Layer, Sizes};
use crate::tensor::{Tensor, TensorInfo, TensorMut};

/// An operator with its parameters.
///
/// A layer whose outputs are all empty is checked, but not run.
pub trait Operator: Sync {
    /// What it can take beyond plain, dense, separate tensors.
    fn accepts(&self) -> Accepts {
        Accepts::PLAIN
    }

    /// The most outputs that it has, up to [`MAX_OUTPUTS`].
    fn max_outputs(&self) -> usize {
        1
    }

    /// Checks everything that `run` relies on, for any parameters and operands whatever.
    ///
    /// Returns the scratch bytes that each thread needs. That must not depend on the instruction
    /// set, nor grow when the inputs shrink.
    fn check(&self, layer: &Operands) -> Result<usize, Fault>;

    /// Computes the outputs of a layer that has passed `check`.
    fn run(&self, context: &mut Context) -> Result<(), Fault>;

    /// Names the kernel that `run` uses, for profiles. Empty if the operator has only one.
    fn kernel(&self, _layer: &Operands, _isa: Isa) -> &'static str {
        ""
    }

    /// The arithmetic operations of one run, for profiles.
    fn flops(&self, _layer: &Operands) -> u64 {
        0
    }

    /// The operator as one that can compute a band of rows at a time, if it is one.
    fn banded(&self) -> Option<&dyn Banded> {
        None
    }
}

/// The freedoms that the planner may take with an operator's tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accepts {
    /// Its inputs and outputs may have a pixel stride.
    pub strided: bool,
    /// Output 0 may be the very bytes of input 0; see [`Inputs::in_place`].
    pub in_place: bool,
}

impl Accepts {
    /// Dense tensors that do not overlap.
    pub const PLAIN: Self = Self { strided: false, in_place: false };
    /// Tensors with a pixel stride.
    pub const STRIDED: Self = Self { strided: true, in_place: false };
    /// Tensors with a pixel stride, and working in place.
    pub const ELEMENTWISE: Self = Self { strided: true, in_place: true };
}

const MISSING: Fault = Fault("an operand is missing");

/// The descriptions of a layer's tensors, and its extents, at the current input sizes.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    sizes: Sizes<'a>,
    inputs: &'a [u32],
    outputs: &'a [u32],
    extents: &'a [u32],
}

impl<'a> Operands<'a> {
    /// The operands of `layer` at `sizes`.
    pub fn new(layer: &Layer<'a>, sizes: Sizes<'a>) -> Self {
        Self { sizes, inputs: layer.inputs, outputs: layer.outputs, extents: layer.extents }
    }

    /// The number of inputs, absent ones included.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// The number of extents.
    pub fn extent_count(&self) -> usize {
        self.extents.len()
    }

    /// Whether an input is present.
    pub fn has_input(&self, index: usize) -> bool {
        self.inputs.get(index).is_some_and(|&tensor| tensor != NONE)
    }

    /// An input that must be present and plain.
    pub fn input(&self, index: usize) -> Result<TensorInfo, Fault> {
        let info = self.weights(index)?;
        ensure!(info.layout == Layout::Plain, "packed weights stand for a plain tensor");
        Ok(info)
    }

    /// A plain input that may be absent.
    pub fn optional(&self, index: usize) -> Result<Option<TensorInfo>, Fault> {
        self.has_input(index).then(|| self.input(index)).transpose()
    }

    /// An input in any layout. Check its `bytes` against what that layout needs.
    pub fn weights(&self, index: usize) -> Result<TensorInfo, Fault> {
        ensure!(self.has_input(index), MISSING.0);
        self.sizes.tensor(self.inputs[index])
    }

    /// An output.
    pub fn output(&self, index: usize) -> Result<TensorInfo, Fault> {
        self.sizes.tensor(*self.outputs.get(index).ok_or(MISSING)?)
    }

    /// An extent, which may be any integer.
    pub fn extent(&self, index: usize) -> Result<i64, Fault> {
        self.sizes.dim(*self.extents.get(index).ok_or(MISSING)?)
    }
}

/// The parts of the arena that a running layer may read: all but its outputs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Readable<'a> {
    /// Each piece with its offset.
    pub pieces: [(usize, &'a [u8]); MAX_OUTPUTS + 1],
}

impl<'a> Readable<'a> {
    pub fn get(&self, offset: usize, bytes: usize) -> Option<&'a [u8]> {
        let within = |&(start, piece): &(usize, &'a [u8])| {
            piece.get(offset.checked_sub(start)?..)?.get(..bytes)
        };
        if bytes == 0 { Some(&[]) } else { self.pieces.iter().find_map(within) }
    }
}

/// The inputs of a running layer.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub(crate) layer: Operands<'a>,
    pub(crate) arena: Readable<'a>,
}

impl<'a> Inputs<'a> {
    /// An input that must be present, in any layout. It fails for an input that is in place.
    pub fn get(&self, index: usize) -> Result<Tensor<'a>, Fault> {
        let info = self.layer.weights(index)?;
        let data = match info.storage {
            Storage::Arena => self.arena.get(info.offset, info.bytes),
            Storage::Weights => Some(self.layer.sizes.plan().weights(&info)),
            Storage::Band => None,
        };
        Ok(Tensor::new(info, data.ok_or(Fault("an input overlaps an output"))?))
    }

    /// An input that may be absent.
    pub fn optional(&self, index: usize) -> Result<Option<Tensor<'a>>, Fault> {
        self.layer.has_input(index).then(|| self.get(index)).transpose()
    }

    /// Whether input 0 is to be read from output 0, whose shape or element count it then has,
    /// with the same element size and stride.
    pub fn in_place(&self) -> bool {
        self.layer.has_input(0) && self.get(0).is_err()
    }
}

/// All that a running layer has. The fields are public so that they can be borrowed apart.
pub struct Context<'a> {
    /// The instruction set to use.
    pub isa: Isa,
    /// Descriptions and extents.
    pub layer: Operands<'a>,
    /// The tensors to read.
    pub inputs: Inputs<'a>,
    /// The tensors to write; those that the layer lacks are empty.
    pub outputs: [TensorMut<'a>; MAX_OUTPUTS],
    /// The threads and their scratch, which is aligned to 16 bytes at least.
    pub workers: Workers<'a>,
    /// Set by a layer whose output size depends on the data. Its extent 0 is then a `Count`
    /// dimension, which stands at its capacity while the layer runs.
    pub count: Option<usize>,
}
