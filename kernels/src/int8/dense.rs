//! Pointwise, dense and grouped integer convolution.
//!
//! Padding must read as the zero point, and tiles take eight inputs at a time, so a few dozen windows
//! at a time are gathered into the scratch, each as one run. On ARM a pointwise layer is read in place.
//! As with floats, a panel of 8 outputs spans the input channels of all the groups that it touches.

use core::ops::Range;

use super::conv::Task;
use super::integers::{Body, CHANNELS, Form, Header, Integers, MAX_ROWS, STEP};
use crate::conv::direct::{span, widest_span};
use crate::lanes::PANEL;
use crate::{Convolution, Window};

/// The most pixels in a block, which shares one pass over the weights: whole tiles of any height.
const BLOCK_PIXELS: usize = 60;
/// The scratch beyond which blocks shrink.
const BLOCK_BYTES: usize = 256 << 10;

/// Inputs in a gathered window, with the zero weights that make up whole steps.
fn depth(layer: &Convolution) -> Option<usize> {
    layer.window.taps().checked_mul(widest_span(layer))?.checked_next_multiple_of(STEP)
}

fn panel_words(depth: usize) -> usize {
    size_of::<Header>() / 4 + depth * PANEL / 4
}

fn block_pixels(depth: usize) -> usize {
    (BLOCK_BYTES / 2 / depth / 12 * 12).clamp(12, BLOCK_PIXELS)
}

pub fn packed_len(layer: &Convolution) -> Option<usize> {
    panel_words(depth(layer).filter(|&depth| depth <= 1 << 24)?)
        .checked_mul(layer.outputs.div_ceil(PANEL))
}

pub fn scratch_bytes(layer: &Convolution) -> usize {
    depth(layer).map_or(0, |depth| (2 * block_pixels(depth) + 1) * depth)
}

/// Packs one output channel, given its entries of a [`Header`].
pub fn pack(
    layer: &Convolution,
    output: usize,
    weights: &[i8],
    entries: [i32; 3],
    packed: &mut [i32],
) {
    let (lane, taps, widest) = (output % PANEL, layer.window.taps(), widest_span(layer));
    let words = packed.len() / layer.outputs.div_ceil(PANEL);
    let (header, rest) =
        packed[output / PANEL * words..][..words].split_at_mut(size_of::<Header>() / 4);
    header.chunks_exact_mut(PANEL).zip(entries).for_each(|(row, entry)| row[lane] = entry);
    let group_start = output / (layer.outputs / layer.groups) * (layer.inputs / layer.groups);
    let (first, quads) = (
        group_start - span(layer, output - lane).0.start,
        bytemuck::cast_slice_mut::<_, [i8; 4]>(rest),
    );
    for (index, &weight) in weights.iter().enumerate() {
        let at = index % taps * widest + first + index / taps;
        quads[at / 4 * PANEL + lane][at % 4] = weight;
    }
}

pub struct Dense<'a>(pub Task<'a>);

impl Body for Dense<'_> {
    #[inline(always)]
    fn run<I: Integers>(self, integers: I) {
        let Self(mut task) = self;
        let (layer, channels) = (&task.convolution.layer, task.output.channels());
        let depth = depth(layer).unwrap_or(STEP);
        let (count, block) = (task.output.pixels.rows(), block_pixels(depth));
        let mut sources = [core::ptr::null(); BLOCK_PIXELS];
        for first in (0..count).step_by(block) {
            let pixels = first..count.min(first + block);
            let mut channel = channels.start;
            while channel < channels.end {
                let (inputs, shared_to) = span(layer, channel);
                let (sources, outputs) =
                    (&mut sources[..pixels.len()], channel..shared_to.min(channels.end));
                locate::<I>(&mut task, first, inputs, depth, sources);
                integers.run(Block {
                    task: &mut task,
                    sources,
                    first,
                    outputs: outputs.clone(),
                    depth,
                });
                channel = outputs.end;
            }
        }
    }
}

/// Finds `depth` inputs in the right form for each pixel of the patch from `first` on.
#[inline(always)]
fn locate<I: Integers>(
    task: &mut Task,
    first: usize,
    inputs: Range<usize>,
    depth: usize,
    sources: &mut [*const i8],
) {
    let (window, input, width) = (&task.convolution.layer.window, task.input, task.output.width);
    let (staging, runs) = task.scratch.split_at_mut(depth);
    let tap_rows = widest_span(&task.convolution.layer);
    let is_point = Window { stride: [1; 2], ..*window } == Window::POINT;
    let (mut y, mut x) = (task.output.first_row + first / width, first % width);
    for (source, run) in sources.iter_mut().zip(runs.chunks_exact_mut(2 * depth)) {
        let (top, left) = (window.source(0, y, 0), window.source(1, x, 0));
        let in_place = is_point
            && inputs.len() == depth
            && top < input.height() as i64
            && left < input.width() as i64;
        let values = if in_place {
            &input.pixel(top as usize, left as usize)[inputs.clone()]
        } else {
            let target = if I::FORM == Form::Signed { &mut *run } else { &mut *staging };
            gather(
                task.convolution.input_zero,
                window,
                &input.slice_channels(inputs.clone()),
                [top, left],
                tap_rows,
                target,
            );
            &*target
        };
        let start = values.as_ptr();
        // SAFETY: `values` has `depth` inputs, and unless the form is `Signed` they are not in `run`.
        let values = || unsafe { core::slice::from_raw_parts(start, depth) };
        match I::FORM {
            Form::Signed => {}
            Form::Unsigned => {
                run.iter_mut().zip(values()).for_each(|(to, from)| *to = from ^ i8::MIN)
            }
            Form::Wide => bytemuck::cast_slice_mut::<_, i16>(run)
                .iter_mut()
                .zip(values())
                .for_each(|(to, &from)| *to = from.into()),
        }
        *source = if I::FORM == Form::Signed { start } else { run.as_ptr() };
        (y, x) = if x + 1 == width { (y + 1, 0) } else { (y, x + 1) };
    }
}

