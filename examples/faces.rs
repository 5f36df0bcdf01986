//! Draws a box round each face in a photo, with MediaPipe's BlazeFace.
//!
//! ```sh
//! python models/build_zoo.py zoo blazeface
//! dunnock convert zoo/blazeface/model.tflite -o faces.dnk
//! cargo run --release --example faces faces.dnk photo.jpg boxes.png
//! ```

use std::error::Error;

use dunnock::{Model, Options, Session};
use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};

const SIDE: u32 = 128;

struct Face {
    score: f32,
    /// The centre and the size, as shares of the photo's width and height.
    centre: [f32; 2],
    size: [f32; 2],
}

impl Face {
    fn contains(&self, point: [f32; 2]) -> bool {
        (0..2).all(|axis| (point[axis] - self.centre[axis]).abs() < self.size[axis] / 2.0)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, model, photo, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: faces FACES.dnk PHOTO OUTPUT.png".into());
    };
    let mut session = Session::new(&Model::open(model)?, &Options::new())?;
    let mut photo = image::open(photo)?.into_rgb8();

    let small = imageops::resize(&photo, SIDE, SIDE, FilterType::Triangle);
    for (value, &level) in session.input_mut::<f32>(0)?.iter_mut().zip(small.as_raw()) {
        *value = f32::from(level) / 127.5 - 1.0;
    }
    session.run()?;

    for face in find_faces(session.output(0)?, session.output(1)?) {
        let [left, top, right, bottom] = draw(&mut photo, &face);
        println!("face from {left},{top} to {right},{bottom}, {:.0}% sure", 100.0 * face.score);
    }
    Ok(photo.save(output)?)
}

/// The model scores two boxes in each cell of a 16x16 grid, then six in each of an 8x8 one.
fn anchors() -> impl Iterator<Item = [f32; 2]> {
    [(16, 2), (8, 6)].into_iter().flat_map(|(side, each)| {
        (0..side * side * each).map(move |index| {
            [index / each % side, index / each / side].map(|cell| (cell as f32 + 0.5) / side as f32)
        })
    })
}

fn find_faces(boxes: &[f32], logits: &[f32]) -> Vec<Face> {
    let face = |((anchor, values), &logit): (([f32; 2], &[f32]), &f32)| Face {
        score: 1.0 / (1.0 + (-logit).exp()),
        centre: [0, 1].map(|axis| anchor[axis] + values[axis] / SIDE as f32),
        size: [2, 3].map(|index| values[index] / SIDE as f32),
    };
    let mut candidates: Vec<Face> = anchors()
        .zip(boxes.chunks(16))
        .zip(logits)
        .map(face)
        .filter(|face| face.score > 0.6)
        .collect();
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut faces: Vec<Face> = Vec::new();
    for candidate in candidates {
        if !faces.iter().any(|face| face.contains(candidate.centre)) {
            faces.push(candidate);
        }
    }
    faces
}

fn draw(photo: &mut RgbImage, face: &Face) -> [u32; 4] {
    let sides = [photo.width(), photo.height()];
    let edge = |axis: usize, way: f32| {
        (((face.centre[axis] + way * face.size[axis]) * sides[axis] as f32) as u32)
            .min(sides[axis] - 1)
    };
    let [left, top, right, bottom] = [edge(0, -0.5), edge(1, -0.5), edge(0, 0.5), edge(1, 0.5)];
    for (x, y) in (top..=bottom).flat_map(|y| (left..=right).map(move |x| (x, y))) {
        if (x - left).min(right - x).min(y - top).min(bottom - y) < 3 {
            photo.put_pixel(x, y, Rgb([0, 255, 0]));
        }
    }
    [left, top, right, bottom]
}
