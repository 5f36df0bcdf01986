//! Regions: layers that run only if a condition holds, or again and again.

use dunnock_runtime::DataType;
use dunnock_runtime::ops::{BinaryFunction, Fail, Reduction};

use super::Builder;
use crate::Result;
use crate::dim::Dim;
use crate::graph::{Kind, Value};

/// The most of a node's name that goes into a message.
const MAX_NAME_BYTES: usize = 100;

impl Builder {
    /// A tensor of one element as a Boolean scalar.
    pub fn as_condition(&mut self, x: Value) -> Result<Value> {
        let scalar = self.reshape(x, &[])?;
        self.cast(scalar, DataType::Bool)
    }

    /// Runs `build`, whose nodes run only if the Boolean scalar `condition` is true.
    pub fn only_if<T>(
        &mut self,
        condition: Value,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let guard = self.guard_for(condition)?;
        self.under(guard, build)
    }

    /// Runs `build`, whose nodes get this guard.
    pub fn under<T>(
        &mut self,
        guard: Value,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.guard.replace(guard);
        let measured = self.notes.measured.len();
        let built = build(self);
        self.notes.measured.truncate(measured);
        self.guard = outer;
        built
    }

    /// Adds a loop that takes at most `most_turns`, and returns what its last turn leaves.
    ///
    /// It carries the values that start as `initial`: whether to go on, the number of the turn, and
    /// then any others. `body` is given what a turn finds, and leaves values of the same shapes.
    pub fn repeat(
        &mut self,
        initial: &[Value],
        most_turns: u32,
        body: impl FnOnce(&mut Self, &[Value]) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        let name = self.scope.clone();
        let mut initial = initial.to_vec();
        initial[0] = self.guard_for(initial[0])?;
        let found = self.bracket(Kind::Open, &initial);
        self.notes.turns.push(found[1]);
        let left = self.under(found[0], |graph| body(graph, &found));
        self.notes.turns.pop();
        self.scope = name;
        Ok(self.bracket(Kind::Close { most_turns }, &left?))
    }

    fn bracket(&mut self, kind: Kind, values: &[Value]) -> Vec<Value> {
        let inputs: Vec<_> = values.iter().copied().map(Some).collect();
        let outputs = self.like(values);
        self.push_unfolded(kind, &inputs, Vec::new(), outputs)
    }

    /// Runs `build`, and takes its nodes out again unless it gives something.
    pub fn attempt<T>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let name = self.scope.clone();
        let nodes = self.nodes.len();
        let measured = self.notes.measured.len();
        let built = build(self);
        if !matches!(built, Ok(Some(_))) {
            self.nodes.truncate(nodes);
            self.notes.measured.truncate(measured);
        }
        self.scope = name;
        built
    }

    /// Whether the current guard and `condition` both hold. It is computed whatever the guard is.
    pub fn guard_for(&mut self, condition: Value) -> Result<Value> {
        let Some(outer) = self.guard.take() else { return Ok(condition) };
        let both = self.binary(BinaryFunction::And, outer, condition);
        self.guard = Some(outer);
        both
    }

    /// Fails the run with `message` if any element of `condition` is true.
    pub fn fail_if(&mut self, condition: Value, message: &str) -> Result<()> {
        let axes: Vec<_> = (0..self.rank(condition) as i64).collect();
        let any = self.reduce(Reduction::Max, condition, &axes, false)?;
        match self.as_scalar(any) {
            Some(0.0) => Ok(()),
            Some(_) => Err(invalid!("{message}")),
            None => {
                // A run's error has room for two short lines, so the name gives way.
                let name = &self.scope[..self.scope.floor_char_boundary(MAX_NAME_BYTES)];
                let message = format!("{name}: {message}");
                self.only_if(any, |graph| {
                    graph.fail(message);
                    Ok(())
                })
            }
        }
    }

    /// Fails the run with `message` if `size` is then negative.
    pub fn fail_if_negative(&mut self, size: &Dim, message: &str) -> Result<()> {
        if size.bounds().0 >= 0 {
            return Ok(());
        }
        let is_negative = self.sizes(vec![super::is_negative(size)], DataType::Bool, &[])?;
        self.fail_if(is_negative, message)
    }

    /// Fails the run with `message` if two sizes then differ.
    pub fn fail_unless_equal(&mut self, [a, b]: [&Dim; 2], message: &str) -> Result<()> {
        self.fail_if_negative(&(a - b).minimum(b - a), message)
    }

    /// Fails the run with `message` if the `I64` scalar `number` is then over `most`.
    pub fn fail_if_over(&mut self, number: Value, most: &Dim, message: &str) -> Result<()> {
        let most = self.size_scalar(most)?;
        let is_over = self.binary(BinaryFunction::Less, most, number)?;
        self.fail_if(is_over, message)
    }

    /// Fails every run in which the current guard holds.
    pub fn fail(&mut self, message: String) {
        let scope = std::mem::replace(&mut self.scope, message);
        self.push_unfolded(Fail {}.into(), &[], Vec::new(), Vec::new());
        self.scope = scope;
    }
}
