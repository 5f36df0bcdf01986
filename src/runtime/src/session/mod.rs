//! A session: one model, one arena, one run at a time.

mod arena;
mod observer;
mod options;
mod resize;
mod walk;

use dunnock_kernels::crew::Workers;
use dunnock_kernels::{FlushDenormals, Isa};

pub use observer::{Observer, Step};
pub use options::{Backend, Options};

use crate::accelerator::Offload;
use crate::format::{MAX_THREADS, PortRecord, REQUIRED_ALIGNMENT};
use crate::model::verify;
use crate::plan::Sizes;
use crate::tensor::{Tensor, TensorInfo};
use crate::{Element, Error, Executor, Frame, Model, Shape, Text};
use arena::Arena;
use walk::Walk;

/// Below this much work in a run, waking other threads costs more than they save.
const FLOPS_WORTH_THREADS: u64 = 2_000_000;

/// The memory and settings with which one thread runs a model.
///
/// Fill the inputs, call [`run`](Self::run), and read the outputs. A run leaves the inputs as they
/// were, and allocates nothing on one thread. A session keeps its model alive, and may move
/// between threads.
pub struct Session<'a> {
    /// Dropped before the model, by whose address a device knows the weights that it holds.
    #[cfg(feature = "std")]
    device: Option<options::Device>,
    model: Model<'a>,
    arena: Arena<'a>,
    isa: Isa,
    threads: usize,
    executor: Option<&'a dyn Executor>,
    #[cfg(feature = "std")]
    pool: Option<crate::hosted::Pool>,
    flops: u64,
}

impl<'a> Session<'a> {
    /// Makes a session with an arena of its own.
    #[cfg(feature = "std")]
    pub fn new(model: &Model<'a>, options: &Options<'a>) -> Result<Self, Error> {
        let needed = Self::arena_bytes(model, options)?;
        let map = memmap2::MmapMut::map_anon(needed).map_err(|_| Error::OutOfMemory { needed })?;
        Self::start(model, Arena::Owned(map), options)
    }

    /// Makes a session in the caller's memory: [`Model::arena_bytes`] of it, aligned to 16 bytes
    /// (64 is faster). Its contents do not matter.
    pub fn in_arena(
        model: &Model<'a>,
        arena: &'a mut [u8],
        options: &Options<'a>,
    ) -> Result<Self, Error> {
        let needed = Self::arena_bytes(model, options)?;
        if arena.len() < needed {
            return Err(Error::ArenaTooSmall { given: arena.len(), needed });
        }
        if !arena.as_ptr().addr().is_multiple_of(REQUIRED_ALIGNMENT) {
            return Err(Error::Misaligned { what: "arena", alignment: REQUIRED_ALIGNMENT });
        }
        Self::start(model, Arena::Borrowed(arena), options)
    }

    fn arena_bytes(model: &Model, options: &Options) -> Result<usize, Error> {
        if !(1..=MAX_THREADS).contains(&options.threads) {
            return Err(Error::Options { reason: "a session takes from 1 to 256 threads" });
        }
        Ok(model.arena_bytes(options.threads))
    }

    fn start(model: &Model<'a>, arena: Arena<'a>, options: &Options<'a>) -> Result<Self, Error> {
        let needs_pool = options.threads > 1 && options.executor.is_none();
        if needs_pool && cfg!(not(feature = "std")) {
            return Err(Error::Options { reason: "without std, threads need an executor" });
        }
        #[cfg(feature = "std")]
        let device = options.attach(model)?;
        let cpu = options.backend;
        #[cfg(feature = "std")]
        let cpu = if device.is_some() { Backend::Auto } else { cpu };
        let mut session = Self {
            #[cfg(feature = "std")]
            device,
            model: model.clone(),
            arena,
            isa: cpu.isa()?,
            threads: options.threads,
            executor: options.executor,
            #[cfg(feature = "std")]
            pool: needs_pool.then(|| crate::hosted::Pool::new(options.threads - 1)).transpose()?,
            flops: model.demand().flops,
        };
        let dims = session.arena.regions(model, options.threads).dims;
        dims.iter_mut().zip(model.plan().dims).for_each(|(value, dim)| *value = dim.value);
        session.reset();
        Ok(session)
    }

