//! Choosing the height of each stage's bands, and with that the size of the rings between them.

use dunnock_kernels::Window;

use super::stage::Stage;
use crate::format::{ALIGNMENT, MAX_CHAIN};

/// Pixels that share one pass over a layer's weights.
const BAND_PIXELS: usize = 56;
/// The same in a chain that runs a slice of channels at a time, whose rings are narrow.
const SLICED_BAND_PIXELS: usize = 224;
/// The bytes of a pixel in such a slice.
const SLICE_BYTES: usize = 256;
/// The output of a channelwise layer that pays for a call.
const BAND_BYTES: usize = 8 << 10;

/// Whether each channel of the first stage's output passes through the others by itself.
pub fn splits_by_channel(stages: &[Stage]) -> bool {
    stages[1..].iter().all(|stage| stage.reach.channelwise)
}

pub struct Schedule {
    /// The channels that go through the whole chain together, if that is not all of them.
    pub slice: Option<usize>,
    /// The rows of each stage's bands, which start at multiples of it.
    pub steps: [usize; MAX_CHAIN],
    /// The rows held of each stage's output: whole bands, so that none wraps round.
    pub held: [usize; MAX_CHAIN],
    /// The bytes of each of those rings.
    pub ring_bytes: [usize; MAX_CHAIN],
    /// The rings and the operators' own scratch.
    pub bytes: usize,
}

impl Schedule {
    /// The fastest schedule that fits in `room`, or else the thinnest.
    pub fn fitting(stages: &[Stage], room: usize) -> Self {
        let mut schedules = (0..4).map(|halvings| Self::new(stages, halvings));
        schedules.find(|schedule| schedule.bytes <= room).unwrap_or_else(|| Self::thinnest(stages))
    }

    /// Bands of one row.
    pub fn thinnest(stages: &[Stage]) -> Self {
        Self::new(stages, usize::BITS - 1)
    }

    fn new(stages: &[Stage], halvings: u32) -> Self {
        let (head, last) = (&stages[0], stages.len() - 1);
        let slice = SLICE_BYTES / head.bytes(1);
        let is_sliced = last > 0 && splits_by_channel(stages) && head.output.channels() > slice;
        let slice = is_sliced.then_some(slice);
        let row_bytes = |stage: &Stage| {
            stage.frame.width * stage.bytes(slice.unwrap_or(stage.output.channels()))
        };

        let mut schedule =
            Self { slice, steps: [usize::MAX; _], held: [0; _], ring_bytes: [0; _], bytes: 0 };
        for (step, stage) in schedule.steps.iter_mut().zip(stages).filter(|_| last > 0) {
            let pixels = if is_sliced { SLICED_BAND_PIXELS } else { BAND_PIXELS };
            let rows = match stage.reach.channelwise || stage.weight_bytes == 0 {
                true => (BAND_BYTES >> halvings).div_ceil(row_bytes(stage).max(1)),
                false => (pixels >> halvings).div_ceil(stage.frame.width.max(1)),
            };
            // Even bands, so that the last is not a sliver.
            let bands = stage.frame.height.div_ceil(rows.max(1)).max(1);
            *step = stage.frame.height.div_ceil(bands).max(1);
        }
        for (index, [writer, reader]) in stages.array_windows().enumerate() {
            let (made, taken) = (schedule.steps[index], schedule.steps[index + 1]);
            let (span, stride) = reader.reach.rows_read();
            let is_in_step =
                reader.reach.window == Some(Window::POINT) && taken.is_multiple_of(made);
            let overshoot = if is_in_step { 0 } else { made - 1 };
            let needed =
                (taken - 1).saturating_mul(stride).saturating_add(span).saturating_add(overshoot);
            let height = writer.frame.height;
            schedule.held[index] = needed.min(height).next_multiple_of(made).min(height);
            schedule.ring_bytes[index] =
                (schedule.held[index] * row_bytes(writer)).next_multiple_of(ALIGNMENT);
        }
        let own = stages.iter().map(|stage| stage.scratch).max().unwrap_or(0);
        schedule.bytes = schedule.ring_bytes.into_iter().fold(own, usize::saturating_add);
        schedule
    }
}
