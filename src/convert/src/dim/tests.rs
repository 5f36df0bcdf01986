use super::Dim;
use dunnock_runtime::format::floor_div;

fn convolved(size: &Dim, kernel: i64, stride: i64, padding: i64) -> Dim {
    (size + padding - kernel).floor_div(stride) + 1
}

#[test]
fn strided_layers_collapse_to_one_fraction() {
    let width = Dim::symbol(0, 16, 2048);
    let eighth = (0..3).fold(width.clone(), |size, _| convolved(&size, 3, 2, 2));
    assert_eq!(eighth, width.ceil_div(8));
    assert_eq!(eighth.bounds(), (2, 256));
    assert_eq!(convolved(&eighth, 5, 1, 4), eighth);
}

#[test]
fn same_padding_has_tight_bounds() {
    let width = Dim::symbol(0, 1, 1_000_000);
    let padding = ((width.ceil_div(2) - 1) * 2 + 3 - &width).maximum(0);
    assert_eq!(padding.bounds(), (1, 2));
    assert_eq!(convolved(&(&width + padding), 3, 2, 0), width.ceil_div(2));
}

#[test]
fn common_factors_cancel() {
    let height = Dim::symbol(0, 4, 64) - 2;
    let width = Dim::symbol(1, 4, 64).ceil_div(2) + 1;
    let area = &height * &width * 8;
    assert_eq!(area.exact_div(&height * 4), Some(&width * 2));
    assert_eq!(area.exact_div(&height * 16), None);
    assert_eq!(area.floor_div(&height * 16), width.floor_div(2));
}

#[test]
fn ranges_settle_minima_and_maxima() {
    let width = Dim::symbol(0, 16, 64);
    let other = Dim::symbol(1, 1, 32);
    assert_eq!(width.minimum(i64::MAX), width);
    assert_eq!(width.maximum(i64::MIN), width);
    assert_eq!(width.maximum(width.floor_div(2)), width);
    assert_eq!(width.maximum(&other).maximum(&other), other.maximum(&width));
}

#[test]
fn overflow_and_growth_give_an_invalid_dimension() {
    assert!(!(Dim::from(i64::MAX) + 1).is_valid());
    assert!(!Dim::ONE.floor_div(0).is_valid());
    assert!(!(Dim::symbol(0, 0, i64::MAX) * 2).minimum(1).is_valid());
    assert!(!(0..1000).map(|id| Dim::symbol(id, 0, 1) + 1).product::<Dim>().is_valid());
}

/// A random expression over two symbols, and its value at `point` by plain arithmetic.
fn random_expression(rng: &mut fastrand::Rng, depth: u32, point: [i64; 2]) -> Option<(Dim, i64)> {
    if depth == 0 {
        return Some(match rng.u8(..3) {
            0 => (Dim::symbol(0, 1, 40), point[0]),
            1 => (Dim::symbol(1, -3, 9), point[1]),
            _ => Some(rng.i64(-4..9)).map(|value| (value.into(), value))?,
        });
    }
    let right_depth = rng.u32(..depth);
    let (a, x) = random_expression(rng, depth - 1, point)?;
    let (b, y) = random_expression(rng, right_depth, point)?;
    let divisor = rng.i64(1..7);
    Some(match rng.u8(..8) {
        0 => (a + b, x + y),
        1 => (a - b, x - y),
        2 => (a * b, x * y),
        3 => (a.floor_div(b), floor_div(x, y)?),
        4 => (a.minimum(b), x.min(y)),
        5 => (a.maximum(b), x.max(y)),
        6 => (&a - a.floor_div(divisor) * divisor, x.rem_euclid(divisor)),
        _ => (a.ceil_div(divisor), (x + divisor - 1).div_euclid(divisor)),
    })
}

#[test]
fn simplification_keeps_values_and_bounds_hold_them() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut checked = 0;
    for _ in 0..1500 {
        let point = [rng.i64(1..=40), rng.i64(-3..=9)];
        let expression = random_expression(&mut rng, 4, point).filter(|(dim, _)| dim.is_valid());
        let Some((dim, expected)) = expression else { continue };
        assert_eq!(dim.evaluate(&point), Some(expected), "{dim:?} at {point:?}");
        assert!((dim.bounds().0..=dim.bounds().1).contains(&expected), "{dim:?} is not in {dim}");
        checked += 1;
    }
    assert!(checked > 1200, "only {checked} expressions were valid");
}
