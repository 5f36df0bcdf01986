//! Scaled dot-product attention.

use dunnock_kernels::{self as kernels, THIN_ROWS};

use super::prelude::*;

record! {
    /// Mixes values by the softmax of `scale * queries * transpose(keys) + bias`, all in `F32`.
    ///
    /// Inputs: queries `[B, H, Q, D]`, keys `[B, G, K, D]` and values `[B, G, K, W]`, each with its first
    /// three axes in any order; an optional bias `[B, H, Q, K]`, whose first three axes broadcast. Each of
    /// the `G` heads serves `H / G` neighbouring ones. Extents: perhaps how many keys the first query
    /// sees; each later one then sees one more. Outputs: `[B, Q, H, W]`; perhaps the softmax, `[B, H, Q, K]`.
    pub struct Attention {
        /// For the queries, the keys and the values: the axes that hold the batch, the heads and the positions.
        pub axes: [[u32; 3]; 3],
        /// Multiplies the products.
        pub scale: f32,
        /// Whether a query from which every key is hidden gives zeros, instead of NaN.
        pub blind_gives_zero: bool,
    }
}

/// An operand, as a matrix for each sequence and head.
#[derive(Clone, Copy, Default)]
pub struct Heads {
    /// Of the batch, the heads and the positions.
    sizes: [u32; 3],
    strides: [u32; 3],
}

impl Heads {
    fn of(tensor: TensorInfo, axes: [u32; 3]) -> Result<Self, Fault> {
        let shape = tensor.of_type(DataType::F32)?.sizes::<4>()?;
        ensure!((0..3).all(|axis| axes.contains(&axis)), "its axes are not a permutation");
        let stride = |axis: u32| shape[axis as usize + 1..].iter().product::<usize>() as u32;
        Ok(Self { sizes: axes.map(|axis| shape[axis as usize] as u32), strides: axes.map(stride) })
    }

    fn sizes(&self) -> [usize; 3] {
        self.sizes.map(|size| size as usize)
    }

    /// The matrix that serves one of `heads` heads, in some sequence.
    fn matrix<'a>(
        &self,
        tensor: Tensor<'a>,
        [sequence, head]: [usize; 2],
        heads: usize,
    ) -> Matrix<'a, f32> {
        let [sequences, groups, positions] = self.sizes();
        if tensor.elements() == 0 {
            return Matrix::dense(&[], positions, tensor.channels());
        }
        let [by_sequence, by_head, by_position] = self.strides.map(|stride| stride as usize);
        let first = sequence % sequences * by_sequence + head / (heads / groups) * by_head;
        Matrix::new(&tensor.slice()[first..], positions, tensor.channels(), by_position)
    }
}

impl Operator for Attention {
    /// The four inputs, and the keys that the first query sees.
    type State = ([Heads; 4], Option<isize>);
    const OUTPUTS: usize = 2;

    fn prepare(&self, layer: &mut Preparation) -> Result<Self::State, Fault> {
        let mut operands = [Heads::default(); 4];
        for (index, axes) in self.axes.into_iter().enumerate() {
            operands[index] = Heads::of(layer.input(index)?, axes)?;
        }
        let [batch, heads, queries] = operands[0].sizes();
        let [sequences, groups, keys] = operands[1].sizes();
        let depth = layer.input(0)?.channels();
        let width = layer.input(2)?.channels();
        let is_grouped = groups > 0 && heads.is_multiple_of(groups) && batch == sequences;
        ensure!(is_grouped && operands[1].sizes == operands[2].sizes, SHAPES);
        ensure!(depth == layer.input(1)?.channels() && width > 0, SHAPES);
        let output = layer.output(0)?.of_type(DataType::F32)?;
        ensure!(output.sizes()? == [batch, queries, heads, width], SHAPES);
        if let Some(bias) = layer.optional(3)? {
            operands[3] = Heads::of(bias, [0, 1, 2])?;
            let mut sizes = operands[3].sizes().into_iter().zip([batch, heads, queries]);
            ensure!(
                sizes.all(|(own, all)| own == 1 || own == all) && bias.channels() == keys,
                SHAPES
            );
        }
        if layer.output_count() == 2 {
            let shares = layer.output(1)?.of_type(DataType::F32)?;
            ensure!(shares.sizes()? == [batch, heads, queries, keys], SHAPES);
        }
        let block = [queries.min(kernels::Attention::QUERIES), keys];
        let scratch = kernels::Attention::scratch_len(block, [depth, width]);
        layer.need_scratch(scratch.map(words).ok_or(Fault(SHAPES))?);
        let seen = (layer.extent_count() > 0).then(|| layer.extent(0)).transpose()?;
        Ok((operands, seen.map(|seen| seen.clamp(-(queries as i64), keys as i64) as isize)))
    }

    fn run(&self, &(operands, seen): &Self::State, context: &mut Context) -> Result<(), Fault> {
        let Context { isa, inputs, outputs: [output, shares, _], workers, .. } = context;
        let [batch, heads, queries] = operands[0].sizes();
        let width = output.channels();
        let blocks = queries.div_ceil(kernels::Attention::QUERIES);
        let block = queries.div_ceil(blocks);

        let output = MatrixMut::dense(output.slice::<f32>(), batch * queries, heads * width);
        let by_head =
            pieces(output, queries, false).flat_map(|sequence| pieces(sequence, width, true));
        let mut shares = (shares.elements() > 0).then(|| shares.matrix::<f32>());
        let items = by_head.enumerate().flat_map(|(index, head)| {
            let numbered = pieces(head, block, false).enumerate();
            numbered
                .map(move |(number, part)| ([index / heads, index % heads], number * block, part))
        });
        let items = items.map(|(head, first, output)| {
            let parts = shares.take().map(|rest| rest.split_rows(output.rows()));
            let own;
            (own, shares) = parts.unzip();
            (head, first, output, own)
        });

        workers.for_each(items, |(head, first, output, shares), scratch| {
            let rows = first..first + output.rows();
            let matrix = |index: usize| operands[index].matrix(inputs.get(index), head, heads);
            let bias = inputs.optional(3).map(|_| matrix(3));
            let attention = kernels::Attention {
                queries: matrix(0).slice_rows(rows.clone()),
                keys: matrix(1),
                values: matrix(2),
                scale: self.scale,
                bias: bias.map(|bias| if bias.rows() == 1 { bias } else { bias.slice_rows(rows) }),
                seen: seen.map(|seen| seen + first as isize),
                blind_gives_zero: self.blind_gives_zero,
                is_thin: queries <= THIN_ROWS,
            };
            attention.run(*isa, output, shares, scratch_as(scratch));
        });
        Ok(())
    }

    fn flops(&self, layer: &Operands) -> u64 {
        let count = || -> Result<u64, Fault> {
            let [_, _, keys] = Heads::of(layer.input(1)?, self.axes[1])?.sizes;
            let each = layer.input(0)?.elements() as u64 + layer.output(0)?.elements() as u64;
            Ok(each.saturating_mul(2 * u64::from(keys)))
        };
        count().unwrap_or(0)
    }
}
