//! Reading at indices that another tensor holds.
//!
//! Indices are `I32` or `I64`. A negative one counts from the end; one out of range fails the run.

record! {
    /// Takes whole slices along an axis.
    ///
    /// Inputs: `data [B.., P.., A, S..]` of any type, where `A` is `axis`; `indices [B.., I..]`.
    /// Output: `[B.., P.., I.., S..]`.
    pub struct Gather {
        /// The axis of `data` that the indices run along.
        pub axis: u32,
        /// The number of leading axes `B` that `data` and `indices` share.
        pub batch_axes: u32,
    }
}

record! {
    /// Takes single elements: `output[i, j, k] = data[i, indices[i, j, k], k]` for axis 1.
    ///
    /// Inputs: `data`, of any type; `indices`, of the same rank and no larger on the other axes.
    /// Output: the shape of `indices`.
    pub struct GatherElements {
        /// The axis of `data` that the indices run along.
        pub axis: u32,
    }
}

record! {
    /// Takes slices named by tuples of indices.
    ///
    /// Inputs: `data [B.., A1..Ak, S..]`, of any type; `indices [B.., I.., k]`.
    /// Output: `[B.., I.., S..]`.
    pub struct GatherNd {
        /// The number of leading axes `B` that `data` and `indices` share.
        pub batch_axes: u32,
    }
}

pending!(Gather);

pending!(GatherElements);

pending!(GatherNd);
