//! Layers that can compute a band of rows at a time, and chains of them that run depth-first.
//!
//! The last layer of a chain asks the one before it for the rows that it needs, and so on back to
//! the first. Between two layers there is only a ring of the latest rows, which stays in cache. A
//! lone convolution is a chain of one, so threads divide both in the same way.

mod pipeline;
mod schedule;
mod stage;
mod tiles;

use dunnock_kernels::{Image, Isa, Matrix, Patch, Window};

use crate::Fault;
use crate::format::MAX_CHAIN;
use crate::operator::{Context, Inputs, Operands};
use crate::plan::Sizes;
use crate::tensor::{Tensor, TensorInfo};
use pipeline::Pipeline;
use schedule::Schedule;
use stage::Stage;

/// An operator that can compute part of its output: some rows of one image, and some channels.
pub trait Banded: Sync {
    /// What each output value reads, given the numbers of input and output channels.
    fn reach(&self, inputs: usize, outputs: usize) -> Reach;

    /// Checks what `compute` relies on beyond [`Operator::check`](crate::operator::Operator::check).
    fn check_band(&self, _layer: &Operands) -> Result<(), Fault> {
        Ok(())
    }

    /// The scratch bytes that `compute` needs in a chain, given the numbers of input and output channels.
    fn scratch(&self, _inputs: usize, _outputs: usize) -> usize {
        0
    }

    /// The multiples of rows and of channels in which bands waste no work.
    fn granularity(&self, _weights: Option<&Tensor>) -> [usize; 2] {
        [1, 16]
    }

    /// Computes one band.
    fn compute(&self, band: Band);
}

/// The part of input 0 that one output value depends on.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    /// The pixels, or `None` if it may be any, in which case the layer can only start a chain.
    pub window: Option<Window>,
    /// Whether it is just the same channel.
    pub channelwise: bool,
}

impl Reach {
    /// The same element.
    pub const ELEMENT: Self = Self { window: Some(Window::POINT), channelwise: true };

    /// The input rows that one output row spans, and those from one output row to the next.
    pub fn rows_read(&self) -> (usize, usize) {
        let Window { kernel, stride, dilation, .. } = self.window.unwrap_or(Window::POINT);
        let span = (kernel[0] as usize - 1).saturating_mul(dilation[0] as usize);
        (span.saturating_add(1), stride[0] as usize)
    }
}

/// One call of [`Banded::compute`]. Pixels are bytes, for the operator to cast.
pub struct Band<'a> {
    /// The instruction set to use.
    pub isa: Isa,
    /// The rows of input 0 that are needed. It has just the band's channels if the layer is channelwise.
    pub input: Image<'a, u8>,
    /// What to compute.
    pub output: Patch<'a, u8>,
    /// As much scratch as the operator asked for.
    pub scratch: &'a mut [u8],
    /// The layer's tensors.
    pub layer: Whole<'a>,
}

impl Band<'_> {
    /// For an element-wise layer: visits the input pixels and the output of each run of rows.
    pub fn for_each_row(mut self, mut visit: impl FnMut(Matrix<u8>, Patch<u8>)) {
        if let Some(pixels) = self.input.band(self.output.rows()) {
            return visit(pixels, self.output);
        }
        let Patch { width, first_channel, .. } = self.output;
        for (index, first_row) in self.output.rows().enumerate() {
            let pixels =
                self.output.pixels.reborrow().slice_rows(index * width..(index + 1) * width);
            visit(self.input.row(first_row), Patch { pixels, width, first_row, first_channel });
        }
    }
}

/// The tensors of the layer that a band belongs to.
#[derive(Clone, Copy)]
pub struct Whole<'a> {
    stage: &'a Stage<'a>,
    /// Which image of the batch the band is in.
    pub image: usize,
}

