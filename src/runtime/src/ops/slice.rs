//! Regularly spaced parts of a tensor.

use super::prelude::*;

record! {
    /// Computes `output[i, ..] = x[start + i * step, ..]` on every axis.
    ///
    /// Input: `x`, of any type. Extents: the start of each axis, then the step of each axis. Starts
    /// count from the front, steps may be negative, and every index must lie inside `x`.
    /// Output: the same type and rank; its shape says how many elements to take.
    pub struct Slice {}
}

impl Slice {
    /// The elements of `x` that are taken.
    fn view(layer: &Operands) -> Result<View, Fault> {
        let x = layer.input(0)?;
        let (output, mut view) = (layer.output(0)?.of_type(x.data_type)?, View::of(&x));
        ensure!(output.rank() == x.rank(), SHAPES);
        for axis in (0..x.rank()).filter(|_| output.bytes > 0) {
            let (start, step) = (layer.extent(axis)?, layer.extent(x.rank() + axis)?);
            let last = start.saturating_add(step.saturating_mul(output.shape[axis] as i64 - 1));
            let inside = 0..x.shape[axis] as i64;
            ensure!(
                inside.contains(&start) && inside.contains(&last),
                "it reaches outside its input"
            );
            view = view.skip(axis, start as usize);
            view.strides[axis] = view.strides[axis].wrapping_mul(step as isize);
        }
        Ok(view)
    }
}

impl Operator for Slice {
    fn accepts(&self) -> Accepts {
        Accepts::STRIDED
    }

    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        Self::view(layer).map(|_| 0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let (x, output) = (context.inputs.get(0)?, &mut context.outputs[0]);
        let (shape, from, to) = (output.shape, Self::view(&context.layer)?, View::of(output));
        copy(context.isa, &shape, x.data_type.size(), (x.slice(), from), (output.slice(), to));
        Ok(())
    }
}
