//! A verified model, which any number of sessions share.

mod port;
pub(crate) mod verify;

pub use port::{Blank, ImageInput, Port};

use crate::format::{ALIGNMENT, DimKind, Header, checksum};
use crate::plan::{Plan, Sizes};
use crate::{Error, Fault};

/// A verified `.dnk` file, whose weights are used where they lie.
///
/// It never changes, and a clone shares the same bytes. `'a` is the life of borrowed bytes; a
/// model that maps or owns its bytes is a `Model<'static>`.
#[derive(Clone)]
pub struct Model<'a> {
    plan: Plan<'a>,
    demand: verify::Demand,
    has_counts: bool,
    /// Keeps the bytes alive if they are not borrowed.
    #[cfg(feature = "std")]
    pub(crate) owner: Option<std::sync::Arc<dyn crate::hosted::Owner>>,
}

impl<'a> Model<'a> {
    /// Verifies a model in memory, which must be aligned to 16 bytes; 64 is faster.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self, Error> {
        let plan = Plan::parse(bytes)?;
        verify::check_tables(&plan)?;
        Ok(Self {
            plan,
            demand: verify::check_sizes(Sizes::largest(&plan))?,
            has_counts: plan.dims.iter().any(|dim| dim.is(DimKind::Count)),
            #[cfg(feature = "std")]
            owner: None,
        })
    }

    /// The inputs, in the source model's order.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = Port<'_>> {
        self.plan.inputs.iter().map(|record| Port::new(&self.plan, record))
    }

    /// The outputs, in the source model's order.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = Port<'_>> {
        self.plan.outputs.iter().map(|record| Port::new(&self.plan, record))
    }

    /// The names of the classes or characters that the outputs score, if the model has them.
    pub fn labels(&self) -> impl Iterator<Item = &str> + Clone {
        str::from_utf8(self.plan.labels).unwrap_or_default().split_terminator('\n')
    }

    /// Whether a run depends on the runs before it.
    pub fn is_stateful(&self) -> bool {
        !self.plan.states.is_empty()
    }

    /// All the memory that a session with this many threads needs, at any input size in range
    /// and on any CPU backend: inputs, outputs, inner blobs, state and scratch.
    pub fn arena_bytes(&self, threads: usize) -> usize {
        let scratch = self.demand.scratch.saturating_mul(threads.max(1));
        (self.table_bytes() + self.blob_bytes()).saturating_add(scratch)
    }

    /// The size of the weights in the file.
    pub fn weight_bytes(&self) -> usize {
        self.plan.weights.len()
    }

    /// Reads the whole file and compares it with its checksum. Opening a model does not, since
    /// damaged weights give wrong results but cannot make a run unsafe.
    pub fn verify_checksum(&self) -> Result<(), Error> {
        let header: Header = bytemuck::pod_read_unaligned(&self.plan.file[..size_of::<Header>()]);
        let intact = header.checksum == checksum(self.plan.file);
        if intact { Ok(()) } else { Err(Fault("its checksum does not match").into()) }
    }

    /// The file's tables. Not part of the stable interface.
    #[doc(hidden)]
    pub fn plan(&self) -> &Plan<'_> {
        &self.plan
    }

    pub(crate) fn demand(&self) -> verify::Demand {
        self.demand
    }

    /// Whether some layer finds a size while it runs.
    pub(crate) fn has_counts(&self) -> bool {
        self.has_counts
    }

    /// Room for two copies of the dimension table, so that a failed resize changes nothing.
    pub(crate) fn table_bytes(&self) -> usize {
        (2 * self.plan.dims.len() * size_of::<i64>()).next_multiple_of(ALIGNMENT)
    }

    pub(crate) fn blob_bytes(&self) -> usize {
        self.plan.blob_bytes.next_multiple_of(ALIGNMENT)
    }
}

impl core::fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.debug_struct("Model")
            .field("layers", &self.plan.layers.len())
            .field("weight_bytes", &self.weight_bytes())
            .finish_non_exhaustive()
    }
}
