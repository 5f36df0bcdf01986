//! Operators that call subgraphs, and the resource variables in which streaming models keep state.

use super::schema::{Operator, Subgraph};
use super::{Importer, Scope};
use crate::Result;
use crate::build::Builder;
use crate::import::control::{self, Loop, Operand, Turn};
use crate::import::{self, MAX_NESTING};

pub const OPERATORS: [&str; 7] = [
    "ASSIGN_VARIABLE",
    "CALL_ONCE",
    "IF",
    "READ_VARIABLE",
    "STABLEHLO_COMPOSITE",
    "VAR_HANDLE",
    "WHILE",
];

/// The subgraphs that an operator calls.
pub fn callees(operator: &Operator) -> Result<Vec<usize>> {
    let names: &[&str] = match &*operator.kind {
        "CALL_ONCE" => &["init_subgraph_index"],
        "IF" => &["then_subgraph_index", "else_subgraph_index"],
        "WHILE" => &["cond_subgraph_index", "body_subgraph_index"],
        "STABLEHLO_COMPOSITE" => &["decomposition_subgraph_index"],
        _ => &[],
    };
    names.iter().map(|name| Ok(operator.options.int(name)? as usize)).collect()
}

/// The operators that `outputs` and the variables depend on, so that cutting a model also cuts off
/// what is unsupported.
pub fn needed<'a>(subgraph: &'a Subgraph<'a>, outputs: Vec<usize>) -> Vec<&'a Operator<'a>> {
    // An operator with no outputs is there for its effect, which is always wanted.
    const EFFECT: usize = usize::MAX;
    import::needed(&subgraph.operators, outputs.iter().chain([&EFFECT]), |operator| {
        let effect = operator.outputs.is_empty().then_some(&EFFECT);
        (operator.inputs.iter().flatten(), operator.outputs.iter().chain(effect))
    })
}

fn bind(scope: &mut Scope, indices: &[usize], operands: Vec<Operand>) -> Result<()> {
    ensure!(
        indices.len() == operands.len(),
        "it has {} tensors for {}",
        operands.len(),
        indices.len()
    );
    for (&index, operand) in indices.iter().zip(operands) {
        match operand {
            Operand::Handle(name) => drop(scope.handles.insert(index, name)),
            other => scope.bind(index, other.tensor()?),
        }
    }
    Ok(())
}

impl<'a> Importer<'a> {
    pub(super) fn control(
        &mut self,
        graph: &mut Builder,
        operator: &Operator,
        scope: &mut Scope,
    ) -> Result<()> {
        let inputs = self.operands(graph, operator.inputs.iter().flatten(), scope)?;
        let outputs = match (&*operator.kind, &inputs[..], &callees(operator)?[..]) {
            ("VAR_HANDLE", [], _) => {
                let options = operator.options;
                let name = [options.string("container")?, options.string("shared_name")?].join("/");
                vec![Operand::Handle(name.trim_start_matches('/').to_owned())]
            }
            ("READ_VARIABLE", [Operand::Handle(name)], _) => {
                let value = self.variables.get(name);
                vec![Operand::Tensor(
                    *value.ok_or_else(|| invalid!("variable '{name}' has no first value"))?,
                )]
            }
            ("ASSIGN_VARIABLE", [Operand::Handle(name), Operand::Tensor(value)], _) => {
                self.variables.insert(name.clone(), *value);
                Vec::new()
            }
            ("CALL_ONCE", [], &[callee]) => {
                self.initialize(graph, callee, scope).map(|()| Vec::new())?
            }
            ("IF", [Operand::Tensor(condition), rest @ ..], &[yes, no]) => {
                let before = self.save_variables();
                let request = self.request;
                let results = control::branch(graph, request, *condition, |graph, side| {
                    self.call(graph, [yes, no][side], &[rest, &before].concat(), scope)
                })?;
                self.restore_variables(&results)?.to_vec()
            }
            ("WHILE", _, &[test, body]) => self.repeat(graph, [test, body], inputs, scope)?,
            ("STABLEHLO_COMPOSITE", _, &[callee]) => self.inline(graph, callee, &inputs, scope)?,
            _ => return Err(invalid!("its inputs do not suit it")),
        };
        bind(scope, &operator.outputs, outputs)
    }