impl<'a> Whole<'a> {
    /// The description of input 0.
    pub fn input(&self) -> &'a TensorInfo {
        &self.stage.input
    }

    /// The description of the output.
    pub fn output(&self) -> &'a TensorInfo {
        &self.stage.output
    }

    /// An input that is present and is not a band.
    pub fn operand(&self, index: usize) -> Option<&'a Tensor<'a>> {
        self.stage.operands[index].as_ref()
    }

    /// The part of an input that lines up with `patch`. The input must [fit beside](fits_beside)
    /// the output. If it has one channel, so has the result.
    pub fn beside<T: bytemuck::Pod>(
        &self,
        index: usize,
        patch: &Patch<T>,
    ) -> Option<Matrix<'a, T>> {
        let rows = self.pixels_beside(index, patch)?;
        Some(if rows.columns() == 1 { rows } else { rows.slice_columns(patch.channels()) })
    }

    /// Like [`beside`](Self::beside), with all the input's channels, however many it has.
    pub fn pixels_beside<T: bytemuck::Pod>(
        &self,
        index: usize,
        patch: &Patch<T>,
    ) -> Option<Matrix<'a, T>> {
        let (operand, frame) = (self.operand(index)?, self.stage.frame);
        let (whole, count) = (operand.matrix::<T>(), patch.pixels.rows());
        Some(if whole.rows() == self.stage.output.pixels() {
            let first = (self.image * frame.height + patch.first_row) * frame.width;
            whole.slice_rows(first..first + count)
        } else {
            Matrix::new(whole.row(self.image.min(whole.rows() - 1)), count, whole.columns(), 0)
        })
    }
}

/// Whether `operand` has a pixel for each of the images `output`, one for each image, or one in all.
pub fn fits_beside(operand: &TensorInfo, output: &TensorInfo) -> bool {
    let per_image = operand.rank() == 4 && operand.shape[..3] == [output.shape[0], 1, 1];
    [1, output.channels()].contains(&operand.channels())
        && (operand.shape == output.shape || per_image || operand.pixels() == 1)
}

/// Runs chains, and lone banded layers.
pub struct Chain;

impl Chain {
    /// Checks how the layers from `first` on fit together, and returns the scratch that they need.
    ///
    /// At the largest sizes that is enough for the fastest bands, and at others for the thinnest.
    pub(crate) fn check(sizes: Sizes, first: usize) -> Result<usize, Fault> {
        let plan = sizes.plan();
        let last = first + plan.layer(first)?.chained;
        ensure!(last - first < MAX_CHAIN, "its chain is too long");
        for index in first..=last {
            let layer = plan.layer(index)?;
            let operands = Operands::new(&layer, sizes);
            let stage = Stage::new(layer.op, &operands, None)?;
            ensure!(
                stage.output.rank() == 4 && stage.input.rank() == 4,
                "a chain is not of images"
            );
            ensure!(stage.output.bytes > 0 || stage.output.shape[0] == 0, "an image is empty");
            stage.banded().check_band(&operands)?;
            if index > first {
                let follows = layer.inputs.first() == plan.layer(index - 1)?.outputs.first();
                ensure!(follows && stage.reach.window.is_some(), "its layers cannot be chained");
            }
        }
        with_stages(sizes, first, None, |stages| {
            let thinnest = Schedule::thinnest(stages).bytes;
            match sizes.is_largest() {
                true => Schedule::fitting(stages, usize::MAX).bytes.max(thinnest),
                false => thinnest,
            }
        })
    }

    /// Runs the chain that starts at `first` and has passed `check`, given the context of its last layer.
    pub(crate) fn run(sizes: Sizes, first: usize, context: &mut Context) -> Result<(), Fault> {
        with_stages(sizes, first, Some(context.inputs), |stages| run_stages(stages, context))
    }

    /// Runs one layer on all the workers. It must have at least one axis.
    pub fn run_lone(op: impl Into<crate::ops::Op>, context: &mut Context) -> Result<(), Fault> {
        let stage = Stage::new(op.into(), &context.layer, Some(context.inputs))?.flattened();
        run_stages(&[stage], context);
        Ok(())
    }
}

fn with_stages<'a, T>(
    sizes: Sizes<'a>,
    first: usize,
    inputs: Option<Inputs<'a>>,
    action: impl FnOnce(&[Stage<'a>]) -> T,
) -> Result<T, Fault> {
    let plan = sizes.plan();
    let stage = |index: usize| {
        let layer = plan.layer(index)?;
        let operands = Operands::new(&layer, sizes);
        let inputs = inputs.map(|inputs| Inputs { layer: operands, ..inputs });
        Stage::new(layer.op, &operands, inputs)
    };
    let count = 1 + plan.layers[first].chained as usize;
    let mut stages = [stage(first)?; MAX_CHAIN];
    for (index, next) in stages[..count].iter_mut().enumerate().skip(1) {
        *next = stage(first + index)?;
    }
    Ok(action(&stages[..count]))
}

fn run_stages(stages: &[Stage], context: &mut Context) {
    let (isa, schedule) = (context.isa, Schedule::fitting(stages, context.workers.scratch().len()));
    tiles::for_each(stages, context.outputs[0].matrix(), &mut context.workers, |tile, scratch| {
        Pipeline::run(isa, stages, &schedule, tile, scratch);
    });
}
