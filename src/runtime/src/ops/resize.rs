//! Resampling images.

use dunnock_kernels::int8;

use super::prelude::*;

choice! {
    /// How a value between pixels is found.
    pub enum Interpolation {
        /// The nearest pixel.
        Nearest = 0,
        /// From two pixels on each axis.
        Linear = 1,
        /// From four pixels on each axis.
        Cubic = 2,
    }
}

choice! {
    /// Where output index `i` lies in the input. `length` is `scale` times the input's size, and
    /// may have a fraction that the output's size lacks.
    pub enum Coordinates {
        /// `(i + 0.5) / scale - 0.5`.
        HalfPixel = 0,
        /// Like `HalfPixel`, moved so that the centres agree when `length` has a fraction.
        HalfPixelSymmetric = 1,
        /// Like `HalfPixel`, but 0 in an output of one pixel.
        PytorchHalfPixel = 2,
        /// `i * (input - 1) / (output - 1)`.
        AlignCorners = 3,
        /// `i / scale`.
        Asymmetric = 4,
        /// `(i + 0.5) / scale`.
        HalfPixelUnshifted = 5,
        /// Like `AlignCorners`, across [`Resize::region`].
        Region = 6,
    }
}

choice! {
    /// Which pixel is the nearest.
    pub enum Rounding {
        /// The closer one, and the lower in a tie.
        HalfDown = 0,
        /// The closer one, and the higher in a tie.
        HalfUp = 1,
        /// The lower one.
        Floor = 2,
        /// The higher one.
        Ceil = 3,
    }
}

record! {
    /// Resamples the height and width of images. Start from [`Resize::new`].
    ///
    /// Input: `x [N, H, W, C]`, `F32`; or `I8` unless it is cubic, antialiased or of a region; or for
    /// `Nearest` any type. Output: `[N, H', W', C]`.
    pub struct Resize {
        /// How values between pixels are found.
        pub interpolation: Interpolation,
        /// Where output pixels lie in the input.
        pub coordinates: Coordinates,
        /// For `Nearest`, which pixel that is.
        pub rounding: Rounding,
        /// The scale of the height and of the width. Zero means the output's size over the input's.
        pub scales: [f32; 2],
        /// For `Cubic`, the coefficient `a` of Keys' kernel, usually -0.75.
        pub cubic_coefficient: f32,
        /// Whether pixels outside the image have no weight, instead of repeating its edge.
        pub exclude_outside: bool,
        /// Whether shrinking widens the `Linear` or `Cubic` kernel to match.
        pub antialias: bool,
        /// For [`Coordinates::Region`], its start and end as fractions of the height, then of the width.
        pub region: [[f32; 2]; 2],
        /// For [`Coordinates::Region`], the value outside the image. It needs `F32`.
        pub outside: f32,
    }
}

impl Resize {
    /// Resizing to the output's size, with the usual values for all other parameters.
    pub const fn new(interpolation: Interpolation, coordinates: Coordinates) -> Self {
        Self {
            interpolation,
            coordinates,
            rounding: Rounding::HalfDown,
            scales: [0.0; 2],
            cubic_coefficient: -0.75,
            exclude_outside: false,
            antialias: false,
            region: [[0.0, 1.0]; 2],
            outside: 0.0,
        }
    }
}

/// One axis of a resize.
struct Ruler<'a> {
    resize: &'a Resize,
    inputs: usize,
    outputs: usize,
    scale: f64,
    region: [f64; 2],
}

impl<'a> Ruler<'a> {
    fn new(resize: &'a Resize, axis: usize, [inputs, outputs]: [usize; 2]) -> Self {
        let given = f64::from(resize.scales[axis]);
        let scale = if given > 0.0 { given } else { outputs as f64 / inputs as f64 };
        Self { resize, inputs, outputs, scale, region: resize.region[axis].map(f64::from) }
    }

