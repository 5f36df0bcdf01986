//! The product of two matrices that are both computed at run time.

record! {
    /// Multiplies f32 `a` `[.., M, K]` by `b` `[.., K, N]` into `[.., M, N]`. All three have one
    /// rank, and leading axes of size one are broadcast.
    pub struct MatMul {
        /// Whether `b` is stored as `[.., N, K]`.
        pub b_transposed: bool,
    }
}

impl crate::operator::Operator for MatMul {
    fn check(&self, _: &crate::operator::Operands) -> Result<usize, crate::Fault> {
        Err(crate::Fault("it has no kernel"))
    }
    fn run(&self, _: &mut crate::operator::Context) -> Result<(), crate::Fault> {
        Err(crate::Fault("it has no kernel"))
    }
}
