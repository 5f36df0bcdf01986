//! The safe door to convolutions of floats with compact weights.

use core::ops::Range;

use super::encoding::{CompactMatrix, Encoding, STEP};
use super::expand::Expand;
use super::{decode, groups, winograd};
use crate::vector::lanes::PANEL;
use crate::{Convolution, Epilogue, Image, Isa, Layout, Patch, Window};

/// The most pixels for which widening codes again for each is quicker than expanding them once.
const FEW_PIXELS: usize = 2;
/// The most pixels that stay in the first-level cache beside a narrow strip.
const SOME_PIXELS: usize = 64;
/// Floats in a wide strip, which reads the input fewer times: a part of the second-level cache.
const STRIP_FLOATS: usize = 32 << 10;
/// The most floats in a strip of Winograd's weights. They are read in order, so the cache matters less.
const WINOGRAD_FLOATS: usize = 160 << 10;

/// A convolution with compact weights. Each group must have whole panels, unless there is just one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompactConvolution {
    /// Its geometry, and the layout that strips are expanded to. Even if it is transposed, the matrix has a row for each output.
    pub layer: Convolution,
    /// How its weights are stored.
    pub encoding: Encoding,
    /// Whether inputs may be rounded to 8 bits, where that is quicker.
    pub may_round: bool,
    /// The pixels of the whole output. They choose the kernel, so that patches all use the same.
    pub pixels: usize,
    /// Whether the output's height or width differs from the input's.
    pub is_padded: bool,
}

#[derive(PartialEq, Eq)]
enum Method {
    Groups,
    Vector,
    Strips,
}

impl CompactConvolution {
    /// Words of packed weights, or `None` if the layer is invalid or does not suit its encoding.
    pub fn packed_len(&self) -> Option<usize> {
        let Self { layer, encoding, .. } = self;
        layer.packed_len()?;
        let suits = (layer.groups == 1 || (layer.outputs / layer.groups).is_multiple_of(PANEL))
            && encoding.outputs == layer.outputs
            && Some(encoding.depth) == layer.window.taps().checked_mul(layer.inputs / layer.groups);
        encoding.packed_len().filter(|_| suits && self.widest_strip() > 0)
    }

    /// Floats of scratch, for a layer that has a packed length. `size` is the output's.
    pub fn scratch_len(&self, [height, width]: [usize; 2]) -> usize {
        if self.layer.layout != Layout::Direct {
            let strip = Convolution { outputs: self.widest_strip(), ..self.layer };
            let tiles = strip.scratch_len(height, width).unwrap_or(0);
            return strip.packed_len().unwrap_or(0) + tiles.max(winograd::panel_len(strip.inputs));
        }
        let strip = self.widest_strip() * (1 + self.encoding.depth) + STEP * PANEL;
        let rounded =
            if self.encoding.suits_groups() { groups::scratch_len(&self.encoding) } else { 0 };
        strip.max(rounded).max(self.encoding.vector_scratch_len())
    }

