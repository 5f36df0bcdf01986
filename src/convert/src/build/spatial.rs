//! Operators on images `[N, H, W, C]`. Importers of channels-first models wrap them in
//! [`Builder::with_channels_last`], whose transposes the layout pass cancels.

use dunnock_kernels::Window;
use dunnock_runtime::DataType;
use dunnock_runtime::ops::{Conv, PadMode, Pool, PoolKind, Resize, RoiAlign};

use super::{Builder, Path, Sizes, agree};
use crate::Result;
use crate::dim::Dim;
use crate::graph::Value;

/// The largest kernel size, stride, dilation or pad.
const MAX_WINDOW: i64 = 1 << 24;

/// How a window moves over an image. Each pair is `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    /// Pixels from one window to the next.
    pub stride: [i64; 2],
    /// Pixels from one tap to the next.
    pub dilation: [i64; 2],
    /// What surrounds the image.
    pub padding: Padding,
    /// Whether a last window that overhangs the padded image counts, if it starts before the padding.
    pub ceil: bool,
}

impl Default for Slide {
    fn default() -> Self {
        Self { stride: [1; 2], dilation: [1; 2], padding: Padding::NONE, ceil: false }
    }
}

/// The border of an image. For a transposed convolution, it is what is cut off the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// These amounts.
    Explicit {
        /// At the top and on the left.
        before: [i64; 2],
        /// At the bottom and on the right.
        after: [i64; 2],
    },
    /// Enough for `ceil(size / stride)` outputs; an odd pixel goes at the end. TensorFlow's `SAME`.
    SameUpper,
    /// Likewise, with the odd pixel at the start.
    SameLower,
}

impl Padding {
    /// No border: TensorFlow's `VALID`.
    pub const NONE: Self = Self::Explicit { before: [0; 2], after: [0; 2] };

    /// The amounts before and after `axis`, where the automatic modes need `total` in all.
    fn amounts(self, axis: usize, total: impl FnOnce() -> Dim) -> [Dim; 2] {
        let Self::Explicit { before, after } = self else {
            let total = total();
            let half = total.floor_div(2);
            return if self == Self::SameUpper {
                [half.clone(), total - half]
            } else {
                [total - &half, half]
            };
        };
        [before[axis].into(), after[axis].into()]
    }
}

/// A window's path along one axis.
struct Sweep {
    pads: [Dim; 2],
    outputs: Dim,
}

impl Slide {
    fn reach(&self, axis: usize, kernel: &Dim) -> Dim {
        (kernel - 1) * self.dilation[axis] + 1
    }

    fn sweep(&self, axis: usize, size: &Dim, kernel: &Dim) -> Result<Sweep> {
        let stride = self.stride[axis];
        let reach = self.reach(axis, kernel);
        let same = || ((size.ceil_div(stride) - 1) * stride + &reach - size).maximum(0);
        let pads = self.padding.amounts(axis, same);
        let room = size + &pads[0] + &pads[1] - &reach;
        let outputs = match self.padding {
            Padding::SameUpper | Padding::SameLower => size.ceil_div(stride),
            _ if self.ceil => {
                (room.ceil_div(stride) + 1).minimum((size + &pads[0]).ceil_div(stride))
            }
            _ => room.floor_div(stride) + 1,
        };
        ensure!(outputs.bounds().1 > 0, "a window of {reach} does not fit in {size} pixels");
        Ok(Sweep { pads, outputs })
    }

    /// How a window of `kernel` taps moves along an axis of `size` pixels.
    pub fn path(&self, axis: usize, size: &Dim, kernel: &Dim) -> Result<Path> {
        self.check()?;
        let Sweep { pads: [before, _], outputs } = self.sweep(axis, size, kernel)?;
        let stride = self.stride[axis].into();
        Ok(Path {
            taps: kernel.clone(),
            stride,
            dilation: self.dilation[axis],
            before,
            windows: outputs,
        })
    }

    /// The size that a transposed convolution gives, without any output padding.
    pub fn transposed_size(&self, axis: usize, size: &Dim, kernel: &Dim) -> Dim {
        match self.padding {
            Padding::Explicit { before, after } => {
                (size - 1) * self.stride[axis] + self.reach(axis, kernel)
                    - before[axis]
                    - after[axis]
            }
            Padding::SameUpper | Padding::SameLower => size * self.stride[axis],
        }
    }

    /// What a transposed convolution cuts off the start of its output, to give `wanted` pixels.
    pub fn transposed_cut(
        &self,
        axis: usize,
        size: &Dim,
        kernel: &Dim,
        wanted: &Dim,
    ) -> Result<Dim> {
        self.check()?;
        let whole = Self { padding: Padding::NONE, ..*self }.transposed_size(axis, size, kernel);
        let [before, _] = self.padding.amounts(axis, || (whole - wanted).maximum(0));
        Ok(before)
    }

