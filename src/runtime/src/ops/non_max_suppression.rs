//! Choosing the best of overlapping boxes.

record! {
    /// For each image and class, keeps boxes in order of score, except those that overlap a kept one.
    ///
    /// Inputs, all `F32`: `boxes [B, N, 4]`; `scores [B, C, N]`; optionally the intersection over
    /// union above which boxes overlap (one element; 0 if absent); optionally the score that a box
    /// must exceed (one element). Extent: the most boxes to keep for each image and class.
    /// Output: `[count, 3]` (`I64`), rows of image, class and box. The layer sets `count`, whose
    /// bound must be at least `B * C * min(N, extent)`.
    pub struct NonMaxSuppression {
        /// Whether a box is a centre and a size, not two opposite corners.
        pub centered: bool,
    }
}

pending!(NonMaxSuppression);
