//! Broadcasting as a copy.

use super::prelude::*;

record! {
    /// Repeats a tensor along axes of size 1, as NumPy broadcasts.
    ///
    /// Input: `x`, of any type. Output: the same type, in a shape that `x` broadcasts to.
    pub struct Expand {}
}

impl Operator for Expand {
    fn accepts(&self) -> Accepts {
        Accepts::STRIDED
    }

    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let x = layer.input(0)?;
        check_broadcast(&x, &layer.output(0)?.of_type(x.data_type)?).map(|()| 0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        expand_input(context, 0)
    }
}

/// Fills the output with the input at `index`, which broadcasts to it.
pub(super) fn expand_input(context: &mut Context, index: usize) -> Result<(), Fault> {
    let (x, output) = (context.inputs.get(index)?, &mut context.outputs[0]);
    let (shape, from, to) = (output.shape, View::broadcast(&x, output.rank()), View::of(output));
    copy(context.isa, &shape, x.data_type.size(), (x.slice(), from), (output.slice(), to));
    Ok(())
}
