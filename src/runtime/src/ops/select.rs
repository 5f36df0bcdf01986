//! A choice between two tensors, element by element.

record! {
    /// Takes `yes` where `condition` holds and `no` elsewhere.
    ///
    /// Inputs: `condition` (`Bool`), `yes` and `no` (any one type), which all broadcast to the
    /// output's shape. Output: the type of `yes`.
    pub struct Where {}
}

pending!(Where);
