//! Whole numbers that may depend on the data: sizes, offsets and paddings.
//!
//! Each is a sum of multiples of elements of tensors, plus a size. So `end - start` is seen to be 4
//! where `end` is `start + 4`, and `n` and `n + 1` are one count and not two.

use std::collections::{BTreeMap, HashMap};

use dunnock_runtime::DataType;
use dunnock_runtime::ops::{BinaryFunction, Measure, UnaryFunction};

use super::interval::Interval;
use super::{Builder, constant_shape};
use crate::dim::{Dim, gcd};
use crate::graph::{Kind, Node, Value};
use crate::{Result, Tensor};

/// How many layers are looked through for one element.
const MAX_LAYERS: usize = 64;

/// The factor of each element, by its tensor and its position there.
type Terms = BTreeMap<(Value, usize), i64>;

/// One whole number.
#[derive(Clone, Debug, PartialEq)]
pub struct Amount {
    terms: Terms,
    rest: Dim,
}

impl<T: Into<Dim>> From<T> for Amount {
    fn from(size: T) -> Self {
        Self { terms: Terms::new(), rest: size.into() }
    }
}

impl Amount {
    /// Its value, if that does not depend on the data.
    pub fn as_size(&self) -> Option<&Dim> {
        self.terms.is_empty().then_some(&self.rest)
    }

    /// Whether it is this very number.
    pub fn is(&self, number: i64) -> bool {
        self.as_size().is_some_and(|size| *size == number)
    }

    /// The lengths, with any -1 among them replaced by what the others leave of `whole`.
    pub fn completed(mut lengths: Vec<Self>, whole: &Dim) -> Vec<Self> {
        if let Some(open) = lengths.iter().position(|length| length.is(-1)) {
            lengths[open] =
                lengths.iter().fold((whole - 1).into(), |rest: Self, length| rest.plus(-1, length));
        }
        lengths
    }

    /// The tensors that it depends on.
    pub fn sources(&self) -> impl Iterator<Item = Value> {
        self.terms.keys().map(|&(value, _)| value)
    }

    /// `self + factor * other`. The factors wrap around, as the arithmetic of a run does.
    pub fn plus(&self, factor: i64, other: &Self) -> Self {
        let mut terms = self.terms.clone();
        for (&element, own) in &other.terms {
            let sum = terms.entry(element).or_default();
            *sum = sum.wrapping_add(factor.wrapping_mul(*own));
        }
        terms.retain(|_, factor| *factor != 0);
        Self { terms, rest: &self.rest + &other.rest * factor }
    }

    /// The common factor of its terms, and the sum of the terms without it.
    fn factored(&self) -> (i64, Self) {
        let sizes = self.terms.values().map(|factor| factor.checked_abs().unwrap_or(1));
        let factor = sizes.filter(|&size| size > 0).reduce(gcd).unwrap_or(1);
        let terms = self.terms.iter().map(|(&element, own)| (element, own / factor)).collect();
        (factor, Self { terms, rest: Dim::ZERO })
    }
}

/// The amounts that have become sizes, for as long as the layers that measure them are sure to run.
#[derive(Clone, Debug, Default)]
pub struct Measured {
    sizes: HashMap<Terms, Dim>,
    order: Vec<Terms>,
}

impl Measured {
    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// Forgets all but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        for terms in self.order.drain(count..) {
            self.sizes.remove(&terms);
        }
    }
}

impl Builder {
    /// The element of an integer tensor at this position, in row-major order.
    pub fn amount(&self, x: Value, position: usize) -> Amount {
        self.trace(x, position, &mut { MAX_LAYERS })
    }

    fn trace(&self, x: Value, position: usize, budget: &mut usize) -> Amount {
        let known = self.as_reals(x).and_then(|all| all.get(position)?.as_whole().cloned());
        let mut through = || {
            *budget = budget.checked_sub(1)?;
            self.trace_through(self.producer(x)?, position, budget)
                .filter(|sum| sum.rest.is_valid())
        };
        let opaque = || Amount { terms: [((x, position), 1)].into(), rest: Dim::ZERO };
        known.map(Amount::from).or_else(&mut through).unwrap_or_else(opaque)
    }

