//! Range analysis.
//!
//! Adding up the ranges of the terms is exact when every term grows with the symbols. It is far too
//! wide for `w - 2 * floor(w / 2)`, the stuff of padding, where terms cancel. There each floor is
//! replaced by an exact fraction less a small remainder, which lets the symbols cancel for real.

use super::polynomial::Term;
use super::{Dim, Form};

/// The least and the greatest value, both included.
pub(super) type Bounds = (i64, i64);

/// How many floor divisions one analysis may open up.
const MAX_FLOORS: usize = 12;

impl Dim {
    /// Inclusive limits on the value. An invalid expression could be anything.
    pub fn bounds(&self) -> (i64, i64) {
        self.bounds_opening(MAX_FLOORS)
    }

    fn bounds_opening(&self, floors: usize) -> Bounds {
        let polynomial = match &self.0 {
            Form::Constant(value) => return (*value, *value),
            Form::Invalid => return (i64::MIN, i64::MAX),
            Form::Polynomial(polynomial) => polynomial,
        };
        let (low, high) = polynomial.interval;
        let variable_terms = || polynomial.terms.iter().filter(|term| !term.atoms.is_empty());
        let cancels = variable_terms().any(|term| term.coefficient < 0)
            && variable_terms().any(|term| term.coefficient > 0);
        let finer = floors.checked_sub(1).filter(|_| cancels).and_then(|n| self.open_floor(n));
        finer.map_or((low, high), |finer| (low.max(finer.0), high.min(finer.1)))
    }

    /// With `self = rest + m * floor(n / d)`: `d * self = d * rest + m * n - m * r`, `0 <= r < d`.
    fn open_floor(&self, floors: usize) -> Option<Bounds> {
        let terms = self.terms();
        let (term, position, (numerator, divisor)) = terms.iter().find_map(|term| {
            let mut atoms = term.atoms.iter().enumerate();
            atoms.find_map(|(position, atom)| Some((term, position, atom.as_fraction()?)))
        })?;
        let mut multiplier = term.clone();
        multiplier.atoms.remove(position);
        let slack = of_product(of_term(&multiplier)?, (0, divisor - 1))?;
        let exact = (self - Dim::from(term.clone())) * divisor + Dim::from(multiplier) * numerator;
        let (low, high) = exact.is_valid().then(|| exact.bounds_opening(floors))?;
        let low = low.checked_sub(slack.1)?.checked_add(divisor - 1)?;
        Some((low.div_euclid(divisor), high.checked_sub(slack.0)?.div_euclid(divisor)))
    }
}

/// The range of a sum of independent terms, unless it overflows.
pub(super) fn of_sum(terms: &[Term]) -> Option<Bounds> {
    terms.iter().try_fold((0i64, 0i64), |sum, term| {
        let (low, high) = of_term(term)?;
        Some((sum.0.checked_add(low)?, sum.1.checked_add(high)?))
    })
}

fn of_term(term: &Term) -> Option<Bounds> {
    let coefficient = (term.coefficient, term.coefficient);
    term.atoms.iter().try_fold(coefficient, |product, atom| of_product(product, atom.bounds))
}

fn of_product(a: Bounds, b: Bounds) -> Option<Bounds> {
    at_corners(a, b, i64::checked_mul)
}

/// The range of a function that is monotonic in each of its two arguments.
pub(super) fn at_corners(a: Bounds, b: Bounds, f: fn(i64, i64) -> Option<i64>) -> Option<Bounds> {
    let corners = [f(a.0, b.0)?, f(a.0, b.1)?, f(a.1, b.0)?, f(a.1, b.1)?];
    Some((corners.into_iter().min()?, corners.into_iter().max()?))
}
