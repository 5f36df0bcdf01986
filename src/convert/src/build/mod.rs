//! Adding operators to a graph, with their shapes inferred.

use dunnock_runtime::DataType;

use crate::Result;
use crate::graph::{Graph, Value};

impl Graph {
    pub fn cast(&mut self, _: Value, _: DataType) -> Result<Value> {
        Err(unsupported!("casts"))
    }
}
