//! The dimension table: a straight-line program that derives every size from the inputs' sizes.

use bytemuck::{Pod, Zeroable};

use crate::error::Fault;

choice! {
    /// What an entry of the dimension table computes.
    pub enum DimKind {
        /// The entry's own value.
        Constant = 0,
        /// A size chosen by the caller, from `left` to the entry's value.
        Input = 1,
        /// A size that a layer finds while it runs, from zero to the entry's value.
        Count = 2,
        /// The sum of the earlier entries `left` and `right`.
        Add = 3,
        /// Their product.
        Mul = 4,
        /// Their quotient, rounded down.
        FloorDiv = 5,
        /// The smaller of them.
        Min = 6,
        /// The larger of them.
        Max = 7,
    }
}

/// One entry of the dimension table.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct DimRecord {
    /// The value when every input and count is at its largest.
    pub value: i64,
    /// A [`DimKind`].
    pub kind: u32,
    /// The first operand.
    pub left: u32,
    /// The second operand.
    pub right: u32,
    /// Zero.
    pub reserved: u32,
}

impl DimRecord {
    /// Whether the entry is of this kind.
    pub fn is(&self, kind: DimKind) -> bool {
        self.kind == kind as u32
    }

    /// Computes the entry from those before it, or gives `None` if it does not depend on them.
    pub fn derive(&self, earlier: impl Fn(usize) -> Option<i64>) -> Result<Option<i64>, Fault> {
        let combine: fn(i64, i64) -> Option<i64> = match DimKind::from_code(self.kind)? {
            DimKind::Constant | DimKind::Input | DimKind::Count => return Ok(None),
            DimKind::Add => i64::checked_add,
            DimKind::Mul => i64::checked_mul,
            DimKind::FloorDiv => floor_div,
            DimKind::Min => |a, b| Some(a.min(b)),
            DimKind::Max => |a, b| Some(a.max(b)),
        };
        let operands = earlier(self.left as usize).zip(earlier(self.right as usize));
        let (left, right) = operands.ok_or(Fault("a dimension refers to a later one"))?;
        combine(left, right).map(Some).ok_or(Fault("a dimension overflows or divides by zero"))
    }
}

/// The quotient, rounded towards minus infinity, if there is one.
pub fn floor_div(a: i64, b: i64) -> Option<i64> {
    let truncated = a.checked_div(b)?;
    Some(truncated - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}
