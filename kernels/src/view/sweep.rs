//! Visits output pixels in groups that read the same taps.
//!
//! Padding is never stored or multiplied. The output is cut into regions (for a 3x3 window: the
//! interior, four edges and four corners) within which the same taps fall inside the image, and a
//! kernel walks only those. A transposed convolution is the same problem with one set of regions for
//! each phase of the stride, and steps that go backwards.

use core::ops::Range;

use crate::view::window::steps_inside;
use crate::{Image, Window};

/// Evenly spaced taps along one axis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Steps {
    pub count: usize,
    /// Input elements from one to the next.
    pub input: isize,
    /// Taps of the whole window, in row-major order, from one to the next.
    pub taps: usize,
}

/// The taps that the pixels of one region read, relative to the first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Walk {
    pub first_tap: usize,
    pub rows: Steps,
    pub columns: Steps,
    /// The row of taps at which a ring wraps round, and the elements by which the input then jumps.
    pub wrap: (usize, isize),
}

impl Walk {
    /// A single tap.
    pub const POINT: Self = {
        let one = Steps { count: 1, input: 0, taps: 1 };
        Self { first_tap: 0, rows: one, columns: one, wrap: (usize::MAX, 0) }
    };

    /// The input offset of a row of taps.
    #[inline(always)]
    pub fn row_offset(&self, row: usize) -> isize {
        row as isize * self.rows.input + if row >= self.wrap.0 { self.wrap.1 } else { 0 }
    }
}

/// Evenly spaced output pixels, all in one region: of one row, or of an image that is one column.
#[derive(Clone, Copy)]
pub struct Line<T> {
    /// Channel 0 of the first pixel's first tap.
    pub input: *const T,
    /// Input elements from one pixel to the next.
    pub input_step: usize,
    pub y: usize,
    /// The first pixel's column.
    pub x: usize,
    /// Output pixels from one to the next.
    pub spacing: usize,
    pub is_column: bool,
    pub count: usize,
}

impl<T> Line<T> {
    /// The row and column of one of its pixels.
    #[inline(always)]
    pub fn position(&self, pixel: usize) -> [usize; 2] {
        let along = pixel * self.spacing;
        if self.is_column { [self.y + along, self.x] } else { [self.y, self.x + along] }
    }
}

/// The taps of one output coordinate that fall inside the input.
#[derive(Clone, Copy, Default)]
struct Taps {
    first: usize,
    count: usize,
    /// The input coordinate that the first reads.
    source: usize,
}

struct Axis<'a> {
    window: &'a Window,
    index: usize,
    size: usize,
    transposed: bool,
    /// Outputs this far apart are the nearest that can share taps.
    period: usize,
    tap_step: usize,
    /// Input pixels between taps.
    distance: u32,
}

impl<'a> Axis<'a> {
    fn new(window: &'a Window, transposed: bool, index: usize, size: usize) -> Self {
        let stride = window.stride[index];
        let dilation = window.dilation[index];
        let (period, tap_step, distance) = if transposed {
            let common = gcd(stride as usize, dilation as usize) as u32;
            (stride as usize, (stride / common) as usize, dilation / common)
        } else {
            (1, 1, dilation)
        };
        Self { window, index, size, transposed, period, tap_step, distance }
    }

    /// Input pixels from one tap to the next.
    fn input_step(&self) -> isize {
        if self.transposed {
            (self.distance as isize).wrapping_neg()
        } else {
            self.distance as isize
        }
    }

    #[inline]
    fn taps(&self, output: usize) -> Taps {
        if self.transposed {
            return self.transposed_taps(output).unwrap_or_default();
        }
        let inside = self.window.taps_inside(self.index, output, self.size);
        if inside.is_empty() {
            return Taps::default();
        }
        let source = self.window.source(self.index, output, inside.start) as usize;
        Taps { first: inside.start, count: inside.len(), source }
    }

    /// Tap `t` of input `i` lands on output `i * stride + t * dilation - pad`.
    fn transposed_taps(&self, output: usize) -> Option<Taps> {
        let [kernel, stride, dilation, pad] =
            [self.window.kernel, self.window.stride, self.window.dilation, self.window.pad]
                .map(|pair| pair[self.index]);
        let reach = |tap: usize| output as i64 + i64::from(pad) - tap as i64 * i64::from(dilation);
        let first = (0..self.tap_step.min(kernel as usize))
            .find(|&tap| reach(tap) % i64::from(stride) == 0)?;
        let source = reach(first) / i64::from(stride);
        let in_phase = (kernel as usize - first).div_ceil(self.tap_step);
        // Later taps read earlier inputs, so count from the far end.
        let inside =
            steps_inside(self.size as i64 - 1 - source, self.distance, in_phase, self.size);
        (!inside.is_empty()).then(|| Taps {
            first: first + inside.start * self.tap_step,
            count: inside.len(),
            source: (source - inside.start as i64 * i64::from(self.distance)) as usize,
        })
    }

