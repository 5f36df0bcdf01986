//! A branch that cannot run.

record! {
    /// Fails the run. The layer's name is the message, and its guard says when.
    ///
    /// Inputs and outputs: any; they are not touched.
    pub struct Fail {}
}

pending!(Fail);
