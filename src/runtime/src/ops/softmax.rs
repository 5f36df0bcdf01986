//! Softmax and its logarithm.

use super::prelude::*;

record! {
    /// Computes `e^x` over its sum along an axis.
    ///
    /// Input: `x` (`F32`). Output: like `x`.
    pub struct Softmax {
        /// The axis to sum along.
        pub axis: u32,
        /// Whether to give the logarithm.
        pub log: bool,
    }
}

/// Lines along an inner axis that are transposed into the scratch together.
const LINES: usize = 16;

impl Operator for Softmax {
    fn accepts(&self) -> Accepts {
        Accepts { strided: false, in_place: true }
    }

    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let x = layer.input(0)?.of_type(DataType::F32)?;
        check_alike(&x, &layer.output(0)?)?;
        let [_, length, _] = around_axis(&x, self.axis)?;
        Ok(if self.axis as usize + 1 == x.rank() { 0 } else { words(length.saturating_mul(LINES)) })
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let isa = context.isa;
        let soften = |rows: MatrixMut<f32>| {
            rows.into_rows().for_each(|row| math::softmax(isa, row, self.log))
        };
        if self.axis as usize + 1 == context.outputs[0].rank() {
            update_rows(context, &|_, rows| soften(rows.cast()));
            return Ok(());
        }
        let [_, length, inner] = around_axis(copy_unless_in_place(context), self.axis)?;
        for block in context.outputs[0].slice().chunks_exact_mut(length * inner) {
            for first in (0..inner).step_by(LINES) {
                let columns = MatrixMut::dense(block, length, inner)
                    .slice_columns(first..inner.min(first + LINES));
                let mut rows = MatrixMut::dense(
                    scratch_as(context.workers.scratch()),
                    columns.columns(),
                    length,
                );
                math::transpose(isa, columns.as_matrix(), rows.reborrow());
                soften(rows.reborrow());
                math::transpose(isa, rows.as_matrix(), columns);
            }
        }
        Ok(())
    }
}
