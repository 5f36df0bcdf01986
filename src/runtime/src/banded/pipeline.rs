//! One thread's pass of bands through a chain.

use core::ops::Range;

use dunnock_kernels::{Image, Isa, Matrix, MatrixMut, Patch};

use super::schedule::{Schedule, splits_by_channel};
use super::stage::Stage;
use super::tiles::Tile;
use super::{Band, Whole};
use crate::format::MAX_CHAIN;

pub struct Pipeline<'a> {
    isa: Isa,
    stages: &'a [Stage<'a>],
    schedule: &'a Schedule,
    tile: Tile<'a>,
    /// The rows that each stage has yet to compute.
    left: [Range<usize>; MAX_CHAIN],
    /// The channels that each stage computes.
    channels: [Range<usize>; MAX_CHAIN],
    rings: [&'a mut [u8]; MAX_CHAIN],
    scratch: &'a mut [u8],
}

impl Pipeline<'_> {
    pub fn run(
        isa: Isa,
        stages: &[Stage],
        schedule: &Schedule,
        mut tile: Tile,
        scratch: &mut [u8],
    ) {
        let (last, slice) = (stages.len() - 1, schedule.slice.unwrap_or(tile.channels.len()));
        for start in tile.channels.clone().step_by(slice) {
            let channels = start..tile.channels.end.min(start + slice);
            let [from, to] = [channels.start, channels.end]
                .map(|at| stages[last].bytes(at - tile.channels.start));
            let pixels = tile.pixels.reborrow().slice_columns(from..to);
            let part = Tile { image: tile.image, rows: tile.rows.clone(), channels, pixels };
            Pipeline::new(isa, stages, schedule, part, scratch).produce(last, usize::MAX);
        }
    }
}

impl<'a> Pipeline<'a> {
    fn new(
        isa: Isa,
        stages: &'a [Stage<'a>],
        schedule: &'a Schedule,
        tile: Tile<'a>,
        mut scratch: &'a mut [u8],
    ) -> Self {
        let rings = schedule
            .ring_bytes
            .map(|bytes| scratch.split_off_mut(..bytes).expect("the schedule fits"));
        let (mut left, mut channels) = ([const { 0..0 }; MAX_CHAIN], [const { 0..0 }; MAX_CHAIN]);
        let (mut rows, is_split) = (tile.rows.clone(), splits_by_channel(stages));
        for (index, stage) in stages.iter().enumerate().rev() {
            left[index] = rows.clone();
            channels[index] =
                if is_split { tile.channels.clone() } else { 0..stage.output.channels() };
            rows = if rows.is_empty() { rows } else { stage.rows_needed(rows) };
        }
        Self { isa, stages, schedule, tile, left, channels, rings, scratch }
    }

    /// Computes a stage's bands until it has every row before `end`.
    fn produce(&mut self, index: usize, end: usize) {
        let step = self.schedule.steps[index];
        while self.left[index].start < end.min(self.left[index].end) {
            let Range { start, end } = self.left[index];
            let rows = start..end.min((start - start % step).saturating_add(step));
            if index > 0 {
                self.produce(index - 1, self.stages[index].rows_needed(rows.clone()).end);
            }
            self.left[index].start = rows.end;
            self.compute(index, rows);
        }
    }

    fn compute(&mut self, index: usize, rows: Range<usize>) {
        let (stage, channels) = (&self.stages[index], self.channels[index].clone());
        let (earlier, later) = self.rings.split_at_mut(index);
        let input = match earlier.last() {
            None => stage.source(self.tile.image, channels.clone()),
            Some(ring) => {
                let (frame, held) = (stage.input_frame, self.schedule.held[index - 1]);
                let bytes = self.stages[index - 1].bytes(self.channels[index - 1].len());
                Image::ring(
                    Matrix::dense(ring, held * frame.width, bytes),
                    frame.height,
                    frame.width,
                    held,
                )
            }
        };
        let (width, held) = (stage.frame.width, self.schedule.held[index]);
        let (target, place) = match index + 1 == self.stages.len() {
            true => (self.tile.pixels.reborrow(), rows.start - self.tile.rows.start),
            false => (
                MatrixMut::dense(later[0], held * width, stage.bytes(channels.len())),
                rows.start % held,
            ),
        };
        let pixels = target.slice_rows(place * width..(place + rows.len()) * width);
        let output = Patch { pixels, width, first_row: rows.start, first_channel: channels.start };
        let layer = Whole { stage, image: self.tile.image };
        stage.banded().compute(Band { isa: self.isa, input, output, scratch: self.scratch, layer });
    }
}
