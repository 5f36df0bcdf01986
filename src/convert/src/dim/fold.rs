//! Reading an expression from the leaves up: to write it to a file, to evaluate it, to print it.

use std::fmt;

use dunnock_runtime::format::floor_div;

use super::polynomial::{Atom, Formula, Term};
use super::{Dim, Form};

/// One operation of an expression, whose operands have already been turned into `T`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step<T> {
    /// A number.
    Constant(i64),
    /// An unknown.
    Symbol {
        /// Which one.
        id: u32,
        /// Its least value.
        min: i64,
        /// Its greatest value.
        max: i64,
    },
    /// A sum.
    Add(T, T),
    /// A product.
    Mul(T, T),
    /// A quotient, rounded towards minus infinity.
    FloorDiv(T, T),
    /// The smaller operand.
    Min(T, T),
    /// The larger operand.
    Max(T, T),
}

impl Dim {
    /// Calls `visit` on every step, operands first, and returns its result for the last one.
    /// An invalid expression has no steps.
    pub fn fold<T>(&self, visit: &mut impl FnMut(Step<T>) -> T) -> Option<T> {
        if let Form::Constant(value) = self.0 {
            return Some(visit(Step::Constant(value)));
        }
        let terms: Option<Vec<T>> = self.terms().iter().map(|term| term.fold(visit)).collect();
        terms?.into_iter().reduce(|sum, term| visit(Step::Add(sum, term)))
    }

    /// The value when symbol `i` is `symbols[i]`; none on overflow or for a missing symbol.
    pub fn evaluate(&self, symbols: &[i64]) -> Option<i64> {
        self.fold(&mut |step: Step<Option<i64>>| match step {
            Step::Constant(value) => Some(value),
            Step::Symbol { id, .. } => symbols.get(id as usize).copied(),
            Step::Add(a, b) => a?.checked_add(b?),
            Step::Mul(a, b) => a?.checked_mul(b?),
            Step::FloorDiv(a, b) => floor_div(a?, b?),
            Step::Min(a, b) => Some(a?.min(b?)),
            Step::Max(a, b) => Some(a?.max(b?)),
        })?
    }

    /// The expression with every symbol replaced, given its id and its range.
    pub fn substitute(&self, replace: impl Fn(u32, [i64; 2]) -> Dim) -> Option<Dim> {
        self.fold(&mut |step: Step<Dim>| match step {
            Step::Constant(value) => value.into(),
            Step::Symbol { id, min, max } => replace(id, [min, max]),
            Step::Add(a, b) => a + b,
            Step::Mul(a, b) => a * b,
            Step::FloorDiv(a, b) => a.floor_div(b),
            Step::Min(a, b) => a.minimum(b),
            Step::Max(a, b) => a.maximum(b),
        })
    }
}

impl Term {
    fn fold<T>(&self, visit: &mut impl FnMut(Step<T>) -> T) -> Option<T> {
        let mut factors = Vec::new();
        if self.coefficient != 1 || self.atoms.is_empty() {
            factors.push(visit(Step::Constant(self.coefficient)));
        }
        for atom in &self.atoms {
            factors.push(atom.fold(visit)?);
        }
        factors.into_iter().reduce(|product, factor| visit(Step::Mul(product, factor)))
    }
}

impl Atom {
    fn fold<T>(&self, visit: &mut impl FnMut(Step<T>) -> T) -> Option<T> {
        let step = match &self.formula {
            &Formula::Symbol(id) => Step::Symbol { id, min: self.bounds.0, max: self.bounds.1 },
            Formula::FloorDiv(a, b) => Step::FloorDiv(a.fold(visit)?, b.fold(visit)?),
            Formula::Min(a, b) => Step::Min(a.fold(visit)?, b.fold(visit)?),
            Formula::Max(a, b) => Step::Max(a.fold(visit)?, b.fold(visit)?),
        };
        Some(visit(step))
    }
}

/// A constant prints as its value, anything else as its range, such as `16..2048`: the notation in
/// which users give shapes.
impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.0, self.bounds()) {
            (Form::Constant(value), _) => write!(f, "{value}"),
            (Form::Polynomial(_), (low, high)) => write!(f, "{low}..{high}"),
            (Form::Invalid, _) => f.write_str("overflow"),
        }
    }
}

/// Prints the formula, with symbols as `s0`, `s1`, ...
impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let formula = self.fold(&mut |step| match step {
            Step::Constant(value) => value.to_string(),
            Step::Symbol { id, .. } => format!("s{id}"),
            Step::Add(a, b) => format!("{a} + {b}"),
            Step::Mul(a, b) => format!("{a}*{b}"),
            Step::FloorDiv(a, b) => format!("div({a}, {b})"),
            Step::Min(a, b) => format!("min({a}, {b})"),
            Step::Max(a, b) => format!("max({a}, {b})"),
        });
        f.write_str(formula.as_deref().unwrap_or("overflow"))
    }
}
