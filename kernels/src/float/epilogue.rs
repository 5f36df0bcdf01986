//! What a layer does to its sums before it stores them.

use core::ops::Range;

use crate::vector::lanes::{Body, Lanes};
use crate::{Activation, Element, Isa, Matrix, MatrixMut, activate};

/// The work fused into the end of a layer: `activation(sum + residual)`.
#[derive(Clone, Copy)]
pub struct Epilogue<'a, T> {
    /// Values to add to the first channels of each output pixel, or to all of them.
    pub residual: Option<Matrix<'a, T>>,
    /// The function to apply last.
    pub activation: Activation,
}

impl<T> Default for Epilogue<'_, T> {
    fn default() -> Self {
        Self { residual: None, activation: Activation::None }
    }
}

impl<T: Element> Epilogue<'_, T> {
    /// The same for some of its columns.
    #[inline]
    pub fn for_columns(self, columns: Range<usize>) -> Self {
        let residual = self.residual.map(|residual| {
            let held = residual.columns();
            residual.slice_columns(columns.start.min(held)..columns.end.min(held))
        });
        Self { residual, ..self }
    }

    /// Does the work as passes over `values`, for what a kernel did not do in registers.
    pub(crate) fn apply(self, isa: Isa, mut values: MatrixMut<T>) {
        if let Some(residual) = self.residual {
            T::dispatch(isa, AddResidual { residual, values: values.reborrow() });
        }
        activate(isa, self.activation, values);
    }
}

struct AddResidual<'a, T> {
    residual: Matrix<'a, T>,
    values: MatrixMut<'a, T>,
}

impl<T: Element> Body<T> for AddResidual<'_, T> {
    #[inline(always)]
    fn run<L: Lanes<T>>(self, lanes: L) {
        for (values, residual) in self.values.into_rows().zip(self.residual.iter_rows()) {
            for (values, residual) in values.chunks_mut(L::LANES).zip(residual.chunks(L::LANES)) {
                // SAFETY: each count is the length of its slice.
                unsafe {
                    let value = lanes.read_some(values.as_ptr(), values.len());
                    let sum = lanes.add(value, lanes.read_some(residual.as_ptr(), residual.len()));
                    lanes.write_some(values.as_mut_ptr(), values.len(), sum);
                }
            }
        }
    }
}

/// The activations that are cheap enough to compile into every tile.
#[derive(Clone, Copy)]
pub(crate) enum Finish {
    Nothing,
    Floor(f32),
    Clamp(f32, f32),
    HardSwish,
}

impl Finish {
    /// Divides `activation` into what is done in registers and what is left for a later pass.
    pub fn split(activation: Activation) -> (Self, Activation) {
        match activation {
            Activation::Clamp { min, max: f32::INFINITY } => (Self::Floor(min), Activation::None),
            Activation::Clamp { min, max } => (Self::Clamp(min, max), Activation::None),
            Activation::HardSwish => (Self::HardSwish, Activation::None),
            other => (Self::Nothing, other),
        }
    }

    /// Applies the function to a tile.
    #[inline(always)]
    pub fn apply<T, L: Lanes<T>>(self, lanes: L, tile: &mut [L::Vector]) {
        for x in tile {
            *x = match self {
                Self::Nothing => return,
                Self::Floor(min) => lanes.max(lanes.splat(min), *x),
                Self::Clamp(min, max) => {
                    lanes.min(lanes.splat(max), lanes.max(lanes.splat(min), *x))
                }
                Self::HardSwish => {
                    let ramp = lanes.mul_add(*x, lanes.splat(1.0 / 6.0), lanes.splat(0.5));
                    lanes.mul(*x, lanes.min(lanes.splat(1.0), lanes.max(lanes.splat(0.0), ramp)))
                }
            };
        }
    }

    /// Applies the function to each pixel of a tile, and writes it to its address.
    ///
    /// Each arm has its own stores, so that they issue between its arithmetic and not after it.
    ///
    /// # Safety
    /// Each address must have room for `count` values, or for `V` vectors if that is fewer.
    #[inline(always)]
    pub unsafe fn store<T, L: Lanes<T>, const R: usize, const V: usize>(
        self,
        lanes: L,
        tile: [[L::Vector; V]; R],
        targets: [*mut T; R],
        count: usize,
    ) {
        macro_rules! store {
            ($finish:expr) => {
                for (&(mut pixel), target) in tile.iter().zip(&targets) {
                    $finish.apply(lanes, &mut pixel);
                    for (vector, &value) in pixel.iter().enumerate() {
                        let done = vector * L::LANES;
                        // SAFETY: the caller's promise.
                        unsafe {
                            lanes.write_some(
                                target.wrapping_add(done),
                                count.saturating_sub(done),
                                value,
                            )
                        };
                    }
                }
            };
        }
        match self {
            Self::Nothing => store!(Self::Nothing),
            Self::Floor(min) => store!(Self::Floor(min)),
            Self::Clamp(min, max) => store!(Self::Clamp(min, max)),
            Self::HardSwish => store!(Self::HardSwish),
        }
    }
}
