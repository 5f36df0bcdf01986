//! Pooling regions of images into grids of one size.

use super::prelude::*;

record! {
    /// Divides each box into cells, and pools bilinear samples that are spread evenly over each.
    ///
    /// Inputs: `x [N, H, W, C]` (`F32`); `boxes [R, 4]` (`F32`), left, top, right and bottom in pixels;
    /// `images [R]` (`I32` or `I64`), the image of each box. Output: `[R, H', W', C]`.
    pub struct RoiAlign {
        /// The samples along each side of a cell. Zero means one for each pixel that it spans.
        pub samples: u32,
        /// Whether a box is at least one pixel wide and high.
        pub widens: bool,
        /// Whether a cell takes the largest weighted pixel of its samples, instead of their mean.
        pub largest: bool,
    }
}

impl RoiAlign {
    /// The most that `samples` may be.
    pub const MAX_SAMPLES: u32 = 64;

    /// One axis of a cell. A box may reach outside the image, but not many times its size.
    fn side(&self, [start, end]: [f32; 2], cell: [usize; 2], size: usize) -> Result<Side, Fault> {
        let [index, cells] = cell.map(|number| number as f32);
        let length = if self.widens { (end - start).max(1.0) } else { end - start } / cells;
        let samples = match self.samples as usize {
            0 => libm::ceilf(length) as usize,
            given => given,
        };
        let most = size.saturating_mul(16).max(Self::MAX_SAMPLES as usize);
        ensure!(samples <= most, "a box is many times as large as its image");
        Ok(Side { start: start + index * length, step: length / samples as f32, samples, size })
    }
}

#[derive(Clone, Copy)]
struct Side {
    start: f32,
    step: f32,
    samples: usize,
    size: usize,
}

impl Side {
    /// The two pixels of each sample, with their weights. Over a pixel outside, those are zero.
    fn taps(self) -> impl Iterator<Item = (usize, f32)> {
        (0..self.samples).flat_map(move |sample| {
            let at = self.start + (sample as f32 + 0.5) * self.step;
            let weight = f32::from(u8::from((-1.0..=self.size as f32).contains(&at)));
            let at = at.max(0.0).min((self.size - 1) as f32);
            let below = (at as usize).min(self.size - 1);
            let share = at - below as f32;
            [(below, weight * (1.0 - share)), ((below + 1).min(self.size - 1), weight * share)]
        })
    }
}

impl Operator for RoiAlign {
    /// The number, height and width of the images, and the rows and columns of cells.
    type State = [usize; 5];

    fn prepare(&self, layer: &mut Preparation) -> Result<Self::State, Fault> {
        let x = layer.input(0)?.of_type(DataType::F32)?;
        let output = layer.output(0)?.of_type(DataType::F32)?;
        let [images, height, width, channels] = x.sizes()?;
        let [boxes, rows, columns, same_channels] = output.sizes()?;
        ensure!(layer.input(1)?.of_type(DataType::F32)?.sizes()? == [boxes, 4], SHAPES);
        ensure!(check_indices(layer.input(2)?)?.sizes()? == [boxes], SHAPES);
        ensure!(channels == same_channels && (x.bytes > 0 || output.bytes == 0), SHAPES);
        ensure!(self.samples <= Self::MAX_SAMPLES, "it is over the limit of 64 samples");
        Ok([images, height, width, rows, columns])
    }

    fn run(&self, state: &Self::State, context: &mut Context) -> Result<(), Fault> {
        let [images, height, width, rows, columns] = *state;
        let pixels = context.inputs.get(0).matrix::<f32>();
        let boxes = context.inputs.get(1).slice::<[f32; 4]>();
        for (index, cell) in context.outputs[0].matrix::<f32>().into_rows().enumerate() {
            let region = index / (rows * columns);
            let image = resolve_index(context.inputs.get(2).get(region).integer(), images)?;
            let [left, top, right, bottom] = boxes[region];
            let down = self.side([top, bottom], [index / columns % rows, rows], height)?;
            let across = self.side([left, right], [index % columns, columns], width)?;
            let samples = down.samples as f32 * across.samples as f32;
            cell.fill(if self.largest && samples > 0.0 { f32::NEG_INFINITY } else { 0.0 });
            for (y, vertical) in down.taps() {
                for (x, horizontal) in across.taps() {
                    let pixel = pixels.row((image * height + y) * width + x);
                    let weight = vertical * horizontal;
                    if self.largest {
                        cell.iter_mut()
                            .zip(pixel)
                            .for_each(|(best, x)| *best = best.max(x * weight));
                    } else {
                        math::add_scaled(context.isa, pixel, weight / samples, cell);
                    }
                }
            }
        }
        Ok(())
    }
}
