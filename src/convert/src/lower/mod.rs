//! From a graph to a file.

use crate::Result;
use crate::graph::Graph;

pub fn lower_plainly(_: Graph) -> Result<Vec<u8>> {
    Err(unsupported!("lowering"))
}
