//! Division, simplified so that the size after any chain of strided layers is a single fraction.

use dunnock_runtime::format::floor_div;

use super::polynomial::{Atom, Formula, Term};
use super::{Dim, bounds};

/// The longest quotient that long division looks for.
const MAX_QUOTIENT_TERMS: usize = 64;

impl Dim {
    /// The quotient, rounded towards minus infinity. Common symbolic factors cancel.
    pub fn floor_div(&self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        match (self.as_constant(), divisor.as_constant()) {
            (Some(numerator), Some(divisor)) => Dim::checked(floor_div(numerator, divisor)),
            _ if !self.is_valid() || !divisor.is_valid() || divisor == 0 => Dim::INVALID,
            (_, Some(1..)) => self.floor_div_by_constant(divisor.bounds().0),
            (_, Some(_)) => (-self).floor_div(-divisor),
            (_, None) => self.floor_div_by_polynomial(divisor),
        }
    }

    /// The quotient by a positive divisor, rounded towards plus infinity.
    pub fn ceil_div(&self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        self.exact_div(&divisor).unwrap_or_else(|| (self + &divisor - 1).floor_div(divisor))
    }

    /// The quotient, if the division leaves no remainder whatever the symbols are.
    pub fn exact_div(&self, divisor: impl Into<Dim>) -> Option<Dim> {
        let divisor = divisor.into();
        let divisor_terms = divisor.terms();
        let leading = divisor_terms.first()?;
        let mut quotient = Dim::ZERO;
        let mut rest = self.clone();
        for _ in 0..MAX_QUOTIENT_TERMS {
            if rest == 0 {
                return Some(quotient);
            }
            let step = Dim::from(rest.terms().first()?.exact_div(leading)?);
            rest = rest - &step * &divisor;
            quotient = quotient + step;
        }
        None
    }

    fn floor_div_by_constant(&self, divisor: i64) -> Dim {
        let mut whole = Vec::new();
        let mut rest = Vec::new();
        for Term { atoms, coefficient } in self.terms().into_owned() {
            if atoms.is_empty() || coefficient % divisor == 0 {
                whole.push(Term { atoms, coefficient: coefficient.div_euclid(divisor) });
                rest.push(Term { atoms: Vec::new(), coefficient: coefficient.rem_euclid(divisor) });
            } else {
                rest.push(Term { atoms, coefficient });
            }
        }
        Dim::from_terms(whole) + Dim::from_terms(rest).fraction(divisor)
    }

    /// `floor(self / divisor)`, where the whole multiples of the divisor have been taken out.
    fn fraction(&self, divisor: i64) -> Dim {
        if self.as_constant().is_some() || !self.is_valid() {
            return self.floor_div(divisor);
        }
        let terms = self.terms();
        let coefficients = terms.iter().filter(|t| !t.atoms.is_empty()).map(|t| t.coefficient);
        let common = coefficients.fold(divisor, gcd);
        if common > 1 {
            return self.floor_div(common).floor_div(divisor / common);
        }
        // floor((floor(n / a) + rest) / d) = floor((n + a * rest) / (a * d))
        for term in terms.iter().filter(|term| term.coefficient == 1) {
            if let [atom] = &term.atoms[..]
                && let Some((numerator, inner)) = atom.as_fraction()
            {
                let rest = self - Dim::from(term.clone());
                return (numerator + rest * inner).floor_div(Dim::from(inner) * divisor);
            }
        }
        self.opaque_quotient(divisor.into())
    }

    fn floor_div_by_polynomial(&self, divisor: Dim) -> Dim {
        // Scaling by the leading coefficient lets 8hw / 16h become w / 2.
        let scale = divisor.terms().first().map_or(1, |term| term.coefficient);
        match (self * scale).exact_div(&divisor) {
            Some(quotient) => quotient.floor_div(scale),
            None => self.opaque_quotient(divisor),
        }
    }

    fn opaque_quotient(&self, divisor: Dim) -> Dim {
        let divisors = match divisor.bounds() {
            (0.., high) => (divisor.bounds().0.max(1), high),
            (low, ..=0) => (low, divisor.bounds().1.min(-1)),
            // With either sign possible, the quotient is largest in size at -1 and 1.
            _ => (-1, 1),
        };
        match bounds::at_corners(self.bounds(), divisors, floor_div) {
            Some(bounds) => Atom::new(Formula::FloorDiv(self.clone(), divisor), bounds),
            None => Dim::INVALID,
        }
    }
}

impl Term {
    fn exact_div(&self, divisor: &Term) -> Option<Term> {
        let mut atoms = self.atoms.clone();
        for atom in &divisor.atoms {
            atoms.remove(atoms.binary_search(atom).ok()?);
        }
        let divides = self.coefficient.checked_rem(divisor.coefficient)? == 0;
        divides.then(|| Term { atoms, coefficient: self.coefficient / divisor.coefficient })
    }
}

/// The greatest common divisor of a positive number and any other.
pub fn gcd(positive: i64, other: i64) -> i64 {
    match other.rem_euclid(positive) {
        0 => positive,
        remainder => gcd(remainder, positive),
    }
}
