//! The positions of true elements.

use super::prelude::*;

record! {
    /// Lists the indices of the elements that are not zero, in row-major order.
    ///
    /// Input: `x` (`F32`, an integer type or `Bool`). Output: `[count, rank of x]` (`I64`). The
    /// layer sets `count`, whose bound must be at least the number of elements.
    pub struct NonZero {}
}

impl Operator for NonZero {
    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let (x, [capacity, rank]) =
            (layer.input(0)?, layer.output(0)?.of_type(DataType::I64)?.sizes()?);
        ensure!(rank == x.rank() && rank > 0, SHAPES);
        ensure!(capacity >= x.elements() || x.storage == crate::format::Storage::Weights, SHAPES);
        Ok(0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let (x, mut count) = (context.inputs.get(0)?, 0);
        let mut rows = context.outputs[0].matrix::<i64>().into_rows();
        for mut at in (0..x.elements()).filter(|&at| x.get(at).float() != 0.0) {
            let row = rows.next().ok_or(Fault("it found more items than were planned"))?;
            for (index, size) in row.iter_mut().zip(x.shape.iter()).rev() {
                (*index, at) = ((at % size) as i64, at / size);
            }
            count += 1;
        }
        context.count = (context.layer.extent_count() > 0).then_some(count);
        Ok(())
    }
}
