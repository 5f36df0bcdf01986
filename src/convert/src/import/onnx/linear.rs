//! Matrix products, and what is made of them.

use dunnock_runtime::ops::Reduction;

use super::node::one;
use super::{Node, Rule};
use crate::Result;

use crate::build::Builder;
use crate::graph::Value;

pub const OPERATORS: &[(&str, Rule)] = &[
    ("Einsum", einsum),
    ("Gemm", |graph, node| one(gemm(graph, node, node.operands()?, node.optional(2)))),
    ("MatMul", |graph, node| one(graph.matmul(node.input(0)?, node.input(1)?))),
];

pub fn gemm(
    graph: &mut Builder,
    node: &Node,
    [a, b]: [Value; 2],
    addend: Option<Value>,
) -> Result<Value> {
    node.ignore(&["broadcast"]);
    let a = if node.flag("transA", false)? { graph.transpose(a, &[1, 0])? } else { a };
    let weights = if node.flag("transB", false)? { b } else { graph.transpose(b, &[1, 0])? };
    let product = graph.fully_connected(a, weights, None)?;
    let scaled = graph.affine(product, node.float("alpha", 1.0)?, 0.0)?;
    let beta = node.float("beta", 1.0)?;
    let Some(addend) = addend else { return Ok(scaled) };
    let addend = graph.affine(addend, beta, 0.0)?;
    graph.add(scaled, addend)
}

/// A tensor whose axes have letters.
struct Term {
    value: Value,
    letters: Vec<char>,
}

impl Term {
    /// Sums over the axes that `is_needed` rejects.
    fn summed(self, graph: &mut Builder, is_needed: impl Fn(&char) -> bool) -> Result<Self> {
        let axes: Vec<i64> = (0..)
            .zip(&self.letters)
            .filter(|(_, letter)| !is_needed(letter))
            .map(|(axis, _)| axis)
            .collect();
        let value = graph.reduce(Reduction::Sum, self.value, &axes, false)?;
        Ok(Self { value, letters: self.letters.into_iter().filter(is_needed).collect() })
    }

    fn arranged(&self, graph: &mut Builder, order: &[char]) -> Result<Value> {
        let axis = |letter: &char| {
            self.letters.iter().position(|own| own == letter).map_or(i64::MAX, |axis| axis as i64)
        };
        graph.transpose(self.value, &order.iter().map(axis).collect::<Vec<_>>())
    }

    /// The batched product over the shared letters that are not needed afterwards.
    fn times(
        self,
        graph: &mut Builder,
        other: Self,
        is_needed: impl Fn(&char) -> bool,
    ) -> Result<Self> {
        let left =
            self.summed(graph, |letter| is_needed(letter) || other.letters.contains(letter))?;
        let right =
            other.summed(graph, |letter| is_needed(letter) || left.letters.contains(letter))?;
        let (shared, rows): (Vec<char>, Vec<char>) =
            left.letters.iter().partition(|letter| right.letters.contains(letter));
        let columns: Vec<char> =
            right.letters.iter().copied().filter(|letter| !shared.contains(letter)).collect();
        let (batch, depth): (Vec<char>, Vec<char>) = shared.into_iter().partition(is_needed);
        let mut matrices = |term: &Term, own: &[char]| {
            let arranged = term.arranged(graph, &[&batch, own, &depth].concat())?;
            let sizes = graph.dims(arranged);
            let (outer, inner) = sizes.split_at(batch.len());
            let (kept, summed) = inner.split_at(own.len());
            Ok::<_, crate::Error>((
                graph.reshape(
                    arranged,
                    &[outer, &[kept.iter().product(), summed.iter().product()]].concat(),
                )?,
                kept.to_vec(),
            ))
        };
        let ((a, row_sizes), (b, column_sizes)) =
            (matrices(&left, &rows)?, matrices(&right, &columns)?);
        let product = if batch.is_empty() {
            graph.fully_connected(a, b, None)?
        } else {
            graph.batched_product(a, b, true)?
        };
        let shape = [&graph.shape(product)[..batch.len()], &row_sizes, &column_sizes].concat();
        Ok(Self {
            value: graph.reshape(product, &shape)?,
            letters: [batch, rows, columns].concat(),
        })
    }
}

fn einsum(graph: &mut Builder, node: &Node) -> Result<Vec<Value>> {
    let equation = node.string("equation")?.unwrap_or_default().replace(' ', "");
    let (operands, result) = equation
        .split_once("->")
        .map_or((&*equation, None), |(operands, result)| (operands, Some(result)));
    // Digits stand for the axes of an ellipsis, counted from its end.
    let spell = |text: &str, count: usize| -> Vec<char> {
        text.replacen("...", &"76543210"[8 - count.min(8)..], 1).chars().collect()
    };
    let inputs = node.all_inputs()?;
    let mut terms = Vec::new();
    const MAX_OPERANDS: usize = 16;
    ensure!(inputs.len() <= MAX_OPERANDS, "it is over the limit of {MAX_OPERANDS} operands");
    ensure!(operands.split(',').count() == inputs.len(), "its equation does not suit its inputs");
    for (text, value) in operands.split(',').zip(inputs) {
        let letters = spell(text, (graph.rank(value) + 3).saturating_sub(text.len()));
        ensure!(letters.len() == graph.rank(value), "its equation does not suit its inputs");
        if (0..letters.len()).any(|axis| letters[..axis].contains(&letters[axis])) {
            return Err(unsupported!("a diagonal, as in '{text}', is not supported"));
        }
        terms.push(Term { value, letters });
    }
    let mut all: Vec<char> = terms.iter().flat_map(|term| term.letters.clone()).collect();
    all.sort_unstable();
    let single = all
        .chunk_by(|a, b| a == b)
        .filter(|run| run.len() == 1 && run[0].is_alphabetic())
        .map(|run| run[0]);
    let implicit = format!("...{}", single.collect::<String>());
    let result =
        spell(result.unwrap_or(&implicit), ('0'..'8').filter(|digit| all.contains(digit)).count());

    let mut product = terms.remove(0);
    while !terms.is_empty() {
        let next = terms.remove(0);
        product = product.times(graph, next, |letter| {
            result.contains(letter) || terms.iter().any(|term| term.letters.contains(letter))
        })?;
    }
    one(product.summed(graph, |letter| result.contains(letter))?.arranged(graph, &result))
}
