//! Reordering axes.

use super::prelude::*;
use crate::format::MAX_RANK;

record! {
    /// Reorders the axes of a tensor.
    ///
    /// Input: `x`, of any type. Output: its axis `i` is axis `permutation[i]` of `x`.
    pub struct Transpose {
        /// The input axis of each output axis. Entries beyond the rank are ignored.
        pub permutation: [u32; MAX_RANK],
    }
}

impl Transpose {
    /// Whether it turns `[N, C, H, W]` into `[N, H, W, C]`, and so can start a chain.
    pub fn makes_channels_last(&self) -> bool {
        self.permutation[..4] == [0, 2, 3, 1]
    }

    /// The elements of `x`, in the order of the output's axes.
    fn view(&self, x: &TensorInfo) -> View {
        let (own, mut view) = (View::of(x).strides, View::of(x));
        (0..x.rank()).for_each(|axis| view.strides[axis] = own[self.permutation[axis] as usize]);
        view
    }
}

impl Operator for Transpose {
    fn accepts(&self) -> Accepts {
        Accepts::STRIDED
    }

    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let x = layer.input(0)?;
        let (output, axes) =
            (layer.output(0)?.of_type(x.data_type)?, &self.permutation[..x.rank()]);
        ensure!(
            (0..x.rank() as u32).all(|axis| axes.contains(&axis)),
            "its axes are not a permutation"
        );
        ensure!(axes.iter().map(|&axis| &x.shape[axis as usize]).eq(output.shape.iter()), SHAPES);
        Ok(0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        let (x, output) = (context.inputs.get(0)?, &mut context.outputs[0]);
        let (shape, to) = (output.shape, View::of(output));
        copy(
            context.isa,
            &shape,
            x.data_type.size(),
            (x.slice(), self.view(&x)),
            (output.slice(), to),
        );
        Ok(())
    }

    fn banded(&self) -> Option<&dyn Banded> {
        self.makes_channels_last().then_some(self)
    }
}

impl Banded for Transpose {
    fn reach(&self, _: usize, _: usize) -> Reach {
        Reach { window: None, channelwise: false }
    }

    fn compute(&self, Band { isa, output, layer, .. }: Band) {
        let x = layer.operand(0).expect("it starts its chain");
        let (size, rows) = (x.data_type.size(), output.rows());
        let channels = output.pixels.columns() / size;
        let from =
            self.view(x).skip(0, layer.image).skip(1, rows.start).skip(3, output.first_channel);
        let shape = crate::Shape::new(&[1, rows.len(), output.width, channels]).unwrap_or_default();
        let to = View::of(&TensorInfo::dense(x.data_type, shape));
        let ring = output.pixels.into_slice().expect("rings are dense");
        copy(isa, &shape, size, (x.slice(), from), (ring, to));
    }
}
