//! The operators that compute in integers. Their results are the same on every CPU.

mod binary;
mod conv;
mod lookup;
mod pool;

pub use binary::QuantizedBinary;
pub use conv::QuantizedConv;
pub use lookup::Lookup;
pub use pool::QuantizedPool;

use super::prelude;
