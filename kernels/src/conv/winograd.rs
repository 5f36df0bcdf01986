//! Winograd's F(2x2, 3x3) and F(4x4, 3x3).
//!
//! A tile of `M` x `M` outputs reads `N` x `N` inputs, with `N = M + 2`. Transformed, those meet the
//! transformed weights in `N * N` independent matrix products, and a last transform gives the outputs.
//! F(4x4) interpolates at 0, ±1/√2, ±√2 and infinity, which rounds far less than the usual ±1 and ±2.
//!
//! ```text
//! packed:   [block of 32 outputs][N * N][panel][input][8], then the bias
//! scratch:  inputs [N * N][tile][input], products [N * N][tile][32], then one pixel of zeros
//! ```
//!
//! A few tiles at a time are transformed, so that they stay in cache while the weights stream past
//! in the order in which they are stored.

use core::f32::consts::{FRAC_1_SQRT_2, SQRT_2};
use core::ops::Range;

use super::{Convolution, Layout, Task};
use crate::epilogue::Finish;
use crate::gemm::{Batch, Pixel, Product};
use crate::lanes::{Body, Lanes, PANEL, Registers};
use crate::sweep::Walk;
use crate::{Element, Isa, MAX_LANES, Window};

/// Output channels whose products are held at once.
pub const BLOCK: usize = 32;
/// The most tiles transformed at once.
const TILES: usize = 28;
/// The largest `N`.
const MAX_SIDE: usize = 6;

/// Whether a layer can use these layouts.
pub fn suits(layer: &Convolution) -> bool {
    let plain = Window { pad: layer.window.pad, ..Window::square(3, 1, 0) };
    layer.window == plain
        && layer.groups == 1
        && !layer.transposed
        && layer.inputs.is_multiple_of(MAX_LANES)
}

/// The `M` of F(MxM, 3x3).
#[derive(Clone, Copy)]
pub struct Tiling(usize);

impl Tiling {
    pub fn of(layout: Layout) -> Option<Self> {
        match layout {
            Layout::Direct => None,
            Layout::Winograd2 => Some(Self(2)),
            Layout::Winograd4 => Some(Self(4)),
        }
    }

    /// Outputs along a tile's side.
    pub fn size(self) -> usize {
        self.0
    }

    /// Matrix products for each tile.
    pub fn products(self) -> usize {
        (self.0 + 2) * (self.0 + 2)
    }

    pub fn scratch_len(self, inputs: usize, height: usize, width: usize) -> Option<usize> {
        let tiles = height.div_ceil(self.0).saturating_mul(width.div_ceil(self.0)).min(TILES);
        let planes = inputs.checked_add(BLOCK)?.checked_mul(tiles)?.checked_add(2 * SKEW)?;
        planes.checked_mul(self.products())?.checked_add(inputs)
    }

