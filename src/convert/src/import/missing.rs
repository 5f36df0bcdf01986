//! The one error that lists every operator that a model needs and Dunnock lacks.

use std::collections::BTreeMap;

use crate::Result;

/// How many nodes are named for each operator.
const NAMED: usize = 5;

/// The names of the nodes, by their operator.
#[derive(Default)]
pub struct Missing(BTreeMap<String, Vec<String>>);

impl Missing {
    pub fn add(&mut self, operator: &str, node: &str) {
        self.0.entry(operator.to_owned()).or_default().push(format!("'{node}'"));
    }

    /// Fails if anything was added.
    pub fn check(self) -> Result<()> {
        let describe =
            |(operator, nodes): (&String, &Vec<String>)| match nodes.split_at_checked(NAMED) {
                Some((named, rest @ [_, ..])) => {
                    format!("{operator} ({} and {} more)", named.join(", "), rest.len())
                }
                _ => format!("{operator} ({})", nodes.join(", ")),
            };
        if self.0.is_empty() {
            return Ok(());
        }
        let list: Vec<_> = self.0.iter().map(describe).collect();
        Err(unsupported!(
            "these operators are not supported: {}; --output BLOB cuts the model before them",
            list.join("; ")
        ))
    }
}
