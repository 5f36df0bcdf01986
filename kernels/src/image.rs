//! Images in NHWC order, whole or as a ring of their latest rows.

use core::ops::Range;

use crate::Matrix;

/// `height` x `width` pixels, each a row of a [`Matrix`] whose columns are the channels.
///
/// Only `held` image rows are stored, and row `y` lives in place `y % held`. A whole image holds all
/// its rows; a depth-first chain keeps just those that the next layer still needs.
#[derive(Clone, Copy)]
pub struct Image<'a, T> {
    pixels: Matrix<'a, T>,
    height: usize,
    width: usize,
    held: usize,
}

impl<'a, T> Image<'a, T> {
    /// A whole image. Panics unless there are `height * width` pixels.
    pub fn new(pixels: Matrix<'a, T>, height: usize, width: usize) -> Self {
        Self::ring(pixels, height, width, height)
    }

    /// An image of which `held` rows are stored. Panics unless there are `held * width` pixels.
    pub fn ring(pixels: Matrix<'a, T>, height: usize, width: usize, held: usize) -> Self {
        assert_eq!(held.checked_mul(width), Some(pixels.rows()), "the pixels are not whole rows");
        assert!(held > 0 || height == 0, "the image holds no row");
        Self { pixels, height, width, held }
    }

    /// The number of rows, stored or not.
    pub fn height(&self) -> usize {
        self.height
    }

    /// Pixels in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Values in a pixel.
    pub fn channels(&self) -> usize {
        self.pixels.columns()
    }

    /// The number of rows stored.
    pub fn held(&self) -> usize {
        self.held
    }

    /// The stored pixels.
    pub fn pixels(&self) -> Matrix<'a, T> {
        self.pixels
    }

    /// The place in which row `y` is stored.
    #[inline]
    pub fn place(&self, y: usize) -> usize {
        // Division is a library call on armv7, and whole images never need it.
        if y < self.held { y } else { y % self.held }
    }

    /// The pixels of row `y`.
    #[inline]
    pub fn row(&self, y: usize) -> Matrix<'a, T> {
        assert!(y < self.height, "row out of range");
        let first = self.place(y) * self.width;
        self.pixels.slice_rows(first..first + self.width)
    }

    /// The channels of one pixel.
    #[inline]
    pub fn pixel(&self, y: usize, x: usize) -> &'a [T] {
        self.row(y).row(x)
    }

    /// The same image with only some of its channels.
    pub fn slice_channels(self, channels: Range<usize>) -> Self {
        Self { pixels: self.pixels.slice_columns(channels), ..self }
    }
}
