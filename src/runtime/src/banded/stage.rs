//! A layer of a chain, with all that its bands need looked up once.

use core::ops::Range;

use dunnock_kernels::{Image, Window};

use super::{Banded, Reach};
use crate::Fault;
use crate::format::{ALIGNMENT, Storage};
use crate::operator::{Inputs, Operands};
use crate::ops::Op;
use crate::tensor::{Tensor, TensorInfo};

/// The most inputs that a banded operator has.
const OPERANDS: usize = 4;

/// A tensor as a batch of images.
#[derive(Clone, Copy)]
pub struct Frame {
    pub height: usize,
    pub width: usize,
}

impl Frame {
    fn of(tensor: &TensorInfo) -> Self {
        match *tensor.shape {
            [_, height, width, _] => Self { height, width },
            _ => Self::column(tensor),
        }
    }

    /// All the pixels as one image, with one in each row.
    fn column(tensor: &TensorInfo) -> Self {
        Self { height: tensor.pixels(), width: 1 }
    }
}

#[derive(Clone, Copy)]
pub struct Stage<'a> {
    op: Op,
    pub reach: Reach,
    pub input: TensorInfo,
    pub output: TensorInfo,
    pub input_frame: Frame,
    pub frame: Frame,
    /// All absent unless the stage is made to run.
    pub operands: [Option<Tensor<'a>>; OPERANDS],
    pub weight_bytes: usize,
    pub flops: u64,
    /// The scratch that the operator needs beside the rings.
    pub scratch: usize,
}

impl<'a> Stage<'a> {
    pub fn new(op: Op, layer: &Operands, inputs: Option<Inputs<'a>>) -> Result<Self, Fault> {
        let banded = op.operator().banded().ok_or(Fault("its layers cannot be chained"))?;
        let (input, output) = (layer.input(0)?, layer.output(0)?);
        let mut operands = [None; OPERANDS];
        if let Some(inputs) = inputs {
            for (index, operand) in
                operands.iter_mut().enumerate().skip(usize::from(input.storage == Storage::Band))
            {
                *operand = inputs.optional(index)?;
            }
        }
        let weights = if layer.has_input(1) { layer.weights(1)? } else { output };
        Ok(Self {
            op,
            reach: banded.reach(input.channels(), output.channels()),
            input,
            output,
            input_frame: Frame::of(&input),
            frame: Frame::of(&output),
            operands,
            weight_bytes: if weights.storage == Storage::Weights { weights.bytes } else { 0 },
            flops: op.operator().flops(layer),
            scratch: banded
                .scratch(input.channels(), output.channels())
                .next_multiple_of(ALIGNMENT),
        })
    }

    /// Lets a layer take all its images as one where it can, so that they share each pass over the weights.
    pub fn flattened(self) -> Self {
        let (outer, Some(window)) = (self.output.rank() - 1, self.reach.window) else {
            return self;
        };
        let are_lines = [self.input_frame.height, self.frame.height] == [1; 2];
        if self.reach.channelwise && outer == 3 {
            self
        } else if window == Window::POINT && self.input.shape[..outer] == self.output.shape[..outer]
        {
            Self {
                input_frame: Frame::column(&self.input),
                frame: Frame::column(&self.output),
                ..self
            }
        } else if are_lines && (window.kernel[0], window.stride[0], window.pad[0]) == (1, 1, 0) {
            let height = self.output.shape[0];
            Self {
                input_frame: Frame { height, ..self.input_frame },
                frame: Frame { height, ..self.frame },
                ..self
            }
        } else {
            self
        }
    }

    pub fn banded(&self) -> &dyn Banded {
        self.op.operator().banded().expect("`new` checked it")
    }

    pub fn granularity(&self) -> [usize; 2] {
        self.banded().granularity(self.operands[1].as_ref())
    }

    /// The bytes of this many output channels.
    pub fn bytes(&self, channels: usize) -> usize {
        channels * self.output.data_type.size()
    }

    /// One image of input 0, for the first stage of a chain.
    pub fn source(&self, image: usize, channels: Range<usize>) -> Image<'a, u8> {
        let Frame { height, width } = self.input_frame;
        let whole = self.operands[0].expect("the first stage reads a whole tensor").matrix::<u8>();
        let pixels = whole.slice_rows(image * height * width..(image + 1) * height * width);
        let size = self.input.data_type.size();
        let bytes = channels.start * size..channels.end * size;
        Image::new(
            if self.reach.channelwise { pixels.slice_columns(bytes) } else { pixels },
            height,
            width,
        )
    }

    /// The input rows that some output rows read, which must not be none.
    pub fn rows_needed(&self, rows: Range<usize>) -> Range<usize> {
        let window = self.reach.window.unwrap_or(Window::POINT);
        let inside = |row: i64| row.clamp(0, self.input_frame.height as i64) as usize;
        let last = window.source(0, rows.end - 1, window.kernel[0] as usize - 1);
        inside(window.source(0, rows.start, 0))..inside(last + 1)
    }
}