/// Copies the window at `corner`, with room for `tap_rows` channels at each tap.
#[inline(always)]
fn gather(
    zero: i8,
    window: &Window,
    input: &crate::Image<i8>,
    [top, left]: [i64; 2],
    tap_rows: usize,
    target: &mut [i8],
) {
    let ([height, width], [down, across]) =
        (window.kernel.map(|taps| taps as usize), window.dilation.map(i64::from));
    let is_inside = across == 1 && left >= 0 && left + width as i64 <= input.width() as i64;
    let is_run = is_inside && input.channels() == tap_rows && input.pixels().stride() == tap_rows;
    for row in 0..height {
        let (target, y) =
            (&mut target[row * width * tap_rows..][..width * tap_rows], top + row as i64 * down);
        if !(0..input.height() as i64).contains(&y) {
            target.fill(zero);
            continue;
        }
        let pixels = input.row(y as usize);
        if let Some(whole) = pixels.as_slice().filter(|_| is_run) {
            copy_short(&whole[left as usize * tap_rows..][..target.len()], target);
            continue;
        }
        for column in 0..width {
            let target = &mut target[column * tap_rows..][..input.channels()];
            match usize::try_from(left + column as i64 * across) {
                Ok(x) if x < input.width() => copy_short(pixels.row(x), target),
                _ => target.fill(zero),
            }
        }
    }
}

/// Copies a slice. A call would cost more than the 9 or 21 bytes of a first layer's row.
#[inline(always)]
fn copy_short(source: &[i8], target: &mut [i8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(source: &[i8], target: &mut [i8]) {
        let tail = source.len() - N;
        target[..N].copy_from_slice(&source[..N]);
        target[tail..][..N].copy_from_slice(&source[tail..][..N]);
    }
    match source.len() {
        4..8 => both_ends::<4>(source, target),
        8..16 => both_ends::<8>(source, target),
        16..=32 => both_ends::<16>(source, target),
        _ => target.copy_from_slice(source),
    }
}

/// Some pixels by some output channels that share their inputs.
struct Block<'a, 'b> {
    task: &'a mut Task<'b>,
    /// For each pixel from `first` on, `depth` inputs.
    sources: &'a [*const i8],
    first: usize,
    outputs: Range<usize>,
    depth: usize,
}

impl Body for Block<'_, '_> {
    #[inline(always)]
    fn run<I: Integers>(self, integers: I) {
        let Self { task, sources, first, outputs, depth } = self;
        let (limits, stride) = (task.convolution.limits, task.output.pixels.stride());
        let target = task.output.pixels.as_mut_ptr().wrapping_add(first * stride);
        for channel in outputs.clone().step_by(CHANNELS) {
            let count = CHANNELS.min(outputs.end - channel);
            let panels = [channel, channel + count - 1]
                .map(|at| task.packed[at / PANEL * panel_words(depth)..].as_ptr().cast::<Header>());
            let target = target.wrapping_add(channel - task.output.first_channel);
            for start in (0..sources.len()).step_by(I::ROWS) {
                // A short tile repeats its last pixel.
                let rows: [usize; MAX_ROWS] =
                    core::array::from_fn(|row| (start + row).min(sources.len() - 1));
                // SAFETY: the packed length was checked, `locate` found the inputs, and the pixels and
                // channels are the patch's.
                unsafe {
                    let sums = integers.tile(
                        &rows.map(|row| *sources.get_unchecked(row)),
                        panels,
                        count > PANEL,
                        depth / STEP,
                    );
                    let multipliers =
                        integers.load([&(*panels[0]).multiplier, &(*panels[1]).multiplier]);
                    let mut bytes = [[0; CHANNELS]; MAX_ROWS];
                    for (bytes, &sums) in bytes[..I::ROWS].iter_mut().zip(&sums) {
                        *bytes = integers.requantize(sums, multipliers, limits);
                    }
                    if count == CHANNELS {
                        for (&bytes, row) in bytes[..I::ROWS].iter().zip(rows) {
                            target.add(row * stride).cast::<[i8; CHANNELS]>().write(bytes);
                        }
                    } else {
                        for (bytes, row) in { bytes }[..I::ROWS].iter().zip(rows) {
                            copy_short(
                                &bytes[..count],
                                core::slice::from_raw_parts_mut(target.add(row * stride), count),
                            );
                        }
                    }
                }
            }
        }
    }
}