    /// The matrix that takes three weights to their `N` transformed values.
    fn weight_transform(self) -> &'static [[f32; 3]] {
        const fn at(point: f32, scale: f32) -> [f32; 3] {
            [scale, scale * point, scale * point * point]
        }
        const TWO: [[f32; 3]; 4] = [at(0.0, 1.0), at(1.0, 0.5), at(-1.0, 0.5), [0.0, 0.0, 1.0]];
        const FOUR: [[f32; 3]; 6] = [
            at(0.0, 1.0),
            at(FRAC_1_SQRT_2, -2.0 / 3.0),
            at(-FRAC_1_SQRT_2, -2.0 / 3.0),
            at(SQRT_2, 1.0 / 6.0),
            at(-SQRT_2, 1.0 / 6.0),
            [0.0, 0.0, 1.0],
        ];
        if self.0 == 2 { &TWO } else { &FOUR }
    }

    /// Where the panel at output `channel` starts for product 0, and how far apart the products are.
    fn panel(self, layer: &Convolution, channel: usize) -> (usize, usize) {
        let block = channel - channel % BLOCK;
        let block_width = (layer.outputs.next_multiple_of(PANEL) - block).min(BLOCK);
        (
            (block * self.products() + channel % BLOCK / PANEL * PANEL) * layer.inputs,
            block_width * layer.inputs,
        )
    }

    /// Where the bias starts.
    fn bias(self, layer: &Convolution) -> usize {
        layer.outputs.next_multiple_of(PANEL) * layer.inputs * self.products()
    }

    pub fn pack<T: Element>(
        self,
        layer: &Convolution,
        weights: &[f32],
        bias: &[f32],
        packed: &mut [T],
    ) {
        let dot = |a: &[f32; 3], b: [f32; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        let transform = self.weight_transform();
        for (index, filter) in weights.as_chunks::<9>().0.iter().enumerate() {
            let (output, input) = (index / layer.inputs, index % layer.inputs);
            let (panel, product_stride) = self.panel(layer, output);
            let mut place = panel + input * PANEL + output % PANEL;
            for down in transform {
                let row = [0, 1, 2].map(|x| dot(down, [filter[x], filter[3 + x], filter[6 + x]]));
                for across in transform {
                    packed[place] = T::from_f32(dot(across, row));
                    place += product_stride;
                }
            }
        }
        for (to, &from) in packed[self.bias(layer)..].iter_mut().zip(bias) {
            *to = T::from_f32(from);
        }
    }

    pub(super) fn run<T: Element>(self, isa: Isa, mut task: Task<T>, scratch: &mut [T]) {
        let (layer, rows, channels) = (task.layer, task.output.rows(), task.output.channels());
        let across = task.output.width.div_ceil(self.0);
        let tiles = rows.start / self.0 * across..rows.end.div_ceil(self.0) * across;
        let at_once = tiles.len().div_ceil(tiles.len().div_ceil(TILES));
        let (input_plane, product_plane) = (at_once * layer.inputs + SKEW, at_once * BLOCK + SKEW);
        let (inputs, rest) = scratch.split_at_mut(self.products() * input_plane);
        let (products, rest) = rest.split_at_mut(self.products() * product_plane);
        let zeros = &mut rest[..layer.inputs];
        zeros.fill(T::zeroed());
        let (inputs, products) = (inputs.as_mut_ptr(), products.as_mut_ptr());

        let mut batch = Batch::new();
        for first in tiles.clone().step_by(at_once) {
            let group =
                Group { tiling: self, tiles: first..tiles.end.min(first + at_once), across };
            T::dispatch(
                isa,
                TransformInputs {
                    group: &group,
                    task: &task,
                    zeros,
                    target: inputs,
                    plane: input_plane,
                },
            );
            batch.clear();
            batch.extend(&Walk::POINT, group.tiles.len(), |tile| Pixel {
                input: inputs.wrapping_add(tile * layer.inputs),
                output: products.wrapping_add(tile * BLOCK),
                residual: inputs,
            });
            let mut channel = channels.start;
            while channel < channels.end {
                let block = channel..channels.end.min((channel + 1).next_multiple_of(BLOCK));
                let (panel, product_stride) = self.panel(layer, channel);
                for index in 0..self.products() {
                    let product = Product {
                        weights: task.packed[panel + index * product_stride..].as_ptr(),
                        panel_stride: layer.inputs * PANEL,
                        biased: false,
                        tap_rows: layer.inputs,
                        depth: layer.inputs,
                        input_offset: index * input_plane,
                        columns: block.len().next_multiple_of(PANEL),
                        group_columns: usize::MAX,
                        output_offset: index * product_plane,
                        residual_columns: 0,
                        finish: Finish::Nothing,
                    };
                    // SAFETY: both planes have room for each tile, and the packed length was checked.
                    unsafe { batch.multiply(isa, &product) };
                }
                channel = block.end;
                let (source, plane) = (products.cast_const(), product_plane);
                T::dispatch(
                    isa,
                    TransformOutputs { group: &group, task: &mut task, block, source, plane },
                );
            }
        }
    }
}

/// Elements between planes, which keeps them from all falling in the same cache sets.
const SKEW: usize = 16;

/// Tiles that are transformed together, numbered row by row.
struct Group {
    tiling: Tiling,
    tiles: Range<usize>,
    /// Tiles in a row.
    across: usize,
}

impl Group {
    /// Each tile's first output row and column.
    #[inline(always)]
    fn corners(&self) -> impl Iterator<Item = (usize, usize)> {
        self.tiles
            .clone()
            .map(|tile| (tile / self.across * self.tiling.0, tile % self.across * self.tiling.0))
    }
}

/// Evaluates `$body` with `$side` as the `N` of a tiling: a constant, but on fall-backs, which should be small.
macro_rules! with_side {
    ($side:ident = $tiling:expr, $lanes:ty => $body:expr) => {{
        let $side = $tiling.0 + 2;
        if const { matches!(<$lanes>::REGISTERS, Registers::Few) } {
            $body
        } else if $side == 4 {
            let $side = 4;
            $body
        } else {
            let $side = MAX_SIDE;
            $body
        }
    }};
}

