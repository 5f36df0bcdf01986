//! The canonical form: a sorted sum of terms, each a coefficient times a sorted product of atoms.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use super::bounds::{self, Bounds};
use super::{Dim, Form};

/// The most terms and atoms in one expression, nested ones included. It bounds the time of every
/// operation and the depth of every recursion. Real models stay under 100.
const MAX_SIZE: usize = 512;

/// An expression that is not a constant.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Polynomial {
    /// Highest degree first, so that a constant term comes last. No coefficient is zero.
    pub terms: Vec<Term>,
    /// The sum of the terms' ranges.
    pub interval: Bounds,
    size: usize,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Term {
    pub atoms: Vec<Atom>,
    pub coefficient: i64,
}

/// A variable of a polynomial, with the range of its values.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Atom {
    pub formula: Formula,
    pub bounds: Bounds,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Formula {
    Symbol(u32),
    FloorDiv(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
}

impl Formula {
    pub fn operands(&self) -> Option<(&Dim, &Dim)> {
        match self {
            Formula::Symbol(_) => None,
            Formula::FloorDiv(a, b) | Formula::Min(a, b) | Formula::Max(a, b) => Some((a, b)),
        }
    }
}

impl Atom {
    /// The expression made of this one atom, or the constant to which its range confines it.
    #[expect(clippy::new_ret_no_self, reason = "an atom only exists within an expression")]
    pub fn new(formula: Formula, bounds: Bounds) -> Dim {
        if formula.operands().is_some_and(|(a, b)| !a.is_valid() || !b.is_valid()) {
            return Dim::INVALID;
        }
        match bounds.0.cmp(&bounds.1) {
            Ordering::Less => Term { atoms: vec![Atom { formula, bounds }], coefficient: 1 }.into(),
            Ordering::Equal => Dim::constant(bounds.0),
            Ordering::Greater => Dim::INVALID,
        }
    }

    /// The numerator and the divisor, if this is a floor division by a positive constant.
    pub fn as_fraction(&self) -> Option<(&Dim, i64)> {
        match &self.formula {
            Formula::FloorDiv(numerator, divisor) => Some((numerator, divisor.as_constant()?)),
            _ => None,
        }
    }

    fn size(&self) -> usize {
        1 + self.formula.operands().map_or(0, |(a, b)| a.size() + b.size())
    }
}

impl Term {
    /// Every product of a term of `left` and a term of `right`.
    pub fn products(left: &[Term], right: &[Term]) -> Option<Vec<Term>> {
        if left.len() * right.len() > MAX_SIZE {
            return None;
        }
        let product = |a: &Term, b: &Term| {
            let mut atoms = [&a.atoms[..], &b.atoms[..]].concat();
            atoms.sort();
            Some(Term { atoms, coefficient: a.coefficient.checked_mul(b.coefficient)? })
        };
        left.iter().flat_map(|a| right.iter().map(move |b| product(a, b))).collect()
    }
}

impl From<Term> for Dim {
    fn from(term: Term) -> Dim {
        Dim::from_terms(vec![term])
    }
}

impl Dim {
    /// The sum of `terms`, which may come in any order.
    pub(super) fn from_terms(terms: Vec<Term>) -> Dim {
        let Some(terms) = merge(terms) else { return Dim::INVALID };
        match &terms[..] {
            [] => return Dim::ZERO,
            [term] if term.atoms.is_empty() => return Dim::constant(term.coefficient),
            _ => {}
        }
        let size = terms.len() + terms.iter().flat_map(|t| &t.atoms).map(Atom::size).sum::<usize>();
        match bounds::of_sum(&terms) {
            Some(interval) if size <= MAX_SIZE => {
                Dim(Form::Polynomial(Arc::new(Polynomial { terms, interval, size })))
            }
            _ => Dim::INVALID,
        }
    }

    /// The terms in canonical order; none for zero and for an invalid expression.
    pub(super) fn terms(&self) -> Cow<'_, [Term]> {
        match &self.0 {
            Form::Constant(0) | Form::Invalid => Cow::Borrowed(&[]),
            &Form::Constant(coefficient) => vec![Term { atoms: Vec::new(), coefficient }].into(),
            Form::Polynomial(polynomial) => Cow::Borrowed(&polynomial.terms),
        }
    }

    pub(super) fn as_atom(&self) -> Option<&Atom> {
        let Form::Polynomial(polynomial) = &self.0 else { return None };
        match &polynomial.terms[..] {
            [Term { atoms, coefficient: 1 }] if atoms.len() == 1 => atoms.first(),
            _ => None,
        }
    }

    fn size(&self) -> usize {
        match &self.0 {
            Form::Polynomial(polynomial) => polynomial.size,
            _ => 1,
        }
    }
}

/// Sorts the terms and adds up those with the same atoms.
fn merge(mut terms: Vec<Term>) -> Option<Vec<Term>> {
    terms.sort_by(|a, b| b.atoms.len().cmp(&a.atoms.len()).then_with(|| a.atoms.cmp(&b.atoms)));
    let mut merged: Vec<Term> = Vec::with_capacity(terms.len());
    for term in terms {
        match merged.last_mut() {
            Some(last) if last.atoms == term.atoms => {
                last.coefficient = last.coefficient.checked_add(term.coefficient)?;
            }
            _ => merged.push(term),
        }
    }
    merged.retain(|term| term.coefficient != 0);
    Some(merged)
}
