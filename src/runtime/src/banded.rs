//! Layers that can compute a band of rows at a time.

use crate::Fault;
use crate::operator::Context;
use crate::plan::Sizes;

/// An operator that can compute part of its output.
pub trait Banded: Sync {}

pub(crate) struct Chain;

impl Chain {
    pub fn check(_: Sizes, _: usize) -> Result<usize, Fault> {
        Err(Fault("its layers cannot be chained"))
    }
    pub fn run(_: Sizes, _: usize, _: &mut Context) -> Result<(), Fault> {
        Err(Fault("its layers cannot be chained"))
    }
}
