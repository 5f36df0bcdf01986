//! The product of two matrices that are both computed at run time.

use super::prelude::*;
use dunnock_kernels::{matmul, matmul_scratch_len};

record! {
    /// Multiplies f32 `a` `[.., M, K]` by `b` `[.., K, N]` into `[.., M, N]`. All three have one
    /// rank, and leading axes of size one are broadcast.
    pub struct MatMul {
        /// Whether `b` is stored as `[.., N, K]`.
        pub b_transposed: bool,
    }
}

impl Operator for MatMul {
    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let [a, b, output] = [layer.input(0)?, layer.input(1)?, layer.output(0)?];
        ensure!([a, b, output].iter().all(|tensor| tensor.data_type == DataType::F32), TYPES);
        ensure!(
            output.rank() >= 2 && a.rank() == output.rank() && b.rank() == output.rank(),
            SHAPES
        );
        let outer = output.rank() - 2;
        let (rows, depth, columns) = (output.shape[outer], a.channels(), output.channels());
        let right = if self.b_transposed { [columns, depth] } else { [depth, columns] };
        let broadcasts =
            |axis: usize| [a, b].iter().all(|x| [1, output.shape[axis]].contains(&x.shape[axis]));
        ensure!(
            a.shape[outer] == rows && b.shape[outer..] == right && (0..outer).all(broadcasts),
            SHAPES
        );
        matmul_scratch_len(depth).map(words).ok_or(Fault(SHAPES))
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let (a, b, isa) = (context.inputs.get(0)?, context.inputs.get(1)?, context.isa);
        let (shape, outer) = (context.outputs[0].shape, a.rank() - 2);
        let rows = shape[outer];
        // The matrix of `x` that goes with one of the output.
        let operand = |x: &Tensor<'_>, mut index: usize| {
            let (view, mut start) = (View::broadcast(x, x.rank()), 0);
            for axis in (0..outer).rev() {
                start += index % shape[axis] * view.strides[axis] as usize;
                index /= shape[axis];
            }
            start
        };
        share_rows(
            &mut context.workers,
            context.outputs[0].matrix(),
            1,
            &|first, part, scratch| {
                let (mut rest, mut row) = (part.cast::<f32>(), first);
                while rest.rows() > 0 {
                    let (index, skipped) = (row / rows, row % rows);
                    let count = rest.rows().min(rows - skipped);
                    let (these, later) = rest.split_rows(count);
                    let left = Matrix::dense(
                        &a.slice()[operand(&a, index) + skipped * a.channels()..],
                        count,
                        a.channels(),
                    );
                    let right = Matrix::dense(
                        &b.slice()[operand(&b, index)..],
                        b.shape[outer],
                        b.channels(),
                    );
                    matmul(isa, left, right, self.b_transposed, these, scratch_as(scratch));
                    (rest, row) = (later, row + count);
                }
            },
        );
        Ok(())
    }

    fn flops(&self, layer: &Operands) -> u64 {
        let sizes = layer.input(0).ok().zip(layer.output(0).ok());
        sizes.map_or(0, |(a, output)| 2 * a.channels() as u64 * output.elements() as u64)
    }
}