/// Transforms one line of a tile's inputs.
#[inline(always)]
fn forward<T, L: Lanes<T>>(l: L, side: usize, d: [L::Vector; MAX_SIDE]) -> [L::Vector; MAX_SIDE] {
    if side == 4 {
        return [
            l.sub(d[0], d[2]),
            l.add(d[1], d[2]),
            l.sub(d[2], d[1]),
            l.sub(d[3], d[1]),
            d[0],
            d[0],
        ];
    }
    let (even_near, odd_near) =
        (l.mul_add(d[2], l.splat(-2.0), d[4]), l.mul_add(d[1], l.splat(-2.0), d[3]));
    let (even_far, odd_far) =
        (l.mul_add(d[2], l.splat(-0.5), d[4]), l.mul_add(d[1], l.splat(-0.5), d[3]));
    let (odd_near, odd_far) =
        (l.mul(odd_near, l.splat(FRAC_1_SQRT_2)), l.mul(odd_far, l.splat(SQRT_2)));
    [
        l.mul_add(d[2], l.splat(-2.5), l.add(d[0], d[4])),
        l.add(even_near, odd_near),
        l.sub(even_near, odd_near),
        l.add(even_far, odd_far),
        l.sub(even_far, odd_far),
        l.mul_add(d[3], l.splat(-2.5), l.add(d[1], d[5])),
    ]
}

/// Transforms one line of a tile's products into `side - 2` outputs.
#[inline(always)]
fn inverse<T, L: Lanes<T>>(
    l: L,
    side: usize,
    m: [L::Vector; MAX_SIDE],
) -> [L::Vector; MAX_SIDE - 2] {
    let (even_near, odd_near) = (l.add(m[1], m[2]), l.sub(m[1], m[2]));
    if side == 4 {
        return [l.add(m[0], even_near), l.add(odd_near, m[3]), m[0], m[0]];
    }
    let (even_far, odd_far) = (l.add(m[3], m[4]), l.sub(m[3], m[4]));
    [
        l.add(l.add(m[0], even_near), even_far),
        l.mul_add(odd_far, l.splat(SQRT_2), l.mul(odd_near, l.splat(FRAC_1_SQRT_2))),
        l.mul_add(even_far, l.splat(2.0), l.mul(even_near, l.splat(0.5))),
        l.mul_add(
            odd_far,
            l.splat(2.0 * SQRT_2),
            l.mul_add(odd_near, l.splat(0.5 * FRAC_1_SQRT_2), m[5]),
        ),
    ]
}

struct TransformInputs<'a, T> {
    group: &'a Group,
    task: &'a Task<'a, T>,
    /// One pixel of padding.
    zeros: &'a [T],
    /// `N * N` planes, `plane` apart, each with a pixel for each tile.
    target: *mut T,
    plane: usize,
}

impl<T: Element> Body<T> for TransformInputs<'_, T> {
    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) {
        with_side!(side = self.group.tiling, L => self.transform(lanes, side));
    }
}

impl<T: Element> TransformInputs<'_, T> {
    #[inline(always)]
    fn transform<L: Lanes<T>>(self, lanes: L, side: usize) {
        let (input, channels) = (self.task.input, self.zeros.len());
        let [top, left] = self.task.layer.window.pad.map(|pad| pad as usize);
        for (tile, (y, x)) in self.group.corners().enumerate() {
            // By column, then by row. A coordinate before the image wraps round to a large one.
            let mut sources = [[self.zeros.as_ptr(); MAX_SIDE]; MAX_SIDE];
            for (row, y) in (y..y + side)
                .map(|y| y.wrapping_sub(top))
                .enumerate()
                .filter(|&(_, y)| y < input.height())
            {
                let pixels = input.row(y);
                for (column, x) in
                    sources.iter_mut().zip((x..x + side).map(|x| x.wrapping_sub(left)))
                {
                    if x < pixels.rows() {
                        column[row] = pixels.row(x).as_ptr();
                    }
                }
            }
            for channel in (0..channels / L::LANES).map(|vector| vector * L::LANES) {
                let mut half_done = [[lanes.splat(0.0); MAX_SIDE]; MAX_SIDE];
                for (column, sources) in sources[..side].iter().enumerate() {
                    let mut line = [lanes.splat(0.0); MAX_SIDE];
                    for (value, source) in line[..side].iter_mut().zip(sources) {
                        // SAFETY: each source is a pixel, whose channels are whole vectors.
                        *value = unsafe { lanes.read(source.add(channel)) };
                    }
                    for (row, &value) in
                        half_done[..side].iter_mut().zip(&forward(lanes, side, line))
                    {
                        row[column] = value;
                    }
                }
                let mut target = self.target.wrapping_add(tile * channels + channel);
                for &row in &half_done[..side] {
                    for &value in &forward(lanes, side, row)[..side] {
                        // SAFETY: each plane has a pixel for this tile.
                        unsafe { lanes.write(target, value) };
                        target = target.wrapping_add(self.plane);
                    }
                }
            }
        }
    }
}

