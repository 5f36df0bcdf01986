//! Joining tensors.

use super::prelude::*;

record! {
    /// Joins tensors along an axis.
    ///
    /// Inputs: one or more, of any one type, with the same sizes on the other axes. Output: the whole.
    pub struct Concat {
        /// The axis to join along.
        pub axis: u32,
    }
}

impl Operator for Concat {
    fn accepts(&self) -> Accepts {
        Accepts::STRIDED
    }

    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let output = layer.output(0)?;
        let mut left = around_axis(&output, self.axis)?[1];
        for index in 0..layer.input_count() {
            let part = layer.input(index)?.of_type(output.data_type)?;
            check_other_axes(&part, &output, self.axis)?;
            left = left.checked_sub(part.shape[self.axis as usize]).ok_or(Fault(SHAPES))?;
        }
        ensure!(left == 0, SHAPES);
        Ok(0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let (output, axis) = (&mut context.outputs[0], self.axis as usize);
        let mut to = View::of(output);
        for index in 0..context.layer.input_count() {
            let part = context.inputs.get(index)?;
            copy(
                context.isa,
                &part.shape,
                part.data_type.size(),
                (part.slice(), View::of(&part)),
                (output.slice(), to),
            );
            to = to.skip(axis, part.shape[axis]);
        }
        Ok(())
    }
}
