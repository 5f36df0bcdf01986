//! The same elements under another shape.

use super::prelude::*;

record! {
    /// Copies a tensor, which costs nothing in place.
    ///
    /// Input: `x`, of any type. Output: the same type and number of elements.
    pub struct Reshape {}
}

impl Operator for Reshape {
    fn accepts(&self) -> Accepts {
        Accepts { strided: false, in_place: true }
    }

    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let x = layer.input(0)?;
        ensure!(layer.output(0)?.of_type(x.data_type)?.elements() == x.elements(), SHAPES);
        Ok(0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        if !context.inputs.in_place() {
            context.outputs[0].slice::<u8>().copy_from_slice(context.inputs.get(0)?.slice());
        }
        Ok(())
    }
}