    /// Where an output index lies in the input, unless that is outside a region's image.
    fn position(&self, index: usize) -> Option<f64> {
        let (index, last, length) =
            (index as f64, self.inputs as f64 - 1.0, self.scale * self.inputs as f64);
        let half_pixel = (index + 0.5) / self.scale - 0.5;
        let fraction = if self.outputs > 1 { index / (self.outputs - 1) as f64 } else { 0.0 };
        let position = match self.resize.coordinates {
            Coordinates::PytorchHalfPixel if self.outputs == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => half_pixel,
            Coordinates::HalfPixelSymmetric => {
                half_pixel + self.inputs as f64 / 2.0 * (1.0 - self.outputs as f64 / length)
            }
            Coordinates::AlignCorners => fraction * last,
            Coordinates::Asymmetric => index / self.scale,
            Coordinates::HalfPixelUnshifted => half_pixel + 0.5,
            Coordinates::Region => {
                let ([start, end], fraction) =
                    (self.region, if self.outputs > 1 { fraction } else { 0.5 });
                return Some((start + fraction * (end - start)) * last)
                    .filter(|at| (0.0..=last).contains(at));
            }
        };
        // Rounding in the scale must not move a position that is whole, or half way, across the line.
        let nearest = libm::rint(position * 2.0) / 2.0;
        Some(if (position - nearest).abs() < 1e-7 * (1.0 + nearest.abs()) {
            nearest
        } else {
            position
        })
    }

    fn clamp(&self, position: f64) -> usize {
        (position as usize).min(self.inputs - 1)
    }

    fn nearest(&self, position: f64) -> usize {
        self.clamp(match self.resize.rounding {
            Rounding::HalfDown => libm::ceil(position - 0.5),
            Rounding::HalfUp => libm::floor(position + 0.5),
            Rounding::Floor => libm::floor(position),
            Rounding::Ceil => libm::ceil(position),
        })
    }

    /// The two inputs of a plain nearest or linear sample, and the bits of the second's share.
    fn pair(&self, index: usize) -> [u32; 3] {
        let position = self.position(index).unwrap_or(0.0);
        if self.resize.interpolation == Interpolation::Nearest {
            return [self.nearest(position) as u32; 3];
        }
        let below = libm::floor(position);
        [
            self.clamp(below) as u32,
            self.clamp(below + 1.0) as u32,
            ((position - below) as f32).to_bits(),
        ]
    }

    /// Visits the inputs of any sample with their weights, which sum to one.
    fn for_each_tap(&self, position: f64, visit: &mut dyn FnMut(usize, f32)) {
        let Resize { interpolation, antialias, exclude_outside, cubic_coefficient, .. } =
            *self.resize;
        if interpolation == Interpolation::Nearest {
            return visit(self.nearest(position), 1.0);
        }
        let narrowing =
            if antialias { self.scale.max(0.25 / self.inputs as f64).min(1.0) } else { 1.0 };
        let reach =
            libm::ceil(if interpolation == Interpolation::Cubic { 2.0 } else { 1.0 } / narrowing)
                as i64;
        let taps = (1 - reach..=reach).map(|offset| libm::floor(position) + offset as f64);
        let taps = taps.filter(|&at| !exclude_outside || (0.0..self.inputs as f64).contains(&at));
        let weight =
            |at: f64| interpolation.weight(((at - position) * narrowing) as f32, cubic_coefficient);
        let total: f32 = taps.clone().map(weight).sum();
        taps.for_each(|at| visit(self.clamp(at), weight(at) / total));
    }
}

impl Interpolation {
    /// The weight of a pixel at this distance. `a` is the coefficient of Keys' cubic kernel.
    pub(super) fn weight(self, distance: f32, a: f32) -> f32 {
        match (self, distance.abs()) {
            (Self::Cubic, x @ ..1.0) => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            (Self::Cubic, x @ ..2.0) => ((x - 5.0) * x + 8.0) * x * a - 4.0 * a,
            (_, x) => (1.0 - x).max(0.0),
        }
    }
}

impl Resize {
    /// Whether each output is a copy of one of the input's pixels.
    pub fn only_copies(&self) -> bool {
        self.interpolation == Interpolation::Nearest && self.is_plain()
    }

    /// Whether each output reads at most two pixels along each axis, and always gets a value.
    pub fn is_plain(&self) -> bool {
        self.coordinates != Coordinates::Region
            && match self.interpolation {
                Interpolation::Nearest => true,
                Interpolation::Linear => !self.antialias,
                Interpolation::Cubic => false,
            }
    }

