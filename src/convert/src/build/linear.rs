//! Matrix products, and the recurrent layers that repeat one.

use dunnock_kernels::Window;
use dunnock_runtime::DataType;
use dunnock_runtime::ops::{Conv, MatMul};

use super::{Builder, Sizes, agree, broadcast};
use crate::Result;
use crate::dim::Dim;
use crate::graph::{Kind, Value};

impl Builder {
    /// `x [.., I]` times the transpose of `weights [O, I]`, plus `bias [O]`.
    pub fn fully_connected(
        &mut self,
        x: Value,
        weights: Value,
        bias: Option<Value>,
    ) -> Result<Value> {
        let [outputs, inputs] = self.dims_of_rank(weights)?;
        let mut shape = self.dims(x);
        ensure!(
            shape.pop().is_some_and(|last| agree(&last, &inputs).is_some()),
            "an input of {} does not suit {inputs} weights for each output",
            Sizes(self.shape(x))
        );
        shape.push(outputs.clone());
        let is_packable = self.constant(weights).is_some()
            && self.constant(x).is_none()
            && self.elements(weights) != 0;
        let (fused, added) = self.split_bias(bias.filter(|_| is_packable), &outputs)?;
        let product = if is_packable {
            let weights = self.unsqueeze(weights, &[2, 3])?;
            let op = Conv::new(Window::POINT, 1);
            let inputs: Vec<_> = [x, weights].into_iter().chain(fused).collect();
            self.layer(op, &inputs, Vec::new(), self.float_type(&inputs)?, shape)?
        } else {
            let rows = self.flatten(x, -1)?;
            let product = self.batched_product(rows, weights, true)?;
            self.reshape(product, &shape)?
        };
        let added = if is_packable { added } else { bias };
        added.map_or(Ok(product), |bias| self.add(product, bias))
    }

    /// Tells a bias that can be packed with the weights, first, from one that must be added, second.
    pub(super) fn split_bias(
        &mut self,
        bias: Option<Value>,
        outputs: &Dim,
    ) -> Result<(Option<Value>, Option<Value>)> {
        let Some(bias) = bias else { return Ok((None, None)) };
        let bias = self.reshape(bias, std::slice::from_ref(outputs))?;
        Ok(if self.constant(bias).is_some() { (Some(bias), None) } else { (None, Some(bias)) })
    }

    /// NumPy's `matmul`: leading axes broadcast, and a vector is a row on the left or a column on the right.
    pub fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        let (left_rank, right_rank) = (self.rank(a), self.rank(b));
        ensure!(left_rank > 0 && right_rank > 0, "a scalar is not a matrix");
        if right_rank == 1 {
            let column = self.unsqueeze(b, &[1])?;
            let product = self.matmul(a, column)?;
            return self.squeeze(product, Some(&[-1]));
        }
        if left_rank == 1 {
            let row = self.unsqueeze(a, &[0])?;
            let product = self.matmul(row, b)?;
            return self.squeeze(product, Some(&[-2]));
        }
        if self.constant(b).is_some()
            && self.shape(b)[..right_rank - 2].iter().all(|size| *size == 1)
        {
            let matrix = self.flatten(b, -1)?;
            let weights = self.transpose(matrix, &[1, 0])?;
            let a = self.raise_rank(a, right_rank)?;
            return self.fully_connected(a, weights, None);
        }
        self.batched_product(a, b, false)
    }

    /// `a [.., M, K]` times `b [.., K, N]`, or times the transpose of `b [.., N, K]`.
    pub fn batched_product(&mut self, a: Value, b: Value, b_transposed: bool) -> Result<Value> {
        let rank = self.rank(a).max(self.rank(b)).max(2);
        let operands = [self.raise_rank(a, rank)?, self.raise_rank(b, rank)?];
        let [left, right] = operands.map(|operand| self.shape(operand));
        let (depth, columns) =
            if b_transposed { (rank - 1, rank - 2) } else { (rank - 2, rank - 1) };
        ensure!(
            agree(&left[rank - 1], &right[depth]).is_some(),
            "matrices of {} and {} cannot be multiplied",
            Sizes(left),
            Sizes(right)
        );
        let mut shape = broadcast(&left[..rank - 2], &right[..rank - 2])?;
        shape.extend([left[rank - 2].clone(), right[columns].clone()]);
        self.layer(
            MatMul { b_transposed },
            &operands,
            Vec::new(),
            self.float_type(&operands)?,
            shape,
        )
    }

    /// One direction of an `Lstm`, `Gru` or `Rnn`, with the inputs and outputs that the operator
    /// documents, except that its weights are constant matrices `[gates * H, H]`.
    pub fn recurrent(
        &mut self,
        op: impl Into<Kind>,
        inputs: &[Option<Value>],
    ) -> Result<Vec<Value>> {
        let op = op.into();
        let (gates, states, lengths): (&[usize], _, _) = match op {
            Kind::Lstm(_) => (&[4], 2, 2),
            Kind::Gru(_) => (&[2, 1], 1, 3),
            _ => (&[1], 1, 2),
        };
        let Some(&Some(x)) = inputs.first() else { return Err(invalid!("its input is missing")) };
        let [steps, batch, width] = self.dims_of_rank(x)?;
        let hidden = width.floor_div(gates.iter().sum::<usize>());
        let mut inputs = inputs.to_vec();
        for (slot, &count) in (1..).zip(gates) {
            let weights = inputs.get(slot).copied().flatten().filter(|&weights| {
                self.constant(weights).is_some()
                    && self.shape(weights) == [&hidden * count, hidden.clone()]
            });
            let Some(weights) = weights else {
                return Err(invalid!(
                    "its recurrent weights are not constants for {hidden} hidden units"
                ));
            };
            inputs[slot] = Some(self.unsqueeze(weights, &[2, 3])?);
        }
        if let Some(Some(lengths)) = inputs.get_mut(lengths) {
            *lengths = self.cast(*lengths, DataType::I32)?;
        }
        let state = vec![batch.clone(), hidden.clone()];
        let mut outputs = vec![(DataType::F32, vec![steps, batch, hidden])];
        outputs.extend(std::iter::repeat_n((DataType::F32, state), states));
        self.push(op, &inputs, Vec::new(), outputs)
    }

    pub(super) fn float_type(&self, operands: &[Value]) -> Result<DataType> {
        let data_type = self.common_type(operands)?;
        ensure!(data_type == DataType::F32, "it is supported for floats, not for {data_type}");
        Ok(data_type)
    }
}