    /// The model that it runs.
    pub fn model(&self) -> &Model<'a> {
        &self.model
    }

    /// The backend that it runs on; never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        self.device().map_or(Backend::of(self.isa), |(backend, _)| backend)
    }

    /// The number of threads that it may use.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Sets the shape of every input, within the ranges that the model was converted for. Fill the
    /// inputs afterwards. It allocates nothing, and if it fails nothing has changed.
    pub fn resize(&mut self, shapes: &[&[usize]]) -> Result<(), Error> {
        let regions = self.arena.regions(&self.model, self.threads);
        resize::evaluate(&self.model, shapes, regions.spare_dims)?;
        if regions.spare_dims == regions.dims {
            return Ok(());
        }
        let refuse = |why: &dyn core::fmt::Display| Error::WrongShape {
            reason: Text::new(format_args!("the model cannot take this size: {why}")),
        };
        let demand = verify::check_sizes(Sizes::new(self.model.plan(), regions.spare_dims));
        let demand = demand.map_err(|error| refuse(&error))?;
        if demand.scratch > self.model.demand().scratch {
            return Err(refuse(&"it needs more scratch than was planned"));
        }
        regions.dims.copy_from_slice(regions.spare_dims);
        self.flops = demand.flops;
        Ok(())
    }

    /// Puts a stateful model back as it was before its first run.
    pub fn reset(&mut self) {
        let plan = self.model.plan();
        let regions = self.arena.regions(&self.model, self.threads);
        let sizes = Sizes::new(plan, regions.dims);
        for state in plan.states {
            if let (Ok(blob), Ok(initial)) =
                (sizes.tensor(state.tensor), sizes.tensor(state.initial))
            {
                regions.blobs[blob.offset..][..blob.bytes].copy_from_slice(plan.weights(&initial));
            }
        }
    }

    /// An input's current shape.
    pub fn input_shape(&self, index: usize) -> Result<Shape, Error> {
        Ok(self.port("input", self.model.plan().inputs, index)?.shape)
    }

    /// An output's current shape. One that depends on the data is known after a run.
    pub fn output_shape(&self, index: usize) -> Result<Shape, Error> {
        Ok(self.port("output", self.model.plan().outputs, index)?.shape)
    }

    /// An input's elements, to fill in row-major order.
    pub fn input_mut<T: Element>(&mut self, index: usize) -> Result<&mut [T], Error> {
        self.check_type::<T>("input", self.model.plan().inputs, index)?;
        Ok(bytemuck::cast_slice_mut(self.input_bytes_mut(index)?))
    }

    /// An input's bytes, whatever its type.
    pub fn input_bytes_mut(&mut self, index: usize) -> Result<&mut [u8], Error> {
        let info = self.port("input", self.model.plan().inputs, index)?;
        Ok(&mut self.arena.regions(&self.model, self.threads).blobs[info.offset..][..info.bytes])
    }

    /// Crops, resizes and normalises a frame into an input at its current shape, as
    /// [`Port::image`](crate::Port::image) says. It allocates nothing.
    pub fn set_frame(&mut self, index: usize, frame: &Frame) -> Result<(), Error> {
        let plan = self.model.plan();
        let info = self.port("input", plan.inputs, index)?;
        let blobs = self.arena.regions(&self.model, self.threads).blobs;
        let port = crate::Port::new(plan, &plan.inputs[index]);
        frame.write(self.isa, port, info.shape, &mut blobs[info.offset..][..info.bytes])
    }

    /// An output's elements, in row-major order.
    pub fn output<T: Element>(&self, index: usize) -> Result<&[T], Error> {
        let info = self.check_type::<T>("output", self.model.plan().outputs, index)?;
        Ok(Tensor::new(info, self.output_bytes(index)?).slice())
    }

    /// An output's bytes, whatever its type.
    pub fn output_bytes(&self, index: usize) -> Result<&[u8], Error> {
        let info = self.port("output", self.model.plan().outputs, index)?;
        Ok(&self.arena.read(&self.model).1[info.offset..][..info.bytes])
    }

    /// Computes the outputs from the inputs.
    pub fn run(&mut self) -> Result<(), Error> {
        self.walk(&mut (), false)
    }

    /// Like [`run`](Self::run), and calls `observer` before and after each step.
    pub fn run_observed(&mut self, observer: &mut dyn Observer) -> Result<(), Error> {
        self.walk(observer, true)
    }

    fn walk(&mut self, observer: &mut dyn Observer, observed: bool) -> Result<(), Error> {
        let _flush = FlushDenormals::new();
        let executor = self.executor;
        #[cfg(feature = "std")]
        let executor = executor.or(self.pool.as_ref().map(|pool| pool as &dyn Executor));
        let executor = executor.filter(|_| self.threads > 1 && self.flops >= FLOPS_WORTH_THREADS);

        let threads = if executor.is_some() { self.threads } else { 1 };
        let arena::Regions { dims, blobs, scratch, .. } = self.arena.regions(&self.model, threads);
        #[cfg(feature = "std")]
        let offload = self.device.as_mut().map(|(_, offload)| &mut **offload as &mut dyn Offload);
        #[cfg(not(feature = "std"))]
        let offload = None;
        let mut walk = Walk { model: &self.model, isa: self.isa, dims, blobs, offload, observed };
        let Some(executor) = executor else { return walk.run(Workers::alone(scratch), observer) };
        let mut outcome = Err(Error::Options { reason: "the executor did not call `lead`" });
        Workers::enlist(executor, threads, scratch, &mut |workers| {
            outcome = walk.run(workers, observer);
        });
        outcome
    }

    /// Describes the steps of a run at the current sizes, without running them.
    pub fn steps(&self) -> impl Iterator<Item = Step<'_>> {
        let (dims, blobs) = self.arena.read(&self.model);
        let sizes = Sizes::new(self.model.plan(), dims);
        let offload = self.device().map(|(_, offload)| offload);
        sizes.plan().steps().map(move |first| Step { sizes, blobs, isa: self.isa, offload, first })
    }

    fn device(&self) -> Option<(Backend, &dyn Offload)> {
        #[cfg(feature = "std")]
        if let Some((backend, offload)) = &self.device {
            return Some((*backend, &**offload));
        }
        None
    }

    fn port(
        &self,
        what: &'static str,
        ports: &[PortRecord],
        index: usize,
    ) -> Result<TensorInfo, Error> {
        let port = ports.get(index).ok_or(Error::NoSuchPort { what, index, count: ports.len() })?;
        Ok(Sizes::new(self.model.plan(), self.arena.read(&self.model).0).tensor(port.tensor)?)
    }

    fn check_type<T: Element>(
        &self,
        what: &'static str,
        ports: &[PortRecord],
        index: usize,
    ) -> Result<TensorInfo, Error> {
        let info = self.port(what, ports, index)?;
        if info.data_type.is::<T>() {
            return Ok(info);
        }
        let name = Text::new(self.model.plan().text(ports[index].name));
        Err(Error::WrongType { name, found: info.data_type, requested: T::DATA_TYPE })
    }
}

impl core::fmt::Debug for Session<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.debug_struct("Session")
            .field("backend", &self.backend())
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
