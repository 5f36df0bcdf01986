//! Sizes that come from the data, and the bounds that the arena is planned for.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

use dunnock_runtime::DataType;
use dunnock_runtime::format::MAX_BYTES;
use dunnock_runtime::ops::PadMode;

use super::{Request, inputs_behind};
use crate::build::{Amount, Builder};
use crate::dim::Dim;
use crate::graph::{Graph, Value};
use crate::{Error, Result};

/// A larger bound in a graph stands for none at all.
const MAX_BOUND: f64 = (1 << 24) as f64;
/// The most elements in a list of sizes that depend on the data.
const MAX_AMOUNTS: usize = 1024;

/// What `--limit` says.
#[derive(Debug, Default)]
pub struct Limits {
    /// For every size that has no other bound.
    general: Option<usize>,
    /// By the name of a blob or a node, each with whether the model has that name.
    named: HashMap<String, (usize, Cell<bool>)>,
    of_blobs: RefCell<HashMap<Value, usize>>,
    /// That of the node that is being imported.
    of_node: Cell<Option<usize>>,
}

impl Limits {
    pub fn add(&mut self, name: Option<&str>, limit: usize) {
        let limit = limit.min(MAX_BYTES);
        match name {
            Some(name) => drop(self.named.insert(name.to_owned(), (limit, Cell::new(false)))),
            None => self.general = Some(limit),
        }
    }

    fn of_name(&self, name: &str) -> Option<usize> {
        let (limit, is_used) = self.named.get(name)?;
        is_used.set(true);
        Some(*limit)
    }

    /// Starts on a node, which goes by its own name and those of its outputs.
    pub fn enter<'a>(&self, names: impl IntoIterator<Item = &'a str>) {
        self.of_node.set(names.into_iter().filter_map(|name| self.of_name(name)).min());
    }

    /// Notes the value of a blob. Its limit holds for the sizes that are computed from it.
    pub fn define(&self, name: &str, value: Value) {
        self.of_blobs.borrow_mut().extend(self.of_name(name).map(|limit| (value, limit)));
    }

    pub(super) fn forget_blobs(&self) {
        self.of_blobs.take();
    }

    pub(super) fn check_names(&self) -> Result<()> {
        let unused = self.named.iter().filter(|(_, (_, is_used))| !is_used.get());
        match unused.map(|(name, _)| name).min() {
            Some(name) => Err(invalid!("--limit names '{name}', which is not a blob of the model")),
            None => Ok(()),
        }
    }

    /// The limit that is given by name for a size that is computed from `sources`.
    pub(super) fn named(&self, graph: &Graph, sources: &[Value]) -> Option<usize> {
        let of_blobs = self.of_blobs.borrow();
        let nearest = |&source: &Value| {
            graph
                .ancestors(source, &mut HashSet::new())
                .find_map(|blob| of_blobs.get(&blob).copied())
        };
        let of_sources = || sources.iter().filter(|_| !of_blobs.is_empty()).find_map(nearest);
        self.of_node.get().or_else(of_sources)
    }

    pub(super) fn general(&self) -> Option<usize> {
        self.general
    }
}

/// Why a run fails in which a size is over its limit.
pub(super) fn over_limit(what: &str, limit: impl std::fmt::Display) -> String {
    format!("its {what} is over {limit}: convert with a larger --limit")
}

impl Request {
    /// The elements of a list of sizes or offsets; `what` names it for the error.
    pub fn amounts(&self, graph: &mut Builder, list: Value, what: &str) -> Result<Vec<Amount>> {
        let whole = graph.cast(list, DataType::I64)?;
        if let Some(sizes) = graph.as_sizes(whole) {
            return Ok(sizes.into_iter().map(Amount::from).collect());
        }
        if !self.examples.is_empty() {
            let (seen, inputs) = &mut *self.sizing.borrow_mut();
            inputs.extend(inputs_behind(graph, whole, seen));
        }
        let count = graph.elements(whole).as_usize().filter(|&count| count <= MAX_AMOUNTS);
        let count = count.ok_or_else(|| {
            unsupported!("its {what} must be a fixed list of at most {MAX_AMOUNTS}")
        })?;
        Ok((0..count).map(|position| graph.amount(whole, position)).collect())
    }

    /// The elements of a list of sizes.
    pub fn sizes(&self, graph: &mut Builder, list: Value, what: &str) -> Result<Vec<Dim>> {
        let amounts = self.amounts(graph, list, what)?;
        amounts.iter().map(|amount| self.size(graph, amount, what)).collect()
    }

    /// An amount as a size, which the graph or the user must bound if it depends on the data.
    pub fn size(&self, graph: &mut Builder, amount: &Amount, what: &str) -> Result<Dim> {
        if let Some(size) = graph.known_size(amount) {
            return Ok(size);
        }
        let most = self.bound(graph, amount).ok_or_else(|| self.unbounded(graph, amount, what))?;
        graph.measure_amount(amount, most as i64, &over_limit(what, most))
    }

