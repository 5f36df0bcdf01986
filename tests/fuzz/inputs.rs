//! What a model is given: a stream of JPEGs, a PNG, raw frames, a `.npy` file or a label file.

use std::path::Path;
use std::sync::LazyLock;

use dunnock::convert::Converter;
use dunnock::{Blank, ColorSpace, Frame, Model, Options, PixelFormat, Plane, Session};
use dunnock_common::labels::{Classes, Labels, python_literal};

use crate::failure::Result;
use crate::npy;
use crate::picture::Photo;
use crate::picture::jpeg::Splitter;

/// What starts a case of raw frames, before a byte for each of their settings.
const RAW: &[u8] = b"RAW:";
/// Larger photos have only their headers read, to keep the cases quick.
const MAX_PIXELS: usize = 1 << 18;

static DETECTOR: LazyLock<Model> = LazyLock::new(|| {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../damaged/tilted.onnx");
    Converter::new(source).convert().expect("it is a valid model").model().clone()
});

pub fn exercise(case: &[u8]) {
    if let Some((settings, bytes)) = case.strip_prefix(RAW).and_then(<[u8]>::split_first_chunk) {
        drop(raw_frame(settings.map(usize::from), bytes));
    } else if case.starts_with(npy::MAGIC) {
        drop(npy::parse(case));
    } else if Photo::recognizes(case) {
        drop(Photo::new(case.to_vec()).and_then(look_at));
        let mut stream = Splitter::new(case);
        while let Some(file) = stream.next().expect("memory can be read") {
            drop(file.and_then(Photo::from_jpeg).and_then(look_at));
        }
    } else {
        labels(case);
    }
}

fn look_at(photo: Photo) -> Result<()> {
    if photo.size().iter().product::<usize>() > MAX_PIXELS {
        return Ok(());
    }
    show(&photo.decode()?.frame()?)
}

fn show(frame: &Frame) -> Result<()> {
    let mut session = Session::new(&DETECTOR, &Options::new())?;
    session.set_scene(frame)?;
    Ok(session.set_frame(0, frame)?)
}

fn raw_frame(settings: [usize; 10], bytes: &[u8]) -> Result<()> {
    use PixelFormat::*;
    let [format, colours, width, height, stride, planes, crop @ ..] = settings;
    let format = [Rgb, Bgr, Rgba, Bgra, Grey, Nv12, Nv21, Yuv420, Yuyv][format % 9];
    let planes = bytes.chunks(bytes.len().div_ceil(1 + planes % 4).max(1));
    let planes: Vec<_> = planes.map(|bytes| Plane { bytes, stride }).collect();
    let frame = Frame::new(format, width, height, &planes)?
        .color_space([ColorSpace::Bt601, ColorSpace::Bt709, ColorSpace::Jpeg][colours % 3]);
    frame.to_rgb(&mut vec![0; 3 * width * height]);
    show(&frame)?;
    show(&frame.crop(crop[0], crop[1], crop[2], crop[3])?)
}

fn labels(case: &[u8]) {
    drop(str::from_utf8(case).map(python_literal));
    for name in ["labels.txt", "labels.json", "labels.yaml"] {
        let Ok(labels) = Labels::parse(case, Path::new(name)) else { continue };
        let count = labels.count();
        let wanted = [
            Classes::Exactly(vec![count - 1, count + 1]),
            Classes::Alphabet(count, Blank::First),
            Classes::Alphabet(count + 1, Blank::Last),
            Classes::Perhaps(vec![count]),
        ];
        wanted.iter().for_each(|classes| drop(labels.fit(classes)));
    }
}
