//! From a graph to a file: pack the weights, mark the chains, plan the arena, write the tables.

mod arena;
mod chains;
mod dims;
mod lines;
mod loops;
mod order;
mod pack;
mod states;
mod views;
mod winograd;
mod write;
mod write_file;

pub use pack::convolution;
pub use winograd::{DEFAULT_GROWTH, tile_for};
pub use write_file::Lowered;

use crate::Result;
use crate::graph::Graph;
use crate::weights::{Growth, widened_bytes};

/// Plans a graph to be fast, in the order that needs the least memory. Winograd's layouts may make
/// its weights `growth` times as large.
pub fn lower(mut graph: Graph, with_chains: bool, growth: f32) -> Result<(Lowered, Growth)> {
    graph.drop_unused();
    let layouts = winograd::choose(&graph, growth);
    let growth = Growth {
        winograd: winograd::added_bytes(&graph, &layouts),
        widened: widened_bytes(&graph),
    };
    pack::pack_weights(&mut graph, &layouts)?;
    let orders = order::alternatives(&graph);
    let plan = |order: &mut dyn Iterator<Item = usize>| {
        let mut ordered = graph.clone();
        ordered.nodes.clear();
        order.for_each(|position| ordered.append(graph.nodes[position].clone()));
        if with_chains {
            chains::mark(&mut ordered);
            lines::stand_up(&mut ordered);
        }
        plan_and_write(ordered)
    };
    let mut best = plan(&mut (0..graph.nodes.len()));
    for other in orders.into_iter().filter_map(|order| plan(&mut order.into_iter()).ok()) {
        if !best.as_ref().is_ok_and(|best| best.blob_bytes <= other.blob_bytes) {
            best = Ok(other);
        }
    }
    Ok((best?, growth))
}

/// Writes a graph as it stands, for the converter itself to run.
pub fn lower_plainly(mut graph: Graph) -> Result<Vec<u8>> {
    pack::pack_weights(&mut graph, &winograd::Layouts::new())?;
    plan_and_write(graph)?.into_vec()
}

fn plan_and_write(mut graph: Graph) -> Result<Lowered> {
    let variables = loops::assign_variables(&mut graph);
    let within = states::write_results(&mut graph);
    let views = views::share_storage(&mut graph, variables, &within);
    let arena = arena::plan(&graph, &views)?;
    loops::add_jumps(&mut graph);
    write::write(&graph, &arena)
}
