//! Dividing a chain's output among threads.

use core::ops::Range;

use dunnock_kernels::crew::Workers;
use dunnock_kernels::{MatrixMut, gcd};

use super::schedule::splits_by_channel;
use super::stage::Stage;

/// The least work that is worth handing to another thread.
const FLOPS_PER_TILE: u64 = 60_000;

/// Some rows and channels of one image.
pub struct Tile<'a> {
    pub image: usize,
    pub rows: Range<usize>,
    pub channels: Range<usize>,
    pub pixels: MatrixMut<'a, u8>,
}

pub fn for_each(
    stages: &[Stage],
    output: MatrixMut<u8>,
    workers: &mut Workers,
    work: impl Fn(Tile, &mut [u8]) + Sync,
) {
    let (head, tail) = (&stages[0], &stages[stages.len() - 1]);
    let (height, width, channels) = (tail.frame.height, tail.frame.width, tail.output.channels());
    let images = output.rows() / (height * width);
    let flops = stages.iter().map(|stage| stage.flops).fold(0, u64::saturating_add);
    let worthwhile = (flops / FLOPS_PER_TILE).clamp(1, workers.threads() as u64) as usize;
    let count = worthwhile / gcd(worthwhile, images);

    // Threads that take rows each read all the weights, and repeat the rows where their bands meet.
    // Threads that take channels each read all the input.
    let [row_unit, channel_unit] = head.granularity();
    let has_few_rows = height < 2 * count * row_unit;
    let by_channel = splits_by_channel(stages)
        && channels > (count - 1) * channel_unit
        && (has_few_rows || head.weight_bytes > head.input.bytes);
    let (length, unit) = if by_channel { (channels, channel_unit) } else { (height, row_unit) };
    let units = length.div_ceil(unit);
    let count = count.min(units);
    let edge =
        |piece: usize| ((units as u64 * piece as u64 / count as u64) as usize * unit).min(length);

    let (mut later_images, mut rest) = (Some(output), None);
    let tiles = (0..images * count).filter_map(|index| {
        let (image, piece) = (index / count, index % count);
        if piece == 0 {
            let (this, later) = later_images.take()?.split_rows(height * width);
            (rest, later_images) = (Some(this), Some(later));
        }
        let part = edge(piece)..edge(piece + 1);
        let ((pixels, others), rows, channels) = match by_channel {
            true => (rest.take()?.split_columns(tail.bytes(part.len())), 0..height, part),
            false => (rest.take()?.split_rows(part.len() * width), part, 0..channels),
        };
        rest = Some(others);
        Some(Tile { image, rows, channels, pixels })
    });
    workers.for_each(tiles, work);
}
