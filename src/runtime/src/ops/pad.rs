//! Borders around a tensor.

use super::prelude::*;
use core::ops::Range;

choice! {
    /// What [`Pad`] puts around `a b c`.
    pub enum PadMode {
        /// `v v | a b c | v v`.
        Constant = 0,
        /// `c b | a b c | b a`.
        Reflect = 1,
        /// `a a | a b c | c c`.
        Edge = 2,
        /// `b c | a b c | a b`.
        Wrap = 3,
        /// `b a | a b c | c b`.
        Symmetric = 4,
    }
}

record! {
    /// Adds elements before and after each axis. A negative amount crops, before any padding.
    ///
    /// Inputs: `x`, of any type; optionally the constant (one element of that type; if absent, zero,
    /// or the zero point of a quantised output). Extents: the amount before each axis.
    /// Output: the same type and rank; its shape gives the amounts after.
    pub struct Pad {
        /// What the new elements are.
        pub mode: PadMode,
    }
}

/// How one axis of the output is made.
struct Stretch {
    /// The input indices that are cropped from the front.
    skipped: usize,
    /// The output indices that hold the input.
    inside: Range<usize>,
}

impl Pad {
    fn stretch(
        layer: &Operands,
        x: &TensorInfo,
        output: &TensorInfo,
        axis: usize,
    ) -> Result<Stretch, Fault> {
        let (before, length) = (layer.extent(axis)?, output.shape[axis] as i64);
        let end = before.saturating_add(x.shape[axis] as i64).clamp(0, length);
        let skipped = before.saturating_neg().clamp(0, x.shape[axis] as i64) as usize;
        Ok(Stretch { skipped, inside: before.clamp(0, length) as usize..end as usize })
    }

    /// The index among `count` whose value belongs at `position`, which may lie outside them.
    fn source(&self, position: isize, count: isize) -> usize {
        (match self.mode {
            PadMode::Constant | PadMode::Edge => position.clamp(0, count - 1),
            PadMode::Wrap => position.rem_euclid(count),
            PadMode::Reflect => {
                count - 1 - (position.rem_euclid((2 * (count - 1)).max(1)) - (count - 1)).abs()
            }
            PadMode::Symmetric => {
                let phase = (position as i64).rem_euclid(2 * count as i64);
                phase.min(2 * count as i64 - 1 - phase) as isize
            }
        }) as usize
    }
}

impl Operator for Pad {
    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let x = layer.input(0)?;
        let output = layer.output(0)?.of_type(x.data_type)?;
        let fill = layer.optional(1)?.map(|fill| fill.of_type(x.data_type)).transpose()?;
        ensure!(x.rank() == output.rank() && fill.is_none_or(|fill| fill.elements() == 1), SHAPES);
        for axis in 0..x.rank() {
            let has_source = !Self::stretch(layer, &x, &output, axis)?.inside.is_empty();
            ensure!(
                has_source || self.mode == PadMode::Constant || output.bytes == 0,
                "it has nothing to repeat"
            );
        }
        Ok(0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let (x, output, isa) = (context.inputs.get(0)?, &mut context.outputs[0], context.isa);
        let (info, size) = (**output, x.data_type.size());
        if self.mode == PadMode::Constant {
            let zero = Scalar::Integer(info.quantization.map_or(0, |grid| grid.zero_point.into()));
            let mut fill = [0u64];
            context
                .inputs
                .optional(1)?
                .map_or(zero, |fill| fill.get(0))
                .write(x.data_type, bytemuck::bytes_of_mut(&mut fill));
            let everywhere = View { start: 0, strides: Strides::default() };
            copy(
                isa,
                &info.shape,
                size,
                (bytemuck::bytes_of(&fill), everywhere),
                (output.slice(), View::of(&info)),
            );
        }
        let (mut from, mut to, mut kept) = (View::of(&x), View::of(&info), x.shape);
        for axis in 0..x.rank() {
            let Stretch { skipped, inside } = Self::stretch(&context.layer, &x, &info, axis)?;
            (from, to, kept[axis]) =
                (from.skip(axis, skipped), to.skip(axis, inside.start), inside.len());
        }
        copy(isa, &kept, size, (x.slice(), from), (output.slice(), to));

        // Innermost first: each border then copies slabs whose own borders are complete.
        for axis in (0..x.rank()).rev().filter(|_| self.mode != PadMode::Constant) {
            let inside = Self::stretch(&context.layer, &x, &info, axis)?.inside;
            let [_, length, inner] = around_axis(&info, axis as u32)?;
            let slab = inner * size;
            for block in output.slice::<u8>().chunks_exact_mut(length * slab) {
                for index in (0..inside.start).chain(inside.end..length) {
                    let source = inside.start
                        + self
                            .source(index as isize - inside.start as isize, inside.len() as isize);
                    block.copy_within(source * slab..(source + 1) * slab, index * slab);
                }
            }
        }
        Ok(())
    }
}
