//! Paddle models through the Rust API. The comparisons with Paddle are the Python tests beside this.
#![cfg(feature = "convert")]

use std::fs;
use std::path::{Path, PathBuf};

use dunnock::convert::Converter;
use dunnock::{Blank, Ctc, Options, Session};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("models/paddle").join(name)
}

#[test]
fn threads_that_share_crnn_ctc_each_read_their_own_line() {
    const PIXELS: usize = 48 * 200;
    let folder = fixture("fluid/crnn_ctc_fluid");
    let converted = Converter::new(&folder).convert().unwrap();
    let file = fs::read(folder.join("input0.npy")).unwrap();
    let images: Vec<_> = file.rchunks_exact(4 * PIXELS).rev().collect();
    let lines = fs::read_to_string(folder.join("labels0.txt")).unwrap();
    let cases: Vec<_> = images.into_iter().zip(lines.lines()).collect();
    assert_eq!(cases.len(), 2);
    std::thread::scope(|scope| {
        for first in 0..4 {
            let (model, cases) = (converted.model(), &cases);
            scope.spawn(move || {
                let mut session = Session::new(model, &Options::new()).unwrap();
                for (image, line) in cases.iter().cycle().skip(first).take(3) {
                    let labels: Vec<usize> =
                        line.split(' ').map(|label| label.parse().unwrap()).collect();
                    session.input_bytes_mut(0).unwrap().copy_from_slice(image);
                    session.run().unwrap();
                    let aligned =
                        session.output::<i64>(1).unwrap().iter().map(|&label| label as usize);
                    assert_eq!(aligned.collect::<Vec<_>>(), labels);
                    let decoded = Ctc::new(96, Blank::Last).greedy(session.output(0).unwrap());
                    assert_eq!(decoded.collect::<Vec<_>>(), labels);
                }
            });
        }
    });
}