    /// The name of the kernel, for profiles.
    pub fn kernel_name(&self) -> &'static str {
        match self.method() {
            Method::Groups => "compact_i4_i8",
            Method::Vector => "compact_vector",
            Method::Strips if self.layer.layout != Layout::Direct => "compact_winograd",
            Method::Strips => "compact_strips",
        }
    }

    /// Whether each output pixel comes from the same input pixel alone.
    pub fn is_point(&self) -> bool {
        self.layer.window == Window::POINT && !self.is_padded
    }

    fn method(&self) -> Method {
        match self.is_point() && self.layer.groups == 1 {
            true if self.may_round && self.encoding.suits_groups() => Method::Groups,
            true if self.pixels <= FEW_PIXELS => Method::Vector,
            _ => Method::Strips,
        }
    }

    /// The most outputs that are expanded at a time: none, if Winograd's weights would be too many.
    pub fn widest_strip(&self) -> usize {
        let fitting = match self.layer.layout {
            Layout::Direct => (STRIP_FLOATS / self.encoding.depth / 32 * 32).max(2 * PANEL),
            _ => {
                let block = Convolution { outputs: 32, ..self.layer }.packed_len();
                block.map_or(0, |block| WINOGRAD_FLOATS / block * 32)
            }
        };
        fitting.min(self.layer.outputs.next_multiple_of(PANEL))
    }

    /// The parts of `channels` that are at most `width` wide and lie in one group: each as a layer of
    /// its own, with its input channels and its output channels.
    pub(super) fn strips(
        &self,
        mut channels: Range<usize>,
        width: usize,
    ) -> impl Iterator<Item = (Convolution, Range<usize>, Range<usize>)> + use<> {
        let layer = self.layer;
        let inputs = layer.inputs / layer.groups;
        let outputs = layer.outputs / layer.groups;
        core::iter::from_fn(move || {
            let group = channels.start / outputs;
            let end = channels.end.min(channels.start + width).min((group + 1) * outputs);
            let part = core::mem::replace(&mut channels.start, end)..end;
            let strip = Convolution { inputs, outputs: part.len(), groups: 1, ..layer };
            (!part.is_empty()).then(|| (strip, group * inputs..(group + 1) * inputs, part))
        })
    }

    /// Computes a patch whose first channel is a multiple of 8. `bias` has every output's, or none.
    /// Panics if sizes do not agree.
    pub fn run(
        &self,
        isa: Isa,
        input: Image<f32>,
        (packed, bias): (&[u32], &[f32]),
        epilogue: Epilogue<f32>,
        mut output: Patch<f32>,
        scratch: &mut [f32],
    ) {
        assert_eq!(self.packed_len(), Some(packed.len()));
        let weights = CompactMatrix::new(self.encoding, packed);
        let channels = output.channels();
        assert!(channels.start.is_multiple_of(PANEL) && channels.end <= self.layer.outputs);
        assert_eq!(input.channels(), self.layer.inputs);
        if output.rows().is_empty() {
            return;
        }
        let method = self.method();
        if method == Method::Strips {
            return self.run_strips(isa, input, (weights, bias), epilogue, output, scratch);
        }
        // A ring of rows may wrap within the patch.
        let step = if input.band(output.rows()).is_some() { output.rows().len() } else { 1 };
        for (index, row) in output.rows().enumerate().step_by(step) {
            let pixels = input.band(row..row + step).expect("those rows are adjacent");
            let part = index * output.width..(index + step) * output.width;
            let target = output.pixels.reborrow().slice_rows(part);
            if method == Method::Groups {
                groups::multiply(isa, weights, pixels, bias, channels.start, target, scratch);
                continue;
            }
            for (pixel, target) in pixels.iter_rows().zip(target.into_rows()) {
                weights.multiply(isa, pixel, bias, channels.start, target, scratch);
            }
        }
        epilogue.apply(isa, output.pixels);
    }

    fn run_strips(
        &self,
        isa: Isa,
        input: Image<f32>,
        (weights, bias): (CompactMatrix, &[f32]),
        epilogue: Epilogue<f32>,
        mut output: Patch<f32>,
        scratch: &mut [f32],
    ) {
        let narrow = if isa.narrowed() == isa { 2 * PANEL } else { 4 * PANEL };
        let widest = self.widest_strip();
        let is_direct = self.layer.layout == Layout::Direct;
        let width = if is_direct && output.pixels.rows() <= SOME_PIXELS {
            narrow.min(widest)
        } else {
            widest
        };
        let first = output.first_channel;
        for (layer, inputs, outputs) in self.strips(output.channels(), width) {
            let columns = outputs.start - first..outputs.end - first;
            let length = layer.packed_len().expect("a strip is a part of the layer");
            if is_direct {
                let expand = Expand { weights, bias, outputs, target: scratch };
                decode::dispatch(isa, self.encoding.code, expand);
            } else {
                let (target, panel) = scratch.split_at_mut(length);
                for output in (0..outputs.len()).step_by(PANEL) {
                    let first = outputs.start + output;
                    let expand = Expand { weights, bias, outputs: first..first + 1, target: panel };
                    decode::dispatch(isa, self.encoding.code, expand);
                    isa.run_narrow(winograd::Transform { layer: &layer, output, panel, target });
                }
            }
            let (strip, spare) = scratch.split_at_mut(length);
            let epilogue = epilogue.for_columns(columns.clone());
            let pixels = output.pixels.reborrow().slice_columns(columns);
            let patch = Patch { pixels, first_channel: 0, ..output };
            let input = input.slice_channels(inputs);
            layer.run(isa, input, strip, epilogue, patch, spare);
        }
    }
}
