//! Labels and pre-processing that a source model carries as key-value pairs.

use dunnock_runtime::Blank;

use crate::Result;
use crate::graph::Graph;

pub fn apply<'a>(
    graph: &mut Graph,
    entries: impl Iterator<Item = (&'a str, &'a [u8])>,
) -> Result<()> {
    for (key, value) in entries {
        apply_one(graph, key, &String::from_utf8_lossy(value))
            .ok_or_else(|| invalid!("its metadata '{key}' is not valid"))?;
    }
    Ok(())
}

fn apply_one(graph: &mut Graph, key: &str, value: &str) -> Option<()> {
    let numbers =
        || value.split(',').map(|number| number.trim().parse().ok()).collect::<Option<Vec<f32>>>();
    match key.split_once('.').unwrap_or((key, "")) {
        ("labels", "") => graph.labels = value.lines().map(str::to_owned).collect(),
        // PaddleOCR's recognisers keep their alphabet here, and all take BGR from -1 to 1.
        ("character", "") => {
            graph.labels = value.lines().map(str::to_owned).collect();
            graph.outputs.first_mut()?.ctc_blank.get_or_insert(Blank::First);
            let image = graph.inputs.first_mut()?.image.get_or_insert_default();
            (image.mean, image.std, image.bgr) = ([0.5; 3], [0.5; 3], true);
        }
        ("ctc", "blank") => {
            let blank = [("first", Blank::First), ("last", Blank::Last)]
                .into_iter()
                .find(|(name, _)| *name == value)?
                .1;
            graph.outputs.first_mut()?.ctc_blank = Some(blank);
        }
        ("image", field @ ("mean" | "std" | "crop" | "order")) => {
            let image = graph.inputs.first_mut()?.image.get_or_insert_default();
            match field {
                "mean" => image.mean = numbers()?.try_into().ok()?,
                "std" => image.std = numbers()?.try_into().ok()?,
                "crop" => image.crop = value.parse().ok()?,
                _ => image.bgr = ["rgb", "bgr"].iter().position(|order| *order == value)? == 1,
            }
        }
        _ => {}
    }
    Some(())
}
