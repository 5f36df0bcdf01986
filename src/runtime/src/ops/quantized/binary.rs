//! Integer addition and multiplication.

use dunnock_kernels::int8::Mix;

use super::prelude::*;
use crate::banded::fits_beside;

record! {
    /// Adds or multiplies two `I8` tensors.
    ///
    /// Inputs: `a`, shaped as the output; `b`, likewise, or with one pixel for each image, or one in
    /// all. It may have one channel in place of all.
    pub struct QuantizedBinary {
        /// The arithmetic.
        pub mix: Mix,
    }
}

impl Operator for QuantizedBinary {
    fn accepts(&self) -> Accepts {
        Accepts::STRIDED
    }

    fn check(&self, layer: &Operands) -> Result<usize, Fault> {
        let (b, output) =
            (layer.input(1)?.of_type(DataType::I8)?, layer.output(0)?.of_type(DataType::I8)?);
        ensure!((1..=30).contains(&self.mix.shift), "its shift is out of range");
        ensure!(output.rank() > 0 && fits_beside(&b, &output), SHAPES);
        check_alike(&layer.input(0)?, &output).map(|()| 0)
    }

    fn run(&self, context: &mut Context) -> Result<(), Fault> {
        Chain::run_lone(*self, context)
    }

    fn flops(&self, layer: &Operands) -> u64 {
        layer.output(0).map_or(0, |output| output.elements() as u64)
    }

    fn banded(&self) -> Option<&dyn Banded> {
        Some(self)
    }
}

impl Banded for QuantizedBinary {
    fn reach(&self, _: usize, _: usize) -> Reach {
        Reach::ELEMENT
    }

    fn compute(&self, band: Band) {
        let (isa, layer) = (band.isa, band.layer);
        band.for_each_row(|a, output| {
            let output = output.cast::<i8>();
            self.mix.run(
                isa,
                a.cast(),
                layer.beside(1, &output).expect("`check` found it"),
                output.pixels,
            );
        });
    }
}
