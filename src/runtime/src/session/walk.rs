//! One run: the walk through a plan's steps.

use dunnock_kernels::Isa;
use dunnock_kernels::crew::Workers;

use super::{Observer, Step, arena, resize};
use crate::accelerator::Offload;
use crate::banded::Chain;
use crate::model::verify;
use crate::operator::{Context, Inputs, Operands};
use crate::plan::Sizes;
use crate::{Error, Fault, Model};

pub struct Walk<'a> {
    pub model: &'a Model<'a>,
    pub isa: Isa,
    pub dims: &'a mut [i64],
    pub blobs: &'a mut [u8],
    pub offload: Option<&'a mut dyn Offload>,
    /// Whether each step must be complete, and its outputs in `blobs`, before the next starts.
    pub observed: bool,
}

impl Walk<'_> {
    pub fn run(&mut self, workers: Workers, observer: &mut dyn Observer) -> Result<(), Error> {
        self.on_device(|device, sizes, blobs| device.begin(sizes, blobs))?;
        self.steps(workers, observer)?;
        self.on_device(|device, sizes, blobs| device.wait(sizes, blobs, false))
    }

    fn steps(&mut self, mut workers: Workers, observer: &mut dyn Observer) -> Result<(), Error> {
        let plan = self.model.plan();
        if !self.model.has_counts() {
            return plan.steps().try_for_each(|first| self.step(first, &mut workers, observer));
        }
        // Sizes change along the way, so each step is checked just before it runs.
        resize::reset_counts(plan, self.dims)?;
        let outcome = plan.steps().try_for_each(|first| {
            if verify::check_step(self.sizes(), first)?.scratch > self.model.demand().scratch {
                return Err(plan.blame(first, Fault("it needs more scratch than was planned")));
            }
            self.step(first, &mut workers, observer)
        });
        let outcome = outcome.and_then(|()| Ok(verify::check_ports(self.sizes())?));
        if outcome.is_err() {
            resize::reset_counts(plan, self.dims)?;
        }
        outcome
    }

    fn sizes(&self) -> Sizes<'_> {
        Sizes::new(self.model.plan(), self.dims)
    }

    fn describe(&self, first: usize) -> Step<'_> {
        let offload = self.offload.as_deref();
        Step { sizes: self.sizes(), blobs: self.blobs, isa: self.isa, offload, first }
    }

    /// Makes a call to the session's device, if it has one.
    fn on_device(
        &mut self,
        call: impl FnOnce(&mut dyn Offload, Sizes, &mut [u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(device) = self.offload.as_deref_mut() else { return Ok(()) };
        call(device, Sizes::new(self.model.plan(), self.dims), self.blobs)
    }

    fn step(
        &mut self,
        first: usize,
        workers: &mut Workers,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let plan = self.model.plan();
        let guard = plan.layers[first].guard;
        if plan.tensor(guard).is_ok_and(|guard| self.blobs[guard.offset as usize] == 0) {
            return Ok(());
        }
        let step = self.describe(first);
        log::trace!("{:?}: {} on {}", step.name(), step.kernel(), self.isa.name());
        observer.before(&step);
        if self.offload.as_ref().is_some_and(|device| device.kernel(first).is_some()) {
            self.on_device(|device, sizes, _| device.submit(sizes, first))?;
            if self.observed {
                self.on_device(|device, sizes, blobs| device.wait(sizes, blobs, true))?;
            }
        } else {
            self.on_device(|device, sizes, blobs| device.wait(sizes, blobs, false))?;
            self.execute(first, workers.reborrow()).map_err(|fault| plan.blame(first, fault))?;
            self.on_device(|device, sizes, blobs| device.publish(sizes, first, blobs))?;
        }
        observer.after(&self.describe(first));
        Ok(())
    }

    fn execute(&mut self, first: usize, workers: Workers) -> Result<(), Fault> {
        let plan = self.model.plan();
        let sizes = Sizes::new(plan, self.dims);
        let chained = plan.layers[first].chained as usize;
        let tail = plan.layer(first + chained)?;
        let (outputs, arena) = arena::carve(self.blobs, sizes, tail.outputs)?;
        if !tail.outputs.is_empty() && outputs.iter().all(|output| output.bytes == 0) {
            return Ok(());
        }
        let layer = Operands::new(&tail, sizes);
        let inputs = Inputs { layer, arena };
        let mut context = Context { isa: self.isa, layer, inputs, outputs, workers, count: None };
        if chained > 0 {
            return Chain::run(sizes, first, &mut context);
        }
        tail.op.operator().run(&mut context)?;
        let Some(count) = context.count else { return Ok(()) };
        let dim = tail.extents.first().ok_or(Fault("it has no dimension for its count"))?;
        resize::set_count(plan, self.dims, *dim, count)
    }
}