    /// Computes one output row from one `image`. `pairs` has each column's, and `line` room for an input row.
    fn run_row(
        &self,
        isa: Isa,
        image: Matrix<u8>,
        rulers: &[Ruler; 2],
        y: usize,
        (pairs, line): (&[[u32; 3]], &mut [f32]),
        output: MatrixMut<u8>,
    ) {
        let [down, across] = rulers;
        let row = |y: usize| image.slice_rows(y * across.inputs..(y + 1) * across.inputs);
        if self.is_plain() && self.interpolation == Interpolation::Nearest {
            let source = row(down.pair(y)[0] as usize);
            return output
                .into_rows()
                .zip(pairs)
                .for_each(|(pixel, pair)| pixel.copy_from_slice(source.row(pair[0] as usize)));
        }
        let mut output = output.cast::<f32>();
        let Some(position) = down.position(y) else { return output.fill(self.outside) };
        let line = &mut line[..across.inputs * output.columns()];
        line.fill(0.0);
        down.for_each_tap(position, &mut |y, weight| match row(y).cast().as_slice() {
            Some(whole) => math::add_scaled(isa, whole, weight, line),
            None => row(y)
                .cast()
                .iter_rows()
                .zip(line.chunks_mut(output.columns()))
                .for_each(|(pixel, sums)| math::add_scaled(isa, pixel, weight, sums)),
        });
        let line = Matrix::dense(line, across.inputs, output.columns());
        if self.is_plain() {
            return math::blend(isa, line, pairs, output);
        }
        for (x, pixel) in output.into_rows().enumerate() {
            let position = across.position(x);
            pixel.fill(if position.is_some() { 0.0 } else { self.outside });
            position.inspect(|&at| {
                across.for_each_tap(at, &mut |x, weight| {
                    math::add_scaled(isa, line.row(x), weight, pixel)
                })
            });
        }
    }
}

impl Operator for Resize {
    /// The heights of the input and of the output, and then their widths.
    type State = [[usize; 2]; 2];

    fn accepts(&self) -> Accepts {
        Accepts::STRIDED
    }

    fn prepare(&self, layer: &mut Preparation) -> Result<Self::State, Fault> {
        let x = layer.input(0)?;
        let output = layer.output(0)?.of_type(x.data_type)?;
        let ([images, _, width, channels], [same_images, _, new_width, same_channels]) =
            (x.sizes()?, output.sizes()?);
        ensure!(
            [images, channels] == [same_images, same_channels]
                && (x.bytes > 0 || output.bytes == 0),
            SHAPES
        );
        ensure!(
            x.data_type == DataType::F32
                || self.is_plain()
                    && (self.interpolation == Interpolation::Nearest
                        || x.data_type == DataType::I8),
            TYPES
        );
        layer.need_scratch(words(new_width.saturating_mul(3).saturating_add(width * channels)));
        Ok([1, 2].map(|axis| [x.shape[axis], output.shape[axis]]))
    }

    fn run(&self, &[heights, widths]: &Self::State, context: &mut Context) -> Result<(), Fault> {
        let (x, output, isa) = (context.inputs.get(0), &mut context.outputs[0], context.isa);
        let rulers = [Ruler::new(self, 0, heights), Ruler::new(self, 1, widths)];
        let pixels = heights[0] * widths[0];
        let height = heights[1];
        let width = widths[1];
        share_rows(&mut context.workers, output.matrix(), width, &|first, mut part, scratch| {
            let (pairs, line) = scratch_as::<u32>(scratch).split_at_mut(3 * width);
            let (pairs, line) = (pairs.as_chunks_mut().0, bytemuck::cast_slice_mut(line));
            pairs.iter_mut().enumerate().for_each(|(x, pair)| *pair = rulers[1].pair(x));
            for start in (0..part.rows()).step_by(width) {
                let (image, y) =
                    ((first + start) / width / height, (first + start) / width % height);
                let image = x.matrix().slice_rows(image * pixels..(image + 1) * pixels);
                let output = part.reborrow().slice_rows(start..start + width);
                if x.data_type == DataType::I8 && self.interpolation == Interpolation::Linear {
                    let [upper, lower, share] = rulers[0].pair(y);
                    let rows = [upper, lower].map(|y| y as usize * widths[0]);
                    let rows = rows.map(|first| image.slice_rows(first..first + widths[0]).cast());
                    let line = bytemuck::cast_slice_mut(line);
                    int8::blend_rows(isa, rows, share, pairs, line, output.cast());
                } else {
                    self.run_row(isa, image, &rulers, y, (pairs, line), output);
                }
            }
        });
        Ok(())
    }
}