    fn check(&self) -> Result<()> {
        self.window(&[Dim::ONE, Dim::ONE], [&Dim::ZERO; 2]).map(drop)
    }

    fn window(&self, kernel: &[Dim; 2], pad: [&Dim; 2]) -> Result<Window> {
        let positive = |what, pair: [Dim; 2]| small_pair(what, pair.each_ref(), 1);
        Ok(Window {
            kernel: positive("kernel size", kernel.clone())?,
            stride: positive("stride", self.stride.map(Dim::from))?,
            dilation: positive("dilation", self.dilation.map(Dim::from))?,
            pad: small_pair("pad", pad, 0)?,
        })
    }
}

fn small_pair(what: &str, pair: [&Dim; 2], least: i64) -> Result<[u32; 2]> {
    let small = |dim: &Dim| match dim.as_constant() {
        Some(value) if (least..=MAX_WINDOW).contains(&value) => Ok(value as u32),
        _ => Err(invalid!("a {what} of {dim} is not a fixed number in {least}..{MAX_WINDOW}")),
    };
    Ok([small(pair[0])?, small(pair[1])?])
}

impl Builder {
    /// Runs `build` on `x [N, C, ..]` as `[N, .., C]`, or on `x [N, C, L]` as `[N, 1, L, C]`, and puts
    /// its result back in the layout of `x`.
    pub fn with_channels_last(
        &mut self,
        x: Value,
        build: impl FnOnce(&mut Self, Value) -> Result<Value>,
    ) -> Result<Value> {
        let rank = self.rank(x);
        ensure!(
            matches!(rank, 3..=5),
            "an input of {} has no spatial axis, or over three",
            Sizes(self.shape(x))
        );
        let rows: &[i64] = if rank == 3 { &[2] } else { &[] };
        let planes = self.unsqueeze(x, rows)?;
        let image = self.move_axis(planes, 1, -1)?;
        let result = build(self, image)?;
        let planes = self.move_axis(result, -1, 1)?;
        self.squeeze(planes, Some(rows))
    }

    /// Convolves an image with `weights [O, I / groups, kh, kw]`, whose shape implies the groups.
    pub fn conv(
        &mut self,
        x: Value,
        weights: Value,
        bias: Option<Value>,
        slide: Slide,
    ) -> Result<Value> {
        let [batch, _, _, channels] = self.dims_of_rank(x)?;
        let [outputs, members, kernel @ ..] = self.dims_of_rank::<4>(weights)?;
        let groups =
            channels.exact_div(&members).filter(|groups| outputs.exact_div(groups).is_some());
        let Some(groups) = groups.and_then(|groups| groups.as_usize()) else {
            return Err(invalid!(
                "weights of {} do not suit {channels} channels",
                Sizes(self.shape(weights))
            ));
        };
        if self.constant(weights).is_none() {
            let sums = self.correlate([x, weights], groups, slide)?;
            return bias.map_or(Ok(sums), |bias| self.add(sums, bias));
        }
        let (x, [rows, columns]) = self.sweep(x, &kernel, &slide, None)?;
        let window = slide.window(&kernel, [&rows.pads[0], &columns.pads[0]])?;
        let op = Conv::new(window, groups as u32);
        self.convolve(op, [x, weights], bias, [batch, rows.outputs, columns.outputs, outputs])
    }

    /// The transposed convolution of an image with `weights [I, O / groups, kh, kw]`.
    ///
    /// `size` is the output's height and width; see [`Builder::conv_transpose_size`].
    pub fn conv_transpose(
        &mut self,
        [x, weights]: [Value; 2],
        bias: Option<Value>,
        groups: usize,
        slide: Slide,
        size: [Dim; 2],
    ) -> Result<Value> {
        let [batch, image @ .., channels] = self.dims_of_rank::<4>(x)?;
        let [inputs, members, kernel @ ..] = self.dims_of_rank::<4>(weights)?;
        ensure!(
            agree(&channels, &inputs).is_some()
                && inputs.exact_div(groups).is_some_and(|each| each != 0),
            "weights of {} in {groups} groups do not suit {channels} channels",
            Sizes(self.shape(weights))
        );
        let cut =
            |axis: usize| slide.transposed_cut(axis, &image[axis], &kernel[axis], &size[axis]);
        let cut = [cut(0)?, cut(1)?];
        if self.constant(weights).is_none() {
            let sums = self.correlate_transposed([x, weights], groups, slide, cut, size)?;
            return bias.map_or(Ok(sums), |bias| self.add(sums, bias));
        }
        let window = slide.window(&kernel, cut.each_ref())?;
        let op = Conv { transposed: true, ..Conv::new(window, groups as u32) };
        let [height, width] = size;
        self.convolve(op, [x, weights], bias, [batch, height, width, members * groups])
    }

