//! The seam between a session and a device that runs some of its steps.
//!
//! The session's arena stays the place where inputs, outputs and state live, and where the CPU runs
//! the steps that the device declines. The device keeps its own memory, and the two meet only in the
//! calls of [`Offload`].

use crate::Error;
use crate::plan::Sizes;

/// A kind of device, such as CUDA. Only Dunnock's own backends implement it.
#[cfg(feature = "std")]
pub trait Accelerator: Sync {
    /// Prepares one session's share of the work on the device with this number.
    #[doc(hidden)]
    fn attach(&self, model: &crate::Model, device: u32) -> Result<Box<dyn Offload>, Error>;
}

/// One session's work on a device. `blobs` is that part of the session's arena.
pub trait Offload: Send + Sync {
    /// The device's kernel for a layer, or `None` if the CPU runs it. The layers of one step are
    /// all on the same side.
    fn kernel(&self, layer: usize) -> Option<&'static str>;

    /// Starts a run, and takes the inputs and state that the device reads.
    fn begin(&mut self, sizes: Sizes, blobs: &[u8]) -> Result<(), Error>;

    /// Queues the step that starts at layer `first`.
    fn submit(&mut self, sizes: Sizes, first: usize) -> Result<(), Error>;

    /// Runs the queued steps, and brings back the results that the CPU reads, or else `all` of them.
    fn wait(&mut self, sizes: Sizes, blobs: &mut [u8], all: bool) -> Result<(), Error>;

    /// Takes those results that the device reads from a step that the CPU has just run.
    fn publish(&mut self, sizes: Sizes, first: usize, blobs: &[u8]) -> Result<(), Error>;
}
