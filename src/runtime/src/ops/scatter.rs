//! Writing at indices that another tensor holds.
//!
//! Indices are `I32` or `I64`. A negative one counts from the end; one out of range fails the run.
//! Updates apply in row-major order.

choice! {
    /// How an update meets the element that is already there.
    pub enum Update {
        /// It replaces it. This takes any type; the others take `F32` and integers.
        Replace = 0,
        /// Their sum.
        Add = 1,
        /// Their product.
        Mul = 2,
        /// The smaller.
        Min = 3,
        /// The larger.
        Max = 4,
    }
}

record! {
    /// Copies `data`, then updates single elements: `output[i, indices[i, j, k], k]` with
    /// `updates[i, j, k]` for axis 1.
    ///
    /// Inputs: `data`; `indices`, of the same rank and no larger on the other axes; `updates`, of the
    /// shape of `indices`. Output: like `data`.
    pub struct ScatterElements {
        /// The axis of `data` that the indices run along.
        pub axis: u32,
        /// How updates apply.
        pub update: Update,
    }
}

record! {
    /// Copies `data`, then updates slices named by tuples of indices.
    ///
    /// Inputs: `data [A1..Ak, S..]`; `indices [I.., k]`; `updates [I.., S..]`. Output: like `data`.
    pub struct ScatterNd {
        /// How updates apply.
        pub update: Update,
    }
}

pending!(ScatterElements);

pending!(ScatterNd);
