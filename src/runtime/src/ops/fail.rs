//! A branch that cannot run.

use super::prelude::*;

record! {
    /// Fails the run. The layer's name is the message, and its guard says when.
    ///
    /// Inputs and outputs: any; they are not touched.
    pub struct Fail {}
}

impl Operator for Fail {
    fn check(&self, _: &Operands) -> Result<usize, Fault> {
        Ok(0)
    }

    fn run(&self, _: &mut Context) -> Result<(), Fault> {
        Err(Fault("the inputs chose a branch that cannot run"))
    }
}
