//! Channel shuffle.

use super::prelude::*;

record! {
    /// Takes a channel from each input in turn: `output[.., c * K + k] = inputs[k][.., c]`.
    ///
    /// Inputs: `K` tensors `[.., C]` of one type and shape. Output: `[.., C * K]`.
    pub struct Interleave {}
}

impl Operator for Interleave {
    fn accepts(&self) -> Accepts {
        Accepts::STRIDED
    }

    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let (first, output) = (layer.input(0)?, layer.output(0)?);
        (1..layer.input_count()).try_for_each(|index| check_alike(&layer.input(index)?, &first))?;
        check_other_axes(
            &first,
            &output.of_type(first.data_type)?,
            first.rank().wrapping_sub(1) as u32,
        )?;
        ensure!(
            first.channels().checked_mul(layer.input_count()) == Some(output.channels()),
            SHAPES
        );
        Ok(0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let (count, output, isa) =
            (context.layer.input_count(), &mut context.outputs[0], context.isa);
        if count == 2 && output.data_type.size() == 4 {
            let halves = [context.inputs.get(0)?.matrix(), context.inputs.get(1)?.matrix()];
            share_rows(&mut context.workers, output.matrix(), 1, &|first, part, _| {
                math::interleave(
                    isa,
                    halves.map(|half| half.slice_rows(first..first + part.rows())),
                    part.cast(),
                );
            });
            return Ok(());
        }
        let mut to = View::of(output);
        to.strides[output.rank() - 1] = count as isize;
        for start in 0..count {
            let x = context.inputs.get(start)?;
            copy(
                isa,
                &x.shape,
                x.data_type.size(),
                (x.slice(), View::of(&x)),
                (output.slice(), View { start, ..to }),
            );
        }
        Ok(())
    }
}
