//! Sizes as data.

use super::prelude::*;

record! {
    /// Writes its extents into a tensor.
    ///
    /// No inputs. Extents: one for each element. Output: `I32` or `I64`, of any shape.
    pub struct Extents {}
}

impl Operator for Extents {
    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        ensure!(check_indices(layer.output(0)?)?.elements() == layer.extent_count(), SHAPES);
        Ok(0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        for index in 0..context.layer.extent_count() {
            context.outputs[0].set(index, Scalar::Integer(context.layer.extent(index)?));
        }
        Ok(())
    }
}
