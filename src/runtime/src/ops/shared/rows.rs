//! Sharing the rows of an output among threads.

use dunnock_kernels::MatrixMut;
use dunnock_kernels::crew::Workers;

use crate::operator::Context;
use crate::tensor::TensorMut;

/// Cuts a matrix into pieces of `size` rows, or else columns. The last may be smaller.
pub fn pieces<T>(
    matrix: MatrixMut<T>,
    size: usize,
    by_columns: bool,
) -> impl Iterator<Item = MatrixMut<T>> {
    let length = if by_columns { matrix.columns() } else { matrix.rows() };
    let mut rest = Some(matrix);
    (0..length).step_by(size).filter_map(move |first| {
        let split = if by_columns { MatrixMut::split_columns } else { MatrixMut::split_rows };
        let (piece, later) = split(rest.take()?, size.min(length - first));
        rest = Some(later);
        Some(piece)
    })
}

/// Takes the number of the first of some rows, the rows, and a thread's scratch.
type RowWork<'a> = dyn Fn(usize, MatrixMut<u8>, &mut [u8]) + Sync + 'a;

/// Shares the rows of `output` among the workers, in multiples of `unit`.
pub fn share_rows(workers: &mut Workers, output: MatrixMut<u8>, unit: usize, work: &RowWork) {
    const BYTES_PER_THREAD: usize = 48 << 10;
    if workers.threads() == 1 {
        return work(0, output, workers.scratch());
    }
    let rows = output.rows();
    let worthwhile = rows * output.columns() / BYTES_PER_THREAD;
    let share = rows.div_ceil(worthwhile.clamp(1, workers.threads())).max(1).next_multiple_of(unit);
    let parts = pieces(output, share, false).enumerate();
    workers.for_each(parts, |(index, part), scratch| work(index * share, part, scratch));
}

/// Copies input 0 to output 0 unless it is there already, and has `work` change it a few rows at a
/// time, while they are in cache. The two must have one type and shape.
pub fn update_rows(context: &mut Context, work: &(dyn Fn(usize, MatrixMut<u8>) + Sync)) {
    const BLOCK_BYTES: usize = 8 << 10;
    let source = context.inputs.optional(0).map(|input| input.matrix::<u8>());
    share_rows(&mut context.workers, context.outputs[0].matrix(), 1, &|first, mut part, _| {
        let (rows, step) = (part.rows(), BLOCK_BYTES.div_ceil(part.columns()));
        for start in (0..rows).step_by(step) {
            let end = rows.min(start + step);
            let mut block = part.reborrow().slice_rows(start..end);
            if let Some(source) = source {
                block.copy_from(source.slice_rows(first + start..first + end));
            }
            work(first + start, block);
        }
    });
}

/// Copies input 0 to output 0, of the same type and shape, unless it is there already.
pub fn copy_unless_in_place<'a, 'b>(context: &'a mut Context<'b>) -> &'a mut TensorMut<'b> {
    update_rows(context, &|_, _| {});
    &mut context.outputs[0]
}
