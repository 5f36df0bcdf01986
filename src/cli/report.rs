//! Saying what a model's outputs mean: classes, text, or just their range.

use dunnock::{Blank, Ctc, DataType, Model, Port, Shape};
use serde_json::{Value, json};

use crate::arguments::Run;
use crate::array::Array;
use crate::failure::Result;
use crate::input;
use crate::terminal::{printable, warn};

/// With no labels and no `--top`, a shorter vector is not taken for class scores.
const FEWEST_CLASSES: usize = 100;
/// An output with no more values than this is printed whole.
const MOST_PRINTED: usize = 16;

struct Class {
    index: usize,
    label: Option<String>,
    score: f32,
}

enum Reading {
    /// The best classes of each row.
    Classes(Vec<Vec<Class>>),
    /// The text of each sequence.
    Text(Vec<String>),
    Numbers(Vec<f32>),
}

pub struct Report<'a>(Vec<(Port<'a>, &'a Array, Reading)>);

impl<'a> Report<'a> {
    pub fn new(model: &'a Model, outputs: &'a [Array], arguments: &Run) -> Result<Self> {
        let given = arguments.task.meaning.labels.as_deref().map(input::labels).transpose()?;
        let labels = given.unwrap_or_else(|| model.labels().map(str::to_owned).collect());
        let readings = model
            .outputs()
            .zip(outputs)
            .map(|(port, output)| (port, output, read(port, output, &labels, arguments)));
        let report = Self(readings.collect());
        let uses_labels = |reading: &Reading| match reading {
            Reading::Text(_) => true,
            Reading::Classes(rows) => rows.iter().flatten().all(|class| class.label.is_some()),
            Reading::Numbers(_) => false,
        };
        if !labels.is_empty() && !report.0.iter().any(|(.., reading)| uses_labels(reading)) {
            warn(&format!(
                "the {} labels are not used: no output has that many classes",
                labels.len()
            ));
        }
        Ok(report)
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for (port, output, reading) in &self.0 {
            let heading = format!(
                "{}: {} {}",
                port.name(),
                output.data_type,
                Shape::new(&output.shape).unwrap_or_default()
            );
            if self.0.len() > 1 && !matches!(reading, Reading::Numbers(_)) {
                lines.push(heading.clone());
            }
            match reading {
                Reading::Text(texts) => lines.extend(texts.iter().cloned()),
                Reading::Classes(rows) => {
                    for (number, row) in rows.iter().enumerate() {
                        lines.extend((rows.len() > 1).then(|| format!("item {number}")));
                        let name = |class: &Class| {
                            class.label.clone().unwrap_or_else(|| format!("class {}", class.index))
                        };
                        lines.extend(
                            row.iter().map(|class| {
                                format!("{:6.2}%  {}", 100.0 * class.score, name(class))
                            }),
                        );
                    }
                }
                Reading::Numbers(values) if values.len() <= MOST_PRINTED => {
                    lines.push(format!("{heading}  {values:?}"))
                }
                Reading::Numbers(values) => {
                    let [min, mean, max] = summarize(values);
                    lines.push(format!("{heading}  min {min:.4}  mean {mean:.4}  max {max:.4}"));
                }
            }
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }

    pub fn json(&self) -> String {
        let describe = |(port, output, reading): &(Port, &Array, Reading)| {
            let mut entry = json!({ "name": port.name(), "type": output.data_type.to_string(), "shape": output.shape });
            match reading {
                Reading::Text(texts) => entry["text"] = json!(texts),
                Reading::Classes(rows) => {
                    let class = |class: &Class| json!({ "index": class.index, "label": class.label, "score": class.score });
                    entry["top"] =
                        rows.iter().map(|row| row.iter().map(class).collect::<Value>()).collect();
                }
                Reading::Numbers(values) => {
                    [entry["min"], entry["mean"], entry["max"]] = summarize(values).map(Value::from)
                }
            }
            entry
        };
        format!("{}\n", json!({ "outputs": self.0.iter().map(describe).collect::<Value>() }))
    }
}

fn summarize(values: &[f32]) -> [f32; 3] {
    let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
    [
        values.iter().copied().fold(f32::NAN, f32::min),
        mean as f32,
        values.iter().copied().fold(f32::NAN, f32::max),
    ]
}

fn read(port: Port, output: &Array, labels: &[String], arguments: &Run) -> Reading {
    let real = |number: f64| {
        port.quantization()
            .map_or(number as f32, |grid| (number as f32 - grid.zero_point as f32) * grid.scale)
    };
    let values: Vec<f32> = output.numbers().map(real).collect();
    let are_scores =
        matches!(output.data_type, DataType::F32 | DataType::F16) || port.quantization().is_some();
    let row_length = output.shape.iter().skip(1).product::<usize>();
    // Labels for all but one or two of a sequence's classes are an alphabet without its blank.
    let is_alphabet = !labels.is_empty()
        && matches!(output.shape[..], [a, b, classes] if a * b > 1 && (1..=2).contains(&classes.saturating_sub(labels.len())));
    let blank =
        arguments.task.meaning.ctc.or(port.ctc_blank()).or(is_alphabet.then_some(Blank::First));
    match output.shape[..] {
        _ if !are_scores || values.is_empty() => Reading::Numbers(values),
        [outer, inner, classes] if let Some(blank) = blank => {
            // Time is the longer of the two axes before the classes; the other is the batch.
            let sequence = |index: usize| -> Vec<f32> {
                let rows = values.chunks_exact(classes).enumerate();
                rows.filter(|(row, _)| {
                    index == if outer > inner { row % inner } else { row / inner }
                })
                .flat_map(|(_, row)| row)
                .copied()
                .collect()
            };
            Reading::Text(
                (0..outer.min(inner))
                    .map(|index| decode(&sequence(index), classes, blank, labels, arguments.beam))
                    .collect(),
            )
        }
        [_, classes] if let Some(blank) = blank => {
            Reading::Text(vec![decode(&values, classes, blank, labels, arguments.beam)])
        }
        _ => {
            let classes = if output.shape.len() == 1 { values.len() } else { row_length };
            let is_flat = output.shape.contains(&classes) && classes > 1;
            let is_classifier = arguments.top.is_some()
                || labels.len() == classes
                || classes >= FEWEST_CLASSES && !arguments.stream;
            if !is_flat || !is_classifier {
                return Reading::Numbers(values);
            }
            let labels = if labels.len() == classes { labels } else { &[] };
            Reading::Classes(
                values
                    .chunks_exact(classes)
                    .map(|row| best(row, labels, arguments.top.unwrap_or(5)))
                    .collect(),
            )
        }
    }
}

fn decode(
    scores: &[f32],
    classes: usize,
    blank: Blank,
    labels: &[String],
    beam: Option<u16>,
) -> String {
    let ctc = Ctc::new(classes, blank);
    let found =
        beam.map_or_else(|| ctc.greedy(scores).collect(), |width| ctc.beam(scores, width.into()));
    // A list may name the blank too, or, as PaddleOCR's do, leave out the space at its end.
    let labels = &labels[usize::from(labels.len() == classes && blank == Blank::First)..];
    match labels {
        [] => found.iter().map(usize::to_string).collect::<Vec<_>>().join(" "),
        _ => found.into_iter().map(|label| labels.get(label).map_or(" ", String::as_str)).collect(),
    }
}

/// The likeliest classes. Scores that are not already probabilities go through a softmax.
fn best(scores: &[f32], labels: &[String], count: usize) -> Vec<Class> {
    let are_chances = scores.iter().all(|score| (0.0..=1.0).contains(score));
    let peak = scores.iter().copied().fold(f32::MIN, f32::max);
    let total: f32 = scores.iter().map(|score| (score - peak).exp()).sum();
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let score = |index: usize| {
        if are_chances { scores[index] } else { (scores[index] - peak).exp() / total }
    };
    order
        .into_iter()
        .take(count)
        .map(|index| Class { index, label: labels.get(index).cloned(), score: score(index) })
        .collect()
}
