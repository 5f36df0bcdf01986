//! Convolution of every kind, and with it the fully connected layer.

use super::prelude::*;
use crate::format;
use dunnock_kernels::{Activation, Window};
use dunnock_kernels::{Convolution, Element, Epilogue, Image, Layout, Patch, f16};

record! {
    /// `activation(convolution(x) + bias + residual)`, on channels-last f32 or f16 images.
    ///
    /// Inputs: `x` `[N, H, W, I]`; weights `[O, I / groups, kh, kw]`, or `[I, O / groups, kh, kw]`
    /// if transposed; a bias `[O]`, which in a file is packed with the weights and so absent; an
    /// optional residual shaped as the output, but for the last channels, which it may lack.
    /// Output: `[N, H', W', O]`, whose size implies the bottom and right pads. With
    /// [`Window::POINT`], `x` may have any rank, which makes this a fully connected layer.
    pub struct Conv {
        /// The sliding window.
        pub window: Window,
        /// The number of channel groups.
        pub groups: u32,
        /// Whether each input pixel is spread over a window of the output.
        pub transposed: bool,
        /// Applied last.
        pub activation: Activation,
    }
}

impl Conv {
    /// A plain convolution with no activation.
    pub const fn new(window: Window, groups: u32) -> Self {
        Self { window, groups, transposed: false, activation: Activation::None }
    }

    /// What the kernels call this layer, given its channels and the layout of its weights.
    pub fn describe(&self, inputs: usize, outputs: usize, layout: Layout) -> Convolution {
        let (window, groups, transposed) = (self.window, self.groups as usize, self.transposed);
        Convolution { window, inputs, outputs, groups, transposed, layout }
    }

    /// The same, for a layer of a plan.
    pub fn convolution(&self, layer: &Operands) -> Result<Convolution, Fault> {
        let layout =
            kernel_layout(layer.weights(1)?.layout).ok_or(Fault("its weights are not packed"))?;
        Ok(self.describe(layer.input(0)?.channels(), layer.output(0)?.channels(), layout))
    }

    fn compute_as<T: Element>(&self, band: Band) {
        let Band { isa, layer, scratch, .. } = band;
        let (mut input, mut output) = (band.input.cast::<T>(), band.output.cast::<T>());
        let weights = layer.operand(1).expect("`prepare` found them");
        let layout = kernel_layout(weights.layout).expect("`prepare` found it");
        let convolution =
            self.describe(layer.input().channels(), layer.output().channels(), layout);
        let residual = layer.pixels_beside(3, &output);
        let activation = match self.activation {
            // Rounding a limit that means "none" to `f16` would count as an overflow.
            Activation::Clamp { min, max } if size_of::<T>() == 2 => {
                let [min, max] = [min, max].map(|limit| match limit.abs() > 65504.0 {
                    true => limit * f32::INFINITY,
                    false => limit,
                });
                Activation::Clamp { min, max }
            }
            other => other,
        };
        let epilogue = Epilogue { residual, activation }.for_columns(output.channels());
        // Without a window, one long row is less work to walk than many short ones.
        if self.window == Window::POINT
            && input.width() == output.width
            && output.rows().end <= input.height()
            && let Some(pixels) = input.band(output.rows())
        {
            input = Image::new(pixels, 1, pixels.rows());
            output = Patch { width: pixels.rows(), first_row: 0, ..output };
        }
        convolution.run(isa, input, weights.slice(), epilogue, output, scratch_as(scratch));
    }
}

fn kernel_layout(layout: format::Layout) -> Option<Layout> {
    match layout {
        format::Layout::Panels => Some(Layout::Direct),
        format::Layout::Winograd2 => Some(Layout::Winograd2),
        format::Layout::Winograd4 => Some(Layout::Winograd4),
        _ => None,
    }
}

impl Operator for Conv {
    type State = Lone;

    fn accepts(&self) -> Accepts {
        Accepts::STRIDED
    }

    fn prepare(&self, layer: &mut Preparation) -> Result<Self::State, Fault> {
        let (x, output) = (layer.input(0)?, layer.output(0)?);
        let weights = layer.weights(1)?.of_type(x.data_type)?;
        ensure!(
            x.data_type.is_float() && output.data_type == x.data_type && !layer.has_input(2),
            TYPES
        );
        check_window(&self.window, &x, &output)?;
        if let Some(residual) = layer.optional(3)? {
            check_other_axes(&residual.of_type(x.data_type)?, &output, output.rank() as u32 - 1)?;
            ensure!((1..=output.channels()).contains(&residual.channels()), SHAPES);
        }
        let (convolution, size) = (self.convolution(layer)?, x.data_type.size());
        ensure!(
            convolution.packed_len() == Some(weights.bytes / size),
            "its weights do not fit its channels"
        );
        let [_, height, width, _] = output.sizes().unwrap_or_default();
        let scratch =
            convolution.scratch_len(height, width).and_then(|length| length.checked_mul(size));
        layer.need_scratch(scratch.ok_or(Fault(SHAPES))?);
        check_linked(x.data_type)?;
        Lone::prepare(self, layer)
    }

    fn run(&self, lone: &Lone, context: &mut Context) -> Result<(), Fault> {
        lone.run(context, &|band| self.compute(lone, band));
        Ok(())
    }

    fn kernel(&self, layer: &Operands, _: Isa) -> &'static str {
        self.convolution(layer).map_or("", |convolution| convolution.kernel_name())
    }

    fn flops(&self, layer: &Operands) -> u64 {
        let spread = if self.transposed { layer.input(0) } else { layer.output(0) };
        let sizes = spread.ok().zip(layer.weights(1).ok());
        sizes.map_or(0, |(image, weights)| 2 * image.pixels() as u64 * weights.elements() as u64)
    }
}

impl Banded for Conv {
    fn reach(&self, inputs: usize, outputs: usize) -> Option<Reach> {
        let channelwise = self.describe(inputs, outputs, Layout::Direct).is_depthwise();
        Some(Reach { window: (!self.transposed).then_some(self.window), channelwise })
    }

    fn check_band(&self, layer: &Operands) -> Result<(), Fault> {
        ensure!(
            self.convolution(layer)?.layout == Layout::Direct,
            "Winograd layers cannot be chained"
        );
        Ok(())
    }

    fn granularity(&self, layer: &Operands) -> [usize; 2] {
        self.convolution(layer).map_or([1, 1], |convolution| convolution.granularity())
    }

    fn compute(&self, _: &Lone, band: Band) {
        match band.layer.output().data_type {
            DataType::F16 if HAS_HALF => self.compute_as::<f16>(band),
            _ => self.compute_as::<f32>(band),
        }
    }
}