    fn trace_through(&self, node: &Node, position: usize, budget: &mut usize) -> Option<Amount> {
        let first = node.input(0)?;
        if !matches!(self.data_type(first), DataType::I32 | DataType::I64) {
            return None;
        }
        let count = |x: Value| self.elements(x).as_usize();
        let is_vector = |x: Value| self.rank(x) == 1;
        let mut operand = |slot: usize| {
            let x = node.input(slot)?;
            match count(x)? {
                1 => Some(self.trace(x, 0, budget)),
                all => (all == count(node.outputs[0])?).then(|| self.trace(x, position, budget)),
            }
        };
        let zero = Amount::from(0);
        match node.kind {
            Kind::Reshape(_) | Kind::Cast(_) | Kind::Expand(_) => operand(0),
            Kind::Unary(op) if op.function == UnaryFunction::Neg => {
                Some(zero.plus(-1, &operand(0)?))
            }
            Kind::Binary(op) => {
                let [a, b] = [operand(0)?, operand(1)?];
                let constant = |amount: &Amount| amount.as_size()?.as_constant();
                match (op.function, constant(&a), constant(&b)) {
                    (BinaryFunction::Add, ..) => Some(a.plus(1, &b)),
                    (BinaryFunction::Sub, ..) => Some(a.plus(-1, &b)),
                    (BinaryFunction::Mul, Some(factor), _) => Some(zero.plus(factor, &b)),
                    (BinaryFunction::Mul, _, Some(factor)) => Some(zero.plus(factor, &a)),
                    _ => None,
                }
            }
            Kind::Concat(op) => {
                let run = |x: Value| {
                    Some(
                        constant_shape(&self.shape(x)[op.axis as usize..])?
                            .iter()
                            .product::<usize>(),
                    )
                };
                let whole = run(node.outputs[0])?;
                let mut within = position.checked_rem(whole)?;
                for &part in node.inputs.iter().flatten() {
                    let length = run(part)?;
                    if within < length {
                        return Some(self.trace(part, position / whole * length + within, budget));
                    }
                    within -= length;
                }
                None
            }
            Kind::Slice(_) if is_vector(first) && count(first).is_some() => {
                let source = &node.extents[0] + &node.extents[1] * position;
                Some(self.trace(first, source.as_usize()?, budget))
            }
            Kind::Gather(_) if is_vector(first) => {
                let source =
                    operand(1)?.as_size()?.as_usize().filter(|&at| Some(at) < count(first));
                Some(self.trace(first, source?, budget))
            }
            _ => None,
        }
    }

    /// An amount as an `I64` scalar.
    pub fn scalar_of(&mut self, amount: &Amount) -> Result<Value> {
        let mut terms = Vec::new();
        for (&(x, position), &factor) in &amount.terms {
            let all = self.reshape(x, &[self.elements(x)])?;
            let element = self.pick(all, 0, position)?;
            let element = self.cast(element, DataType::I64)?;
            let multiplier = self.add_constant(Tensor::scalar(factor));
            terms.push(if factor == 1 { element } else { self.mul(element, multiplier)? });
        }
        if terms.is_empty() || amount.rest != 0 {
            terms.push(self.size_scalar(&amount.rest)?);
        }
        self.sum(&terms)
    }

    /// The larger of an amount and a size.
    pub fn at_least(&mut self, amount: &Amount, least: Dim) -> Result<Amount> {
        if let Some(size) = amount.as_size() {
            return Ok(size.maximum(least).into());
        }
        let [number, least] = [self.scalar_of(amount)?, self.size_scalar(least)?];
        let larger = self.binary(BinaryFunction::Max, number, least)?;
        Ok(self.amount(larger, 0))
    }

    /// Limits on an amount.
    pub fn interval_of(&self, amount: &Amount) -> Interval {
        let (low, high) = amount.rest.bounds();
        amount.terms.iter().fold([low as f64, high as f64], |sum, (&(x, _), &factor)| {
            let [a, b] = self.interval(x).map(|end| end * factor as f64);
            [sum[0] + a.min(b), sum[1] + a.max(b)]
        })
    }

    /// An amount as a size, if it needs no new count.
    pub fn known_size(&self, amount: &Amount) -> Option<Dim> {
        let (factor, sum) = amount.factored();
        let measured = || Some(self.notes.measured.sizes.get(&sum.terms)? * factor + &amount.rest);
        amount.as_size().cloned().or_else(measured)
    }

    /// An amount as a size. A run in which it is over `most` fails with `message`.
    pub fn measure_amount(&mut self, amount: &Amount, most: i64, message: &str) -> Result<Dim> {
        let (factor, sum) = amount.factored();
        let [low, high] = self.interval_of(&sum).map(|end| end as i64);
        // The count starts where the amount can first be a size.
        let least =
            (-amount.rest.bounds().1).saturating_add(factor - 1).div_euclid(factor).max(low);
        let greatest = most.saturating_sub(amount.rest.bounds().0).div_euclid(factor).min(high);
        let count = self.scalar_of(&sum.plus(-1, &least.into()))?;
        let capacity = Dim::from(greatest.saturating_sub(least).max(0));
        if greatest < high {
            self.fail_if_over(count, &capacity, message)?;
        }
        let size = self.measure(count, &capacity)? + least;
        self.notes.measured.order.push(sum.terms.clone());
        self.notes.measured.sizes.insert(sum.terms, size.clone());
        Ok(size * factor + &amount.rest)
    }

    /// The integer scalar `count` as a size that a layer sets as it runs. It must be at most `most`.
    pub fn measure(&mut self, count: Value, most: &Dim) -> Result<Dim> {
        let size = self.symbols.count(most);
        if size.as_constant().is_none() {
            self.push_unfolded(Measure {}.into(), &[Some(count)], vec![size.clone()], Vec::new());
        }
        // The model is verified with the count at its capacity, whatever the sizes of the inputs.
        Ok(if self.depends_on_count(most) { size } else { size.minimum(most) })
    }
}
