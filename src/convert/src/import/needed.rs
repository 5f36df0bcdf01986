//! Leaving out the operations that no wanted result depends on.

use std::collections::HashSet;
use std::hash::Hash;

/// Those of `operations`, which are in the order of running, that `wanted` depends on. `ends` names
/// what one reads and what it writes.
pub fn needed<'a, T, Name, Reads, Writes>(
    operations: &'a [T],
    wanted: impl IntoIterator<Item = Name>,
    ends: impl Fn(&'a T) -> (Reads, Writes),
) -> Vec<&'a T>
where
    Name: Eq + Hash,
    Reads: IntoIterator<Item = Name>,
    Writes: IntoIterator<Item = Name>,
{
    let mut wanted: HashSet<Name> = wanted.into_iter().collect();
    let is_needed = |&operation: &&'a T| {
        let (reads, writes) = ends(operation);
        let is_needed = writes.into_iter().any(|name| wanted.contains(&name));
        if is_needed {
            wanted.extend(reads);
        }
        is_needed
    };
    let mut kept: Vec<_> = operations.iter().rev().filter(is_needed).collect();
    kept.reverse();
    kept
}