    /// The height and width that a transposed convolution gives, without any output padding.
    pub fn conv_transpose_size(&self, x: Value, weights: Value, slide: Slide) -> Result<[Dim; 2]> {
        let image = self.dims_of_rank::<4>(x)?;
        let kernel = self.dims_of_rank::<4>(weights)?;
        Ok([0, 1].map(|axis| slide.transposed_size(axis, &image[1 + axis], &kernel[2 + axis])))
    }

    fn convolve(
        &mut self,
        op: Conv,
        [x, weights]: [Value; 2],
        bias: Option<Value>,
        shape: [Dim; 4],
    ) -> Result<Value> {
        ensure!(self.elements(weights) != 0, "its weights are empty");
        let (fused, added) = self.split_bias(bias, &shape[3])?;
        let inputs: Vec<_> = [x, weights].into_iter().chain(fused).collect();
        let result =
            self.layer(op, &inputs, Vec::new(), self.float_type(&inputs)?, shape.into())?;
        added.map_or(Ok(result), |bias| self.add(result, bias))
    }

    /// Pools an image. Eight-bit images are pooled as floats, which holds them exactly.
    pub fn pool(
        &mut self,
        kind: PoolKind,
        x: Value,
        kernel: [i64; 2],
        slide: Slide,
    ) -> Result<Value> {
        let data_type = self.data_type(x);
        if kind == PoolKind::Max && matches!(data_type, DataType::I8 | DataType::U8) {
            let floats = self.cast(x, DataType::F32)?;
            let pooled = self.pool(kind, floats, kernel, slide)?;
            return self.cast(pooled, data_type);
        }
        let [batch, height, width, channels] = self.dims_of_rank(x)?;
        let taps = kernel.map(Dim::from);
        let lowest = (kind == PoolKind::Max).then(|| self.scalar(f32::NEG_INFINITY));
        let (padded, [rows, columns]) = self.sweep(x, &taps, &slide, lowest)?;
        if kind == PoolKind::Average && padded != x {
            // The pool cannot tell an explicit border from the image, so count the real pixels too.
            let one = self.scalar(1.0);
            let ones = self.expand(one, &[Dim::ONE, height, width, Dim::ONE])?;
            let share = self.pool(PoolKind::AverageWithPadding, ones, kernel, slide)?;
            let mean = self.pool(PoolKind::AverageWithPadding, x, kernel, slide)?;
            return self.div(mean, share);
        }
        let window = slide.window(&taps, [&rows.pads[0], &columns.pads[0]])?;
        // Automatic padding covers every window, so its bound divides by the same taps as its value.
        let [bottom, right] = [&rows, &columns].map(|sweep| Dim::from(sweep.pads[1].bounds().1));
        let op = Pool { kind, window, pad_end: small_pair("pad", [&bottom, &right], 0)? };
        let shape = vec![batch, rows.outputs, columns.outputs, channels];
        self.layer(op, &[padded], Vec::new(), self.float_type(&[x])?, shape)
    }

    /// Slides a window over an image. A layer's leading pads are fixed, so those that depend on a
    /// ranged size become a `Pad` layer, whose result is returned in place of `x`.
    fn sweep(
        &mut self,
        x: Value,
        kernel: &[Dim; 2],
        slide: &Slide,
        fill: Option<Value>,
    ) -> Result<(Value, [Sweep; 2])> {
        slide.window(kernel, [&Dim::ZERO; 2])?;
        let [_, height, width, _] = self.dims_of_rank(x)?;
        let mut sweeps =
            [slide.sweep(0, &height, &kernel[0])?, slide.sweep(1, &width, &kernel[1])?];
        let mut amounts = vec![[Dim::ZERO, Dim::ZERO]; 4];
        for (sweep, amounts) in sweeps.iter_mut().zip(&mut amounts[1..]) {
            if sweep.pads[0].as_constant().is_none() {
                std::mem::swap(&mut sweep.pads, amounts);
            }
        }
        Ok((self.pad(x, &amounts, PadMode::Constant, fill)?, sweeps))
    }

    /// Pools each of `boxes [R, 4]`, in pixels of the image that `images [R]` names, into a grid of cells.
    pub fn roi_align(
        &mut self,
        op: RoiAlign,
        [x, boxes, images]: [Value; 3],
        [rows, columns]: [usize; 2],
    ) -> Result<Value> {
        let [.., channels] = self.dims_of_rank::<4>(x)?;
        let [count, _] = self.dims_of_rank(boxes)?;
        let images = self.conform(images, std::slice::from_ref(&count))?;
        let shape = vec![count, rows.into(), columns.into(), channels];
        self.layer(op, &[x, boxes, images], Vec::new(), DataType::F32, shape)
    }

    /// Resamples an image to this height and width.
    pub fn resize(&mut self, x: Value, resize: Resize, [height, width]: [Dim; 2]) -> Result<Value> {
        let [batch, _, _, channels] = self.dims_of_rank(x)?;
        self.layer(
            resize,
            &[x],
            Vec::new(),
            self.data_type(x),
            vec![batch, height, width, channels],
        )
    }
}