struct TransformOutputs<'a, 'b, T> {
    group: &'a Group,
    task: &'a mut Task<'b, T>,
    /// The output channels.
    block: Range<usize>,
    /// `N * N` planes, `plane` apart, each with [`BLOCK`] values for each tile.
    source: *const T,
    plane: usize,
}

impl<T: Element> Body<T> for TransformOutputs<'_, '_, T> {
    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) {
        with_side!(side = self.group.tiling, L => self.transform(lanes, side));
    }
}

impl<T: Element> TransformOutputs<'_, '_, T> {
    #[inline(always)]
    fn transform<L: Lanes<T>>(self, lanes: L, side: usize) {
        let Self { group, task, block, source, plane } = self;
        let (rows, width, finish) = (task.output.rows(), task.output.width, task.finish);
        let mut bias = [T::zeroed(); BLOCK];
        bias[..block.len()]
            .copy_from_slice(&task.packed[group.tiling.bias(task.layer)..][block.clone()]);
        let offset = block.start - task.output.first_channel;
        let (output, output_stride) =
            (task.output.pixels.as_mut_ptr(), task.output.pixels.stride());

        for (tile, (y, x)) in group.corners().enumerate() {
            for channel in (0..block.len().div_ceil(L::LANES)).map(|vector| vector * L::LANES) {
                let mut source = source.wrapping_add(tile * BLOCK + channel);
                let mut half_done = [[lanes.splat(0.0); MAX_SIDE - 2]; MAX_SIDE];
                for row in &mut half_done[..side] {
                    let mut line = [lanes.splat(0.0); MAX_SIDE];
                    for value in &mut line[..side] {
                        // SAFETY: each plane has a whole block for this tile.
                        *value = unsafe { lanes.read(source) };
                        source = source.wrapping_add(plane);
                    }
                    *row = inverse(lanes, side, line);
                }
                // SAFETY: the block is whole vectors.
                let bias = unsafe { lanes.read(bias.as_ptr().add(channel)) };
                let (count, channel) = (block.len() - channel, offset + channel);
                let residual = task.residual.filter(|residual| channel < residual.columns());
                let kept = rows.start.saturating_sub(y)..rows.end - y;
                for column in 0..(side - 2).min(width - x) {
                    let mut line = [bias; MAX_SIDE];
                    for (value, row) in line.iter_mut().zip(&half_done) {
                        *value = row[column];
                    }
                    let mut values = inverse(lanes, side, line);
                    let values = &mut values[..side - 2];
                    let place = |row: usize| (y + row - rows.start) * width + x + column;
                    for (row, value) in values.iter_mut().enumerate() {
                        *value = lanes.add(*value, bias);
                        if let Some(residual) = residual
                            && kept.contains(&row)
                        {
                            // SAFETY: the residual has each pixel of the patch, and these channels.
                            let added = unsafe {
                                let pixel = residual.as_ptr().add(place(row) * residual.stride());
                                lanes.read_some(pixel.add(channel), residual.columns() - channel)
                            };
                            *value = lanes.add(*value, added);
                        }
                    }
                    finish.apply(lanes, values);
                    for (row, &value) in values.iter().enumerate() {
                        if kept.contains(&row) {
                            // SAFETY: the pixel is in the patch, and `count` of the block's channels are left.
                            unsafe {
                                lanes.write_some(
                                    output.add(place(row) * output_stride + channel),
                                    count,
                                    value,
                                )
                            };
                        }
                    }
                }
            }
        }
    }
}