    /// Visits each longest run of outputs, `period` apart, that share taps: its start and length.
    fn runs(&self, outputs: Range<usize>, visit: &mut dyn FnMut(usize, usize, Taps)) {
        let interior = if self.transposed {
            0..0
        } else {
            self.window.interior(self.index, outputs.end, self.size)
        };
        for mut start in outputs.clone().take(self.period) {
            while start < outputs.end {
                let taps = self.taps(start);
                let mut length = if interior.contains(&start) { interior.end - start } else { 1 };
                let same = |other: Taps| (other.first, other.count) == (taps.first, taps.count);
                let after =
                    |length: usize| start.saturating_add(length.saturating_mul(self.period));
                while after(length) < outputs.end && same(self.taps(after(length))) {
                    length += 1;
                }
                visit(start, length, taps);
                start = after(length);
            }
        }
    }
}

/// The greatest common divisor.
pub fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Visits every pixel of `rows` x `width` once. Each tap of each line is a pixel stored in `input`.
pub fn sweep<T>(
    window: &Window,
    transposed: bool,
    input: &Image<T>,
    (rows, width): (Range<usize>, usize),
    visit: &mut dyn FnMut(&Walk, Line<T>),
) {
    assert!(
        ![window.kernel, window.stride, window.dilation].as_flattened().contains(&0),
        "the window is empty"
    );
    let vertical = Axis::new(window, transposed, 0, input.height());
    let horizontal = Axis::new(window, transposed, 1, input.width());
    let pixel_stride = input.pixels().stride();
    let row_stride = pixel_stride * input.width();
    let [row_step, column_step] =
        if transposed { [1, 1] } else { window.stride.map(|stride| stride as usize) };
    let kernel_width = window.kernel[1] as usize;

    // A step may overflow where it is never taken, hence the wrapping products.
    let steps = |axis: &Axis, count, elements: usize, taps: usize| Steps {
        count,
        input: axis.input_step().wrapping_mul(elements as isize),
        taps: axis.tap_step.wrapping_mul(taps),
    };
    vertical.runs(rows, &mut |first_y, height, down| {
        let reach = down.count.saturating_sub(1) * vertical.distance as usize;
        assert!(
            down.count == 0 || reach < input.held(),
            "the ring holds fewer rows than the window"
        );
        horizontal.runs(0..width, &mut |x, count, across| {
            let empty = down.count == 0 || across.count == 0;
            let mut walk = Walk {
                first_tap: down.first * kernel_width + across.first,
                rows: steps(
                    &vertical,
                    if empty { 0 } else { down.count },
                    row_stride,
                    kernel_width,
                ),
                columns: steps(&horizontal, across.count, pixel_stride, 1),
                ..Walk::POINT
            };
            let mut row = 0;
            while row < height {
                let place = if empty { 0 } else { input.place(down.source + row * row_step) };
                let room = if transposed { place } else { input.held().saturating_sub(place + 1) };
                walk.wrap = Walk::POINT.wrap;
                if reach > room {
                    let ring = (input.held() * row_stride) as isize;
                    walk.wrap = (
                        room / vertical.distance as usize + 1,
                        if transposed { ring } else { -ring },
                    );
                }
                let mut line = Line {
                    input: input
                        .pixels()
                        .as_ptr()
                        .wrapping_add(place * row_stride + across.source * pixel_stride),
                    input_step: column_step.wrapping_mul(pixel_stride),
                    y: first_y + row * vertical.period,
                    x,
                    spacing: horizontal.period,
                    is_column: width == 1 && !empty,
                    count,
                };
                if line.is_column {
                    // The line ends before another tap passes the end of the ring.
                    let distance = vertical.distance as usize;
                    let ahead = match (transposed, reach > room) {
                        (false, false) => room - reach,
                        (false, true) => room % distance,
                        (true, false) => input.held() - 1 - place,
                        (true, true) => 0,
                    };
                    line.count = (ahead / row_step + 1).min(height - row);
                    line.input_step = row_step.wrapping_mul(row_stride);
                    line.spacing = vertical.period;
                }
                row += if line.is_column { line.count } else { 1 };
                visit(&walk, line);
            }
        });
    });
}
