//! A choice between two tensors, element by element.

use super::expand::expand_input;
use super::prelude::*;

record! {
    /// Takes `yes` where `condition` holds and `no` elsewhere.
    ///
    /// Inputs: `condition` (`Bool`), `yes` and `no` (any one type), which all broadcast to the
    /// output's shape. Output: the type of `yes`.
    pub struct Where {}
}

impl Operator for Where {
    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let output = layer.output(0)?;
        for (index, data_type) in
            [DataType::Bool, output.data_type, output.data_type].into_iter().enumerate()
        {
            check_broadcast(&layer.input(index)?.of_type(data_type)?, &output)?;
        }
        Ok(0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let operands = [context.inputs.get(0)?, context.inputs.get(1)?, context.inputs.get(2)?];
        // The two branches of an `If` meet like this.
        if let &[holds] = operands[0].slice::<u8>() {
            return expand_input(context, if holds != 0 { 1 } else { 2 });
        }
        let output = &mut context.outputs[0];
        let grid = Grid::new(
            &output.shape,
            operands.map(|operand| View::broadcast(&operand, output.rank())),
        );
        let mut position = 0;
        grid.for_each(&mut |at| {
            let chosen = if operands[0].slice::<u8>()[at[0]] != 0 { 1 } else { 2 };
            output.set(position, operands[chosen].get(at[chosen]));
            position += 1;
        });
        Ok(())
    }
}