    fn operands<'i>(
        &mut self,
        graph: &mut Builder,
        indices: impl IntoIterator<Item = &'i usize>,
        scope: &mut Scope,
    ) -> Result<Vec<Operand>> {
        let operand = |&index: &usize| match scope.handles.get(&index) {
            Some(name) => Ok(Operand::Handle(name.clone())),
            None => Ok(Operand::Tensor(scope.read(graph, index, &mut self.constants)?[0])),
        };
        indices.into_iter().map(operand).collect()
    }

    fn inline(
        &mut self,
        graph: &mut Builder,
        index: usize,
        inputs: &[Operand],
        caller: &Scope,
    ) -> Result<Vec<Operand>> {
        if caller.depth >= MAX_NESTING {
            return Err(unsupported!("subgraphs nest over the limit of {MAX_NESTING} deep"));
        }
        // A call counts as a node, so that loops around empty subgraphs are limited too.
        let name = graph.scope.clone();
        graph.enter(&name)?;
        let source = self.subgraph(index)?;
        let mut scope = Scope::new(index, source, caller.depth + 1);
        bind(&mut scope, &source.inputs, inputs.to_vec())?;
        self.add_nodes(graph, &source.operators, &mut scope)?;
        graph.scope = name;
        self.operands(graph, &source.outputs, &mut scope)
    }

    /// Runs the subgraph that gives variables their first values, and makes a state of each.
    fn initialize(&mut self, graph: &mut Builder, callee: usize, scope: &Scope) -> Result<()> {
        let earlier = std::mem::take(&mut self.variables);
        self.inline(graph, callee, &[], scope)?;
        for (name, value) in std::mem::replace(&mut self.variables, earlier) {
            if !self.states.contains_key(&name) {
                let initial =
                    self.request.require(graph, value, &format!("first value for '{name}'"))?;
                let state = graph.add_state(initial);
                self.variables.insert(name.clone(), graph.states[state].current);
                self.states.insert(name, state);
            }
        }
        Ok(())
    }

    /// What the resource variables hold, to go after the operands of a branch or a loop.
    fn save_variables(&self) -> Vec<Operand> {
        self.variables.values().copied().map(Operand::Tensor).collect()
    }

    /// Sets the resource variables to the last of `operands`, and returns the others.
    fn restore_variables<'o>(&mut self, operands: &'o [Operand]) -> Result<&'o [Operand]> {
        let (others, saved) = operands.split_at(operands.len() - self.variables.len());
        for (variable, saved) in self.variables.values_mut().zip(saved) {
            *variable = saved.tensor()?;
        }
        Ok(others)
    }

    /// Inlines a subgraph, with the resource variables after its inputs and after its outputs.
    fn call(
        &mut self,
        graph: &mut Builder,
        callee: usize,
        operands: &[Operand],
        scope: &Scope,
    ) -> Result<Vec<Operand>> {
        let inputs = self.restore_variables(operands)?;
        let before = self.variables.clone();
        let outputs = self.inline(graph, callee, inputs, scope);
        // A variable that is first set here has no certain value afterwards.
        self.variables.retain(|name, _| before.contains_key(name));
        Ok([outputs?, self.save_variables()].concat())
    }

    fn repeat(
        &mut self,
        graph: &mut Builder,
        [test, body]: [usize; 2],
        inputs: Vec<Operand>,
        scope: &Scope,
    ) -> Result<Vec<Operand>> {
        let request = self.request;
        let count = inputs.len();
        // Asks whether to go on, which may itself change variables.
        let ask = |importer: &mut Self, graph: &mut Builder, mut carried: Vec<Operand>| {
            ensure!(
                carried.len() == count + importer.variables.len(),
                "its body has the wrong number of outputs"
            );
            let answer = importer.call(graph, test, &carried, scope)?;
            let [Operand::Tensor(goes_on)] = *importer.restore_variables(&answer)? else {
                return Err(invalid!("its condition is not one tensor"));
            };
            carried.splice(count.., importer.save_variables());
            Ok(Turn { goes_on, carried, rows: Vec::new() })
        };
        let operands = [inputs, self.save_variables()].concat();
        let Turn { goes_on, carried, .. } = ask(self, graph, operands)?;
        let first = Loop { request, turns: None, goes_on, carried, has_rows: false };
        let results = first.build(graph, &mut |graph, _, found| {
            let left = self.call(graph, body, found, scope)?;
            ask(self, graph, left)
        })?;
        Ok(self.restore_variables(&results)?.to_vec())
    }
}
