//! Dimensions as integer expressions over the sizes of a model's inputs.
//!
//! A [`Dim`] is a polynomial whose variables are *atoms*: symbols with a known range, and floor
//! divisions, minima and maxima of smaller expressions. Terms are kept merged and sorted, so
//! expressions that are computed differently usually compare equal. Equal expressions always have
//! equal values; unequal ones may still agree at run time.
//!
//! Arithmetic never panics. Overflow, division by zero and runaway growth give an invalid
//! dimension, which spreads like a NaN and is caught by [`Dim::is_valid`].

mod bounds;
mod divide;
mod fold;
mod polynomial;
#[cfg(test)]
mod tests;

use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

pub use divide::gcd;
pub use fold::Step;
use polynomial::{Atom, Formula, Polynomial, Term};

/// The length of an axis, or any other integer that depends on the input sizes.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim(Form);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Form {
    Constant(i64),
    Polynomial(Arc<Polynomial>),
    Invalid,
}

impl Dim {
    /// Zero.
    pub const ZERO: Dim = Dim::constant(0);
    /// One.
    pub const ONE: Dim = Dim::constant(1);
    const INVALID: Dim = Dim(Form::Invalid);

    /// A number known at conversion.
    pub const fn constant(value: i64) -> Dim {
        Dim(Form::Constant(value))
    }

    /// The unknown numbered `id`, which lies in `min..=max`. A range of one value is a constant.
    pub fn symbol(id: u32, min: i64, max: i64) -> Dim {
        Atom::new(Formula::Symbol(id), (min, max))
    }

    /// False after an overflow, a division by zero, or growth past the limit on expression size.
    pub fn is_valid(&self) -> bool {
        self.0 != Form::Invalid
    }

    /// The value, if it does not depend on any symbol.
    pub fn as_constant(&self) -> Option<i64> {
        match self.0 {
            Form::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// The value, if it is a constant that can be a length.
    pub fn as_usize(&self) -> Option<usize> {
        self.as_constant()?.try_into().ok()
    }

    /// The symbol's id, if the expression is nothing but a symbol.
    pub fn as_symbol(&self) -> Option<u32> {
        match self.as_atom()?.formula {
            Formula::Symbol(id) => Some(id),
            _ => None,
        }
    }

    /// The smaller of the two. Their ranges settle which, where they can.
    pub fn minimum(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        match self.sorted_with(&other) {
            Some([smaller, _]) => smaller.clone(),
            None => Self::extremum(self.clone(), other, Formula::Min, i64::min),
        }
    }

    /// The larger of the two. Their ranges settle which, where they can.
    pub fn maximum(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        match self.sorted_with(&other) {
            Some([_, larger]) => larger.clone(),
            None => Self::extremum(self.clone(), other, Formula::Max, i64::max),
        }
    }

    /// Whether `self <= other` can be shown for every value of the symbols.
    pub fn is_at_most(&self, other: &Dim) -> bool {
        // Comparing the ranges first spares the subtraction, which overflows on `i64::MAX` markers.
        self.is_valid()
            && other.is_valid()
            && (self.bounds().1 <= other.bounds().0
                || (other - self).bounds().0 >= 0
                || self.is_at_most_by_parts(other))
    }

    /// Whether `self` is a minimum that one of its two parts keeps from passing `other`.
    fn is_at_most_by_parts(&self, other: &Dim) -> bool {
        match self.as_atom().map(|atom| &atom.formula) {
            Some(Formula::Min(a, b)) => a == other || b == other,
            _ => false,
        }
    }

    fn sorted_with<'a>(&'a self, other: &'a Dim) -> Option<[&'a Dim; 2]> {
        [[self, other], [other, self]].into_iter().find(|[low, high]| low.is_at_most(high))
    }

    fn extremum(
        a: Dim,
        b: Dim,
        formula: fn(Dim, Dim) -> Formula,
        pick: fn(i64, i64) -> i64,
    ) -> Dim {
        let (a, b) = if a <= b { (a, b) } else { (b, a) };
        // Taking the same extremum twice changes nothing, and chains of broadcasts do just that.
        for (outer, inner) in [(&a, &b), (&b, &a)] {
            if let Some(atom) = outer.as_atom()
                && let Some((x, y)) = atom.formula.operands()
                && (x == inner || y == inner)
                && atom.formula == formula(x.clone(), y.clone())
            {
                return outer.clone();
            }
        }
        let x = a.bounds();
        let y = b.bounds();
        Atom::new(formula(a, b), (pick(x.0, y.0), pick(x.1, y.1)))
    }

    fn plus(&self, other: &Dim) -> Dim {
        match (&self.0, &other.0) {
            (Form::Constant(a), Form::Constant(b)) => Self::checked(a.checked_add(*b)),
            (Form::Invalid, _) | (_, Form::Invalid) => Dim::INVALID,
            _ => Dim::from_terms([self.terms(), other.terms()].concat()),
        }
    }

    fn minus(&self, other: &Dim) -> Dim {
        match (&self.0, &other.0) {
            (Form::Constant(a), Form::Constant(b)) => Self::checked(a.checked_sub(*b)),
            _ => self.plus(&-other),
        }
    }

    fn times(&self, other: &Dim) -> Dim {
        match (&self.0, &other.0) {
            (Form::Constant(a), Form::Constant(b)) => Self::checked(a.checked_mul(*b)),
            (Form::Invalid, _) | (_, Form::Invalid) => Dim::INVALID,
            _ => {
                Term::products(&self.terms(), &other.terms()).map_or(Dim::INVALID, Dim::from_terms)
            }
        }
    }

    fn checked(value: Option<i64>) -> Dim {
        value.map_or(Dim::INVALID, Dim::constant)
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Dim {
            fn from(value: $integer) -> Dim {
                Dim::checked(value.try_into().ok())
            }
        }
    )*};
}
from_integers!(i32, u32, i64, usize);

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Dim {
        dim.clone()
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, other: &i64) -> bool {
        self.as_constant() == Some(*other)
    }
}

macro_rules! operators {
    ($dim:ty) => {
        operators!($dim, Add add plus, Sub sub minus, Mul mul times);

        impl Neg for $dim {
            type Output = Dim;
            fn neg(self) -> Dim {
                self.times(&Dim::constant(-1))
            }
        }
    };
    ($dim:ty, $($operator:ident $method:ident $body:ident),*) => {$(
        impl<T: Into<Dim>> $operator<T> for $dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                self.$body(&other.into())
            }
        }
    )*};
}
operators!(Dim);
operators!(&Dim);

impl<T: Into<Dim>> Sum<T> for Dim {
    fn sum<I: Iterator<Item = T>>(dims: I) -> Dim {
        dims.fold(Dim::ZERO, Add::add)
    }
}

impl<T: Into<Dim>> Product<T> for Dim {
    fn product<I: Iterator<Item = T>>(dims: I) -> Dim {
        dims.fold(Dim::ONE, Mul::mul)
    }
}
