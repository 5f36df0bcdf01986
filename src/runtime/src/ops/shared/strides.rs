//! Walking several tensors in step, whatever their strides. Transposing, slicing, broadcasting and
//! joining are all one [`copy`] between two views.

use dunnock_kernels::{Isa, Matrix, MatrixMut, math};

use crate::format::MAX_RANK;
use crate::tensor::TensorInfo;

/// The elements from one index to the next on each axis.
pub type Strides = [isize; MAX_RANK];

/// Where a tensor's elements lie in its bytes, counted in elements.
#[derive(Clone, Copy)]
pub struct View {
    /// The first element.
    pub start: usize,
    /// The steps from it.
    pub strides: Strides,
}

impl View {
    /// A whole tensor.
    pub fn of(tensor: &TensorInfo) -> Self {
        let (mut strides, mut step) = ([0; MAX_RANK], 1usize);
        for axis in (0..tensor.rank()).rev() {
            strides[axis] = step as isize;
            step = if axis + 1 == tensor.rank() {
                tensor.stride
            } else {
                step.wrapping_mul(tensor.shape[axis])
            };
        }
        Self { start: 0, strides }
    }

    /// A tensor as it broadcasts to `rank` axes.
    pub fn broadcast(tensor: &TensorInfo, rank: usize) -> Self {
        let (own, mut strides) = (Self::of(tensor).strides, [0; MAX_RANK]);
        for axis in (0..tensor.rank()).filter(|&axis| tensor.shape[axis] != 1) {
            strides[rank - tensor.rank() + axis] = own[axis];
        }
        Self { start: 0, strides }
    }

    /// The view that starts `count` indices further along an axis.
    pub fn skip(self, axis: usize, count: usize) -> Self {
        Self {
            start: self.start.wrapping_add_signed(self.strides[axis].wrapping_mul(count as isize)),
            ..self
        }
    }
}

/// An axis that `N` views share.
#[derive(Clone, Copy)]
pub struct Axis<const N: usize> {
    /// Its length.
    pub size: usize,
    /// Each view's stride.
    pub steps: [isize; N],
}

/// The index space of `N` views, in as few axes as describe it, innermost first.
pub struct Grid<const N: usize> {
    axes: [Axis<N>; MAX_RANK],
    rank: usize,
    starts: [usize; N],
}

impl<const N: usize> Grid<N> {
    /// Merges the axes of `shape` that every view steps through evenly.
    pub fn new(shape: &[usize], views: [View; N]) -> Self {
        let (mut axes, mut rank) = ([Axis { size: 1, steps: [0; N] }; MAX_RANK], 0);
        for (axis, &size) in shape.iter().enumerate().rev().filter(|(_, size)| **size != 1) {
            let steps = views.map(|view| view.strides[axis]);
            match axes[..rank].last_mut() {
                Some(inner)
                    if inner.steps.map(|step| step.wrapping_mul(inner.size as isize)) == steps =>
                {
                    inner.size *= size;
                }
                _ => (axes[rank], rank) = (Axis { size, steps }, rank + 1),
            }
        }
        Self { axes, rank, starts: views.map(|view| view.start) }
    }

    /// The innermost two axes.
    pub fn plane(&self) -> [Axis<N>; 2] {
        [self.axes[1], self.axes[0]]
    }

    /// Visits the start of each plane.
    pub fn for_each_plane(&self, visit: &mut dyn FnMut([usize; N])) {
        self.walk(self.rank, 2, self.starts, visit);
    }

    /// Visits each element, in row-major order.
    pub fn for_each(&self, visit: &mut dyn FnMut([usize; N])) {
        self.walk(self.rank, 0, self.starts, visit);
    }

    fn walk(
        &self,
        rank: usize,
        inner: usize,
        mut at: [usize; N],
        visit: &mut dyn FnMut([usize; N]),
    ) {
        if rank <= inner {
            return visit(at);
        }
        let Axis { size, steps } = self.axes[rank - 1];
        for _ in 0..size {
            if rank - 1 == inner {
                visit(at)
            } else {
                self.walk(rank - 1, inner, at, visit)
            }
            at = core::array::from_fn(|view| at[view].wrapping_add_signed(steps[view]));
        }
    }
}

/// Copies the elements of `shape`, of `size` bytes each, from one view to another.
pub fn copy(
    isa: Isa,
    shape: &[usize],
    size: usize,
    (source, from): (&[u8], View),
    (target, to): (&mut [u8], View),
) {
    if shape.contains(&0) {
        return;
    }
    let mut grid = Grid::new(shape, [from, to]);
    // A plane should hold the axis along which the source is contiguous, as well as the target's.
    if let Some(contiguous) = (2..grid.rank).find(|&axis| grid.axes[axis].steps[0] == 1) {
        grid.axes.swap(1, contiguous);
    }
    let [rows, columns] = grid.plane();
    grid.for_each_plane(&mut |[from, to]| match (rows.steps, columns.steps, size) {
        ([1, to_stride @ (0..)], [from_stride @ (0..), 1], 4) => {
            let (source, target): (&[f32], &mut [f32]) =
                (bytemuck::cast_slice(source), bytemuck::cast_slice_mut(target));
            let source =
                Matrix::new(&source[from..], columns.size, rows.size, from_stride as usize);
            math::transpose(
                isa,
                source,
                MatrixMut::new(&mut target[to..], rows.size, columns.size, to_stride as usize),
            );
        }
        ([1, 3], [plane @ (0..), 1], 1) if columns.size == 3 => {
            let planes = Matrix::new(&source[from..], 3, rows.size, plane as usize);
            math::planes_to_pixels(isa, planes, &mut target[to..].as_chunks_mut().0[..rows.size]);
        }
        (.., 1) => copy_plane::<1>(source, target, [from, to], rows, columns),
        (.., 2) => copy_plane::<2>(source, target, [from, to], rows, columns),
        (.., 4) => copy_plane::<4>(source, target, [from, to], rows, columns),
        _ => copy_plane::<8>(source, target, [from, to], rows, columns),
    });
}

fn copy_plane<const SIZE: usize>(
    source: &[u8],
    target: &mut [u8],
    start: [usize; 2],
    rows: Axis<2>,
    columns: Axis<2>,
) {
    let (source, target) = (source.as_chunks::<SIZE>().0, target.as_chunks_mut::<SIZE>().0);
    let advance = |[from, to]: [usize; 2], axis: Axis<2>, count: usize| {
        let [from_step, to_step] = axis.steps.map(|step| step * count as isize);
        [from.wrapping_add_signed(from_step), to.wrapping_add_signed(to_step)]
    };
    // Short runs are cheaper the other way round.
    let (rows, columns) =
        if columns.size <= 4 && rows.size > 4 { (columns, rows) } else { (rows, columns) };
    for row in 0..rows.size {
        let [from, to] = advance(start, rows, row);
        match columns.steps {
            [1, 1] => target[to..][..columns.size].copy_from_slice(&source[from..][..columns.size]),
            [0, 1] => target[to..][..columns.size].fill(source[from]),
            _ => (0..columns.size).for_each(|column| {
                let [from, to] = advance([from, to], columns, column);
                target[to] = source[from];
            }),
        }
    }
}
