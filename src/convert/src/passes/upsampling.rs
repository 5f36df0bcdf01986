//! Mixing channels before an image is enlarged, instead of after.
//!
//! The neck of a detector enlarges one image, joins it to another and mixes the channels of both. A
//! pointwise layer treats every pixel alike, so its share for the first can be done on the small image.

use dunnock_kernels::Window;
use dunnock_runtime::DataType;
use dunnock_runtime::ops::{Concat, Conv};

use crate::Result;
use crate::build::Builder;
use crate::graph::{Graph, Kind, Node, Value};

pub fn mix_first(graph: &mut Builder) -> Result<()> {
    graph.replace(|graph, node| {
        let plain = Conv::new(Window::POINT, 1);
        let (true, Some(x), Some(weights)) =
            (node.kind == plain.into(), node.input(0), node.input(1))
        else {
            return Ok(None);
        };
        let is_plain = graph.constant(weights).is_some_and(|weights| !weights.keeps_form());
        let joined =
            graph.private_producer(x).filter(|node| node.kind == Concat { axis: 3 }.into());
        let Some(&[Some(a), Some(b)]) = joined.map(|node| &node.inputs[..]).filter(|_| is_plain)
        else {
            return Ok(None);
        };
        let mut parts = [(a, 0.into()), (b, graph.shape(a)[3].clone())];
        if enlarging(graph, a).is_none() {
            parts.reverse();
        }
        let [(enlarged, first), (other, other_first)] = parts;
        let Some(resize) = enlarging(graph, enlarged).cloned() else { return Ok(None) };
        let Some(small) = resize.input(0) else { return Ok(None) };

        let mut mix = |x: Value, first, bias| {
            let channels = graph.shape(x)[3].clone();
            let weights = graph.narrow(weights, 1, first, channels)?;
            graph.conv(x, weights, bias, Default::default())
        };
        let mixed = mix(other, other_first, node.input(2))?;
        let small = mix(small, first, None)?;
        let shape = graph.dims(mixed);
        let enlarged = graph.layer(resize.kind, &[small], Vec::new(), DataType::F32, shape)?;
        graph.add(mixed, enlarged).map(Some)
    })
}

/// The layer that computes a value for one reader, by repeating each pixel of an image.
fn enlarging(graph: &Graph, value: Value) -> Option<&Node> {
    let node = graph.private_producer(value)?;
    let Kind::Resize(resize) = node.kind else { return None };
    let is_larger = graph.max_bytes(value) >= 2 * graph.max_bytes(node.input(0)?);
    let is_image =
        graph.rank(value) == 4 && graph.data_type(value) == DataType::F32 && node.inputs.len() == 1;
    (resize.only_copies() && is_larger && is_image).then_some(node)
}