    /// The most that an amount can or may be.
    pub(super) fn bound(&self, graph: &Builder, amount: &Amount) -> Option<usize> {
        let [_, most] = graph.interval_of(amount);
        let proven = (most <= MAX_BOUND).then_some(most as usize);
        let named = self.limits.named(graph, &amount.sources().collect::<Vec<_>>());
        proven.into_iter().chain(named).min().or(self.limits.general)
    }

    /// The error for an amount that has no bound. With examples, its inputs are fixed instead.
    pub(super) fn unbounded(&self, graph: &Graph, amount: &Amount, what: &str) -> Error {
        amount.sources().for_each(|source| self.want(graph, source));
        let name = &graph.scope;
        unsupported!(
            "its {what} depends on the data: give the most that it may be, as --limit N or \
             --limit '{name}=N'"
        )
    }

    /// The sizes for a reshape. If the data gives just one, that is whatever is left.
    pub fn new_shape(&self, graph: &mut Builder, amounts: &[Amount]) -> Result<Vec<Dim>> {
        let is_open = |amount: &&Amount| graph.known_size(amount).is_none_or(|size| size == -1);
        let has_one_open = amounts.iter().filter(is_open).count() == 1;
        let size = |amount| match graph.known_size(amount) {
            None if has_one_open => Ok((-1).into()),
            _ => self.size(graph, amount, "shape"),
        };
        amounts.iter().map(size).collect()
    }

    /// How many of the `available` items to take. The data may ask for more, and then gets all.
    pub fn size_up_to(&self, graph: &mut Builder, count: Value, available: &Dim) -> Result<Dim> {
        let [amount] = &self.amounts(graph, count, "count")?[..] else {
            return Err(invalid!("its count is not one number"));
        };
        if let Some(size) = amount.as_size() {
            return Ok(size.clone());
        }
        let count = graph.scalar_of(amount)?;
        let count = graph.between(count, 0, available)?;
        let most = graph.interval(count)[1] as i64;
        graph.measure(count, &available.minimum(most))
    }

    /// How many elements of an axis of `x` to take. A run that asks for more fails.
    pub fn top_count(&self, graph: &mut Builder, count: Value, x: Value, axis: i64) -> Result<Dim> {
        let available = graph.shape(x)[graph.axis(x, axis)?].clone();
        for count in
            self.amounts(graph, count, "count")?.iter().filter(|count| count.as_size().is_none())
        {
            let spare = Amount::from(&available).plus(-1, count);
            graph.fail_if_below_zero(&spare, "it wants more elements than there are")?;
        }
        self.size_up_to(graph, count, &available)
    }

    /// `start, start + step, ..` up to `end`, which is left out.
    pub fn range(&self, graph: &mut Builder, [start, end, step]: [Value; 3]) -> Result<Value> {
        let length = graph.range_length([start, end, step])?;
        let mut length = self.amounts(graph, length, "length")?.remove(0);
        if graph.data_type(start) != DataType::F32 && graph.as_scalar(step) == Some(1.0) {
            // As a difference, it may cancel, or be a size that has been measured already.
            let span = graph.amount(end, 0).plus(-1, &graph.amount(start, 0));
            let is_size = graph.known_size(&span).is_some() || graph.interval_of(&span)[0] >= 0.0;
            length = if is_size { span } else { length };
        }
        let length = self.size(graph, &length, "length")?.maximum(0);
        graph.range(start, step, length)
    }

    /// Adds `[before, after]` elements on each axis; a negative amount crops.
    pub fn pad(
        &self,
        graph: &mut Builder,
        x: Value,
        amounts: &[[Amount; 2]],
        mode: PadMode,
        fill: Option<Value>,
    ) -> Result<Value> {
        let known = |[before, after]: &[Amount; 2]| {
            Some([before.as_size()?.clone(), after.as_size()?.clone()])
        };
        let or_none = |pair| known(pair).unwrap_or([Dim::ZERO, Dim::ZERO]);
        let mut padded =
            graph.pad(x, &amounts.iter().map(or_none).collect::<Vec<_>>(), mode, fill)?;
        for (axis, pair) in amounts.iter().enumerate().filter(|(_, pair)| known(pair).is_none()) {
            let [before, after] = pair;
            let length = before.plus(1, after).plus(1, &graph.shape(x)[axis].clone().into());
            let length = self.size(graph, &length, "padded size")?;
            if mode != PadMode::Constant {
                // Such a crop would change what is mirrored or repeated.
                for amount in pair {
                    graph.fail_if_below_zero(amount, "a pad from the data is negative")?;
                }
            }
            padded = graph.pad_at(padded, axis, (before, length), mode, fill)?;
        }
        Ok(padded)
    }
}
